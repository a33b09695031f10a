// Shows the error of a failed htmx request beside the form that sent it, which keeps its input.

const errorBanner = document.getElementById("error-message");
const defaultPosition = errorBanner.previousElementSibling;

// An empty `message` hides the banner.
export function showError(message, container) {
  if (container) container.append(errorBanner);
  else defaultPosition.after(errorBanner);
  errorBanner.textContent = message;
  errorBanner.hidden = !message;
}

function showRequestError({ elt, requestConfig }, message) {
  // Background requests (heartbeats, lazy loads and autosave retries) do not clear an error.
  if (elt.hidden || (!message && (requestConfig.verb === "get" || requestConfig.triggeringEvent?.type === "refused")))
    return;
  showError(message, message && elt.closest(".dialog, .interrupt"));
}

document.addEventListener("htmx:beforeRequest", ({ detail }) => showRequestError(detail, ""));
document.addEventListener("htmx:sendError", ({ detail }) =>
  showRequestError(detail, "The server cannot be reached. Try again in a moment."),
);
document.addEventListener("htmx:responseError", ({ detail }) => {
  const { xhr } = detail;
  const isPlainText = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  showRequestError(
    detail,
    isPlainText
      ? xhr.responseText
      : `That did not work (${xhr.status} ${xhr.statusText}). Reload the page and try again.`,
  );
});
document.addEventListener("htmx:afterRequest", ({ detail: { elt, successful, xhr } }) => {
  const dialog = successful && xhr.status === 204 && elt.closest(".dialog:popover-open");
  if (!dialog) return;
  dialog.reset?.();
  dialog.hidePopover();
});

// Content that is loaded into the shared dialog opens it.
document.addEventListener("htmx:afterSwap", ({ target }) => target.id === "dialog" && target.togglePopover(true));
