// The page's websocket. Each time it opens, it sends the page's subscriptions with their cursors.

import { getCsrfSecret } from "./csrf.js";
import { reloadWithInput } from "./reload.js";

// Close codes.
const ACCESS_CHANGED = 4401;
const FORBIDDEN = 4403;
const NOT_FOUND = 4404;
const HTMX_RECONNECTS_AFTER = [1006, 1011, 1012, 1013];
const offlineBanner = document.getElementById("offline");
const offlineText = offlineBanner.textContent;
let permanentText = null; // Shown in the banner also while the socket is open.
let warningTimer;
let secretAtOpen;

htmx.config.wsReconnectDelay = (retryCount) => Math.min(250 * 2 ** retryCount, 3000) * (0.5 + Math.random());

document.addEventListener("htmx:wsOpen", ({ detail }) => {
  clearTimeout(warningTimer);
  warningTimer = null;
  offlineBanner.hidden = !permanentText;
  offlineBanner.textContent = permanentText ?? offlineText;
  secretAtOpen = getCsrfSecret();
  document.body.dataset.live = "";
  const subscriptions = [...document.querySelectorAll("[data-follow]")].map(({ dataset }) => ({ ...dataset }));
  detail.socketWrapper.send(JSON.stringify(subscriptions));
  // Forms that failed to load while the network was down, or while the user was signed out.
  for (const form of document.querySelectorAll(".interrupt[hx-get]:empty:not(.htmx-request)"))
    htmx.trigger(form, "reconnected");
});

// Signing in, from any tab, replaces the CSRF cookie.
function reconnectAfterSignIn(socketWrapper) {
  if (getCsrfSecret() !== secretAtOpen) socketWrapper.reconnect();
  else setTimeout(reconnectAfterSignIn, 500, socketWrapper);
}

function reconnectWithBanner(socketWrapper, text) {
  document.getElementById("follow-roles")?.remove();
  offlineBanner.textContent = permanentText = text;
  offlineBanner.hidden = false;
  socketWrapper.reconnect();
}

// The socket then reconnects for the sidebar, which may still list what was deleted.
function clearPage(socketWrapper) {
  for (const dialog of document.querySelectorAll(".dialog:popover-open")) dialog.hidePopover();
  document
    .querySelectorAll("#main > :not(.bar, .banner, #scroller, #error-message, #unsent), #main > .bar > :not(.menu, h1)")
    .forEach((part) => part.remove());
  for (const part of document.querySelectorAll("#scroller > .column, #dialog")) part.replaceChildren();
  document.querySelector("#main h1").textContent = "Not available";
  document.title = "Not available · Runsite";
  document.dispatchEvent(new Event("page-cleared"));
  reconnectWithBanner(
    socketWrapper,
    "This was deleted, or you no longer have access to it. The page no longer updates.",
  );
}

// If the request fails, the next socket reports the changed roles again.
async function reloadIfAllowed(socketWrapper) {
  const response = await fetch(location.href, { redirect: "error" }).catch(() => null);
  if ([403, 404].includes(response?.status)) {
    clearPage(socketWrapper);
  } else if (!response?.ok) {
    setTimeout(socketWrapper.reconnect, 1000);
  } else if (!(await reloadWithInput())) {
    reconnectWithBanner(
      socketWrapper,
      "Your role has changed. Reload this page once you have saved or copied what is on it.",
    );
  }
}

document.addEventListener("htmx:wsClose", ({ detail: { event, socketWrapper } }) => {
  delete document.body.dataset.live;
  warningTimer ??= setTimeout(() => (offlineBanner.hidden = false), 1000);
  if (event.code === ACCESS_CHANGED) {
    reloadIfAllowed(socketWrapper);
  } else if (event.code === NOT_FOUND) {
    clearPage(socketWrapper);
  } else if (event.code === FORBIDDEN) {
    offlineBanner.textContent = "This page no longer updates. Sign in again from another tab, or reload it.";
    reconnectAfterSignIn(socketWrapper);
  } else if (!HTMX_RECONNECTS_AFTER.includes(event.code)) {
    setTimeout(socketWrapper.reconnect, 1000);
  }
});
