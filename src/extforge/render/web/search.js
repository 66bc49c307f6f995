// This file reads what is typed into the search box. It finds exactly that class, or none.

import { classAt, groupAt, isInRange, times } from "./classes.js";
import { data, image, modulo, plus, valueAt, zeros } from "./vectors.js";

export class NotFound extends Error {}

const GREEK = { Delta: "Δ", alpha: "α", beta: "β", delta: "δ", gamma: "γ", lambda: "λ", tau: "τ" };
const MOST_TERMS = 4096;
const COORDINATES = /^[xX]_?\(?\s*(-?\d+)\s*[_,]\s*(\d+)\s*[_,]\s*(\d+)/;
const BIDEGREE = /^\(?\s*(?:n\s*=\s*)?(-?\d+)(?:[\s,]+(?:s\s*=\s*)?(\d+)(?:[\s,]+(\d+))?)?\s*\)?$/;

function plain(typed) {
  return typed
    .replaceAll("**", "^")
    .replace(/[⁰¹²³⁴-⁹]+/g, "^$&")
    .replace(/[⁰¹²³⁴-⁹₀-₉]/g, (digit) => digit.normalize("NFKC"))
    .replace(/\\?(Delta|alpha|beta|delta|gamma|lambda|tau)/g, (_, word) => GREEK[word])
    .replace(/\^?\{?\\prime|′/g, "'")
    .replace(/\\cdot|[·⋅]/g, "*")
    .replace(/[−–]/g, "-")
    .replaceAll("{", "")
    .replace(/[}$\ufeff]/g, " ")
    .trim();
}

function nameKey(text) {
  const word = /^[PΔMτ]/.test(text) ? text.replace(/\s/g, "") : text;
  return word.replace(/_(?=\d)/g, "").replace(/^P\^/, "P");
}

function refuse(reason) {
  throw new NotFound(reason);
}

function requireRange(n, s) {
  if (!isInRange(n, s)) refuse(`(${n}, ${s}) is outside the range`);
}

function basisClass(n, s, index) {
  requireRange(n, s);
  const { width } = groupAt(n, s);
  if (index >= width) refuse(`Ext has dimension ${width} at (${n}, ${s})`);
  return classAt(n, s, [index, 1]);
}

/** A sum is a list of terms { c, factors }. A factor is a name of the sphere's, or a class. */
function multiplied(left, right) {
  if (left.length * right.length > MOST_TERMS) refuse("it has too many terms");
  const both = (a, b) => ({ c: modulo(a.c * b.c), factors: [...a.factors, ...b.factors] });
  return left.flatMap((a) => right.map((b) => both(a, b)));
}

const single = (...factors) => [{ c: 1, factors }];
const scalar = (c) => [{ c: modulo(c), factors: [] }];

/** Returns the class that a module's basis names by these factors on a cell. */
function onCell(factors, cell) {
  const key = (names) => `${names.filter((name) => name !== "1").sort()}`;
  const [degree, places] = [Number.parseInt(cell, 10), factors.map((name) => data.factors[name])];
  if (data.isRing) refuse("only a module's class has a cell");
  if (Number.isNaN(degree) || !places.every(Boolean)) refuse("write a cell by its degree");
  const n = places.reduce((total, place) => total + place[0], degree);
  const s = places.reduce((total, place) => total + place[1], 0);
  requireRange(n, s);
  const { names = [], coordinates, width } = groupAt(n, s);
  const index = names.findIndex((name) => {
    const [, head, own] = /^([^[+]*)\[([^\]]*)\]$/.exec(name) ?? [];
    if (own !== cell) return false;
    try {
      const [{ c, factors: theirs }] = new Parser(head || "1").whole();
      return c === 1 && key(theirs) === key(factors);
    } catch {
      return false;
    }
  });
  if (index >= 0) {
    const unit = (i) => classAt(n, s, [i, 1]).vector;
    const pairs = names.map((_, i) => [image(unit(i), coordinates, width), unit(i)]);
    return single({ n, s, vector: valueAt(unit(index), pairs, width) });
  }
  if (degree === data.range.bottom && factors.length)
    return multiplied(single(...factors), onCell([], cell));
  return refuse("it is none of this page's names by cells; try extforge eval");
}

class Parser {
  constructor(text) {
    this.rest = text;
  }

  take(pattern) {
    this.rest = this.rest.trimStart();
    const found = pattern.exec(this.rest);
    if (found) this.rest = this.rest.slice(found[0].length);
    return found;
  }

  whole() {
    const terms = this.sum();
    return this.rest.trim() ? this.fail() : terms;
  }

  fail() {
    if (/^[<⟨]/.test(this.rest)) refuse("for a bracket, use extforge eval");
    const word = /^\p{L}[\p{L}\d_']*/u.exec(this.rest)?.[0];
    if (word) refuse(`${word} is no name in this range`);
    refuse(`expected a class at ${this.rest ? `"${this.rest}"` : "the end"}`);
  }

  sum() {
    const terms = [];
    for (let sign = this.take(/^[-+]/); sign || !terms.length; sign = this.take(/^[-+]/)) {
      let term = multiplied(scalar(sign?.[0] === "-" ? -1 : 1), this.sideBySide());
      while (this.take(/^\*/)) term = multiplied(term, this.sideBySide());
      terms.push(...term);
    }
    return terms;
  }

  sideBySide() {
    let terms = null;
    for (let atom = this.atom(); atom; atom = this.atom()) {
      const exponent = Number(this.take(/^\^\s*(\d{1,4})(?!\d)/)?.[1] ?? 1);
      terms ??= single();
      for (let i = 0; i < exponent; i++) terms = multiplied(terms, atom);
    }
    const cell = this.take(/^\[\s*([^\s\]]+)\s*\]/)?.[1];
    if (!cell) return terms ?? this.fail();
    return (terms ?? single()).flatMap(({ c, factors }) =>
      multiplied(scalar(c), onCell(factors, cell)),
    );
  }

  atom() {
    const number = this.take(/^\d{1,9}(?!\d)/);
    if (number) return scalar(Number(number[0]));
    const place = this.take(COORDINATES);
    if (place) {
      if (place[0].includes("(") && !this.take(/^\)/)) this.fail();
      return single(basisClass(...place.slice(1).map(Number)));
    }
    if (/^d_?\d+\s*\(/.test(this.rest)) refuse("for a differential, select its source");
    if (!this.take(/^\(/)) return this.name() ?? this.tau();
    const inside = this.sum();
    return this.take(/^\)/) ? inside : this.fail();
  }

  tau() {
    return Object.hasOwn(data.factors, "τ") && this.take(/^τ/) ? single("τ") : null;
  }

  /** Reads the longest known name, so that Δh1d0 is no product. */
  name() {
    for (let end = Math.min(80, this.rest.length); end > 0; end--) {
      const [word, after] = [this.rest.slice(0, end), this.rest.slice(end)];
      const goesOn = /\d$/.test(word) ? /^[\d_']/ : /^[\p{L}\d_']/u;
      if (/\s$/.test(word) || goesOn.test(after) || !Object.hasOwn(data.spellings, nameKey(word)))
        continue;
      const [first, ...more] = word.split(/\s+/);
      if (more.length && Object.hasOwn(data.spellings, nameKey(first))) continue;
      const name = data.spellings[nameKey(word)];
      this.rest = after;
      if (/^τ/.test(name) && this.take(/^\^/)) refuse(`a power of ${name} is ambiguous`);
      const isOwn = Object.hasOwn(data.classes, name);
      const isFactor = Object.hasOwn(data.factors, name) && (data.isRing || !isOwn);
      return single(isFactor ? name : classAt(...data.classes[name]));
    }
    return null;
  }
}

/** Returns a product. Its one class goes last and filtration 1 first, as those reach furthest. */
function productOf({ c, factors }) {
  const placeOf = (factor) => (factor.vector ? [factor.n, factor.s] : data.factors[factor]);
  const rank = (factor) => (factor.vector ? 2 : Number(placeOf(factor)[1] > 1));
  const classes = factors.filter((factor) => factor.vector);
  if (classes.length > 1) refuse("this page multiplies by named classes only; try extforge eval");
  if (!data.isRing && !factors.at(-1)?.vector) {
    refuse(`a module's class ends with x_n_s_i, or with a cell such as [${data.range.bottom}]`);
  }
  const total = (axis) => factors.reduce((sum, factor) => sum + placeOf(factor)[axis], 0);
  requireRange(total(0), total(1));
  let sign = c;
  factors.forEach((left, i) => {
    for (const right of factors.slice(i + 1).filter((other) => rank(other) < rank(left))) {
      const [[n, s], [m, r]] = [placeOf(left), placeOf(right)];
      if ((s * r + (n + s) * (m + r)) % 2) sign = -sign;
    }
  });
  const names = factors.filter((factor) => !factor.vector).sort((a, b) => rank(a) - rank(b));
  let x = classes[0] ?? basisClass(0, 0, 0);
  for (const name of names.reverse()) {
    x = times(name, x) ?? refuse("this page does not hold that product; try extforge eval");
  }
  return { ...x, vector: plus(zeros(x.vector.length), sign, x.vector) };
}

/** Returns a class { n, s, vector }, a bidegree { n, s } or a stem { n }, or throws NotFound. */
export function find(typed) {
  const text = plain(typed);
  const [n, s, index] = (BIDEGREE.exec(text) ?? []).slice(1).map((part) => part && Number(part));
  if (index !== undefined) return basisClass(n, s, index);
  if (n !== undefined) {
    requireRange(n, s ?? 0);
    return groupAt(n, s).width === 1 ? basisClass(n, s, 0) : { n, s };
  }
  const terms = new Parser(text).whole().filter(({ c, factors }) => c || factors.length);
  if (!terms.length) refuse("it is zero");
  const [first, ...others] = terms.map(productOf);
  for (const x of others) {
    if (x.n !== first.n || x.s !== first.s) refuse("its terms lie in different bidegrees");
    if (x.w !== first.w) refuse("its terms have different weights");
    first.vector = plus(first.vector, 1, x.vector);
  }
  return first;
}
