// A model's page: moving between its steps, the dialog for an image, and the forms of Teach, Check and Use.

import { answering } from "./answering.js";
import start, { address, api, complain, draw, formValues, keepingFocus, multipart, remember } from "./page.js";
import { addLaterImages, showHeat } from "./production.js";
import { tableActions } from "./tables.js";

export default function model(view) {
  const { element, server } = view;
  const root = element.closest(".block");
  const route = `/models/${encodeURIComponent(address().id)}`;
  const dialog = Object.assign(document.createElement("dialog"), { ariaLabel: "One image", className: "opened" });
  dialog.setAttribute("closedby", "any");
  element.after(dialog);
  const loop = answering(root, route, (values) => show(values));

  function go(href) {
    dialog.close();
    history.pushState(null, "", href);
    return show();
  }

  async function open(image) {
    const html = await draw(server, { part: "image", image });
    await keepingFocus(dialog, () => (dialog.innerHTML = html));
    remember({ image });
    dialog.showModal();
    if (!dialog.contains(document.activeElement)) dialog.querySelector("button")?.focus();
  }

  /** An answer moves its image in the gallery's order. The arrows still lead to the neighbours that it had. */
  async function changeAnswer(method, body) {
    const arrows = () => [...dialog.querySelectorAll("[data-key^=Arrow]")];
    const [{ image }, neighbours] = [address(), arrows().map((arrow) => arrow.value)];
    await api(method, `${route}/predictions/${image}/answer?expected=${dialog.firstElementChild.dataset.sha256}`, body);
    const keepNeighbours = () => arrows().forEach((arrow, at) => (arrow.value = neighbours[at]));
    await Promise.all([show(), dialog.open && open(image).then(keepNeighbours)]);
  }

  let [hadGrid, tried] = [false, null];
  const previews = new WeakMap();
  const show = start(view, {
    ...loop.actions,
    ...tableActions(() => show()),
    open: ({ value }) => open(value),
    close: (button) => button.closest("dialog").close(),
    correct: (control) => changeAnswer("PUT", { label: (control.elements?.label ?? control).value || null }),
    withdraw: () => changeAnswer("DELETE"),
    async renameClass({ value: name }) {
      const wanted = prompt("The class's new name", name);
      if (wanted !== null) await api("POST", `${route}/classes/rename`, { name, new_name: wanted }).then(() => show());
    },
    async alike(form) {
      const [{ invented, label }, images] = [formValues(form), new FormData(form).getAll("images")];
      if (invented) await api("POST", `${route}/classes`, { name: invented });
      if (images.length) await api("POST", `${route}/answers`, { images, label: invented?.trim() || label || null, are_look_alikes: true });
      await go(form.querySelector("a").href);
    },
    async useTable({ value: purpose, parentElement }) {
      await api("POST", `${route}/tables`, { table_id: address().table, purpose, ...JSON.parse(parentElement.dataset.columns) });
      remember({ table: null, table_columns: null });
      await show();
    },
    /** A form has a new goal, and a button keeps the model's. This alone spends a try. */
    async check(control) {
      const { percent, label } = control.elements ? formValues(control) : {};
      await api("POST", `${route}/check`, percent && (label ? { recall: percent / 100, class_name: label } : { error: percent / 100 }));
      await go(`model?id=${address().id}&step=check&tab=grid&purpose=check`);
    },
    /** Draw a form's outcome while it is filled in. */
    async preview(control) {
      const output = control.closest(".card").querySelector("output");
      const request = draw(server, { part: control.dataset.part, ...formValues(control) });
      previews.set(output, request);
      const html = await request;
      if (previews.get(output) === request) output.innerHTML = html;
    },
    later: (control, event) => addLaterImages(route, control, event).then(() => show()),
    heat: (form) => (form.closest("dialog") ? showHeat(form, `${route}/predictions/${address().image}`) : showHeat(form, form.closest("[data-route]").dataset.route, tried)),
    async attempt(control, event) {
      const [[file], card] = [(event.dataTransfer ?? control).files, control.closest("[data-route]")];
      if (!(tried = file)) return;
      const outcome = await api("POST", `${card.dataset.route}/try`, multipart({ file }));
      card.querySelector("output").innerHTML = await draw(server, { part: "trial", name: file.name, outcome });
      // A browser cannot show every format that the model reads.
      const preview = card.querySelector("output img");
      preview.onload = () => (preview.hidden = false);
      preview.src = URL.createObjectURL(file);
    },
  }, {
    prepare: async (values) => ({ ...(await loop.prepare(values)), secret: values.reply?.token ?? "" }),
    async finish() {
      const grid = element.querySelector(".grid")?.getBoundingClientRect();
      if (grid && (grid.top < 0 || grid.bottom > innerHeight - 60)) element.querySelector(".testing").scrollIntoView();
      if (hadGrid && !grid) scrollTo(0, 0);
      hadGrid = Boolean(grid);
      element.querySelector("[data-address]")?.replaceChildren(new URL(".", document.baseURI).href);
      const { proved, goal } = element.querySelector("[data-proved]")?.dataset ?? {};
      if (proved) await api("POST", `/jobs/${proved}/rule`, JSON.parse(goal)).then(() => show());
    },
  });

  // Only the notice of a first look follows its job. Drawing all again could swap an image just before it is answered.
  setInterval(async () => {
    const notice = !element.querySelector("[data-live]") && element.querySelector("[data-running]:not([hidden])");
    const job = notice && (await api("GET", `/jobs/${notice.dataset.running}`).catch(() => null));
    if (!job) return;
    notice.firstElementChild.textContent = `${Math.round(100 * job.progress)}%`;
    [notice.hidden, notice.nextElementSibling.hidden] = [Boolean(job.finished_at), !job.finished_at];
  }, 2000);

  root.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='model?']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    loop.inTurn(() => go(link.href));
  });
  addEventListener("popstate", () => show().catch(complain));
  dialog.addEventListener("close", () => dialog.open || remember({ image: null }));
  if (address().image) open(address().image).catch(complain);
}
