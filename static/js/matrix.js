// In the tools matrix, the arrow keys move between rows and across a row's name and role cells.

const stopsOf = (row) => [...row.querySelectorAll("[data-open], button.grant")];

document.addEventListener("keydown", (event) => {
  const row = event.target.closest(".matrix [data-row]");
  if (!row || event.ctrlKey || event.metaKey || event.altKey) return;
  const column = stopsOf(row).indexOf(event.target);
  const [next, step] = {
    ArrowUp: [row.previousElementSibling, 0],
    ArrowDown: [row.nextElementSibling, 0],
    ArrowLeft: [row, -1],
    ArrowRight: [row, 1],
  }[event.key] ?? [];
  const stop = next && stopsOf(next)[Math.max(column + step, 0)];
  if (!stop) return;
  event.preventDefault();
  stop.focus({ preventScroll: true });
  stop.scrollIntoView({ block: "nearest", inline: "nearest" });
});
