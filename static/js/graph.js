// Panning and zooming the inspector's graph. It is fitted to the pane until the user moves it.

let transform = null;
let shownRunId = null;
let drag = null;
const getGraph = () => document.getElementById("graph");

function computeFit(minScale) {
  const { clientWidth, clientHeight, dataset } = getGraph();
  const width = Number(dataset.width);
  const height = Number(dataset.height);
  const scale = Math.max(Math.min(1, (clientWidth - 24) / width, (clientHeight - 24) / height), minScale);
  return { x: (clientWidth - width * scale) / 2, y: Math.min(12, clientHeight - height * scale - 12), scale };
}

const getTransform = () => transform ?? computeFit(0.7); // Labels are unreadable at a smaller scale.

function applyTransform(next = transform) {
  transform = next;
  if (!getGraph()) return;
  const { x, y, scale } = getTransform();
  getGraph().firstElementChild.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

function zoomBy(zoomFactor, centerX, centerY) {
  const { x, y, scale } = getTransform();
  const factor = Math.min(Math.max(scale * zoomFactor, 0.02), 3) / scale;
  applyTransform({ x: centerX - (centerX - x) * factor, y: centerY - (centerY - y) * factor, scale: scale * factor });
}

document.addEventListener("merged", () => {
  const runId = document.getElementById("inspector").dataset.run;
  applyTransform(runId === shownRunId ? transform : null);
  shownRunId = runId;
});
addEventListener("resize", () => applyTransform());
document.addEventListener(
  "wheel",
  (event) => {
    if (!event.target.closest("#graph")) return;
    event.preventDefault();
    const { left, top } = getGraph().getBoundingClientRect();
    zoomBy(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
  },
  { passive: false },
);
document.addEventListener("pointerdown", ({ target, clientX, clientY }) => {
  drag = target.closest("#graph") && { clientX, clientY, from: getTransform(), moved: false };
});
document.addEventListener("pointermove", ({ buttons, clientX, clientY }) => {
  if (!drag || !buttons || !getGraph()) return;
  const deltaX = clientX - drag.clientX;
  const deltaY = clientY - drag.clientY;
  drag.moved ||= Math.hypot(deltaX, deltaY) > 4;
  if (drag.moved) applyTransform({ ...drag.from, x: drag.from.x + deltaX, y: drag.from.y + deltaY });
});
document.addEventListener("dragstart", (event) => drag && event.preventDefault());
document.addEventListener(
  "click",
  (event) => {
    if (drag?.moved) event.preventDefault(); // The end of a drag selects nothing.
    drag = null;
    const zoomFactor = event.target.dataset?.zoom;
    if (zoomFactor === "0") applyTransform(computeFit(0.02));
    else if (zoomFactor) zoomBy(Number(zoomFactor), getGraph().clientWidth / 2, getGraph().clientHeight / 2);
  },
  { capture: true },
);
