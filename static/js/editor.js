// Line numbers for the file being edited, with the lines that have problems marked.

import { showError } from "./request-errors.js";

const RETRY_MILLISECONDS = 2000;
const editor = document.getElementById("config");

function renderLineNumbers() {
  const problemLines = [...document.querySelectorAll(".problem")].map(({ dataset }) => Number(dataset.line));
  const lines = editor.value.split("\n").map((_, index) => {
    const line = document.createElement(problemLines.includes(index + 1) ? "mark" : "span");
    line.textContent = `${index + 1}\n`;
    return line;
  });
  document.getElementById("gutter").replaceChildren(...lines);
  editor.rows = Math.max(lines.length + 1, 12);
}

function retryFailedAutosaves() {
  let retryTimer = null;
  const scheduleRetry = () => {
    clearTimeout(retryTimer);
    retryTimer = setTimeout(() => htmx.trigger(editor, "refused"), RETRY_MILLISECONDS);
  };
  editor.addEventListener("htmx:sendError", scheduleRetry);
  editor.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
    if (xhr.status >= 500 || [401, 429].includes(xhr.status)) scheduleRetry();
    if (!successful || retryTimer === null) return;
    clearTimeout(retryTimer);
    retryTimer = null;
    showError("");
  });
}

if (editor) {
  renderLineNumbers();
  editor.addEventListener("input", renderLineNumbers);
  document.addEventListener("htmx:afterSwap", renderLineNumbers);
  // A rejected commit may mean that another user has changed the file. Saving the draft again shows that status.
  editor.form.addEventListener(
    "htmx:responseError",
    ({ target }) => target !== editor && htmx.trigger(editor, "refused"),
  );
  if ("draftAutosave" in editor.dataset) retryFailedAutosaves();
  document.addEventListener("click", ({ target }) => {
    const line = target.closest(".problem")?.dataset.line;
    if (!line) return;
    const lines = editor.value.split("\n").slice(0, line);
    const end = lines.join("\n").length;
    editor.focus();
    editor.setSelectionRange(end - lines.at(-1).length, end);
  });
}
