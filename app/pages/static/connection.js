// Says when the server or the login is lost, and tells the views when both are back. The page is never loaded again,
// so nothing that was typed is lost.

const EVERY = 3000;
const PATIENCE = 16000; // the server takes up to 15 s to give up on its database
const banner = Object.assign(document.createElement("p"), { className: "lost", role: "alert" });

/** Returns what is wrong, in words, or "". */
export async function checkConnection() {
  const response = await fetch("api/v1/account", { signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
  const status = response?.status;
  const cause = status === 503 && (await response.json().catch(() => null))?.message;
  const fault = status === 200 ? "" : status === 401 ? "Your login has ended." : cause || "Acclimate does not answer.";
  if (!fault) document.querySelector(".complaint.passing")?.remove();
  if (fault === (document.body.dataset.lost ?? "")) return fault;
  if (fault) {
    const link = Object.assign(document.createElement("a"), { href: "login", target: "_blank", textContent: "Log in again in a new tab" });
    banner.replaceChildren(fault, " ", ...(status === 401 ? [link, ", then go on here."] : ["This page goes on when it is back."]));
    document.body.dataset.lost = fault;
    document.body.append(banner);
  } else {
    delete document.body.dataset.lost;
    banner.remove();
    for (const button of document.querySelectorAll(".toast-close")) button.click(); // Gradio's own notices
    dispatchEvent(new Event("reconnected"));
  }
  return fault;
}

(async function watch() {
  await new Promise((resume) => setTimeout(resume, EVERY));
  if (!document.hidden) await checkConnection();
  watch();
})();
