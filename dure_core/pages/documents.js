// A triple under the pointer or the focus lights up its entities, its evidence and its edge. A node lights up its edges.
for (const type of ["focusin", "mouseover"]) {
  document.addEventListener(type, (event) => {
    const row = event.target.closest?.("[data-marks]");
    if (!row) return;
    const view = row.closest(".dure-document");
    for (const old of view.querySelectorAll(".on")) old.classList.remove("on");
    const wanted = row.dataset.marks.split(" ").map((mark) => `[data-is~="${mark}"]`);
    for (const part of [row, ...view.querySelectorAll(wanted.join())]) part.classList.add("on");
    const text = view.querySelector(".text");
    if (type === "focusin") text.scrollTop = (text.querySelector("span.on") ?? text.querySelector(".on")).offsetTop - 40;
  });
}
document.addEventListener("keydown", (event) => {
  const row = event.target.closest?.("tr[data-marks]");
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  row.tabIndex = -1; // a table is one stop of the Tab key
  next.tabIndex = 0;
  next.focus();
});
