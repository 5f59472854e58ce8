// A long form's tabs (data-section-tab) show one data-section at a time. All stay in the one form, so nothing typed is
// lost between them, and the address follows, so that each has a URL.

const tabOf = (element) => document.querySelector(`[data-section-tab="${element?.closest("[data-section]")?.dataset.section}"]`);

function show(tab) {
  const form = tab.closest("form");
  const name = tab.dataset.sectionTab;
  for (const other of form.querySelectorAll("[data-section-tab]")) other.ariaCurrent = other === tab ? "page" : null;
  for (const section of form.querySelectorAll("[data-section]")) section.classList.toggle("away", section.dataset.section !== name);
  form.elements.tab.value = name;
  const url = new URL(location);
  url.searchParams.set("tab", name);
  history.replaceState(history.state, "", url);
}

document.addEventListener("click", (event) => {
  const tab = event.target.closest("[data-section-tab]");
  if (!tab || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(history.state, "", location.pathname + location.search);
  show(tab);
});

document.addEventListener("input", ({ target }) => tabOf(target)?.classList.add("edited"));

// A link to one control opens the tab that holds it, unless an error elsewhere matters more.
const linked = document.getElementById(location.hash.slice(1));
if (tabOf(linked) && !document.querySelector('[aria-invalid="true"]')) {
  show(tabOf(linked));
  linked.scrollIntoView({ block: "center" });
}
