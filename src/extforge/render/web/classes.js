// This file has classes { n, s, vector } of Ext: their names, their products and their fates.

import { data, dense, image, isZero, Span, valueAt, zeros } from "./vectors.js";

export const groupAt = (n, s) => data.groups[`${n},${s}`] ?? { width: 0 };

/** Returns a class. A motivic one has a weight w, by default the highest that it can. */
export function classAt(n, s, flat, w) {
  const { width, weights } = groupAt(n, s);
  const vector = dense(flat, width);
  if (!weights) return { n, s, vector };
  return { n, s, vector, w: w ?? Math.min(...weights.filter((_, i) => vector[i])) };
}

/** Returns the name of a basis class, times the power of τ with which it is a term of x. */
function withTau({ n, s, w }, i, name) {
  const power = (groupAt(n, s).weights?.[i] ?? 0) - (w ?? 0);
  if (!power) return name;
  return `${power > 1 ? `τ^${power}` : "τ"} ${name}`.replace(/ 1$/, "");
}

/** Returns the least power of τ that kills a motivic class, which may be Infinity. */
export function tauOrder({ n, s, vector, w }) {
  const { weights, orders } = groupAt(n, s);
  const left = (c, i) => (c ? (orders[i] || Infinity) - (weights[i] - w) : 0);
  return Math.max(...vector.map(left));
}

export function isInRange(n, s) {
  return n <= data.range.stem && n + s <= data.range.max_t && s <= data.range.max_s;
}

function sumOf(vector, nameOf) {
  const terms = vector.flatMap((c, i) => (c ? [(c > 1 ? `${c} ` : "") + nameOf(i)] : []));
  return terms.join(" + ") || "0";
}

export const byCoordinates = (x) => sumOf(x.vector, (i) => withTau(x, i, `x_${x.n}_${x.s}_${i}`));

export function withPowers(text) {
  const raised = (digits) => digits.replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]);
  return text.replace(/\^(\d+)/g, (_, digits) => raised(digits)).replaceAll(" * ", " · ");
}

export function byName(x) {
  const { names, coordinates, width } = groupAt(x.n, x.s);
  const isIt = ([, [n, s, flat, w]]) =>
    n === x.n && s === x.s && (w ?? undefined) === x.w && `${dense(flat, width)}` === `${x.vector}`;
  const own = Object.entries(data.classes).find(isIt)?.[0];
  if (own || !names) return withPowers(own ?? byCoordinates(x));
  return withPowers(sumOf(image(x.vector, coordinates, width), (i) => withTau(x, i, names[i])));
}

/** Returns a named class of the sphere times x, or null if the page does not hold the product. */
export function times(name, x) {
  const [across, up, lastStem, products, weight] = data.factors[name];
  const [n, s] = [x.n + across, x.s + up];
  if (!isInRange(n, s)) return null;
  const [{ width, weights, orders }, rows] = [groupAt(n, s), products[`${x.n},${x.s}`]];
  if (n > lastStem && width && !isZero(x.vector)) return null;
  const vector = rows ? image(x.vector, rows, width) : zeros(width);
  if (!weights) return { n, s, vector };
  const w = x.w + weight;
  return {
    n,
    s,
    w,
    vector: vector.map((c, i) => (orders[i] && weights[i] - w >= orders[i] ? 0 : c)),
  };
}

/** Returns the known differentials out of a group. One that is not listed is zero. */
function differentialsFrom(n, s) {
  const { d = [], width } = groupAt(n, s);
  return d.map(([r, flats, why]) => {
    const height = groupAt(n - 1, s + r).width;
    const pairs = flats.map(([x, y]) => [dense(x, width), dense(y, height)]);
    return { r, why, height, pairs };
  });
}

function differentialsInto(n, s) {
  const lengths = Array.from({ length: Math.max(0, s - 1) }, (_, i) => i + 2);
  return lengths.flatMap((r) => differentialsFrom(n + 1, s - r).filter((d) => d.r === r));
}

/** Returns the known boundaries on the page E_r. */
export function boundaries(n, s, r) {
  const earlier = differentialsInto(n, s).filter((d) => d.r < r);
  return earlier.flatMap((d) => d.pairs.map(([, y]) => y));
}

/** Returns what becomes of a nonzero class: { end, r }, and the other class or why it is open. */
export function fateOf({ n, s, vector }) {
  for (const { r, pairs } of differentialsInto(n, s)) {
    const turned = pairs.map(([x, y]) => [y, x]);
    const source = valueAt(vector, turned, groupAt(n + 1, s - r).width);
    if (source) return { end: "is hit", r, other: { n: n + 1, s: s - r, vector: source } };
  }
  for (const { r, why, height, pairs } of differentialsFrom(n, s)) {
    const value = valueAt(vector, pairs, height);
    if (!value) return { end: "unknown", r, why };
    if (!isZero(value)) return { end: "supports", r, other: { n: n - 1, s: s + r, vector: value } };
  }
  return { end: "cycle", r: Infinity };
}

/** Returns the length of the first unknown differential that may hit a class, if one may. */
export function firstThreat({ n, s, vector }) {
  const known = boundaries(n, s, Infinity);
  const reaches = ([, flats]) => {
    const possible = flats.map((flat) => dense(flat, vector.length));
    return isZero(new Span([...known, ...possible]).reduced(vector));
  };
  return groupAt(n, s).exposed?.find(reaches)?.[0];
}
