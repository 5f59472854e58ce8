// "/" goes to the search field, j and k move between data-row elements, and x selects the row.
// Moving puts the focus on the row's link, so Enter opens it. In a data-follow list, moving opens it too.

const linkOf = (row) => (row.matches("a") ? row : (row.querySelector("[data-open]") ?? row.querySelector("a[href]")));

function currentRow() {
  return document.activeElement.closest("[data-row]") ?? document.querySelector('[data-row][aria-current="true"]');
}

function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row.offsetParent);
  const at = rows.indexOf(currentRow());
  const row = rows[at < 0 ? 0 : at + step];
  if (!row) return;
  const link = linkOf(row);
  if (!link) row.tabIndex = -1;
  (link ?? row).focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
  if (row.closest("[data-follow]")) link?.click();
}

const ACTIONS = {
  "/": () => document.querySelector("[data-search]")?.select(),
  j: () => move(1),
  k: () => move(-1),
  x: () => currentRow()?.querySelector("[data-select]")?.click(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("[data-search]") && event.key === "ArrowDown") {
    event.preventDefault();
    move(1);
  } else if (ACTIONS[event.key] && !event.target.matches("textarea, select, input:not([type=checkbox])")) {
    event.preventDefault();
    if (event.key === "/") document.querySelector("[data-search]")?.focus();
    ACTIONS[event.key]();
  }
});

// A click anywhere on a row follows its data-open link, unless it lands on a control or ends a text selection.
document.addEventListener("click", (event) => {
  const row = event.target.closest("[data-row]");
  if (!row) return;
  if (event.target.closest("[data-open]") && row.closest("[data-follow]")) {
    row.closest("[data-follow]").querySelector('[data-row][aria-current="true"]')?.removeAttribute("aria-current");
    row.setAttribute("aria-current", "true");
  }
  if (event.target.closest("a, button, input, select, textarea, label, summary") || String(getSelection())) return;
  row.querySelector("[data-open]")?.click();
});
