import { act, address, api, draw, turning } from "./page.js";

export default function datasets({ element, server }) {
  const show = () => draw(element, server.dataset_list, { page: address().page });

  act(element, {
    async remove(button) {
      if (!confirm(`Delete ${button.dataset.name} and its images? This cannot be undone.`)) return;
      await api("DELETE", `/datasets/${button.value}`);
      await show();
    },
    turn: turning(show),
  });
  show();
}
