// The `merge` swap. Each top-level element replaces the element with its id, or else is inserted into the parent that
// its `data-into` names. Open details, selections, scroll positions and focus are preserved. An element whose
// `data-keep` is unchanged is not replaced, so it keeps its input.

import { freezeRows } from "./stable-list.js";

const isUnchanged = (oldElement, newElement) =>
  newElement.dataset.keep && oldElement?.dataset.keep === newElement.dataset.keep;

function replaceElement(oldElement, newElement) {
  if (isUnchanged(oldElement, newElement)) return false;
  const openDetails = [oldElement, ...oldElement.querySelectorAll("details")].filter((element) => element.open);
  const closedDetails = [...oldElement.querySelectorAll("details[data-collapsible]:not([open])")];
  const focusedId = oldElement.contains(document.activeElement) && document.activeElement.id;
  const scrollPositions = [...oldElement.querySelectorAll("[data-keep-scroll]")].map((descendant) => [
    descendant.id,
    descendant.scrollLeft,
    descendant.scrollTop,
  ]);
  freezeRows(oldElement, newElement);
  for (const descendant of newElement.querySelectorAll("[data-keep]")) {
    const kept = document.getElementById(descendant.id);
    if (isUnchanged(kept, descendant)) descendant.replaceWith(kept);
  }
  oldElement.replaceWith(newElement);
  if (oldElement.matches("select") && oldElement.value) {
    // Keep a selected option that was removed, so that a note is rejected instead of sent to another agent.
    if (![...newElement.options].some(({ value }) => value === oldElement.value))
      newElement.append(oldElement.selectedOptions[0].cloneNode(true));
    newElement.value = oldElement.value;
  }
  for (const { id } of openDetails) document.getElementById(id)?.setAttribute("open", "");
  for (const { id } of closedDetails) document.getElementById(id)?.removeAttribute("open");
  for (const [id, ...position] of scrollPositions) document.getElementById(id)?.scrollTo(...position);
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
  return true;
}

function insertElement(parent, newElement) {
  let nextSibling = null;
  for (let other = parent.lastElementChild; other; other = other.previousElementSibling) {
    if (!(Number(other.dataset.order) > Number(newElement.dataset.order))) break;
    nextSibling = other;
  }
  parent.insertBefore(newElement, nextSibling);
  return true;
}

export function merge(fragment) {
  for (const newElement of [...fragment.children]) {
    const oldElement = document.getElementById(newElement.id);
    const parent = document.getElementById(newElement.dataset.into);
    if (oldElement ? replaceElement(oldElement, newElement) : parent && insertElement(parent, newElement))
      htmx.process(newElement);
  }
  document.dispatchEvent(new Event("merged"));
  return [];
}

htmx.defineExtension("merge", { handleSwap: (style, target, fragment) => style === "merge" && merge(fragment) });
