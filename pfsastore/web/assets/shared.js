"use strict";

// Calls `open` with the number of the version under a click on a chart.
function onChartClick(open) {
  const charts = document.querySelector(".charts[data-numbers]");
  if (!charts) return;
  const numbers = charts.dataset.numbers.split(" ");
  for (const svg of charts.querySelectorAll("svg")) {
    svg.addEventListener("click", (event) => {
      const point = new DOMPoint(event.clientX, event.clientY);
      const { x } = point.matrixTransform(svg.getScreenCTM().inverse());
      const share = (x - svg.dataset.left) / (svg.dataset.right - svg.dataset.left);
      open(numbers[Math.round(Math.min(Math.max(share, 0), 1) * (numbers.length - 1))]);
    });
  }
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
