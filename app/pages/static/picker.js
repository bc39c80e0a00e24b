// The card for the source or the target. Its Gradio value is the data set's id, once that is ready.

import { act, address, api, draw, multipart, remember } from "./page.js";
import { chosenEntries, droppedEntries, nameOf, send } from "./upload.js";

export default function picker({ element, server, props, trigger }) {
  const kind = element.closest("#source, #target").id;
  const find = (selector) => element.querySelector(selector);
  let id = address()[kind];
  let unsent = null;
  let sending = null;

  function show(label) {
    remember({ [kind]: id });
    return draw(element, server.picker, { kind, dataset_id: id, label }, () => {
      const status = find("[data-status]").dataset.status;
      if (status === "none") id = null;
      element.toggleAttribute("data-paused", Boolean(unsent));
      if (label !== undefined || status === "reading") return;
      props.value = status === "ready" ? id : "";
      trigger("change");
    });
  }

  function pick(chosen) {
    [id, unsent] = [chosen, null];
    return show();
  }

  async function upload(entries, expectsMore) {
    if (!entries.length) throw new Error("There are no files in that folder.");
    const stay = (event) => event.preventDefault();
    addEventListener("beforeunload", stay);
    element.toggleAttribute("data-sending", true);
    [unsent, sending] = [{ entries, expectsMore }, new AbortController()];
    try {
      id ||= (await api("POST", "/uploads", { name: nameOf(entries), kind })).id;
      remember({ [kind]: id });
      await send(id, entries, showProgress, sending.signal);
      unsent = null;
      if (!expectsMore) await api("POST", `/uploads/${id}/finish`, {});
    } catch (error) {
      if (!sending.signal.aborted) throw error;
    } finally {
      removeEventListener("beforeunload", stay);
      await show();
      element.toggleAttribute("data-sending", false);
    }
  }

  function showProgress(sent, total) {
    const megabytes = (bytes) => (bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 });
    find(".sending progress").value = sent / (total || 1);
    find("[data-sent]").textContent = `Uploading: ${megabytes(sent)} of ${megabytes(total)} MB`;
  }

  async function change(method, route, body) {
    await api(method, route, body);
    await show();
  }

  act(element, {
    add: async (_, event) => upload(await droppedEntries(event.dataTransfer), find("[name=more]").checked),
    choose(input) {
      const entries = chosenEntries(input);
      input.value = "";
      return upload(entries, find("[name=more]").checked);
    },
    pause: () => sending.abort(),
    resume: () => upload(unsent.entries, unsent.expectsMore),
    finish: (form) => change("POST", `/uploads/${id}/finish`, Object.fromEntries(new FormData(form))),
    withdraw: (button) => change("DELETE", `/uploads/${id}/files?${new URLSearchParams({ path: button.value })}`),
    discard: () => api("DELETE", `/uploads/${id}`).then(() => pick(null)),
    pick: (control) => pick(control.value),
    sample: (chip) => show(chip.value || null),
    relayout: (button) => change("PUT", `/datasets/${id}/layout`, { layout: JSON.parse(button.value) }),
    async table(input) {
      const form = multipart({ file: input.files[0] });
      input.value = "";
      await change("PUT", `/datasets/${id}/layout`, { table_id: (await api("POST", "/tables", form)).id });
    },
  });
  show();
}
