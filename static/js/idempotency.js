// Each POST carries an idempotency key, which is kept until a request with it succeeds. See runs/idempotency.py.

// The keys of requests that were answered with a redirect. They are reused until the page is unloaded.
const redirectedKeys = new Map();

const generateKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");
// Heartbeats, validation and autosave create nothing, and may repeat.
const isCommand = ({ elt, verb }) => verb === "post" && !elt.hidden && !elt.matches("textarea");

// HTMX would queue a second click, and send it with a new key after the first has succeeded.
document.addEventListener("htmx:confirm", (event) => {
  if (isCommand(event.detail) && event.detail.elt.matches(".htmx-request")) event.preventDefault();
});

document.addEventListener("htmx:beforeSend", ({ detail: { requestConfig, xhr } }) => {
  if (!isCommand(requestConfig)) return;
  // In sessionStorage, so that a retry after a reload has the same key.
  const storageKey = `idempotency-key:${requestConfig.path}`;
  const key = redirectedKeys.get(storageKey) ?? sessionStorage.getItem(storageKey) ?? generateKey();
  sessionStorage.setItem(storageKey, key);
  xhr.setRequestHeader("Idempotency-Key", key);
  xhr.addEventListener("load", () => {
    if (xhr.status >= 400) return;
    sessionStorage.removeItem(storageKey);
    if (xhr.getResponseHeader("HX-Redirect") || xhr.getResponseHeader("HX-Refresh"))
      redirectedKeys.set(storageKey, key);
  });
});
addEventListener("pagehide", () => redirectedKeys.clear());

// If this page is the response to a POST, reloading it now sends a GET.
history.replaceState(history.state, "", location.href);
