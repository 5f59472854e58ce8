// What keeps typed text from being lost, and an action from counting twice, where the server cannot see to it alone.
import { notify } from "./requests.js";

// A form that htmx sends stays on the page, with its ticket. So each deliberate sending gets a turn of its own, and a
// second click, or a retry after the connection failed, shares the first one's. A preview is no action, and has neither.
const DOUBLE_CLICK_MS = 700;
const turns = new WeakMap();

document.addEventListener("htmx:configRequest", ({ detail: { verb, elt, formData } }) => {
  if (verb === "get" || !elt.matches("form")) return formData.delete("submission");
  if (!turns.has(elt)) turns.set(elt, crypto.getRandomValues(new Uint32Array(2)).join("-"));
  formData.set("submission", `${formData.get("submission") ?? ""}/${turns.get(elt)}`);
});

document.addEventListener("htmx:beforeSend", ({ detail: { xhr, elt } }) => {
  const turn = turns.get(elt);
  if (turn) xhr.addEventListener("load", () => setTimeout(() => turns.get(elt) === turn && turns.delete(elt), DOUBLE_CLICK_MS));
});

// A refusal may lead back to a fresh copy of the page. What was typed there, such as a note or a reason, is put back.
const TYPED = "textarea, input:is([type=text], :not([type]))";
const addressOf = (form) => `${location.pathname} ${form.getAttribute("action") ?? ""}`;
const rowOf = (form) => [...form.querySelectorAll("input[type=hidden]:is([name=key], [name=target], [name=id])")].map((it) => it.value).join();

document.addEventListener("submit", ({ target: form, defaultPrevented }) => {
  if (defaultPrevented || form.getAttribute("method") !== "post") return;
  const edited = [...form.elements].filter((it) => it.matches(TYPED) && it.value !== it.defaultValue);
  const texts = edited.map((it) => [it.name, it.value]);
  try {
    sessionStorage.typed = JSON.stringify({ address: addressOf(form), row: rowOf(form), texts });
  } catch {
    // Storage is off or full, and the form must still be sent.
  }
});

function putBack() {
  const { address, row, texts } = JSON.parse(sessionStorage.typed ?? "{}");
  sessionStorage.removeItem("typed");
  const wasRefused = document.querySelector("main > .notice:is(.error, .warning)");
  const forms = [...document.forms].filter((it) => it.getAttribute("method") === "post" && addressOf(it) === address && rowOf(it) === row);
  for (const [name, text] of wasRefused ? (texts ?? []) : []) {
    const controls = forms.map((form) => form.elements.namedItem(name)).filter((it) => it?.matches?.(TYPED));
    if (controls.length === 1 && !controls[0].value) controls[0].value = text;
  }
}

try {
  putBack();
} catch {
  // Storage is off.
}

// A browser cuts pasted text to a control's length without a word.
document.addEventListener("paste", ({ target, clipboardData }) => {
  if (!(target.maxLength > 0)) return;
  const room = target.maxLength - target.value.length + (target.selectionEnd - target.selectionStart);
  const over = clipboardData.getData("text").trimEnd().replaceAll("\r\n", "\n").length - room;
  if (over > 0) notify("error", `This field takes ${target.maxLength} characters, so the last ${over} that you pasted were left out.`);
});
