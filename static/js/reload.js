// A reload that the user did not ask for keeps what `drafts.js` does not: other forms' fields, and attachments.

import { getValue, isModified, setValue } from "./fields.js";

const STORAGE_KEY = `reload:${document.body.dataset.user}:${location.pathname}`;
const FILE_STORE = "attachments";

const getFileInput = () => document.querySelector("form[data-draft] input[type=file]");
const isSecret = (field) => field.matches("[type=password], [data-secret]");

// A key includes the form's hidden values, so that a box that trusts one revision is not restored for another.
function getFieldsByKey() {
  const fields = new Map();
  for (const form of document.querySelectorAll("form")) {
    // A draft has its form's choices only once there is text.
    const selector = form.matches("[data-draft]")
      ? "select, [type=radio]"
      : "textarea, select, input:not([type=hidden], [type=file])";
    const hiddenValues = [...form.querySelectorAll("[type=hidden]:not([name=csrfmiddlewaretoken])")].map(
      ({ value }) => value,
    );
    for (const field of form.querySelectorAll(selector)) {
      let key = JSON.stringify([form.getAttribute("hx-post"), hiddenValues, field.name]);
      while (fields.has(key)) key += "+";
      fields.set(key, field);
    }
  }
  return fields;
}

function saveFields(attachmentsId) {
  const fields = [...getFieldsByKey()].filter(([, field]) => isModified(field) && !isSecret(field));
  const values = fields.map(([key, field]) => [key, getValue(field)]);
  const focusedKey = fields.find(([, field]) => field === document.activeElement)?.[0];
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ values, focusedKey, attachmentsId }));
}

// Resolves to the result of the request that `operation` makes, once its transaction has committed.
function accessFileStore(operation) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("runsite-reload");
    opening.onupgradeneeded = () => opening.result.createObjectStore(FILE_STORE, { autoIncrement: true });
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction(FILE_STORE, "readwrite");
      const request = operation(transaction.objectStore(FILE_STORE));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

// Returns false, without reloading, if the page holds a secret, which must not be stored, or if storing fails.
export async function reloadWithInput() {
  const hasTypedSecret = [...getFieldsByKey().values()].some((field) => isSecret(field) && field.value);
  if (hasTypedSecret || document.getElementById("secret")) return false;
  const files = [...(getFileInput()?.files ?? [])];
  try {
    const attachmentsId = files.length ? await accessFileStore((store) => store.add(files)) : null;
    saveFields(attachmentsId);
    addEventListener("pagehide", () => saveFields(attachmentsId)); // The user can type until the response arrives.
  } catch (error) {
    console.warn("The page's input was not stored", error);
    return false;
  }
  location.reload();
  return true;
}

function restoreFields({ values, focusedKey }) {
  const fields = getFieldsByKey();
  for (const [key, value] of values) if (fields.has(key)) setValue(fields.get(key), value);
  fields.get(focusedKey)?.focus();
}

async function restoreAttachments(attachmentsId) {
  const transfer = new DataTransfer();
  for (const file of await accessFileStore((store) => store.get(attachmentsId))) {
    // A stored file's content may be deleted with its record.
    transfer.items.add(new File([await file.arrayBuffer()], file.name, { type: file.type }));
  }
  await accessFileStore((store) => store.delete(attachmentsId));
  const input = getFileInput();
  if (!input) return;
  input.files = transfer.files;
  input.dispatchEvent(new Event("change"));
}

const saved = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
sessionStorage.removeItem(STORAGE_KEY);
if (saved) restoreFields(saved);
if (saved?.attachmentsId) restoreAttachments(saved.attachmentsId);
