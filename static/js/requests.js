// What surrounds every htmx request: the CSRF token, notices, and a refresh of the frame after an edit.

export function notify(level, text, link) {
  const tray = document.getElementById("notices");
  if (!tray || [...tray.children].some((notice) => notice.dataset.text === text)) return;
  const notice = Object.assign(document.createElement("div"), { className: `notice ${level}` });
  const body = Object.assign(document.createElement("span"), { textContent: text });
  const close = Object.assign(document.createElement("button"), { className: "button quiet small", textContent: "Dismiss" });
  if (link) body.append(" ", Object.assign(document.createElement("a"), link));
  close.addEventListener("click", () => notice.remove());
  notice.dataset.text = text;
  notice.append(body, close);
  tray.append(notice);
  if (level === "error") notice.role = "alert";
  else setTimeout(() => notice.remove(), 6000);
}

const UNREACHABLE = "Toolweir cannot be reached. What you typed is still here; try again in a moment.";
const LAPSED = "Your sign-in has lapsed. What you typed is still here.";

// Signing in again, in any tab, changes the token; the cookie always has the present one.
const csrfToken = () => document.cookie.match(/(?:^|; )toolweir_csrf=([^;]+)/)?.[1];

function renewTokens() {
  const token = csrfToken();
  if (token) for (const input of document.getElementsByName("csrfmiddlewaretoken")) input.value = token;
}

document.addEventListener("submit", renewTokens, true);

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb === "get") return;
  detail.headers["X-CSRFToken"] = csrfToken();
  detail.formData.delete("csrfmiddlewaretoken");
});

// On the request itself, because an element that has been swapped away no longer bubbles its events.
document.addEventListener("htmx:beforeSend", ({ detail: { xhr, elt, requestConfig } }) => {
  const edits = requestConfig.verb !== "get" && !elt.closest("[data-no-refresh]");
  xhr.addEventListener("load", () => {
    if (xhr.status >= 300) return;
    for (const notice of document.querySelectorAll("#notices > *")) {
      if ([UNREACHABLE, LAPSED].includes(notice.dataset.text)) notice.remove();
    }
    const leaving = xhr.getResponseHeader("HX-Redirect") || xhr.getResponseHeader("HX-Refresh");
    if (edits && !leaving) document.body.dispatchEvent(new Event("toolweir:changed"));
  });
});

document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  if (xhr.status === 401) {
    notify("error", LAPSED, { href: document.querySelector(".brand").href, target: "_blank", textContent: "Sign in in a new tab" });
  } else if (xhr.getResponseHeader("Content-Type")?.startsWith("text/plain")) {
    notify("error", xhr.responseText);
  } else {
    notify("error", `The request failed (HTTP ${xhr.status}). Try again, or reload the page.`);
  }
});
document.addEventListener("htmx:sendError", () => notify("error", UNREACHABLE));
document.addEventListener("htmx:timeout", () => notify("error", UNREACHABLE));

document.addEventListener("toolweir:notices", ({ detail }) => {
  for (const { level, text } of detail.notices) notify(level, text);
});

// A data-poll element rests while its tab is in the background, or while a swap would take the focus away:
// htmx gives it back only to an element with an id.
document.addEventListener("htmx:beforeRequest", (event) => {
  const { elt } = event.detail;
  if (!elt.matches("[data-poll]")) return;
  const focused = document.activeElement;
  const inUse = (elt.contains(focused) && !focused.id) || document.querySelector("dialog[open]");
  if (document.hidden || inUse) event.preventDefault();
});
