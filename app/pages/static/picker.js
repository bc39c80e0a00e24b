// The card for the source or the target. The page's address names its data set.

import start, { api, formValues, multipart, remember } from "./page.js";
import { chosenEntries, droppedEntries, isTable, nameOf, send } from "./upload.js";

export default function picker(view) {
  const { element } = view;
  const kind = element.closest("#source, #target").id;
  const find = (selector) => element.querySelector(selector);
  const shownId = () => find(".picker").dataset.id;
  let unsent = null;
  let sending = null;

  function pick(id) {
    remember({ [kind]: id });
    unsent = null;
    element.toggleAttribute("data-paused", false);
    return show();
  }

  /** On a card that has images, a table labels them, and more images make a larger data set. */
  async function add(entries) {
    if (!entries.length) throw new Error("There are no files in that folder.");
    const { status, name, hasFiles } = find(".picker").dataset;
    const areTables = entries.every(isTable);
    if (status === "ready" && find("[data-only-names]")) throw new Error("Press Change first, to give labelled images in place of these names.");
    if (areTables && kind === "target") throw new Error("A target needs no table. Give its labels below, under “Labels or a model that you already have”.");
    if (status === "reading" || element.hasAttribute("data-sending")) throw new Error("Wait until these images have been read, then add more.");
    if (status === "none" || status === "receiving") return upload(entries, find("[name=more]").checked || (areTables && !hasFiles));
    if (areTables && entries.length === 1) return useTable(entries[0].file);
    await pick((await api("POST", "/uploads", { name, kind, extends: shownId() })).id);
    return upload(entries, false);
  }

  async function useTable(file) {
    const { id } = await api("POST", "/tables", multipart({ file }));
    await change("PUT", `/datasets/${shownId()}/layout`, { table_id: id }).catch(() => show({ refused: id }));
  }

  async function upload(entries, expectsMore) {
    const warnOfLeaving = (event) => event.preventDefault();
    addEventListener("beforeunload", warnOfLeaving);
    element.toggleAttribute("data-sending", true);
    [unsent, sending] = [{ id: shownId() || unsent?.id, entries, expectsMore }, new AbortController()];
    try {
      const id = (unsent.id ||= (await api("POST", "/uploads", { name: nameOf(entries), kind })).id);
      remember({ [kind]: id });
      await send(id, entries, showProgress, sending.signal);
      unsent = null;
      if (!expectsMore) await api("POST", `/uploads/${id}/finish`, {});
    } catch (error) {
      if (!sending.signal.aborted) throw error;
    } finally {
      removeEventListener("beforeunload", warnOfLeaving);
      element.toggleAttribute("data-paused", Boolean(unsent));
      await show().finally(() => element.toggleAttribute("data-sending", false));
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

  const show = start(view, {
    add: async (_, event) => add(await droppedEntries(event.dataTransfer)),
    choose(input) {
      const entries = chosenEntries(input);
      input.value = "";
      return add(entries);
    },
    names: async (form) => pick((await api("POST", "/class-names", { classes: form.elements.names.value.split("\n") })).id),
    pause: () => sending.abort(),
    resume: () => upload(unsent.entries, unsent.expectsMore),
    finish: (form) => change("POST", `/uploads/${shownId()}/finish`, formValues(form)),
    withdraw: (button) => change("DELETE", `/uploads/${shownId()}/files?${new URLSearchParams({ path: button.value })}`),
    discard: () => api("DELETE", `/uploads/${shownId()}`).then(() => pick(null)),
    pick: (control) => pick(control.value),
    sample: (chip) => show({ label: chip.value || null }),
    relayout: (button) => change("PUT", `/datasets/${shownId()}/layout`, { layout: JSON.parse(button.value), table_id: button.dataset.table }),
    columns(form) {
      const { table_id, ...layout } = Object.fromEntries(Object.entries(formValues(form)).filter(([, value]) => value));
      return change("PUT", `/datasets/${shownId()}/layout`, { layout, table_id });
    },
    table(input) {
      const [file] = input.files;
      input.value = "";
      return useTable(file);
    },
  });
}
