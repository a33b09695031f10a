// What is typed into a `form[data-draft]` is stored under that name until the server has accepted it, and is restored
// whenever the form appears again. Other attributes:
//
//   data-draft-notice      on the form: if the form disappears, its text is shown under this message
//   data-draft-persistent  on the form: the draft also outlives the tab
//   data-draft-rejected    on the form: its default values are those of a submission that the server refused
//   data-draft-version     on a hidden input: identifies what was edited, and is restored with the text
//   data-draft-autosave    on a field: its own request stores its value on the server
//   data-draft-discard     on a button: its request discards the draft

import { getValue, isCheckable, isModified, setValue } from "./fields.js";

const KEY_PREFIX = `draft:${document.body.dataset.user}:`;
const restoredForms = new WeakSet();
const keysInFlight = new Set();
let lastEdited = null;

const getKey = (form) => KEY_PREFIX + form.dataset.draft;
const isText = ({ type }) => type === "textarea" || type === "text";
const getFieldId = (field) => (isCheckable(field) ? `${field.name}=${field.value}` : field.name);
const getVersionFields = (form) => [...form.querySelectorAll("[data-draft-version]")];
const collectValues = (fields) => Object.fromEntries(fields.map((field) => [getFieldId(field), getValue(field)]));
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

// A required box is a confirmation, and is never restored.
const isDraftChoice = (field) => isCheckable(field) && !field.required && field.closest(".dialog");
const getFields = (form) =>
  [...form.elements].filter((field) => (isText(field) && !field.readOnly) || isDraftChoice(field));
// These say where the text goes and who can read it, as the composer's agent and mode do. They are stored only with it.
const getTargetFields = (form) =>
  [...form.querySelectorAll("select, [type=radio]")].filter((field) => !isDraftChoice(field));

const readDraft = (key) => JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key));

function writeDraft(key, draft, isPersistent = false) {
  try {
    sessionStorage.setItem(key, JSON.stringify(draft));
    if (isPersistent) localStorage.setItem(key, JSON.stringify(draft));
  } catch (error) {
    console.warn(`The draft ${key} was not stored`, error); // The storage quota is used up.
  }
}

function deleteDraft(key) {
  // A persistent draft that differs from this tab's belongs to another tab.
  if (localStorage.getItem(key) === sessionStorage.getItem(key)) localStorage.removeItem(key);
  sessionStorage.removeItem(key);
}

function saveDraft(form) {
  const fields = getFields(form).filter((field) => isModified(field) || "draftRejected" in form.dataset);
  if (!fields.length) return deleteDraft(getKey(form));
  const hasEditedDocument = fields.some(({ type }) => type === "textarea");
  const draft = {
    values: collectValues(fields),
    versions: collectValues(hasEditedDocument ? getVersionFields(form) : []),
    targets: collectValues(getTargetFields(form).filter(isModified)),
    notice: form.dataset.draftNotice,
    path: location.pathname,
    search: location.search,
  };
  writeDraft(getKey(form), draft, "draftPersistent" in form.dataset);
}

function setValues(fields, values) {
  const changed = fields.filter(
    (field) => getFieldId(field) in values && values[getFieldId(field)] !== getValue(field),
  );
  for (const field of changed) setValue(field, values[getFieldId(field)]);
  return changed;
}

const dispatchInput = (field) => field.dispatchEvent(new Event("input", { bubbles: true }));

// A link such as /?agent=7 is a newer choice than the draft's.
function restoreTargets(form, { targets = {}, search }) {
  const linkedNames = new URLSearchParams(search === location.search ? "" : location.search);
  setValues(
    getTargetFields(form).filter((field) => field.matches(":enabled") && !linkedNames.has(field.name)),
    targets,
  );
}

function restoreDraft(form) {
  restoredForms.add(form);
  const draft = readDraft(getKey(form));
  if (!draft) return;
  writeDraft(getKey(form), draft); // This tab adopts a persistent draft.
  const original = collectValues([...getFields(form), ...getVersionFields(form)]);
  const restored = setValues(getFields(form), draft.values);
  if (restored.some(({ type }) => type === "textarea")) setValues(getVersionFields(form), draft.versions);
  restoreTargets(form, draft);
  saveDraft(form);
  restored.forEach(dispatchInput);
  if (restored.every((field) => isText(field) && !field.defaultValue)) return;
  // The draft hides values from the server, so say that it is one.
  const notice = createElement("p", {
    className: "notice",
    role: "status",
    textContent: "Your unsent changes were restored. ",
  });
  const revert = createElement("button", { type: "button", className: "link", textContent: "Revert" });
  revert.addEventListener("click", () => {
    setValues(getVersionFields(form), original);
    setValues(getFields(form), original).forEach(dispatchInput);
    notice.remove();
  });
  notice.append(revert);
  form.prepend(notice);
}

function createUnsentPanel(key, { notice, values }) {
  const text = Object.values(values)
    .filter((value) => typeof value === "string")
    .join("\n");
  const panel = createElement("section", { role: "status" });
  const box = createElement("textarea", { ariaLabel: "Unsent text", dir: "auto", defaultValue: text });
  const dismiss = createElement("button", { className: "link", textContent: "Dismiss" });
  const heading = createElement("p", { textContent: `${notice} ` });
  box.addEventListener("input", () => writeDraft(key, { ...readDraft(key), values: { text: box.value } }));
  dismiss.addEventListener("click", () => {
    deleteDraft(key);
    panel.remove();
  });
  panel.dataset.key = key;
  heading.append(dismiss);
  panel.append(heading, box);
  return panel;
}

function showUnsentDrafts(forms) {
  const container = document.getElementById("unsent");
  const formKeys = forms.map(getKey);
  for (const panel of [...container.children]) if (formKeys.includes(panel.dataset.key)) panel.remove();
  if (document.querySelector(".interrupt[hx-get]:empty")) return; // A form is still loading.
  const shownKeys = [...formKeys, ...keysInFlight, ...[...container.children].map(({ dataset }) => dataset.key)];
  for (const key of Object.keys(sessionStorage)) {
    if (!key.startsWith(KEY_PREFIX) || shownKeys.includes(key)) continue;
    const draft = readDraft(key);
    if (!draft.notice || draft.path !== location.pathname) continue;
    const box = container.appendChild(createUnsentPanel(key, draft)).lastChild;
    if (lastEdited !== key || document.activeElement !== document.body) continue;
    box.focus(); // The user is still typing, and the keys would otherwise be shortcuts.
    box.setSelectionRange(box.value.length, box.value.length);
  }
}

function synchronizeDrafts() {
  const forms = [...document.querySelectorAll("form[data-draft]")];
  forms.filter((form) => !restoredForms.has(form)).forEach(restoreDraft);
  showUnsentDrafts(forms);
}

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("[data-draft]")) return;
  lastEdited = getKey(form);
  saveDraft(form);
});
// Choosing an agent can set the mode, after the input event.
document.addEventListener(
  "change",
  ({ target }) => target.matches("form[data-draft] select") && saveDraft(target.form),
);

// The listener is on the XMLHttpRequest, because a live update can remove the form before the response arrives.
document.addEventListener("htmx:beforeSend", ({ detail: { elt, xhr } }) => {
  const form = elt.closest("form[data-draft]");
  if (!form || !(elt === form || elt.matches("[data-draft-autosave], [data-draft-discard]"))) return;
  const key = getKey(form);
  const sentValues = collectValues(getFields(form));
  keysInFlight.add(key);
  xhr.addEventListener("loadend", () => {
    keysInFlight.delete(key);
    const isAccepted = xhr.status >= 200 && xhr.status < 300 && !xhr.getResponseHeader("Runsite-Unsaved");
    if (isAccepted && elt.matches("[data-draft-autosave]")) {
      elt.defaultValue = sentValues[elt.name];
      saveDraft(form);
    } else if (isAccepted) {
      const wasEditedSince = getFields(form).some((field) => getValue(field) !== sentValues[getFieldId(field)]);
      wasEditedSince ? saveDraft(form) : deleteDraft(key);
    }
    synchronizeDrafts();
  });
});

// A plain form was accepted if the navigation that it started was redirected to a page that loads this module.
// The sign-in page does not load it.
document.addEventListener("submit", ({ target: form, defaultPrevented }) => {
  if (defaultPrevented || !form.matches("[data-draft]")) return;
  sessionStorage.setItem("submitted-draft", JSON.stringify([getKey(form), Date.now()]));
});
const [submittedKey, submittedAt] = JSON.parse(sessionStorage.getItem("submitted-draft")) ?? [];
const isResponseToSubmit = Math.abs(performance.timeOrigin - submittedAt) < 1000;
if (isResponseToSubmit && performance.getEntriesByType("navigation")[0].redirectCount) deleteDraft(submittedKey);
sessionStorage.removeItem("submitted-draft");

// Restoring dispatches input events, so HTMX must have attached its triggers.
document.addEventListener(
  "htmx:load",
  () => {
    synchronizeDrafts();
    new MutationObserver(synchronizeDrafts).observe(document.body, { subtree: true, childList: true });
  },
  { once: true },
);
