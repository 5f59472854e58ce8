// A table that is too wide for its card is never cut. It gives way by steps until it fits: less padding, then wrapped
// cells, then each row as a title over its labelled values. On a phone, that last step also brings back the columns
// that are for wide screens only. The matrix scrolls, and a timeline stays one line to a call.

const STEPS = ["snug", "wrapped", "stacked"];
const phone = matchMedia("(max-width: 760px)");

function label(table) {
  const titles = [...(table.tHead?.rows[0]?.cells ?? [])].map((cell) => (cell.querySelector(".sr-only") ? "" : cell.textContent.trim()));
  for (const row of table.querySelectorAll(":scope > :is(tbody, tfoot) > tr")) {
    for (const cell of [...row.cells].slice(1)) {
      cell.dataset.label = titles[cell.cellIndex] ?? "";
      cell.toggleAttribute("data-blank", !cell.children.length && /^[\s–]*$/.test(cell.textContent));
    }
  }
}

function fit(table) {
  const overflows = () => table.offsetWidth > table.parentElement.clientWidth + 1;
  const hidesColumns = phone.matches && table.querySelector("th.wide-only") && !table.querySelector(".span");
  table.classList.remove(...STEPS);
  for (const step of STEPS) if (hidesColumns || overflows()) table.classList.add(step);
  if (table.classList.contains("stacked")) label(table);
}

function fitAll() {
  for (const table of document.querySelectorAll("table.table:not(.matrix *)")) if (table.offsetParent) fit(table);
}

let width = innerWidth;
addEventListener("resize", () => width !== (width = innerWidth) && fitAll());
document.addEventListener("htmx:afterSwap", fitAll);
document.addEventListener("toggle", fitAll, true);
fitAll();
