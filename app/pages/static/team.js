// The administrators' page.

import start, { api } from "./page.js";

export default function team(view) {
  const show = start(view, {
    join: ({ dataset, value }) => api("PUT", dataset.route + encodeURIComponent(value)).then(() => show()),
    async password({ dataset }) {
      const password = prompt(`A new password for ${dataset.name}`);
      if (password === null) return;
      await api("PATCH", dataset.route, { password });
      await show({ changed: dataset.name });
    },
  });
}
