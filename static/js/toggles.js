// data-toggle="#id" opens and closes an element. In a data-tabs element, data-tab="x" shows data-panel="x".

document.addEventListener("click", ({ target }) => {
  const toggle = target.closest("[data-toggle]");
  if (toggle) toggle.ariaExpanded = document.querySelector(toggle.dataset.toggle).classList.toggle("open");

  const tab = target.closest("[data-tab]");
  if (!tab) return;
  const group = tab.closest("[data-tabs]");
  const own = (selector) => [...group.querySelectorAll(selector)].filter((it) => it.closest("[data-tabs]") === group);
  for (const other of own("[data-tab]")) other.ariaPressed = other === tab;
  for (const panel of own("[data-panel]")) panel.hidden = panel.dataset.panel !== tab.dataset.tab;
});

// A form that comes back with errors starts at the first of them.
document.querySelector('[aria-invalid="true"]')?.focus();
