import { act, address, draw, example, turning } from "./page.js";

export default function jobs({ element, server }) {
  let chosen = [];
  const show = () => draw(element, server.job_list, { page: address().page, chosen });

  act(element, {
    example,
    tick(box) {
      chosen = box.checked ? [...chosen.slice(-1), box.name] : chosen.filter((id) => id !== box.name);
      return show();
    },
    turn: turning(show),
  });
  show();
}
