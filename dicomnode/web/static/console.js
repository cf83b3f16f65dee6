// Keeps the parts of a page that are marked data-live up to date, and keeps a form from being sent twice.

const REFRESH_MS = 2000;
const liveParts = page => [...page.querySelectorAll("[data-live]")];
const lastSeen = new Map(liveParts(document).map(part => [part.id, part.innerHTML]));
const sent = new Set();

function labelCells() {
  for (const table of document.querySelectorAll("table:has(th)")) {
    const names = [...table.rows[0].cells].map(cell => cell.textContent.trim());
    for (const cell of table.querySelectorAll("td:not([colspan])")) {
      if (names[cell.cellIndex]) cell.dataset.label = names[cell.cellIndex];
    }
  }
}

function isInUse(part) {
  const selection = getSelection();
  return part.querySelector(":popover-open, :active") || (!selection.isCollapsed && selection.containsNode(part, true));
}

async function whyNotRefreshed() {
  const response = await fetch(location.href, { headers: { "X-Refresh": "true" } });
  if (response.redirected) return "Your login has lapsed, so this page is out of date. Reload it to log in again.";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) return page.querySelector(".banner:not([hidden])")?.textContent ?? "This page is out of date.";
  for (const fresh of liveParts(page)) {
    const part = document.getElementById(fresh.id);
    if (part && fresh.innerHTML !== lastSeen.get(fresh.id) && !isInUse(part) && !sent.size) {
      lastSeen.set(fresh.id, fresh.innerHTML);
      part.replaceWith(fresh);
    }
  }
  labelCells();
  return "";
}

async function keepFresh() {
  if (!document.hidden) {
    const stale = document.getElementById("stale");
    stale.textContent = await whyNotRefreshed().catch(() => "The node does not answer, so this page is out of date.");
    stale.hidden = !stale.textContent;
  }
  setTimeout(keepFresh, REFRESH_MS);
}

document.addEventListener("submit", event => {
  if (event.target.method !== "post") return;
  if (sent.has(event.target)) event.preventDefault();
  sent.add(event.target);
});
addEventListener("pageshow", () => sent.clear());
labelCells();
if (lastSeen.size) setTimeout(keepFresh, REFRESH_MS);
