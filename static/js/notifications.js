// Shows a new notification as a toast, and also as a system notification if the page is in the background.

const listNotifications = () => [...document.querySelectorAll("[data-notice]")].map(({ dataset }) => dataset).reverse();
let latestId = Number(listNotifications().at(-1)?.notice ?? 0);

function showNotification({ notice, url, chat, text }) {
  if ((document.hidden || !document.hasFocus()) && window.Notification?.permission === "granted") {
    const systemNotification = new Notification("Runsite", { body: text, tag: notice }); // The tag deduplicates it across tabs.
    systemNotification.onclick = () => {
      window.focus();
      location.assign(url);
    };
  }
  if (location.pathname.startsWith(url) || location.pathname.includes(chat) || location.pathname === "/inbox/") return;
  const toast = Object.assign(document.createElement("a"), { href: url, textContent: text });
  const toasts = document.getElementById("toasts");
  toasts.replaceChildren(...[...toasts.children].slice(-2), toast);
  setTimeout(() => toast.remove(), 10000);
}

document.addEventListener("merged", () => {
  for (const notice of listNotifications().filter(({ notice }) => Number(notice) > latestId)) {
    latestId = Number(notice.notice);
    showNotification(notice);
  }
});

const permissionButton = document.getElementById("allow-notifications");
function renderPermission() {
  const permission = window.isSecureContext ? window.Notification?.permission : undefined;
  permissionButton.hidden = permission !== "default";
  const messages = { granted: "System notifications are on.", denied: "This browser blocks system notifications." };
  permissionButton.nextElementSibling.textContent = permission
    ? (messages[permission] ?? "")
    : "System notifications need HTTPS.";
}
if (permissionButton) {
  renderPermission();
  permissionButton.addEventListener("click", () => Notification.requestPermission().then(renderPermission));
}
