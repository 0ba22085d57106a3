"use strict";

// Lets a picture be dragged and zoomed, by moving its viewBox.
function explorable(svg) {
  const view = svg.viewBox.baseVal;
  const { width, height } = view;
  const pointers = new Map();
  let dragged = 0;
  const scale = () => svg.getScreenCTM().a;

  function pan(dx, dy) {
    const pixels = scale();
    view.x -= dx / pixels;
    view.y -= dy / pixels;
  }

  function zoom(wanted, at) {
    const factor = Math.max(Math.min(wanted, 4 / scale()), view.width / width / 4);
    const { x, y } = at
      ? new DOMPoint(at.clientX, at.clientY).matrixTransform(svg.getScreenCTM().inverse())
      : { x: view.x + view.width / 2, y: view.y + view.height / 2 };
    view.x = x - (x - view.x) / factor;
    view.y = y - (y - view.y) / factor;
    view.width /= factor;
    view.height /= factor;
  }

  function fit() {
    Object.assign(view, { x: 0, y: 0, width, height });
    zoom(Math.min(1.3 / scale(), 1));
  }

  function move(event) {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (other) zoom(gap(event, other) / (gap(last, other) || 1), other);
    else pan(event.clientX - last.clientX, event.clientY - last.clientY);
    dragged += gap(event, last);
    pointers.set(event.pointerId, event);
  }

  svg.addEventListener("pointerdown", (event) => {
    pointers.set(event.pointerId, event);
    dragged = 0;
  });
  addEventListener("pointermove", move);
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  svg.addEventListener("dragstart", (event) => event.preventDefault());
  svg.addEventListener("click", (event) => dragged > 5 && event.preventDefault());
  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, event);
  });
  svg.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };
    if (!way[event.key] || event.altKey) return;
    event.preventDefault();
    pan(...way[event.key]);
  });

  // On a phone the whole is too small to read, so it opens on the first state.
  function open() {
    fit();
    if (innerWidth > 600 || scale() > 0.7) return;
    zoom(0.8 / scale());
    const { left, top, width: across } = svg.querySelector(".state").getBoundingClientRect();
    const frame = svg.getBoundingClientRect();
    pan(frame.left + (frame.width - across) / 2 - left, frame.top + 20 - top);
  }
  return { zoom, fit, open };
}

// The whole machine comes at several levels of detail, of which the slider shows one.
const slider = document.getElementById("detail");
const levels = [...document.querySelectorAll(".map")];
const views = levels.map((level) => explorable(level.querySelector("svg")));

function choose() {
  levels.forEach((level, place) => (level.hidden = place !== slider.valueAsNumber));
  views[slider.value].open();
}

slider.addEventListener("input", choose);
document.getElementById("fit").addEventListener("click", () => views[slider.value].fit());
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", () => views[slider.value].zoom(Number(button.dataset.zoom)));
}
choose();
