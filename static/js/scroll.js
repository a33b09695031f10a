// Keeps the end of a conversation, timeline or log in view, unless the reader has scrolled away from it.

import { disarmMovedControls } from "./click-guard.js";

const scroller = document.querySelector("#scroller[data-follow-end]");
if (scroller) {
  let isFollowing = scroller.dataset.followEnd !== "off";
  let lastTop = 0;
  const getFollowButton = () => document.getElementById("follow");
  const scrollToEnd = () => {
    getFollowButton()?.setAttribute("aria-pressed", isFollowing);
    if (!isFollowing) return;
    scroller.scrollTo(0, scroller.scrollHeight);
    disarmMovedControls();
  };
  scroller.addEventListener("scroll", () => {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
    // On a page with a Follow button, scrolling to the end does not turn following on.
    if (isAtEnd ? !getFollowButton() : scroller.scrollTop < lastTop) isFollowing = isAtEnd;
    getFollowButton()?.setAttribute("aria-pressed", isFollowing);
    lastTop = scroller.scrollTop;
  });
  scroller.addEventListener("load", scrollToEnd, { capture: true });
  document.addEventListener("merged", scrollToEnd);
  document.addEventListener("htmx:afterSwap", ({ target }) => target.matches(".interrupt") && scrollToEnd());
  document.addEventListener("click", ({ target }) => {
    if (target !== getFollowButton() && !(getFollowButton() && target.closest("[data-card]"))) return;
    isFollowing = target === getFollowButton() && !isFollowing;
    scrollToEnd();
  });
  document.addEventListener("sent", () => (isFollowing = true));
  scrollToEnd();
}
