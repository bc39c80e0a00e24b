import { act, address, draw, remember } from "./page.js";

export default function compare({ element, server }) {
  function show() {
    const { a = "", b = "", page } = address();
    return draw(element, server.side_by_side, { a, b, page });
  }

  act(element, {
    turn(control) {
      if (!control.reportValidity()) return;
      remember({ page: control.value });
      return show();
    },
  });
  show();
}
