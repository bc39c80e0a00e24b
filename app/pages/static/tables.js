// Attaching a table to a form, and choosing its columns. The page's address names both.

import start, { api, multipart, remember } from "./page.js";

export function tableActions(show) {
  function change(control, values) {
    const { slot } = control.closest("[data-slot]").dataset;
    remember(Object.fromEntries(Object.entries(values).map(([suffix, value]) => [slot + suffix, value])));
    return show();
  }

  return {
    async attach(input) {
      const [file] = input.files;
      input.value = "";
      await change(input, { "": (await api("POST", "/tables", multipart({ file }))).id, _columns: null });
    },
    detach: (button) => change(button, { "": null, _columns: null }),
    columns(control) {
      const chosen = control.value ? JSON.parse(control.value) : [...new FormData(control)].filter(([, value]) => value);
      return change(control, { _columns: JSON.stringify(Object.fromEntries(chosen)) });
    },
  };
}

export default function tables(view) {
  const show = start(view, tableActions(() => show()));
  addEventListener("datasets", () => view.element.querySelector("[data-do=detach]") && show());
}
