// The editors of tools, roles and scenes (data-entry), and the matrix's bar of bulk edits (data-bulk).
// A button's value replaces the text of the control that its data-fill or data-restore names; data-add-line appends it.

let unsaved = Boolean(document.querySelector("[data-unsaved]:not([hidden])"));
const plain = (text) => text.replace(/\r\n?/g, "\n").trim();

function put(control, text) {
  control.value = text;
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  for (const picker of document.querySelectorAll("details.picker[open]")) picker.open = picker.contains(target);
  const button = target.closest("[data-fill], [data-restore], [data-add-line]");
  if (!button) return;
  const { fill, restore, addLine } = button.dataset;
  const control = document.getElementById(fill ?? restore ?? addLine);
  const lines = addLine ? control.value.split("\n").filter((line) => line.trim()) : [];
  put(control, [...new Set([...lines, button.value])].join("\n"));
  if (restore) control.focus();
});

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-bulk] [name=action]")) {
    for (const control of target.form.querySelectorAll("[data-for-action]")) control.hidden = control.dataset.forAction !== target.value;
  }
  const form = target.closest("[data-entry]");
  if (!form) return;
  unsaved = true;
  form.querySelector("[data-unsaved]")?.removeAttribute("hidden");
  for (const button of form.querySelectorAll("[data-restore]")) {
    button.hidden = plain(document.getElementById(button.dataset.restore).value) === plain(button.value);
  }
});

document.addEventListener("keydown", (event) => {
  const save = document.querySelector("[data-entry] .bulk .primary");
  if (!save || event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  save.click();
});

document.addEventListener("submit", ({ target }) => {
  if (target.matches("[data-entry]")) unsaved = false;
});

window.addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
