// data-select on a row's checkbox, data-select-all on the header's. Shift-click selects a range.
// In the same form, data-selected-count shows the number, and data-when-selected is shown only with a selection.

const scopeOf = (element) => element.form ?? element.closest("table") ?? document;
const allBoxes = (scope) => [...(scope.elements ?? scope.querySelectorAll("input"))].filter((box) => box.matches("[data-select]"));
const shownBoxes = (scope) => allBoxes(scope).filter((box) => !box.disabled && !box.closest("[hidden]"));
let last = null;

function update(scope) {
  const count = allBoxes(scope).filter((box) => box.checked).length;
  for (const all of scope.querySelectorAll("[data-select-all]")) {
    all.checked = count > 0 && count === shownBoxes(scope).length;
    all.indeterminate = count > 0 && !all.checked;
  }
  for (const label of scope.querySelectorAll("[data-selected-count]")) label.textContent = count;
  for (const bar of scope.querySelectorAll("[data-when-selected]")) bar.hidden = count === 0;
}

function updateAll() {
  for (const scope of new Set([...document.querySelectorAll("[data-select]")].map(scopeOf))) {
    // A bulk edit must never reach a row that the filter has put out of sight.
    for (const box of allBoxes(scope)) if (box.closest("[data-row][hidden]")) box.checked = false;
    update(scope);
  }
}

document.addEventListener("click", ({ target, shiftKey }) => {
  if (!target.matches("[data-select], [data-select-all]")) return;
  const scope = scopeOf(target);
  let boxes = shownBoxes(scope);
  if (target.matches("[data-select]")) {
    const ends = [boxes.indexOf(last), boxes.indexOf(target)].sort((a, b) => a - b);
    boxes = shiftKey && ends[0] >= 0 ? boxes.slice(ends[0], ends[1] + 1) : [];
    last = target;
  }
  for (const box of boxes) box.checked = target.checked;
  update(scope);
});
document.addEventListener("toolweir:filtered", updateAll);
document.addEventListener("htmx:afterSettle", updateAll);
updateAll();
