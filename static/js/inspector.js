// The inspector panel. The URL's query selects its content, which is refreshed whenever its run has new events.

import { isImeKey } from "./ime.js";
import { isOutdated, createRefresher } from "./refresh.js";

const SELECTION_PARAMS = ["card", "delegation", "hypothesis", "row"];
const INSPECTOR_PARAMS = [
  ...SELECTION_PARAMS,
  "inspect",
  "tab",
  "step",
  "stage",
  "text",
  "of",
  "kind",
  "tool",
  "before",
];
let shownQuery = "";
let isStale = false;

function getRequestedQuery() {
  const query = new URLSearchParams(
    [...new URLSearchParams(location.search)].filter(([key]) => INSPECTOR_PARAMS.includes(key)),
  );
  const pageRunRef = document.querySelector("[data-inspects]")?.dataset.inspects;
  if (pageRunRef && ["tab", ...SELECTION_PARAMS].some((key) => query.has(key))) query.set("inspect", pageRunRef);
  return query.has("inspect") ? query.toString() : "";
}

const refresh = createRefresher({
  isRequested: () => isStale || getRequestedQuery() !== shownQuery,
  isDue: () => shownQuery && isOutdated(document.getElementById("inspector")),
  async load() {
    const query = getRequestedQuery();
    isStale = false;
    const response = query && (await fetch(`/inspect/?${query}`, { redirect: "error" }));
    shownQuery = query;
    return response.ok ? response.text() : '<aside id="inspector" hidden></aside>';
  },
});

function markSelected() {
  const query = new URLSearchParams(location.search);
  for (const link of document.querySelectorAll("#view a[data-inspect][aria-current]")) link.ariaCurrent = null;
  for (const key of SELECTION_PARAMS.filter((name) => query.has(name))) {
    const links = document.querySelectorAll(`#view a[data-inspect][href="?${key}=${Number(query.get(key))}"]`);
    for (const link of links) link.ariaCurrent = "true";
  }
}

// Replace the inspector's query parameters with `search`, and keep the page's own.
function navigate(search) {
  const query = new URLSearchParams(search);
  const currentQuery = new URLSearchParams(location.search);
  if (currentQuery.has("tab") && query.has("inspect") && !query.has("tab")) query.set("tab", currentQuery.get("tab"));
  const mergedQuery = new URLSearchParams([
    ...[...currentQuery].filter(([key]) => !INSPECTOR_PARAMS.includes(key)),
    ...query,
  ]);
  history.replaceState(
    null,
    "",
    location.pathname + (mergedQuery.size ? `?${mergedQuery}`.replaceAll("%2F", "/") : ""),
  );
  markSelected();
  refresh();
}

document.addEventListener("click", (event) => {
  const choice = event.target.closest("#view .choices a");
  if (choice) {
    // Another view of the same tab keeps the selection.
    const selection = [...new URLSearchParams(location.search)].filter(([key]) => INSPECTOR_PARAMS.includes(key));
    choice.search = new URLSearchParams([
      ...[...new URLSearchParams(choice.search)].filter(([key]) => !INSPECTOR_PARAMS.includes(key)),
      ...selection,
    ]);
  }
  const link = event.target.closest("a[data-inspect]");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  navigate(link.getAttribute("href"));
});
document.addEventListener("input", ({ target: { form } }) => {
  if (form?.matches("[data-inspect]")) navigate([...new FormData(form)].filter(([, value]) => value));
});
document.addEventListener("submit", (event) => event.target.matches("[data-inspect]") && event.preventDefault());
document.addEventListener("keydown", (event) => {
  const isHandledElsewhere =
    isImeKey(event) || document.querySelector(":popover-open") || event.target.closest("#selection form");
  if (event.key !== "Escape" || isHandledElsewhere || !(shownQuery || getRequestedQuery())) return;
  event.preventDefault();
  navigate("");
});

// An inspector that shows the last turn follows to the next turn.
const getLastTurnRef = () => document.querySelector("#turns > .turn:last-child")?.dataset.ref;
let lastTurnRef = getLastTurnRef();
let turnList = document.getElementById("turns");
document.addEventListener("merged", () => {
  // Deleting a turn replaces the whole list, and the inspector may be on that turn.
  isStale ||= turnList !== document.getElementById("turns");
  turnList = document.getElementById("turns");
  const followsNewTurn =
    lastTurnRef &&
    lastTurnRef !== getLastTurnRef() &&
    lastTurnRef === new URLSearchParams(location.search).get("inspect");
  lastTurnRef = getLastTurnRef();
  if (followsNewTurn) navigate({ inspect: lastTurnRef });
  else refresh();
  markSelected();
});
refresh();
markSelected();
document.addEventListener("page-cleared", () => navigate(""));
