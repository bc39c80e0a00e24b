// A model's later images, and its heat maps.

import { api, multipart, remember } from "./page.js";
import { chosenEntries, droppedEntries, nameOf, send } from "./upload.js";

/** Upload the images as a target, wait until they are read, and let them join the model. */
export async function addLaterImages(route, control, event) {
  const notice = control.closest(".later").querySelector("[data-sending]");
  const entries = event.dataTransfer ? await droppedEntries(event.dataTransfer) : chosenEntries(control);
  if (!event.dataTransfer) control.value = "";
  if (!entries.length) throw new Error("There are no files in that folder.");
  notice.hidden = false;
  try {
    const { id } = await api("POST", "/uploads", { name: nameOf(entries), kind: "target" });
    await send(id, entries, (sent, total) => (notice.querySelector("progress").value = sent / (total || 1)));
    let dataset = await api("POST", `/uploads/${id}/finish`, {});
    while (dataset.status === "reading") {
      await new Promise((done) => setTimeout(done, 300));
      dataset = await api("GET", `/datasets/${id}`);
    }
    if (dataset.error) throw (await api("DELETE", `/uploads/${id}`), new Error(dataset.error.message));
    await api("POST", `${route}/arrivals`, { dataset_id: id });
    remember({ upload: id });
  } finally {
    notice.hidden = true;
  }
}

/** Put a heat map in place of the picture of the form's figure. `file` is a new image, if the route names none. */
export async function showHeat(form, route, file) {
  const picture = form.closest("[data-pictured]").querySelector("img");
  const png = await api("POST", `${route}/heat?${new URLSearchParams({ label: form.elements.heat.value })}`, file && multipart({ file }));
  Object.assign(picture, { src: URL.createObjectURL(png), hidden: false });
  form.querySelector(".legend").hidden = false;
}
