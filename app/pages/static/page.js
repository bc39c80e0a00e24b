// What every view needs: the REST API, the page's address, drawing, and acting on events.

import { checkConnection } from "./connection.js";

const UNREACHABLE = "Acclimate does not answer. Check that it is still running, then try again.";
const PAST_PROXY = "A proxy before Acclimate refuses uploads of this size. Ask whoever runs it to raise its limit (in nginx, client_max_body_size).";

/** Its notice goes when the server and the login are back. */
class Outage extends Error {}

/** Names this browser, so that two people with one account, or none, are dealt different images to label. */
const seat = (localStorage.acclimateSeat ??= crypto.getRandomValues(new Uint32Array(2)).join("-"));

/** Call the REST API. A refusal is thrown with the API's own message. */
export async function api(method, route, body, signal) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = { "Acclimate-Seat": seat, "Acclimate-Project": address().project ?? "", ...(isJson && { "Content-Type": "application/json" }) };
  const content = { headers, body: isJson ? JSON.stringify(body) : body };
  const response = await fetch(`api/v1${route}`, { method, signal, ...content }).catch((error) => {
    throw signal?.aborted ? error : new Outage(UNREACHABLE);
  });
  if (response.ok) return response.status === 204 ? null : response.headers.get("Content-Type") === "image/png" ? response.blob() : response.json();
  // A proxy's page is no JSON.
  const refusal = await response.json().catch(() => ({ message: response.status === 413 ? PAST_PROXY : UNREACHABLE }));
  if (response.status === 401) throw new Outage(await checkConnection());
  throw new ([502, 503, 504].includes(response.status) ? Outage : Error)(refusal.message);
}

export function multipart(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  return form;
}

export const formValues = (form) => Object.fromEntries(new FormData(form));

/** The values in the page's address, which is where a page keeps its state. */
export function address() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** Change values in the address. An empty one is dropped. */
export function remember(changes) {
  const kept = Object.entries({ ...address(), ...changes }).filter(([, value]) => value);
  // Gradio sets a <base>, so an address with no path would mean the first page.
  history.replaceState(null, "", location.pathname + (kept.length ? `?${new URLSearchParams(kept)}` : ""));
}

/**
 * Start a view, with `actions` of its own beside the common ones. Returns `show(values)`, which draws its fragment
 * afresh from the address and those values. `prepare(values)` may first change them, and `finish()` runs afterwards.
 */
export default function start({ element, server, props }, actions = {}, { prepare = async (values) => values, finish = () => {} } = {}) {
  let latest, timer, isStale;
  async function show(values = {}, isPoll = false) {
    const request = (latest = prepare(values).then((prepared) => draw(server, prepared)));
    request.then(() => (isStale = false), () => (isStale = true));
    const html = await request.finally(() => {
      clearTimeout(timer);
      timer = setTimeout(() => element.querySelector("[data-live]") && show({}, true).catch(() => {}), 1000);
    });
    if (request !== latest || html === props.value) return;
    // Gradio changes only the nodes that differ. That suits a poll, but would leave an old image above a new label.
    if (isPoll) await (props.value = html);
    else await keepingFocus(element, () => (element.replaceChildren(), (props.value = html)));
    const [heading, forward] = [element.querySelector("h1"), element.querySelector("[data-forward]")];
    if (heading) document.title = `${heading.textContent} · Acclimate`;
    if (forward) location.replace(forward.href);
    await finish();
  }

  const change = (values) => (remember(values), show());
  act(element.closest(".block"), {
    /** `data-call` is a method and a route, which get the button's form. `data-open` is a page, which gets the reply's id. */
    async call(button) {
      const { call, confirm: question, open } = button.dataset;
      if (button.form?.reportValidity() === false || (question && !confirm(question))) return;
      const fields = { ...(button.form && formValues(button.form)), ...(button.name && { [button.name]: button.value }) };
      const reply = await api(...call.split(" "), fields);
      await (open ? location.assign(open + (open.endsWith("=") ? reply.id : "")) : show({ reply }));
    },
    async rename({ dataset }) {
      const name = prompt("Name", dataset.name);
      if (name !== null) await api("PATCH", dataset.route, { name }).then(() => show());
    },
    project: ({ value }) => location.assign(location.pathname + (value && `?project=${value}`)),
    keep: ({ name, value }) => change({ [name]: value }),
    filter: (form) => change({ ...formValues(form), page: null }),
    async turn(control) {
      if (!control.reportValidity()) return;
      await change({ page: control.value });
      element.querySelector("form, .tiles, table").scrollIntoView();
    },
    tick({ name, checked }) {
      const others = (address().chosen?.split(" ") ?? []).filter((id) => id !== name);
      return change({ chosen: (checked ? [...others.slice(-1), name] : others).join(" ") });
    },
    /** The ticked ones are versions, or models whose drafts are then saved. */
    async compare({ value }) {
      const saved = (id) => (value === "models" ? api("POST", `/models/${id}/versions`) : { id });
      const [a, b] = await Promise.all(address().chosen.split(" ").map(saved));
      location.assign(`compare?a=${a.id}&b=${b.id}`);
    },
    ...actions,
  });
  const load = () => show().catch(complain);
  // After Back, the browser would show the page as it was left.
  addEventListener("pageshow", (event) => event.persisted && load());
  addEventListener("reconnected", () => (isStale || element.querySelector("[data-live], .failure")) && load());
  load();
  return show;
}

/** A view's fragment, as HTML. */
export async function draw(server, values) {
  const html = await server.draw({ ...address(), seat, ...values }).catch(() => undefined);
  if (typeof html === "string") return html;
  throw new Outage((await checkConnection()) || UNREACHABLE);
}

/** Let `replace` renew what is in `region`. Then focus the control of the same name as before, with what was typed. */
export async function keepingFocus(region, replace) {
  const before = region.contains(document.activeElement) ? document.activeElement : null;
  await replace();
  const control = before?.name && region.querySelector(`[name="${CSS.escape(before.name)}"]`);
  if (control && control.matches("[data-keeps]")) {
    control.value = before.value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }
  (control || region.querySelector("[autofocus]"))?.focus({ preventScroll: true });
}

/**
 * Run `actions[name](control, event)` for each control in `element` that names one in `data-do` (a click),
 * `data-change`, `data-input`, `data-submit` or `data-drop`. A click on `data-call` runs `actions.call`.
 */
function act(element, actions) {
  const attributes = { do: "click", call: "click", change: "change", input: "input", submit: "submit", drop: "drop" };
  for (const [attribute, type] of Object.entries(attributes)) {
    element.addEventListener(type, async (event) => {
      const control = event.target.closest(`[data-${attribute}]`);
      const action = actions[attribute === "call" ? "call" : control?.dataset[attribute]];
      if (!control || !action) return;
      event.preventDefault();
      const isEdit = type === "input" || type === "change";
      if (control.ariaBusy && !isEdit) return;
      if (type !== "input") control.ariaBusy = "true";
      document.querySelector(".complaint")?.remove();
      try {
        await action(control, event);
      } catch (error) {
        complain(error);
      } finally {
        if (type !== "input") control.ariaBusy = null;
      }
    });
  }
}

export function complain(error) {
  document.querySelector(".complaint")?.remove();
  const note = Object.assign(document.createElement("p"), { className: "complaint", role: "alert", popover: "auto" });
  note.textContent = error.message;
  note.classList.toggle("passing", error instanceof Outage);
  (document.querySelector("dialog[open]") ?? document.body).append(note);
  note.showPopover();
}

// A file that misses its drop zone would otherwise replace the page.
addEventListener("dragover", (event) => {
  event.preventDefault();
  highlight(event.target.closest?.("[data-drop]"));
});
addEventListener("dragleave", () => highlight(null));
addEventListener("drop", (event) => {
  event.preventDefault();
  highlight(null);
});

function highlight(target) {
  for (const zone of document.querySelectorAll("[data-drop]")) zone.classList.toggle("hovered", zone === target);
}
