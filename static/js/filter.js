// data-filter="#list" on an input hides the data-row elements in #list that lack any of its words.
// A row is matched on the value of data-row, or on its text when that is empty.

function apply(input) {
  const list = document.querySelector(input.dataset.filter);
  if (!list) return;
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const row of list.querySelectorAll("[data-row]")) {
    const text = (row.dataset.row || row.textContent).toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
    shown += !row.hidden;
  }
  for (const count of document.querySelectorAll("[data-filter-count]")) count.textContent = shown.toLocaleString("en");
  for (const note of list.querySelectorAll("[data-filter-empty]")) note.hidden = shown > 0;
  list.dispatchEvent(new Event("toolweir:filtered", { bubbles: true }));
}

function applyAll() {
  for (const input of document.querySelectorAll("[data-filter]")) if (input.value) apply(input);
}

document.addEventListener("input", ({ target: input }) => {
  if (!input.matches("[data-filter]")) return;
  apply(input);
  const url = new URL(location);
  if (input.value) url.searchParams.set(input.name, input.value);
  else url.searchParams.delete(input.name);
  history.replaceState(history.state, "", url);
});
document.addEventListener("htmx:afterSettle", applyAll);
applyAll();
