// `?` for help, `j` and `k` for cards, and `g` with a letter for a tab.

const TABS = { o: "overview", t: "timeline", h: "hypotheses", d: "data", n: "deliverable", l: "logs", s: "setup" };
let prefixDeadline = 0;

function moveFocus(offset) {
  const cards = [...document.querySelectorAll("#main :is([data-card], .card > summary, .expandable-row > summary)")];
  const focusedIndex = cards.indexOf(document.activeElement);
  const startIndex = focusedIndex < 0 ? cards.findIndex(({ ariaCurrent }) => ariaCurrent) : focusedIndex;
  const card = startIndex < 0 ? cards.at(Math.min(offset, 0)) : cards[startIndex + offset];
  card?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: "nearest" });
  if (card?.matches("a")) card.click();
}

document.addEventListener("keydown", (event) => {
  const { key, target, timeStamp } = event;
  const isTyping = target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector(":popover-open:not(#keys)"))
    return;
  const followsPrefix = timeStamp < prefixDeadline;
  prefixDeadline = key === "g" ? timeStamp + 1500 : 0;
  if (followsPrefix) document.getElementById(`view-${TABS[key]}`)?.click();
  else if (key === "?") document.getElementById("keys").togglePopover();
  else if (key === "j" || key === "k") moveFocus(key === "j" ? 1 : -1);
});
