// This file holds the state of the page, keeps it in the address, and answers the user.

import { boundaries, byCoordinates, byName, classAt } from "./classes.js";
import { asSvg, asTikz, download } from "./exports.js";
import { describe } from "./panel.js";
import { CanvasPen, drawAxes, drawChart, MARGINS, unpacked, View } from "./scene.js";
import { find, NotFound } from "./search.js";
import { data, valueAt, zeros } from "./vectors.js";

const byId = (id) => document.getElementById(id);
const [canvas, still] = [document.querySelector("canvas"), document.createElement("canvas")];
const [STILL_MILLISECONDS, SLOW_MILLISECONDS, LEAST_CELL, MOST_CELL] = [150, 8, 0.02, 2000];
const SHAPES = { dot: "●", open: "○", line: "━", arrow: "↗" };
const [view, pages, pointers] = [new View(), new Map(), new Map()];
let [page, selection, marked] = [null, null, []];
/** This is the view that `still` shows, and how long it took to draw. */
let drawn = null;
let [isDrawDue, isMoving, stillTimer, dragged] = [false, false, 0, 0];

function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

function measure() {
  Object.assign(view, { width: canvas.clientWidth, height: canvas.clientHeight });
}

/** Draws the view. A crowded one that moves is its last picture, shifted, until it is still. */
function draw() {
  isDrawDue = false;
  const pen = new CanvasPen(canvas, view);
  if (!(isMoving && drawn?.page === page && drawn.cost > SLOW_MILLISECONDS)) {
    const began = performance.now();
    drawChart(view, page, new CanvasPen(still, view));
    drawn = { ...view, page, cost: performance.now() - began };
  }
  const scale = view.across / drawn.across;
  pen.box(0, 0, view.width, view.height, "#f6f6f6");
  pen.context.drawImage(
    still,
    view.x(drawn.n),
    view.y(drawn.s),
    scale * drawn.width,
    scale * drawn.height,
  );
  for (const dot of marked)
    pen.ring(view.dotX(dot), view.y(dot.s), view.radius(dot) + 4, "#d32f2f", 2);
  if (selection && !marked.length) {
    pen.ring(
      view.x(selection.n),
      view.y(selection.s),
      Math.max(8, 0.45 * view.across),
      "#999999",
      1,
    );
  }
  drawAxes(view, pen);
}

function redraw() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

const wordOf = ({ name }) => name.slice(1).replace("∞", "inf");

/** Puts the state into the address. A step is one that Back undoes. */
function record(isStep) {
  const numbers = [
    view.stem(view.width / 2),
    view.filtration(view.height / 2),
    view.across,
    view.up,
  ];
  const parts = [`page=${wordOf(page)}`, `view=${numbers.map((x) => Number(x.toFixed(3)))}`];
  if (selection) {
    const text = selection.vector?.some(Boolean)
      ? byCoordinates(selection)
      : `${selection.n},${selection.s}`;
    parts.push(`class=${encodeURIComponent(text)}`);
  }
  const address = `#${parts.join("&")}`;
  if (address !== location.hash) history[isStep ? "pushState" : "replaceState"](null, "", address);
}

function centre(n, s) {
  view.n = n - view.width / 2 / view.across;
  view.s = s + view.height / 2 / view.up;
  redraw();
}

function fit() {
  const [first, last, low, high] = data.window;
  // The tower in the first stem may be far higher than all the rest.
  const highest = (most, dot) => (dot.n > first ? Math.max(most, dot.s) : most);
  const top = Math.min(high, page.dots.reduce(highest, low + 3));
  const [width, height] = [view.width - MARGINS.left, view.height - MARGINS.bottom];
  const [across, up] = [width / (last - first + 2), height / (top - low + 2)];
  view.across = Math.max(LEAST_CELL, Math.min(90, across, 2 * up));
  view.up = Math.max(LEAST_CELL, Math.min(90, up, 16 * across));
  centre(
    (first + last - MARGINS.left / view.across) / 2,
    (low + top - MARGINS.bottom / view.up) / 2,
  );
}

function pan(right, down) {
  view.n -= right / view.across;
  view.s += down / view.up;
  isMoving = true;
  clearTimeout(stillTimer);
  stillTimer = setTimeout(() => {
    isMoving = false;
    record(false);
    redraw();
  }, STILL_MILLISECONDS);
  redraw();
}

function zoom(wanted, x = view.width / 2, y = view.height / 2) {
  const [n, s] = [view.stem(x), view.filtration(y)];
  const factor = Math.min(MOST_CELL, Math.max(LEAST_CELL, view.across * wanted)) / view.across;
  view.across *= factor;
  view.up *= factor;
  pan(x - view.x(n), y - view.y(s));
}

/** Returns the dots of the page whose sum is a class, or all those of a bidegree. */
function dotsOf({ n, s, vector }) {
  const dots = page.dots.filter((dot) => dot.n === n && dot.s === s);
  if (!vector) return dots;
  const pairs = dots.map((dot) => [
    classAt(n, s, dot.flat).vector,
    dots.map((x) => Number(x === dot)),
  ]);
  const lost = boundaries(n, s, page.r).map((y) => [y, zeros(dots.length)]);
  const coordinates = valueAt(vector, [...lost, ...pairs], dots.length);
  return dots.filter((_, i) => coordinates?.[i]);
}

function show(heading, rows) {
  const part = (x) => {
    if (!x.vector) return x;
    return Object.assign(element("button", byName(x)), { onclick: () => go(x) });
  };
  const blocks = rows.map((row) => {
    const block = element("div", "");
    block.append(...row.map(part));
    return block;
  });
  byId("details").replaceChildren(element("strong", heading ?? ""), ...blocks);
  byId("panel").hidden = !heading;
  measure();
  redraw();
}

function select(chosen) {
  [selection, marked] = [chosen, chosen ? dotsOf(chosen) : []];
  show(...(chosen ? describe(chosen, page) : [null, []]));
}

function reveal() {
  const [x, y] = [view.x(selection.n), view.y(selection.s)];
  const edge = Math.min(view.across / 2 + 10, view.width / 4);
  const isAcross = MARGINS.left + edge < x && x < view.width - edge;
  if (!(isAcross && 10 < y && y < view.height - MARGINS.bottom - 10))
    centre(selection.n, selection.s);
}

/** Selects something as a step of the history, and brings it into sight. */
function go(chosen, zoomsIn = false) {
  record(false);
  select(chosen);
  if (chosen && zoomsIn) {
    const least = Math.max(40, 14 * (marked[0]?.among ?? 1));
    if (view.across < least) Object.assign(view, { across: least, up: least });
    centre(chosen.n, chosen.s);
  } else if (chosen) reveal();
  record(true);
}

function turnTo(r) {
  if (!pages.has(r)) pages.set(r, unpacked(data.pages.find((each) => each.r === r)));
  page = pages.get(r);
  document.title = page.title;
  document.querySelector("h1").textContent = page.title;
  byId("page").value = r;
  byId("caption").textContent = page.caption;
  const open = page.dots.some((dot) => dot.isOpen) ? [["", "open", "open"]] : [];
  const lines = page.lines.map(({ name, colour }) => [colour, name, "line"]);
  const legend = page.legend.length ? page.legend : [["", "class", "dot"], ...open, ...lines];
  const keys = legend.map(([colour, text, shape]) => {
    const key = element("span", `${SHAPES[shape]} ${text}`);
    key.style.color = colour;
    return key;
  });
  byId("legend").replaceChildren(...keys);
  select(selection);
}

function turn(r) {
  record(false);
  turnTo(r);
  record(true);
}

function search(text, found) {
  try {
    found(find(text));
  } catch (error) {
    if (!(error instanceof NotFound || error instanceof RangeError)) throw error;
    go(null);
    show(`No class is selected for ${text}`, [[`Not found: ${error.message}.`]]);
  }
}

function restore() {
  clearTimeout(stillTimer);
  [selection, isMoving] = [null, false];
  const state = new URLSearchParams(location.hash.slice(1));
  turnTo(data.pages.find((each) => wordOf(each) === state.get("page"))?.r ?? data.first);
  if (state.get("class")) search(state.get("class"), (x) => x.s === undefined || select(x));
  const [n, s, across, up] = (state.get("view") ?? "").split(",").map(Number);
  const isSize = (cell) => cell >= LEAST_CELL / 2 && cell <= 16 * MOST_CELL;
  if (Math.abs(n) + Math.abs(s) < 1e9 && isSize(across) && isSize(up)) {
    Object.assign(view, { across, up });
    centre(n, s);
  } else fit();
}

function nearest(x, y, dots) {
  const distance = (dot) => Math.hypot(view.dotX(dot) - x, view.y(dot.s) - y);
  const dot = dots.reduce((best, each) => (distance(each) < distance(best) ? each : best), dots[0]);
  return dot ? [classAt(dot.n, dot.s, dot.flat), distance(dot)] : [null, Infinity];
}

/** Steps to the nearest dot in a direction, preferring those straight ahead. */
function step(right, up) {
  const from = marked[0] ?? { ...selection, number: 0, among: 1 };
  const cost = (dot) => {
    const [n, s] = [(view.dotX(dot) - view.dotX(from)) / view.across, dot.s - from.s];
    const ahead = n * right + s * up;
    const isBehind = ahead <= 0 || (right && dot.n === from.n && s);
    return isBehind ? Infinity : ahead + 2 * Math.abs(n * up + s * right);
  };
  const dot = page.dots.reduce((best, each) => (cost(each) < cost(best) ? each : best), from);
  if (dot !== from) go(classAt(dot.n, dot.s, dot.flat));
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  dragged = pointers.size > 1 ? Infinity : 0;
};
canvas.onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const [[x, y], now] = [pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  const gap = ([a, b]) => Math.max(1, Math.hypot(a - other[0], b - other[1]));
  if (other) zoom(gap(now) / gap([x, y]), ...other);
  else pan(now[0] - x, now[1] - y);
  dragged += Math.hypot(now[0] - x, now[1] - y);
  pointers.set(event.pointerId, now);
};
canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.onpointerup = (event) => {
  if (!pointers.delete(event.pointerId) || dragged > 4) return;
  const [x, distance] = nearest(event.offsetX, event.offsetY, page.dots);
  go(distance < 14 ? x : null);
};
canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
  },
  { passive: false },
);

function showAll() {
  record(false);
  fit();
  record(true);
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select") && event.key !== "Escape";
  const isPressing = event.target.matches("button") && event.key === "Enter";
  if (isTyping || isPressing || byId("help").open || event.ctrlKey || event.metaKey || event.altKey)
    return;
  const arrow = (right, up) => () =>
    selection && !event.shiftKey ? step(right, up) : pan(-60 * right, 60 * up);
  const leaf = (by) => () => turn(data.pages[byId("page").selectedIndex + by]?.r ?? page.r);
  const action = {
    ArrowLeft: arrow(-1, 0),
    ArrowRight: arrow(1, 0),
    ArrowUp: arrow(0, 1),
    ArrowDown: arrow(0, -1),
    Enter: () => go(nearest(view.width / 2, view.height / 2, page.dots)[0]),
    Escape: () => go(null),
    "+": () => zoom(1.4),
    "=": () => zoom(1.4),
    "-": () => zoom(1 / 1.4),
    0: showAll,
    "[": leaf(-1),
    "]": leaf(1),
    "/": () => byId("search").select(),
    "?": () => byId("help").showModal(),
  }[event.key];
  if (action) event.preventDefault();
  action?.();
});

byId("finder").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("search").value.trim();
  if (!text) return;
  search(text, (found) => {
    go(found.s === undefined ? null : found, true);
    if (found.s === undefined) pan(view.width / 2 - view.x(found.n), 0);
  });
};
byId("page").append(...data.pages.map(({ r, name }) => new Option(name, r)));
byId("page").onchange = (event) => turn(Number(event.target.value));
byId("fit").onclick = showAll;
byId("close").onclick = () => go(null);
byId("ask").onclick = () => byId("help").showModal();
byId("svg").onclick = () => download("chart.svg", "image/svg+xml", asSvg(view, page));
byId("tikz").onclick = () => {
  const text = asTikz(view, page);
  if (text) download("chart.tex", "application/x-tex", text);
  else
    show("This view is too large for TeX", [
      ["Zoom in, or use extforge chart, which splits a chart over pages."],
    ]);
};
addEventListener("popstate", restore);
addEventListener("resize", () => {
  measure();
  if (selection) reveal();
  redraw();
});
restore();
