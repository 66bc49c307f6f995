// This file has the page's data, and linear algebra over its prime field.

export const data = JSON.parse(document.getElementById("data").textContent);

export const modulo = (number) => ((number % data.prime) + data.prime) % data.prime;
export const isZero = (vector) => vector.every((entry) => entry === 0);
export const plus = (x, c, y) => x.map((entry, i) => modulo(entry + c * y[i]));
export const zeros = (width) => new Array(width).fill(0);

/** Returns the vector that the data gives as index, entry, index, entry, …. */
export function dense(flat, width) {
  const vector = zeros(width);
  for (let i = 0; i < flat.length; i += 2) vector[flat[i]] = flat[i + 1];
  return vector;
}

/** Returns a vector times a matrix whose rows are flat. */
export function image(vector, rows, width) {
  const add = (total, c, i) => (c ? plus(total, c, dense(rows[i], width)) : total);
  return vector.reduce(add, zeros(width));
}

/** A span is a subspace in echelon form. */
export class Span {
  constructor(vectors) {
    this.rows = new Map();
    for (const vector of vectors) {
      const rest = this.reduced(vector);
      const pivot = rest.findIndex(Boolean);
      if (pivot < 0) continue;
      let inverse = 1;
      while (modulo(inverse * rest[pivot]) !== 1) inverse++;
      this.rows.set(pivot, plus(zeros(rest.length), inverse, rest));
    }
  }

  reduced(vector) {
    let rest = vector;
    for (let i = 0; i < rest.length; i++) {
      if (rest[i] && this.rows.has(i)) rest = plus(rest, -rest[i], this.rows.get(i));
    }
    return rest;
  }
}

/** Returns the value at x of the linear map with these pairs, or null if they do not give it. */
export function valueAt(x, pairs, height) {
  const graph = new Span(pairs.map(([from, to]) => [...from, ...to]));
  const rest = graph.reduced([...x, ...zeros(height)]);
  return isZero(rest.slice(0, x.length)) ? rest.slice(x.length).map((c) => modulo(-c)) : null;
}
