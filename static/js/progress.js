// While a form's request runs, its data-progress element shows the sentence that the address in that attribute gives.

document.addEventListener("htmx:beforeSend", ({ detail: { xhr, elt } }) => {
  const status = elt.matches("form") && elt.querySelector("[data-progress]");
  if (!status) return;
  const timer = setInterval(async () => {
    const response = await fetch(status.dataset.progress).catch(() => null);
    const sentence = response?.ok && !response.redirected && (await response.text());
    if (sentence) status.textContent = sentence;
  }, 700);
  xhr.addEventListener("loadend", () => clearInterval(timer));
});
