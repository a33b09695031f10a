// The Data tab: the chart's tooltip, and the choice of visible columns, which localStorage keeps for each agent.

const tooltip = Object.assign(document.createElement("div"), { id: "tooltip", role: "tooltip", hidden: true });
document.body.append(tooltip);
for (const name of ["pointerover", "focusin"]) {
  document.addEventListener(name, ({ target }) => {
    const dot = target.closest("#chart a");
    tooltip.hidden = !dot;
    if (!dot) return;
    const { left, top } = dot.getBoundingClientRect();
    tooltip.textContent = dot.getAttribute("aria-label");
    tooltip.style.left = `${Math.max(Math.min(left - tooltip.offsetWidth / 2, innerWidth - tooltip.offsetWidth - 8), 8)}px`;
    tooltip.style.top = `${top - tooltip.offsetHeight - 8}px`;
  });
}

const getStorageKey = () => `hidden-columns-${document.getElementById("columns").dataset.agent}`;
const loadHiddenColumns = () => new Set(JSON.parse(localStorage.getItem(getStorageKey())));

function applyHiddenColumns() {
  const table = document.querySelector("table.store");
  if (!table) return;
  const hiddenColumns = loadHiddenColumns();
  document.querySelectorAll("#columns input").forEach((checkbox, index) => {
    checkbox.checked = !hiddenColumns.has(checkbox.value);
    for (const { cells } of table.rows) cells[index + 1].hidden = !checkbox.checked;
  });
}

document.addEventListener("change", ({ target }) => {
  if (!target.matches("#columns input")) return;
  const hiddenColumns = loadHiddenColumns();
  if (target.checked) hiddenColumns.delete(target.value);
  else hiddenColumns.add(target.value);
  localStorage.setItem(getStorageKey(), JSON.stringify([...hiddenColumns]));
  applyHiddenColumns();
});
document.addEventListener("merged", applyHiddenColumns);
applyHiddenColumns();
