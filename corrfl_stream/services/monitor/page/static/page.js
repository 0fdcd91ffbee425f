// Keeps the page current, and sends the buttons' orders. All that the page says comes from the monitor.

import { patch } from "./patch.js";

const POLL_MS = 1000;
const ANSWER_MS = 5000;
const ORDER_MS = 10000;

const [page, offline, signIn] = ["page", "offline", "sign-in"].map((id) => document.getElementById(id));
let heard = new Date();

/** By button, an order that has yet to show, or why it failed. Each lapses when the button changes. */
const orders = new Map();

function markOffline(lost, cause = "The monitor has not answered") {
  document.body.classList.toggle("offline", lost || !signIn.hidden);
  offline.hidden = !lost || !signIn.hidden;
  const words = `${cause} since ${heard.toLocaleTimeString()}, so nothing here is current. Trying again…`;
  if (lost && offline.textContent !== words) offline.textContent = words;
}

function showOrders(root) {
  for (const [id, { order, failure, until }] of orders) {
    const button = root.querySelector(`#${CSS.escape(id)}`);
    if (button?.dataset.order !== order || Date.now() > until) orders.delete(id);
    // A button that is disabled outright would lose the focus.
    else if (!failure) button.setAttribute("aria-disabled", "true");
    else button.after(Object.assign(document.createElement("p"), { className: "failure now", role: "status", textContent: failure }));
  }
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(ANSWER_MS) });
  // Each further look would count as a wrong guess, and lock the new password out. So the looks end here.
  if (response.status === 401) signIn.hidden = false;
  if (response.status === 429) return markOffline(true, "After too many wrong passwords, the site has refused this page");
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy answers with a page of its own while the monitor is away.
  const wanted = fresh.getElementById("page");
  if (!wanted) return markOffline(true);
  const place = document.activeElement.closest("[tabindex='-1']");
  showOrders(wanted);
  patch(page, wanted);
  if (place && document.activeElement === document.body) place.focus({ preventScroll: true });
  document.title = fresh.title;
  heard = new Date();
  markOffline(false);
}

async function send(button) {
  const { room, group, order } = button.dataset;
  const sent = { order, until: Infinity };
  orders.set(button.id, sent);
  button.setAttribute("aria-disabled", "true");
  try {
    const body = JSON.stringify({ room, group, cut: order === "Cut" });
    const response = await fetch("api/outage", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    const ours = response.headers.get("Content-Type")?.startsWith("text/plain");
    if (!response.ok) sent.failure = ours ? await response.text() : `The order was refused, with status ${response.status}.`;
  } catch {
    sent.failure = "The monitor did not answer. Try again when it is back.";
  }
  sent.until = Date.now() + ORDER_MS;
}

page.addEventListener("click", ({ target }) => {
  if (target.dataset.order && !target.hasAttribute("aria-disabled")) send(target);
});

// A tab that was hidden, or that Back returns to, is as old as its last look.
document.addEventListener("visibilitychange", () => markOffline(Date.now() - heard > ANSWER_MS));

// With thousands of rooms an answer takes long, and asking less often leaves the monitor time to read.
for (let took = 0; ; ) {
  await new Promise((resume) => setTimeout(resume, Math.min(ANSWER_MS, Math.max(POLL_MS, 9 * took))));
  const began = Date.now();
  if (!document.hidden && signIn.hidden) await refresh().catch(() => markOffline(true));
  took = Date.now() - began;
}
