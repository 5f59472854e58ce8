// The editors of tools, roles and scenes (data-entry), and the matrix's bar of bulk edits (data-bulk).
// A button's value replaces the text of the control that its data-fill or data-restore names; data-add-line and
// data-add-word append it. data-clear empties the inputs beside it.

let unsaved = Boolean(document.querySelector("[data-unsaved]:not([hidden])"));
const plain = (text) => text.replace(/\r\n?/g, "\n").trim();

function put(control, text) {
  control.value = text;
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  for (const picker of document.querySelectorAll("details.picker[open]")) picker.open = picker.contains(target);
  for (const control of target.closest("[data-clear]")?.parentElement.querySelectorAll("input") ?? []) put(control, "");
  const button = target.closest("[data-fill], [data-restore], [data-add-line], [data-add-word]");
  if (!button) return;
  const { fill, restore, addLine, addWord } = button.dataset;
  const control = document.getElementById(fill ?? restore ?? addLine ?? addWord);
  const kept = addLine || addWord ? control.value.split(addWord ? /[,\s]/ : "\n").filter((part) => part.trim()) : [];
  put(control, [...new Set([...kept, button.value])].join(addWord ? ", " : "\n"));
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
