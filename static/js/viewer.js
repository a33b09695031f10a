// Refreshes a run's header and current tab, except Setup, in which the user may be typing, and a paused log.

import { isOutdated, createRefresher } from "./refresh.js";

const getElement = (id) => document.getElementById(id);
const isPaused = () => getElement("pause")?.ariaPressed === "true";
let isRequested = false;
let renderedAt = performance.now();

const refresh = createRefresher({
  isRequested: () => isRequested,
  isDue: () => getElement("run-progress") && isOutdated(getElement("run-progress")),
  async load() {
    const fragments = isPaused() || getElement("view").dataset.tab === "setup" ? "header" : "all";
    isRequested = false;
    const response = await fetch(location.href, { headers: { "Runsite-Pieces": fragments }, redirect: "error" });
    if (!response.ok) throw new Error(response.statusText);
    const html = await response.text();
    renderedAt = performance.now();
    return isPaused() && fragments === "all" ? "" : html;
  },
});

function requestRefresh() {
  isRequested = true;
  refresh();
}

if (getElement("run-progress")) {
  document.addEventListener("merged", refresh);
  // Poll too: timeline cards grow without events, and a re-execution's log is not part of the run's.
  const timer = setInterval(() => {
    const isGrowing = "active" in getElement("run-progress").dataset && getElement("view").dataset.tab === "timeline";
    let refreshInterval = isGrowing ? 5000 : Infinity;
    if ("busy" in getElement("view").dataset) refreshInterval = 400;
    if (!document.hidden && performance.now() - renderedAt > refreshInterval) requestRefresh();
  }, 250);
  document.addEventListener("page-cleared", () => clearInterval(timer));
  document.addEventListener("click", ({ target }) => {
    if (target.id !== "pause") return;
    target.ariaPressed = !isPaused();
    if (!isPaused()) requestRefresh();
  });
  document.addEventListener("change", ({ target: { form } }) => form?.matches("[data-autosubmit]") && form.submit());
}
