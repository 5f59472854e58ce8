// Suggests tools in a data-references field: after "[[" in prose, or for the whole line where it is "bare".

const list = Object.assign(document.createElement("ul"), { id: "suggestions", className: "suggestions", role: "listbox", ariaLabel: "Tools" });
let field = null;
let request = null;

function typed(control) {
  const before = control.value.slice(0, control.selectionStart);
  const pattern = control.dataset.references === "bare" ? /(?:^|\n)([^\n*]{1,100})$/ : /\[\[([^[\]\n]{0,100})$/;
  return before.match(pattern)?.[1];
}

function close() {
  request?.abort();
  list.remove();
  field?.removeAttribute("aria-activedescendant");
  field = null;
}

function highlight(option) {
  for (const other of list.children) other.ariaSelected = other === option;
  field.setAttribute("aria-activedescendant", option.id);
}

function choose(option) {
  const control = field;
  const bare = control.dataset.references === "bare";
  const caret = control.selectionStart;
  const rest = control.value.slice(caret).match(bare ? /^.*/ : /^(?:[^[\]\s]*\]\])?/)[0];
  control.setRangeText(option.dataset.key + (bare ? "" : "]]"), caret - typed(control).length, caret + rest.length, "end");
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("input", async ({ target, isTrusted }) => {
  const text = isTrusted && target.matches("[data-references]") ? typed(target) : undefined;
  if (text === undefined) return close();
  request?.abort();
  request = new AbortController();
  try {
    const url = `${target.form.dataset.suggestions}?${new URLSearchParams({ q: text })}`;
    const response = await fetch(url, { signal: request.signal, headers: { "HX-Request": "true" } });
    list.innerHTML = response.ok ? await response.text() : "";
  } catch {
    // Overtaken by the next key, or offline: the key can still be typed in full.
    return;
  }
  if (!list.children.length || list.firstElementChild.dataset.key === text) return close();
  field = target;
  field.after(list);
  highlight(list.firstElementChild);
});

document.addEventListener("keydown", (event) => {
  if (event.target !== field) return;
  const current = list.querySelector('[aria-selected="true"]');
  const action = {
    ArrowDown: () => highlight(current.nextElementSibling ?? list.firstElementChild),
    ArrowUp: () => highlight(current.previousElementSibling ?? list.lastElementChild),
    Enter: () => choose(current),
    Escape: close,
  }[event.key];
  if (event.key.startsWith("Arrow") && !action) close();
  if (!action || typed(event.target) === undefined) return;
  event.preventDefault();
  action();
});

// On mousedown, so that the field keeps the focus and its caret.
document.addEventListener("mousedown", (event) => {
  const option = event.target.closest("#suggestions > li");
  if (!option) return close();
  event.preventDefault();
  choose(option);
});
document.addEventListener("focusout", close);
