import { draw } from "./page.js";

export default function workers({ element, server }) {
  draw(element, server.worker_list, {});
}
