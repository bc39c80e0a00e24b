// The dialog with one image's evidence. The page's address names the image.

import { act, address, api, draw, keepingFocus, remember } from "./page.js";

export default function evidence({ element, server }) {
  element.innerHTML = `<dialog closedby="any" aria-label="The evidence for an image"></dialog>`;
  const dialog = element.firstChild;

  async function explain(image) {
    const html = await draw(server, { image });
    await keepingFocus(dialog, () => (dialog.innerHTML = html));
    remember({ image });
    dialog.showModal();
  }

  act(element.closest("[role=tabpanel]"), {
    explain: (control) => explain(control.value),
    close: () => dialog.close(),
    learn: async () => location.assign(`job?id=${(await api("POST", `/jobs/${address().id}/learn`)).id}`),
    async correct(select) {
      const { id, image } = address();
      await api("PUT", `/jobs/${id}/predictions/${image}/answer`, { label: select.value || null });
      await explain(image);
    },
  });
  dialog.addEventListener("close", () => remember({ image: null }));
  addEventListener("keydown", (event) => {
    const name = { ArrowLeft: "before", ArrowRight: "after" }[event.key];
    if (!name || !dialog.open) return;
    event.preventDefault(); // in "Your label", it would choose the next class
    dialog.querySelector(`[name=${name}]`)?.click();
  });
  if (address().image) explain(address().image);
}
