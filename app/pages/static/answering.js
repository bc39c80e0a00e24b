// Answering one image at a time or in a grid, by mouse or by keyboard. A control's `data-key` is the key that presses it.

import { address, api, complain, remember } from "./page.js";

const GRID = 25; // one for each letter, and they fit on a screen
const LEAST_GRID = 8; // A check's last grid has as many as the proof still needs, but that is only a forecast.
const ZOOM = 3;

export function answering(root, route, show) {
  const scope = () => root.querySelector("dialog[open]") ?? root;
  const find = (selector) => scope().querySelector(selector);
  const post = (action, body) => api("POST", `${route}/${action}`, body);
  const isTesting = () => address().step === "check" && ["grid", "single"].includes(address().tab);
  const postTests = (action, body) => api("POST", `/batches/${root.querySelector("[data-batch]").dataset.batch}/${action}`, body);

  /** Get what the page asks about. A check that has its outcome ends, unless the user chose to go on. */
  async function deal({ question }) {
    const { step, tab, purpose = "measure", more, a, b, arrival } = address();
    // Test images count in their order, so those that one holds unanswered would keep a colleague's from counting.
    if (!isTesting() && root.querySelector("[data-batch]")) await post("batches", { size: 0, anew: true });
    if (step === "teach" && (!tab || tab === "queue")) return { asked: (question ?? (await post(`question?review=${Boolean(tab)}`))).image?.position };
    if (!isTesting()) return {};
    const { state, more_answers: needed = GRID } = purpose === "check" && !more ? ((await api("GET", route)).check ?? {}) : { state: "checking" };
    const size = tab === "grid" ? Math.min(GRID, Math.max(LEAST_GRID, needed)) : 1;
    if (state !== "checking") remember({ tab: null, purpose: null });
    else await api("POST", `${b ? `/jobs/${a}` : route}/batches`, { purpose, other_id: b, arrival, size, anew: true });
    return {};
  }

  // Each key press waits for the one before it, so none is lost or doubled. After a failure, those that wait are dropped.
  let [line, waiting, failures] = [Promise.resolve(), 0, 0];
  function inTurn(work) {
    const before = failures;
    root.ariaBusy = String(++waiting > 0);
    line = line
      .then(() => before === failures && work())
      .catch((error) => (failures++, complain(error)))
      .finally(() => (root.ariaBusy = String(--waiting > 0)));
  }

  async function answer(label) {
    const image = root.querySelector(".question[data-image]")?.dataset.image;
    if (!image) return;
    const body = { labels: { [image]: label || null } };
    await (isTesting() ? postTests("answers", body).then(() => show()) : show({ question: await post("answers", body) }));
  }

  let marked;
  function relabel(label) {
    const isChanged = label !== marked.dataset.label;
    marked.value = label;
    marked.classList.toggle("changed", isChanged);
    marked.querySelector("bdi").textContent = isChanged ? `→ ${label || "none of these"}` : "";
    scope().close();
    document.activeElement.blur(); // so that Enter confirms
  }

  /** The second half of a double click is no answer. */
  const once = (work) => (control, event) => event.detail > 1 || inTurn(() => work(control));
  const actions = {
    answer: (button, event) => (button.closest("dialog") ? relabel(button.value) : once(() => answer(button.value))(button, event)),
    undo: once(async () => (isTesting() ? postTests("undo").then(() => show()) : show({ question: await post("undo") }))),
    skip: once(async () => find("[data-do=skip]") && show({ question: await post("skip", { image: find("[data-image]").dataset.image }) })),
    name: (button) => button.form.invented.focus(),
    invent({ invented }) {
      const name = invented.value.trim();
      invented.value = "";
      invented.blur();
      inTurn(() => post("classes", { name }).then(() => answer(name)));
    },
    mark(tile) {
      const dialog = root.querySelector(".marking");
      const { src, alt } = (marked = tile).querySelector("img");
      dialog.querySelector(".portrait").classList.remove("zoomed");
      dialog.querySelector(".portrait").replaceChildren(Object.assign(new Image(), { src: src.replace("size=small", "size=large"), alt }));
      dialog.showModal();
      dialog.querySelector(".portrait").focus();
    },
    /** A grid that nobody can have seen yet is never confirmed. */
    confirm(_, event) {
      const tiles = [...root.querySelectorAll(".grid .tile")];
      if (event.detail > 1 || waiting || !tiles.every((tile) => tile.querySelector("img").complete)) return;
      const labels = Object.fromEntries(tiles.map((tile) => [tile.dataset.image, tile.value || null]));
      inTurn(() => postTests("answers", { labels }).then(() => show()));
    },
    zoom(control, event) {
      const frame = control.closest("figure").querySelector(".portrait");
      const [picture, box] = [frame.querySelector("img"), frame.getBoundingClientRect()];
      const [x, y] = event.detail && control === frame ? [event.clientX - box.left, event.clientY - box.top] : [box.width / 2, box.height / 2];
      if (frame.classList.toggle("zoomed")) picture.src = picture.src.replace("size=large", "size=huge");
      frame.scrollTo(ZOOM * x - box.width / 2, ZOOM * y - box.height / 2);
      frame.focus({ preventScroll: true });
    },
    search(box) {
      const wanted = box.value.trim().toLowerCase();
      const rank = (name) => [name === wanted, name.startsWith(wanted), name.includes(wanted), true].indexOf(true);
      const choices = [...box.parentElement.querySelectorAll(".choices button")];
      const ranks = choices.map((choice) => rank(choice.value.toLowerCase()));
      const best = wanted && Math.min(...ranks) < 3 ? ranks.indexOf(Math.min(...ranks)) : -1;
      choices.forEach((choice, at) => {
        choice.hidden = ranks[at] === 3;
        choice.style.order = ranks[at];
        choice.classList.toggle("best", at === best);
      });
    },
  };

  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.matches("[data-keeps]") && (key === "Escape" || (key === "Enter" && target.name === "find" && find(".best")))) {
      event.preventDefault();
      const best = key === "Enter" && find(".best");
      target.value = "";
      target.dispatchEvent(new Event("input", { bubbles: true }));
      target.blur();
      if (best) best.click();
    }
    const isTaken = target.matches("input:not([type=checkbox])") || (target.matches("select") && !key.startsWith("Arrow"))
      || (target.matches("a, button, summary, input") && (key === "Enter" || key === " ")) || (target.matches(".zoomed") && key.startsWith("Arrow"));
    if (isTaken) return;
    const keyed = `[data-key="${CSS.escape(key.length === 1 ? key.toLowerCase() : key)}"]`;
    const [control, box] = [keyed, "[name=find]"].map((selector) => find(`${selector}:not(dialog:not([open]) *)`));
    if (control || (box && key === "/")) event.preventDefault();
    if (control && !event.repeat) control.click();
    else if (!control && /^\S$/u.test(key)) box?.focus();
  });

  return { actions, inTurn, prepare: (values) => deal(values).catch((error) => ({ refusal: error.message })) };
}
