// A button with data-add-row repeats the last [data-blank-row] of its fieldset, empty and with the next number.

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-add-row]");
  if (!button) return;
  const last = [...button.closest("fieldset").querySelectorAll("[data-blank-row]")].at(-1);
  const row = last.cloneNode(true);
  for (const input of row.querySelectorAll("input")) {
    for (const name of ["id", "name", "aria-label"]) {
      if (input.hasAttribute(name)) input.setAttribute(name, input.getAttribute(name).replace(/\d+$/, (number) => Number(number) + 1));
    }
    for (const name of ["value", "aria-invalid", "aria-describedby"]) input.removeAttribute(name);
    input.value = "";
  }
  button.parentElement.before(row);
  row.querySelector("input").focus();
});
