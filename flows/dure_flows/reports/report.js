const table = document.getElementById("relations");

table.tHead.addEventListener("click", (event) => {
  const header = event.target.closest("th");
  if (!header?.querySelector("button")) return;
  const column = header.cellIndex, sign = header.ariaSort === (column ? "descending" : "ascending") ? -1 : 1;
  const value = (row) => parseFloat(row.cells[column].textContent.replaceAll(",", ""));
  const byNumber = (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(b) - value(a)) || 0;
  const byName = (a, b) => sign * a.dataset.relation.localeCompare(b.dataset.relation);
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(column ? byNumber : byName));
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 === column > 0 ? "descending" : "ascending";
});

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const part of document.querySelectorAll("[data-relation]")) {
    part.hidden = !part.dataset.relation.toLowerCase().includes(wanted);
  }
  for (const rest of document.querySelectorAll("details.rest")) rest.open = Boolean(wanted);
});
