// A job's page: its progress, then its result.

import { act, address, api, draw, multipart, remember, turning } from "./page.js";

export default function job({ element, server }) {
  const job_id = address().id ?? "";
  const route = `/jobs/${encodeURIComponent(job_id)}`;
  const find = (selector) => element.querySelector(selector);
  const region = (name) => find(`[data-region=${name}]`);

  function show() {
    return draw(element, server.overview, { job_id }, () => {
      document.title = `${find("h1")?.textContent ?? "Job"} · Acclimate`;
      if (region("tab")) showTab();
      else if (region("progress")) follow();
    });
  }

  function follow() {
    draw(region("progress"), server.progress, { job_id }, () => {
      if (find("[data-unfinished]") && !find("[data-live]")) show();
    });
  }

  async function showTab() {
    const { tab: wanted, label, show, sort, descending, page } = address();
    const tabs = [...element.querySelectorAll("[role=tab]")];
    const tab = (tabs.find(({ value }) => value === wanted) ?? tabs[0]).value;
    for (const each of tabs) each.ariaSelected = each.value === tab;
    const filters = tab === "gallery" ? { label, show, sort, descending, page } : {};
    await draw(region("tab"), server[tab], { job_id, ...filters }, () => region("sorting") && (sift(), showSmaller()));
  }

  function change(values) {
    remember(values);
    return showTab();
  }

  const sift = () => draw(region("sorting"), server.sorting, { job_id, percent: find("[name=percent]").value });
  const showSmaller = () => draw(region("smaller"), server.smaller_files, { job_id });
  const opened = () => find("dialog [data-position]").dataset.position;

  async function explain(position) {
    await draw(find("dialog"), server.evidence, { job_id, position });
    find("dialog").showModal();
  }

  function step(by) {
    const positions = [...element.querySelectorAll(".tile")].map((tile) => tile.value);
    return explain(positions.at((positions.indexOf(opened()) + by) % positions.length));
  }

  async function attempt(file) {
    const outcome = await api("POST", `${route}/try`, multipart({ file }));
    await draw(region("trial"), server.trial, { name: file.name, outcome });
    // A browser cannot show every format that the model reads.
    const preview = find(".trial img");
    preview.onload = () => (preview.hidden = false);
    preview.src = URL.createObjectURL(file);
  }

  act(element, {
    cancel: () => api("POST", `${route}/cancel`).finally(show),
    retry: () => api("POST", `${route}/retry`).finally(show),
    async remove() {
      if (!confirm("Delete this job, with its model and reviews? This cannot be undone.")) return;
      await api("DELETE", route);
      location.assign("/jobs");
    },
    tab: (button) => change({ tab: button.value }),
    filter: (form) => change({ ...Object.fromEntries(new FormData(form)), page: null }),
    turn: turning(() => showTab().then(() => find("[role=tablist]").scrollIntoView())),
    explain: (tile) => explain(tile.value),
    step: (button) => step(Number(button.value)),
    close: () => find("dialog").close(),
    async correct(select) {
      const position = opened();
      const review = await api("POST", `${route}/reviews`, { kind: "improve" });
      await api("PUT", `/reviews/${review.id}/answers/${position}`, { label: select.value || null });
      await explain(position);
    },
    async review(button) {
      const size = button.parentElement.querySelector("[name=size]")?.value;
      const review = await api("POST", `${route}/reviews`, { kind: button.value, size });
      location.assign(`/review?id=${review.id}`);
    },
    attempt: (_, event) => attempt(event.dataTransfer.files[0]),
    choose: (input) => input.files.length && attempt(input.files[0]),
    async copy(button) {
      await navigator.clipboard.writeText(find("pre").textContent);
      button.textContent = "Copied";
    },
    convert: (button) => api("POST", `${route}/conversions`, { precision: button.value }).finally(showSmaller),
    sift,
    async keep(form) {
      const source = await api("POST", `${route}/source`, Object.fromEntries(new FormData(form)));
      location.assign(`/?source=${source.id}`);
    },
  });

  addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by && find("dialog[open]") && !event.target.matches("select")) step(by);
  });
  // Coming back from a review, the browser would show the page as it was left.
  addEventListener("pageshow", (event) => event.persisted && show());
  show();
}
