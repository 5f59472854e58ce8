// A data-shortcut element answers to its aria-keyshortcuts key. A link is followed. Anything else only takes the
// focus, so that a stray key never decides anything.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("textarea, select, input")) {
    if (event.key === "Escape" && event.target.matches("[data-shortcut]")) event.target.blur();
    return;
  }
  const element = [...document.querySelectorAll("[data-shortcut]")].find((it) => it.getAttribute("aria-keyshortcuts") === event.key);
  if (!element) return;
  event.preventDefault();
  if (element.matches("a")) element.click();
  else element.focus();
});
