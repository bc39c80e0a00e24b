import { act, address, draw, turning } from "./page.js";

export default function compare({ element, server }) {
  function show() {
    const { a = "", b = "", page } = address();
    return draw(element, server.side_by_side, { a, b, page });
  }

  act(element, { turn: turning(show) });
  show();
}
