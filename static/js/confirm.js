// data-confirm="What will be affected" on a form, a button or an htmx element asks before it acts.
// "{count}" in the text stands for the number of rows selected in the same form.

function ask(source, button) {
  const dialog = document.getElementById("confirm");
  const label = source.dataset.confirmLabel || button?.textContent.trim() || "Continue";
  const count = (source.form ?? source).querySelectorAll("[data-select]:checked").length;
  const yes = document.getElementById("confirm-yes");
  document.getElementById("confirm-title").textContent = source.dataset.confirmTitle || `${label}?`;
  document.getElementById("confirm-text").textContent = source.dataset.confirm.replaceAll("{count}", count);
  yes.textContent = label;
  yes.classList.toggle("danger", Boolean(button?.classList.contains("danger")));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

let confirmed = null;

// Capturing, so that the question comes before htmx's own handler on the form.
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const source = [submitter, form].find((element) => element?.dataset.confirm);
  if (!source || confirmed === form) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  if (!(await ask(source, submitter))) return;
  confirmed = form;
  form.requestSubmit(submitter);
  confirmed = null;
}, true);

document.addEventListener("htmx:confirm", async (event) => {
  const source = event.detail.elt;
  if (!source.dataset?.confirm || source.tagName === "FORM") return;
  event.preventDefault();
  if (await ask(source, source)) event.detail.issueRequest(true);
});
