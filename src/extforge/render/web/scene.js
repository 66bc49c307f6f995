// This file draws a view of a page with a pen, which may be the screen's or a file's.

import { data } from "./vectors.js";

export const MARGINS = { left: 48, bottom: 36 };
export const INK = "#000000";
const [GRID, SHADE, LABEL_SIZE, LEAST_LABELLED_CELL] = ["#e2e2e2", "#eeeeee", 12, 18];
const SIDES = [
  [0, 1],
  [1, 1],
  [-1, 0],
  [1, 0],
  [-1, 1],
  [-1, -1],
  [0, -1],
  [1, -1],
];

/** Returns a page of the data, with its dots and lines as objects. */
export function unpacked(page) {
  const dots = page.dots.map(([n, s, number, among, flat, isOpen, label, tex], i) => ({
    n,
    s,
    number,
    among,
    flat,
    isOpen,
    label,
    tex,
    colour: page.colours[i] ?? INK,
  }));
  const lines = page.kinds.map(([name, colour, isArrow]) => ({
    name,
    colour,
    isArrow,
    whole: [],
    stubs: [],
  }));
  for (const [kind, source, target, up] of page.lines) {
    if (up === undefined) lines[kind].whole.push([dots[source], dots[target]]);
    else lines[kind].stubs.push([dots[source], target, up]);
  }
  return { ...page, dots, lines };
}

/** A view has the point (n, s) at its top left corner, and the pixels across and up a bidegree. */
export class View {
  n = 0;
  s = 0;
  across = 1;
  up = 1;
  width = 1;
  height = 1;

  x = (n) => (n - this.n) * this.across;
  y = (s) => (this.s - s) * this.up;
  stem = (x) => this.n + x / this.across;
  filtration = (y) => this.s - y / this.up;

  spacing(dot) {
    return Math.min((0.9 * this.across) / dot.among, Math.max(8, 0.26 * this.across));
  }

  dotX(dot) {
    return this.x(dot.n) + (dot.number - (dot.among - 1) / 2) * this.spacing(dot);
  }

  radius(dot) {
    const room = 0.45 * Math.min(this.spacing(dot), this.up);
    return Math.max(1, Math.min(room, Math.max(3, 0.1 * this.across), 8));
  }

  /** Returns the test for a rectangle of bidegrees to meet the view. */
  sight() {
    const [left, right] = [this.n - 1, this.stem(this.width) + 1];
    const [low, high] = [this.filtration(this.height) - 1, this.s + 1];
    return (a, b = a) =>
      Math.max(a.n, b.n) >= left && Math.min(a.n, b.n) <= right && b.s >= low && a.s <= high;
  }
}

function ticks(from, to, pixels) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(36 / pixels)));
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

const stemsOf = (view) => ticks(view.stem(MARGINS.left), view.stem(view.width - 10), view.across);
const filtrationsOf = (view) =>
  ticks(Math.max(0, view.filtration(view.height - MARGINS.bottom)), view.filtration(6), view.up);

function drawPaper(view, pen) {
  const [first, last, low, high] = data.window;
  const left = first > data.range.bottom ? view.x(first - 0.5) : 0;
  const bottom = low > 0 ? view.y(low - 0.5) : view.height;
  pen.box(0, 0, view.width, view.height, SHADE);
  pen.box(left, view.y(high + 0.5), view.x(last + 0.5), bottom, "#ffffff");
  for (const [n, s] of data.outside) {
    pen.box(view.x(n - 0.5), view.y(s + 0.5) - 1, view.x(last + 1), view.y(s - 0.5), SHADE);
  }
  const upright = stemsOf(view).map((n) => [view.x(n), 0, view.x(n), view.height]);
  const level = filtrationsOf(view).map((s) => [0, view.y(s), view.width, view.y(s)]);
  pen.lines([...upright, ...level], GRID, false);
}

/** Returns the strokes of an arrow along a line. */
function withHead([a, b, c, d]) {
  const [back, size] = [Math.atan2(b - d, a - c), Math.min(7, 0.4 * Math.hypot(a - c, b - d))];
  const barb = (turn) => [c, d, c + size * Math.cos(back + turn), d + size * Math.sin(back + turn)];
  return [[a, b, c, d], barb(-0.45), barb(0.45)];
}

function drawLines(view, page, pen) {
  const sees = view.sight();
  for (const { colour, isArrow, whole, stubs } of page.lines) {
    const ends = ([a, b]) => [view.dotX(a), view.y(a.s), view.dotX(b), view.y(b.s)];
    pen.lines(whole.filter(([a, b]) => sees(a, b)).map(ends), colour, false);
    const stub = ([dot, n, s]) => {
      const [x, y, scale] = [
        view.dotX(dot),
        view.y(dot.s),
        0.6 / Math.max(Math.abs(n), Math.abs(s)),
      ];
      return [x, y, x + scale * n * view.across, y - scale * s * view.up];
    };
    const shown = stubs.filter(([dot]) => sees(dot)).map(stub);
    pen.lines(isArrow ? shown.flatMap(withHead) : shown, colour, !isArrow);
  }
}

/** Puts each label beside its dot, where it covers no dot and no other label, or leaves it out. */
function drawLabels(view, dots, pen) {
  const taken = dots.map((dot) => [
    view.dotX(dot),
    view.y(dot.s),
    view.radius(dot),
    view.radius(dot),
  ]);
  dots.forEach((dot, number) => {
    if (!dot.label) return;
    const [[x, y, radius], down] = [taken[number], LABEL_SIZE / 2];
    const across = 0.3 * LABEL_SIZE * dot.label.length;
    for (const [i, j] of SIDES) {
      const [a, b] = [x + i * (radius + 2 + across), y + j * (radius + 2 + down)];
      const covers = ([c, d, e, f]) => Math.abs(a - c) < across + e && Math.abs(b - d) < down + f;
      if (taken.some(covers)) continue;
      taken.push([a, b, across, down]);
      pen.text(a, b, dot.label, dot.tex);
      return;
    }
  });
}

export function drawAxes(view, pen) {
  const bottom = view.height - MARGINS.bottom;
  pen.box(0, 0, MARGINS.left - 8, view.height, "#ffffff");
  pen.box(0, bottom, view.width, view.height, "#ffffff");
  for (const n of stemsOf(view)) pen.text(view.x(n), bottom + 10, `${n}`, `$${n}$`);
  for (const s of filtrationsOf(view)) pen.text(28, view.y(s), `${s}`, `$${s}$`);
  pen.text(view.width / 2, bottom + 26, "stem n = t − s", "stem $n = t - s$");
  pen.text(9, bottom / 2, "filtration s", "filtration $s$", true);
}

export function drawChart(view, page, pen) {
  const sees = view.sight();
  const dots = page.dots.filter((dot) => sees(dot));
  drawPaper(view, pen);
  drawLines(view, page, pen);
  for (const dot of dots)
    pen.disc(view.dotX(dot), view.y(dot.s), view.radius(dot), dot.isOpen, dot.colour);
  if (Math.max(view.across, view.up) >= LEAST_LABELLED_CELL) drawLabels(view, dots, pen);
}

/** This pen draws on a canvas. */
export class CanvasPen {
  constructor(canvas, { width, height }) {
    const sizes = [width, height].map((size) => Math.max(1, Math.round(size * devicePixelRatio)));
    if (canvas.width !== sizes[0] || canvas.height !== sizes[1])
      [canvas.width, canvas.height] = sizes;
    this.context = canvas.getContext("2d", { alpha: false });
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    const font = `${LABEL_SIZE}px sans-serif`;
    Object.assign(this.context, { font, textAlign: "center", textBaseline: "middle" });
  }

  paint(colour) {
    if (colour !== this.colour) this.context.fillStyle = colour;
    this.colour = colour;
    return this.context;
  }

  box(left, top, right, bottom, colour) {
    this.paint(colour).fillRect(left, top, right - left, bottom - top);
  }

  lines(ends, colour, isDotted) {
    const { context } = this;
    Object.assign(context, { strokeStyle: colour, lineWidth: ends.length > 4000 ? 0.4 : 1 });
    context.setLineDash(isDotted ? [2, 3] : []);
    // Short paths are far cheaper to rasterise than one long one.
    for (let first = 0; first < ends.length; first += 256) {
      context.beginPath();
      for (const [a, b, c, d] of ends.slice(first, first + 256)) {
        context.moveTo(a, b);
        context.lineTo(c, d);
      }
      context.stroke();
    }
    context.setLineDash([]);
  }

  disc(x, y, radius, isOpen, colour) {
    if (radius < 1.5) {
      this.paint(isOpen ? "#999999" : colour).fillRect(x - 1, y - 1, 2, 2);
      return;
    }
    this.paint(isOpen ? "#ffffff" : colour).beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.fill();
    if (isOpen) this.ring(x, y, radius, "#000000", 1);
  }

  ring(x, y, radius, strokeStyle, lineWidth) {
    Object.assign(this.context, { strokeStyle, lineWidth }).beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.stroke();
  }

  text(x, y, words, _tex, isUpright = false) {
    const context = this.paint("#000000");
    context.save();
    context.translate(x, y);
    if (isUpright) context.rotate(-Math.PI / 2);
    context.fillText(words, 0, 0);
    context.restore();
  }
}
