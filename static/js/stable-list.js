// While the mouse is over a `data-stable-list`, its rows keep their positions: a removed row leaves a placeholder
// with the attribute's text, and new rows go to the end.

import { isUnderMouse } from "./click-guard.js";

// Each frozen list's rows, in the server's order.
const serverRows = new WeakMap();

export function freezeRows(old, fresh) {
  if (!("stableList" in fresh.dataset) || !isUnderMouse(old)) return;
  const rows = [...fresh.children];
  serverRows.set(fresh, rows);
  const frozenRows = [...old.children]
    .filter(({ id }) => id)
    .map((oldRow) => {
      const row =
        rows.find(({ id }) => id === oldRow.id) ??
        Object.assign(document.createElement("li"), {
          id: oldRow.id,
          className: "muted",
          textContent: fresh.dataset.stableList,
        });
      row.style.minHeight = `${oldRow.getBoundingClientRect().height}px`;
      return row;
    });
  fresh.prepend(...frozenRows);
}

function unfreezeLists() {
  for (const list of document.querySelectorAll("[data-stable-list]")) {
    const rows = serverRows.get(list);
    if (!rows || isUnderMouse(list)) continue;
    serverRows.delete(list);
    const focused = document.activeElement;
    for (const row of [...list.children]) rows.includes(row) ? row.removeAttribute("style") : row.remove();
    rows.forEach((row, index) => list.children[index] === row || list.children[index].before(row));
    focused.focus({ preventScroll: true });
  }
}

document.addEventListener("pointermove", unfreezeLists);
document.documentElement.addEventListener("mouseleave", unfreezeLists);
