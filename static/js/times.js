// Rewrites each data-time element in the reader's own zone.

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const FORMATS = {
  full: format({ dateStyle: "medium", timeStyle: "medium" }),
  date: format({ dateStyle: "medium" }),
  clock: format({ timeStyle: "medium" }),
  hour: format({ timeStyle: "short" }),
  day: format({ month: "short", day: "numeric" }),
  relative(moment) {
    const minutes = Math.abs(Date.now() - moment) / 60000;
    if (minutes < 1) return moment - Date.now() > 5000 ? "in under a minute" : "just now";
    if (minutes >= 7 * 1440) return FORMATS.date(moment);
    const [size, unit] = minutes < 60 ? [1, "min"] : minutes < 1440 ? [60, "h"] : [1440, "d"];
    const span = `${Math.floor(minutes / size)} ${unit}`;
    return moment > Date.now() ? `in ${span}` : `${span} ago`;
  },
};

function localise() {
  for (const element of document.querySelectorAll("[data-time]")) {
    const moment = new Date(element.getAttribute("datetime"));
    const text = FORMATS[element.dataset.time](moment);
    if (element.textContent === text) continue;
    element.textContent = text;
    element.setAttribute("title", FORMATS.full(moment));
  }
}

document.addEventListener("htmx:afterSwap", localise);
document.addEventListener("htmx:afterSettle", localise);
setInterval(localise, 30000);
localise();
