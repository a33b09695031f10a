// Fragments that are fetched again whenever their run has new events.

import { merge } from "./merge.js";

export function isOutdated({ dataset: { run, seq } }) {
  return Number(document.getElementById(`totals-${run}`)?.dataset.seq) > Number(seq);
}

// Returns a function that merges the HTML from `load` for as long as `isRequested` or `isDue` is true.
// Refreshes that are only due are throttled, which limits the server load of watching a busy run.
export function createRefresher({ isRequested, isDue, load }) {
  let isLoading = false;
  return async () => {
    if (isLoading) return;
    isLoading = true;
    try {
      while (isRequested() || isDue()) {
        const template = document.createElement("template");
        const startTime = performance.now();
        template.innerHTML = await load();
        merge(template.content);
        const delay = 3 * (performance.now() - startTime);
        if (!isRequested() && isDue()) await new Promise((resolve) => setTimeout(resolve, delay));
      }
    } catch {
      // The offline banner reports a lost connection, and the next socket frame retries.
    } finally {
      isLoading = false;
    }
  };
}
