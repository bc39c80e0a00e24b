// What every page's script needs: the REST API, drawing fragments, and acting on events.

const LIVE_MILLISECONDS = 1000;
const UNREACHABLE = "Acclimate does not answer. Check that it is still running, then try again.";

/** Call the REST API. A refusal is thrown with the API's own message. */
export async function api(method, route, body, signal) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const content = isJson ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : { body };
  const response = await fetch(`/api/v1${route}`, { method, signal, ...content }).catch((error) => {
    throw signal?.aborted ? error : new Error(UNREACHABLE);
  });
  if (response.status === 401) location.reload(); // the session has ended, so this leads to the login
  const answer = response.status === 204 ? null : await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

export function multipart(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  return form;
}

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

const latestRequests = new WeakMap();
const drawnHtml = new WeakMap();

/**
 * Fill `region` with a fragment, and again every second while that holds `data-live`.
 * `then` runs after each filling. A later call for the same region replaces this one.
 */
export async function draw(region, fragment, values, then) {
  const request = Symbol();
  const isLatest = () => latestRequests.get(region) === request && region.isConnected;
  latestRequests.set(region, request);
  const html = await fragment(values).catch(() => undefined);
  if (!isLatest()) return;
  const isAnswered = typeof html === "string";
  if (isAnswered && html !== drawnHtml.get(region)) {
    const focused = region.contains(document.activeElement) && document.activeElement.name;
    region.innerHTML = html;
    drawnHtml.set(region, html);
    if (focused) region.querySelector(`[name="${focused}"]`)?.focus({ preventScroll: true });
  }
  if (isAnswered) then?.();
  if (region.querySelector("[data-live]")) {
    setTimeout(() => isLatest() && draw(region, fragment, values, then), LIVE_MILLISECONDS);
  } else if (!isAnswered) {
    await api("GET", "/account").catch(() => {});
    complain(UNREACHABLE);
  }
}

/**
 * Run `actions[name](control, event)` for each control in `element` that names one in `data-do` (a click),
 * `data-change`, `data-input`, `data-submit` or `data-drop`.
 */
export function act(element, actions) {
  const attributes = { click: "do", change: "change", input: "input", submit: "submit", drop: "drop" };
  for (const [type, attribute] of Object.entries(attributes)) {
    element.addEventListener(type, async (event) => {
      const control = event.target.closest(`[data-${attribute}]`);
      if (!control) return;
      event.preventDefault();
      if (control.ariaBusy && type !== "input" && type !== "change") return;
      control.ariaBusy = "true";
      document.querySelector(".complaint")?.remove();
      try {
        await actions[control.dataset[attribute]](control, event);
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

/** The action of a pager's controls. */
export function turning(show) {
  return (control) => {
    if (!control.reportValidity()) return;
    remember({ page: control.value });
    return show();
  };
}

export function openJob(job) {
  location.assign(`/job?id=${job.id}`);
}

export const example = async () => openJob(await api("POST", "/jobs/example"));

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
