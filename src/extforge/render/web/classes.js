// This file has classes { n, s, vector } of Ext: their names, their products and their fates.

import { data, dense, image, isZero, Span, valueAt, zeros } from "./vectors.js";

export const groupAt = (n, s) => data.groups[`${n},${s}`] ?? { width: 0 };
export const classAt = (n, s, flat) => ({ n, s, vector: dense(flat, groupAt(n, s).width) });

export function isInRange(n, s) {
  return n <= data.range.stem && n + s <= data.range.max_t && s <= data.range.max_s;
}

function sumOf(vector, nameOf) {
  const terms = vector.flatMap((c, i) => (c ? [(c > 1 ? `${c} ` : "") + nameOf(i)] : []));
  return terms.join(" + ") || "0";
}

export const byCoordinates = ({ n, s, vector }) => sumOf(vector, (i) => `x_${n}_${s}_${i}`);

export function withPowers(text) {
  const raised = (digits) => digits.replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]);
  return text.replace(/\^(\d+)/g, (_, digits) => raised(digits)).replaceAll(" * ", " · ");
}

export function byName(x) {
  const { names, coordinates, width } = groupAt(x.n, x.s);
  const isIt = ([, [n, s, flat]]) =>
    n === x.n && s === x.s && `${dense(flat, width)}` === `${x.vector}`;
  const own = Object.entries(data.classes).find(isIt)?.[0];
  if (own || !names) return withPowers(own ?? byCoordinates(x));
  return withPowers(sumOf(image(x.vector, coordinates, width), (i) => names[i]));
}

/** Returns a named class of the sphere times x, or null if the page does not hold the product. */
export function times(name, x) {
  const [across, up, lastStem, products] = data.factors[name];
  const [n, s] = [x.n + across, x.s + up];
  if (!isInRange(n, s)) return null;
  const [{ width }, rows] = [groupAt(n, s), products[`${x.n},${x.s}`]];
  if (n > lastStem && width && !isZero(x.vector)) return null;
  return { n, s, vector: rows ? image(x.vector, rows, width) : zeros(width) };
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
