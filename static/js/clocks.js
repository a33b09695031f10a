// Elapsed times and countdowns. They start from the server's value, so the browser's clock does not matter.

const firstSeenAt = new WeakMap();
function getElapsedSeconds(clock) {
  if (!firstSeenAt.has(clock)) firstSeenAt.set(clock, performance.now());
  return (performance.now() - firstSeenAt.get(clock)) / 1000;
}

const padNumber = (number) => String(number).padStart(2, "0");
setInterval(() => {
  for (const clock of document.querySelectorAll("time[data-seconds]")) {
    const seconds = Math.floor(Number(clock.dataset.seconds) + getElapsedSeconds(clock));
    const hours = Math.floor(seconds / 3600);
    const minutes = Math.floor(seconds / 60) % 60;
    clock.textContent = `${hours ? `${hours}:${padNumber(minutes)}` : minutes}:${padNumber(seconds % 60)}`;
  }
  for (const bar of document.querySelectorAll("progress[data-seconds]"))
    bar.value = Number(bar.dataset.seconds) + getElapsedSeconds(bar);
  for (const clock of document.querySelectorAll("time[data-left]")) {
    clock.textContent = Math.max(Math.ceil(clock.dataset.left - getElapsedSeconds(clock)), 0);
  }
}, 250);
