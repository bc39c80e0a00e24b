import { act, draw, example } from "./page.js";

export default function welcome({ element, server }) {
  act(element, { example });
  draw(element, server.welcome, {});
}
