// data-copy on a button copies the element that it names, or the <pre> in the enclosing data-copy-scope.

async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.value ?? source.textContent);
    return true;
  } catch {
    // The clipboard API is absent on plain HTTP. If this fails too, the text is left selected.
    getSelection().selectAllChildren(source);
    return document.execCommand("copy");
  }
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = button.dataset.copy
    ? document.querySelector(button.dataset.copy)
    : button.closest("[data-copy-scope]").querySelector("pre");
  const label = button.querySelector("span") ?? button;
  button.dataset.label ??= label.textContent;
  label.textContent = (await copy(source)) ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (label.textContent = button.dataset.label), 1500);
});
