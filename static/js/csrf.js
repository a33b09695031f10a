// Signing in replaces the CSRF cookie, so the token in a page that was opened earlier is stale.

const ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const FIELD_NAME = "csrfmiddlewaretoken";

export const getCsrfSecret = () => document.cookie.match(/(?:^|; )runsite_csrf=(\w+)/)?.[1] ?? "";

// Django's masking. A plain form's token is also its idempotency key, so it must differ from page to page.
function maskSecret(secret) {
  const mask = [...crypto.getRandomValues(new Uint8Array(secret.length))].map((byte) => byte % ALPHABET.length);
  const cipher = mask.map((offset, index) => (ALPHABET.indexOf(secret[index]) + offset) % ALPHABET.length);
  return [...mask, ...cipher].map((index) => ALPHABET[index]).join("");
}

let current = { secret: getCsrfSecret(), token: null };

document.addEventListener(
  "submit",
  ({ target: form }) => {
    const secret = getCsrfSecret();
    if (secret !== current.secret) current = { secret, token: maskSecret(secret) };
    if (current.token && form.elements[FIELD_NAME]) form.elements[FIELD_NAME].value = current.token;
  },
  { capture: true },
);

document.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.headers["X-CSRFToken"] = getCsrfSecret();
  detail.formData.delete(FIELD_NAME); // Django would prefer the field to the header.
});
