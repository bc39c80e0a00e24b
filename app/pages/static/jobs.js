import { act, address, draw, example, remember } from "./page.js";

export default function jobs({ element, server }) {
  let chosen = [];
  const show = () => draw(element, server.job_list, { page: address().page, chosen });

  act(element, {
    example,
    tick(box) {
      chosen = box.checked ? [...chosen.slice(-1), box.name] : chosen.filter((id) => id !== box.name);
      return show();
    },
    turn(control) {
      if (!control.reportValidity()) return;
      remember({ page: control.value });
      return show();
    },
  });
  show();
}
