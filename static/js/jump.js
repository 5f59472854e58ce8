// The search box that jumps to anything: Ctrl+K or ⌘K, or "/" on a page with no search field of its own.

const dialog = document.getElementById("jump");
const input = dialog?.querySelector("input");
const list = document.getElementById("jump-list");
const status = document.getElementById("jump-status");
let request = null;
let loading = Promise.resolve();

const options = () => [...list.querySelectorAll("a")];
const chosen = () => list.querySelector('[aria-selected="true"]');

function choose(option) {
  chosen()?.setAttribute("aria-selected", "false");
  option?.setAttribute("aria-selected", "true");
  input.setAttribute("aria-activedescendant", option?.id ?? "");
}

function fail(text) {
  list.replaceChildren();
  choose(null);
  status.textContent = text;
}

async function load() {
  request?.abort();
  const { signal } = (request = new AbortController());
  try {
    const response = await fetch(`${dialog.dataset.address}?${new URLSearchParams({ q: input.value })}`, { signal, headers: { "HX-Request": "true" } });
    const text = await response.text();
    if (!response.ok) return fail(response.status < 500 ? text : `The search failed (HTTP ${response.status}).`);
    list.innerHTML = text;
  } catch {
    if (!signal.aborted) fail("Toolweir cannot be reached.");
    return;
  }
  for (const [index, option] of options().entries()) {
    delete option.dataset.row;
    Object.assign(option, { id: `jump-${index}`, role: "option", tabIndex: -1, ariaSelected: "false" });
  }
  const count = list.querySelectorAll("a:not(.muted)").length;
  status.textContent = count ? `${count} result${count === 1 ? "" : "s"}` : "No results";
  list.scrollTop = 0;
  choose(options()[0]);
}

function open(event) {
  event.preventDefault();
  dialog.showModal();
  input.select();
  loading = load();
}

if (dialog) {
  if (/Mac|iPhone|iPad/.test(navigator.platform)) document.querySelector("[data-jump] kbd").textContent = "⌘K";
  document.querySelector("[data-jump]").addEventListener("click", open);

  document.addEventListener("keydown", (event) => {
    if (event.altKey || document.querySelector("dialog[open]:not(#jump)")) return;
    const isChord = event.ctrlKey || event.metaKey;
    if (isChord && !event.shiftKey && event.key?.toLowerCase() === "k") return open(event);
    const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
    if (event.key === "/" && !isChord && !isTyping && !document.querySelector("[data-search]")) open(event);
  });

  input.addEventListener("input", () => (loading = load()));
  input.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    // A quick typist is ahead of the list, and means what was typed.
    await loading;
    if (!step) return chosen()?.click();
    const all = options();
    choose(all.at((all.indexOf(chosen()) + step) % all.length));
    chosen()?.scrollIntoView({ block: "nearest" });
  });
  list.addEventListener("mousemove", ({ target }) => target.closest("a") && choose(target.closest("a")));
  dialog.addEventListener("click", ({ target }) => (target === dialog || target.closest("a")) && dialog.close());
}
