// The entry point of every page. Each imported module attaches its own listeners.
import "./merge.js";
import "./socket.js";
import "./clocks.js";
import "./request-errors.js";
import "./scroll.js";
import "./idempotency.js";
import "./drafts.js";
import "./graph.js";
import "./inspector.js"; // Before the composer: Esc closes the inspector if it is open, and otherwise ends the turn.
import "./composer.js";
import "./editor.js";
import "./viewer.js";
import "./data-tab.js";
import "./keyboard-shortcuts.js";
import "./notifications.js";

function updateTitleAndSidebar() {
  const title = document.getElementById("chat-title")?.dataset.title ?? document.title.replace(/^\(\d+\) /, "");
  const pendingCount = Number(document.getElementById("sidebar-inbox").dataset.waiting);
  document.title = pendingCount ? `(${pendingCount}) ${title}` : title;
  for (const link of document.querySelectorAll("#sidebar :is(section, .nav-links) > a")) {
    if (link.pathname === location.pathname || (link.id && location.pathname.startsWith(link.pathname)))
      link.setAttribute("aria-current", "page");
  }
}
updateTitleAndSidebar();
document.addEventListener("merged", updateTitleAndSidebar);

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".code .copy, [data-copy]")) return;
  const code = target.closest(".code, .answer").querySelector(target.dataset.copy ? ".prose" : "code");
  try {
    await navigator.clipboard.writeText(target.dataset.copy ?? code.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // Over plain HTTP, browsers offer no clipboard.
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
});
