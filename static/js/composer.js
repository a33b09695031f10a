// The message composer: attachments, Enter to send, and Esc to end the turn.

import { showError } from "./request-errors.js";
import { isImeKey } from "./ime.js";

const form = document.getElementById("composer");
const SIGNATURES = /^(\x89PNG|\xff\xd8\xff|GIF8|RIFF[^]{4}WEBP|[^]{4}ftyp(hei|hev|m[is]f1)|\s*%PDF-|\xff\xfe|\xfe\xff)/;
const TABLE_SIGNATURES = /^(PAR1|PK\x03\x04|\xd0\xcf\x11\xe0)/;
let attachedFiles = [];
const quotaKinds = new WeakMap();

const formatMegabytes = (bytes) => `${Math.floor(bytes / 2 ** 20)} MB`;
const countAttachedBytes = (kind) =>
  attachedFiles.filter((file) => quotaKinds.get(file) === kind).reduce((sum, { size }) => sum + size, 0);

// Returns the reason to reject `file`, if any. This only avoids a futile upload: the server validates it again.
async function validateFile(file) {
  const { maxFileBytes, count, extensions } = form.dataset;
  const head = String.fromCharCode(...new Uint8Array(await file.slice(0, 512).arrayBuffer()));
  const hasTableExtension = extensions.split(" ").some((extension) => file.name.toLowerCase().endsWith(extension));
  const isDocument = /\.(doc|dot|ppt)[xm]$/i.test(file.name);
  const kind = (TABLE_SIGNATURES.test(head) && !isDocument) || hasTableExtension ? "tables" : "others";
  quotaKinds.set(file, kind);
  if (!file.size) return "is empty";
  if (head.includes("\0") && !SIGNATURES.test(head) && !TABLE_SIGNATURES.test(head) && !/^([^]\0){4}/.test(head)) {
    return "is not text, a table, a document, an image or a PDF";
  }
  if (kind === "others" && file.size > maxFileBytes) return `is larger than ${formatMegabytes(maxFileBytes)}`;
  const remainingBytes = form.dataset[kind] - countAttachedBytes(kind);
  if (file.size > remainingBytes)
    return `does not fit in the ${formatMegabytes(remainingBytes)} that this chat has left`;
  return attachedFiles.length >= count && `would be one more than ${count} files`;
}

async function attachFiles(files) {
  const errors = [];
  for (const file of files) {
    const problem = await validateFile(file).catch(() => "cannot be read");
    if (problem) errors.push(`${file.name} ${problem}.`);
    else attachedFiles.push(file);
  }
  setFiles(attachedFiles);
  showError(errors.join(" "));
}

function setFiles(files) {
  const transfer = new DataTransfer();
  files.forEach((file) => transfer.items.add(file));
  form.elements.files.files = transfer.files;
  attachedFiles = files;
  document.getElementById("attached").replaceChildren(...files.map(createFileChip));
}

function createFileChip(file) {
  const item = document.createElement("li");
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: `${file.name} ✕` });
  button.setAttribute("aria-label", `Remove ${file.name}`);
  button.addEventListener("click", () => setFiles(attachedFiles.filter((other) => other !== file)));
  item.append(button);
  return item;
}

function listenForFiles() {
  const { text, files } = form.elements;
  const box = form.querySelector(".box");
  files.addEventListener("change", () => attachFiles([...files.files]));
  text.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // A spreadsheet puts both text and an image of the copied cells on the clipboard. Paste the text.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attachFiles([...files]);
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      box.classList.toggle("dropping", name === "dragover");
      if (name === "drop") attachFiles([...event.dataTransfer.files]);
    });
  }
}

if (form) {
  const { text } = form.elements;
  let sentText = "";
  listenForFiles();
  form.elements.agent?.addEventListener("change", ({ target }) => {
    const kind = target.selectedOptions[0].dataset.kind;
    if (kind === "python") form.elements.mode.value = "chat";
    if (kind === "study") form.elements.mode.value = "agent";
  });
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isImeKey(event)) return;
    event.preventDefault();
    document.getElementById("send-button").click();
  });
  document.addEventListener("keydown", (event) => {
    const endTurnButton = document.getElementById("end-turn");
    const isHandledElsewhere = event.target.closest(".interrupt, .filters") || document.querySelector(":popover-open");
    if (
      event.key !== "Escape" ||
      event.defaultPrevented ||
      event.repeat ||
      isImeKey(event) ||
      !endTurnButton ||
      isHandledElsewhere
    )
      return;
    event.preventDefault();
    endTurnButton.click();
  });
  form.addEventListener("htmx:beforeRequest", ({ target }) => {
    if (target === form) sentText = text.value;
  });
  form.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (detail.requestConfig.elt !== form || !detail.successful) return;
    if (text.value.startsWith(sentText)) text.value = text.value.slice(sentText.length); // Keep what was typed since.
    for (const kind of ["tables", "others"]) form.dataset[kind] -= countAttachedBytes(kind);
    setFiles([]);
    document.dispatchEvent(new Event("sent"));
  });
}
