// This file says what the panel shows of a class or a bidegree, as rows of text and classes.

import {
  boundaries,
  byCoordinates,
  byName,
  classAt,
  fateOf,
  firstThreat,
  groupAt,
  tauOrder,
  times,
  withPowers,
} from "./classes.js";
import { data, isZero, Span } from "./vectors.js";

function fateRows(x, page) {
  const [{ end, r, other, why }, name] = [fateOf(x), byName(x)];
  const gone = r < page.r ? [[`So it is not on ${page.name}.`]] : [];
  if (end === "is hit") return [[`It is hit: d${r}(`, other, `) = ${name}`], ...gone];
  const zero = r > 3 ? `Its differentials before d${r} are zero.` : `d2(${name}) = 0`;
  const before = r > 2 ? [[zero]] : [];
  if (end === "supports") return [...before, [`d${r}(${name}) = `, other], ...gone];
  const threat = firstThreat(x);
  const exposed = threat ? [[`An unknown d${threat} may hit it.`]] : [];
  if (end === "unknown") return [...before, [`d${r}(${name}) is unknown: ${why}.`], ...exposed];
  if (data.isWhole) {
    return [
      [
        threat
          ? "It is a permanent cycle."
          : "It survives: it is a permanent cycle, and is not hit.",
      ],
      ...exposed,
    ];
  }
  const rest = "Longer differentials are not computed here. For them, draw with --page inf.";
  return [[`d2(${name}) = 0`], ...exposed, [rest]];
}

function weightRows(x) {
  const order = tauOrder(x);
  const power = withPowers(order > 1 ? `τ^${order}` : "τ");
  return [
    [`Stem ${x.n}, filtration ${x.s}, weight ${x.w}`],
    [order < Infinity ? `${power} kills it.` : "No power of τ kills it."],
  ];
}

function productRows(x, page) {
  const [rows, zero, unknown] = [[], [], []];
  const name = byName(x).includes(" + ") ? `(${byName(x)})` : byName(x);
  for (const [factor, lastPage] of Object.entries(data.listed)) {
    if (page.r > lastPage) continue;
    const product = times(factor, x);
    const vector =
      product && new Span(boundaries(product.n, product.s, page.r)).reduced(product.vector);
    if (vector && !isZero(vector)) rows.push([`${withPowers(factor)} · ${name} = `, product]);
    else (vector ? zero : unknown).push(withPowers(factor));
  }
  if (zero.length) rows.push([`Zero on ${page.name}: its products by ${zero.join(", ")}.`]);
  if (unknown.length) rows.push([`Outside the range: its products by ${unknown.join(", ")}.`]);
  for (const [factor, n, s, flat, ...target] of data.extensions) {
    if (byCoordinates(classAt(n, s, flat)) === byCoordinates(x)) {
      rows.push([`Hidden extension: ${withPowers(factor)} · ${name} = `, classAt(...target)]);
    }
  }
  return rows;
}

/** Returns a heading and rows, for a class or for a bidegree. */
export function describe(selection, page) {
  const { n, s, vector } = selection;
  if (!vector) {
    const { width, weights } = groupAt(n, s);
    const basis = Array.from({ length: width }, (_, i) => [classAt(n, s, [i, 1])]);
    const size = weights ? `${width} summand(s) over τ` : `dimension ${width}`;
    return [`Ext has ${size} at (${n}, ${s})`, basis];
  }
  if (isZero(vector)) return ["0", [[`It is zero in Ext, at (${n}, ${s}).`]]];
  const [name, coordinates, { end, r }] = [
    byName(selection),
    byCoordinates(selection),
    fateOf(selection),
  ];
  const isGone = r < page.r && end !== "unknown";
  const rows = groupAt(n, s).weights
    ? weightRows(selection)
    : [[`Stem ${n}, filtration ${s}`], ...fateRows(selection, page)];
  const heading = name === coordinates ? name : `${name} = ${coordinates}`;
  return [heading, isGone ? rows : [...rows, ...productRows(selection, page)]];
}
