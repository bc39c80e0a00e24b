// What every view needs: the REST API, the page's address, drawing, and acting on events.

import { checkConnection } from "./connection.js";

const UNREACHABLE = "Acclimate does not answer. Check that it is still running, then try again.";
const PAST_PROXY = "A proxy before Acclimate refuses uploads of this size. Ask whoever runs it to raise its limit (in nginx, client_max_body_size).";

/** Names this browser, so that two people with one account, or none, are dealt different images to label. */
const seat = (localStorage.acclimateSeat ??= crypto.getRandomValues(new Uint32Array(2)).join("-"));

/** Call the REST API. A refusal is thrown with the API's own message. */
export async function api(method, route, body, signal) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = { "Acclimate-Seat": seat, "Acclimate-Project": address().project ?? "", ...(isJson && { "Content-Type": "application/json" }) };
  const content = { headers, body: isJson ? JSON.stringify(body) : body };
  const response = await fetch(`api/v1${route}`, { method, signal, ...content }).catch((error) => {
    throw signal?.aborted ? error : new Error(UNREACHABLE);
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  // A proxy's page is no JSON.
  const refusal = await response.json().catch(() => ({ message: response.status === 413 ? PAST_PROXY : UNREACHABLE }));
  throw new Error(response.status === 401 ? await checkConnection() : refusal.message);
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
 * afresh from the address and those values. `prepare` runs before the first drawing.
 */
export default function start({ element, server, props }, actions = {}, prepare = async () => {}) {
  let latest;
  async function show(values) {
    const request = (latest = draw(server, values));
    const html = await request;
    if (request !== latest || html === props.value) return;
    // Gradio would reuse the old nodes, and leave an old image above a new label while the new image loads.
    await keepingFocus(element, () => (element.replaceChildren(), (props.value = html)));
    const heading = element.querySelector("h1");
    if (heading) document.title = `${heading.textContent} · Acclimate`;
  }

  const change = (values) => (remember(values), show());
  act(element, {
    /** `data-call` is a method and a route, which get the button's form. `data-open` is a page, which gets the reply's id. */
    async call(button) {
      const { call, confirm: question, open } = button.dataset;
      if (button.form?.reportValidity() === false || (question && !confirm(question))) return;
      const fields = { ...(button.form && formValues(button.form)), ...(button.name && { [button.name]: button.value }) };
      const reply = await api(...call.split(" "), fields);
      await (open ? location.assign(open + (reply?.id ?? "")) : show({ reply }));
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
    ...actions,
  });
  const load = () => prepare().then(() => show()).catch((error) => complain(error.message));
  // After Back, the browser would show the page as it was left.
  addEventListener("pageshow", (event) => event.persisted && load());
  addEventListener("reconnected", () => (!props.value || element.querySelector("[data-live], .failure")) && load());
  load();
  return show;
}

/** A view's fragment, as HTML. */
export async function draw(server, values) {
  const html = await server.draw({ ...address(), seat, ...values }).catch(() => undefined);
  if (typeof html === "string") return html;
  throw new Error((await checkConnection()) || UNREACHABLE);
}

/** Let `replace` renew what is in `region`, then focus the control of the same name as before. */
export async function keepingFocus(region, replace) {
  const name = region.contains(document.activeElement) && document.activeElement.name;
  await replace();
  if (name) region.querySelector(`[name="${name}"]`)?.focus({ preventScroll: true });
}

/**
 * Run `actions[name](control, event)` for each control in `element` that names one in `data-do` (a click),
 * `data-change`, `data-input`, `data-submit` or `data-drop`. A click on `data-call` runs `actions.call`.
 */
export function act(element, actions) {
  const attributes = { do: "click", call: "click", change: "change", input: "input", submit: "submit", drop: "drop" };
  for (const [attribute, type] of Object.entries(attributes)) {
    element.addEventListener(type, async (event) => {
      const control = event.target.closest(`[data-${attribute}]`);
      const action = actions[attribute === "call" ? "call" : control?.dataset[attribute]];
      if (!control || !action) return;
      event.preventDefault();
      if (control.ariaBusy && type !== "input" && type !== "change") return;
      control.ariaBusy = "true";
      document.querySelector(".complaint")?.remove();
      try {
        await action(control, event);
      } catch (error) {
        complain(error.message);
      } finally {
        control.ariaBusy = null;
      }
    });
  }
}

function complain(message) {
  document.querySelector(".complaint")?.remove();
  const note = Object.assign(document.createElement("p"), { className: "complaint", role: "alert", popover: "auto" });
  note.textContent = message;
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
