// A control that sends a POST ignores the pointer for a second after a page update has put it where the user may be
// aiming at something else: under the pointer, or where another such control just was.

const DISARM_MILLISECONDS = 1000;
const CONTROLS = ":is(button, select)[hx-post], form:is([hx-post], [method=post]) button:not([type=button])";
// An animation leaves no attribute on the control, and ends by itself.
const DISARMED_STYLE = { pointerEvents: "none", filter: "opacity(0.4)" };

// It outlives a reload, after which another row's button can be under the pointer.
let pointer = JSON.parse(sessionStorage.getItem("pointer-position"));
let controls = new Map();
let vacatedAreas = [];

const containsPointer = (rect) =>
  Boolean(pointer) &&
  rect.left <= pointer.x &&
  pointer.x <= rect.right &&
  rect.top <= pointer.y &&
  pointer.y <= rect.bottom;
const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const isSamePosition = (a, b) => Math.abs(a.left - b.left) < 2 && Math.abs(a.top - b.top) < 2;

export const isUnderMouse = (element) => pointer?.type === "mouse" && containsPointer(element.getBoundingClientRect());

// Controls are keyed by the request that they send, because an update replaces elements.
function measureControls() {
  const measured = new Map();
  for (const element of document.querySelectorAll(CONTROLS)) {
    if (!element.checkVisibility()) continue;
    const url =
      element.getAttribute("hx-post") ?? element.form.getAttribute("hx-post") ?? element.form.getAttribute("action");
    let key = [url, element.name, element.getAttribute("value")].join(" ");
    while (measured.has(key)) key += "+";
    const { element: previousElement, disarmedUntil = 0 } = controls.get(key) ?? {};
    const control = { element, rect: element.getBoundingClientRect(), disarmedUntil };
    if (element !== previousElement) disarmControl(control, disarmedUntil);
    measured.set(key, control);
  }
  return measured;
}

function disarmControl(control, until) {
  const duration = until - performance.now();
  control.disarmedUntil = until;
  if (duration > 0) control.element.animate([DISARMED_STYLE, DISARMED_STYLE], duration);
}

export function disarmMovedControls() {
  const previous = controls;
  const now = performance.now();
  controls = measureControls();
  const hasMoved = (key) =>
    !previous.has(key) || !controls.has(key) || !isSamePosition(previous.get(key).rect, controls.get(key).rect);
  vacatedAreas = vacatedAreas.filter(({ time }) => now - time < DISARM_MILLISECONDS);
  for (const [key, { rect }] of previous) if (hasMoved(key)) vacatedAreas.push({ key, rect, time: now });
  for (const [key, control] of controls) {
    if (!hasMoved(key)) continue;
    const wasUnderPointer = previous.has(key) && containsPointer(previous.get(key).rect);
    const replacesAnother = vacatedAreas.some((area) => area.key !== key && overlaps(area.rect, control.rect));
    if (replacesAnother || (containsPointer(control.rect) && !wasUnderPointer))
      disarmControl(control, now + DISARM_MILLISECONDS);
  }
}

for (const name of ["pointermove", "pointerdown"]) {
  document.addEventListener(name, ({ clientX: x, clientY: y, pointerType: type }) => (pointer = { x, y, type }), {
    capture: true,
  });
}
document.documentElement.addEventListener("mouseleave", () => (pointer = null));
addEventListener("pagehide", () => sessionStorage.setItem("pointer-position", JSON.stringify(pointer)));

// The second click of a double click would repeat the command, or reach whatever the first one uncovered.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest(CONTROLS)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  },
  { capture: true },
);

// Scrolling and resizing are the user's own actions.
for (const name of ["scroll", "resize"])
  addEventListener(name, () => (controls = measureControls()), { capture: true });
for (const name of ["load", "toggle"]) document.addEventListener(name, disarmMovedControls, { capture: true });
new MutationObserver(disarmMovedControls).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden"],
});
disarmMovedControls();
