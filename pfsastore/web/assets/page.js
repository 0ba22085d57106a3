"use strict";

// A click on a chart opens the version under it.
for (const svg of document.querySelectorAll(".charts[data-numbers] svg")) {
  svg.addEventListener("click", (event) => {
    const charts = svg.closest(".charts").dataset;
    const numbers = charts.numbers.split(" ");
    const point = new DOMPoint(event.clientX, event.clientY);
    const { x } = point.matrixTransform(svg.getScreenCTM().inverse());
    const share = (x - svg.dataset.left) / (svg.dataset.right - svg.dataset.left);
    const place = Math.round(Math.min(Math.max(share, 0), 1) * (numbers.length - 1));
    location.href = charts.prefix + numbers[place];
  });
}

// For a narrow screen: centres each picture on its first state of interest, and gives each cell its
// column's name, which shows in place of the table's head.
function fitScreen(root) {
  for (const frame of root.querySelectorAll(".drawing .scrolls")) {
    const state = frame.querySelector(".marked[data-state]") ?? frame.querySelector(".state");
    const [box, view] = [state, frame].map((element) => element.getBoundingClientRect());
    frame.scrollLeft += box.left + box.width / 2 - view.left - view.width / 2;
  }
  for (const table of root.querySelectorAll("table:has(> thead)")) {
    const names = table.tHead.rows[0].cells;
    for (const row of table.tBodies[0].rows) {
      for (const cell of row.cells) cell.dataset.name = names[cell.cellIndex].textContent;
    }
  }
}
fitScreen(document);

// Binds keys to actions, but leaves them to a field, and to a picture that scrolls, in focus.
function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const { target } = event;
    const scrolls = target.matches(".scrolls") && target.scrollWidth > target.clientWidth;
    const modified = event.altKey || event.ctrlKey || event.metaKey;
    if (modified || scrolls || target.matches("input, .map svg") || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

const follow = (selector) => document.querySelector(selector)?.click();

onKeys({
  ArrowLeft: () => follow("a[rel=prev]"),
  ArrowRight: () => follow("a[rel=next]"),
  "/": () => {
    const filter = document.getElementById("filter");
    if (filter) filter.select();
    else follow("a.brand");
  },
});

// After Back, a form must hold what this page was asked, not what was typed on leaving it.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.reset();
});
