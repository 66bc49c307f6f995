// This file saves the current view as SVG or as TikZ.

import { drawAxes, drawChart, INK } from "./scene.js";

const MOST_TIKZ_SHAPES = 12000;
const rounded = (number) => Math.round(10 * number) / 10;

function escaped(text) {
  return text.replace(/\p{C}/gu, "?").replace(/[<>&"]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

/** Returns the shapes of a view, with each box cut to it. */
function shapes(view, page, { box, line, disc, text }) {
  const parts = [];
  const within = (size) => (value) => rounded(Math.max(0, Math.min(size, value)));
  const [x, y] = [within(view.width), within(view.height)];
  const pen = {
    box: (a, b, c, d, colour) => parts.push(box(x(a), y(b), x(c), y(d), colour)),
    lines: (ends, ...style) => {
      for (const each of ends) parts.push(line(...each.map(rounded), ...style));
    },
    disc: (a, b, radius, ...style) => parts.push(disc(...[a, b, radius].map(rounded), ...style)),
    text: (a, b, ...rest) => parts.push(text(rounded(a), rounded(b), ...rest)),
  };
  drawChart(view, page, pen);
  drawAxes(view, pen);
  return parts;
}

export function asSvg(view, page) {
  const parts = shapes(view, page, {
    box: (a, b, c, d, colour) => `<path d="M${a} ${b}H${c}V${d}H${a}z" fill="${colour}"/>`,
    line: (a, b, c, d, colour, isDotted) =>
      `<path d="M${a} ${b}L${c} ${d}" stroke="${colour}"${isDotted ? ' stroke-dasharray="2 3"' : ""}/>`,
    disc: (x, y, radius, isOpen, colour) =>
      `<circle cx="${x}" cy="${y}" r="${radius}"${isOpen ? ' fill="white" stroke="black"' : ` fill="${colour}"`}/>`,
    text: (x, y, words, _tex, isUpright) =>
      `<text transform="translate(${x} ${y}) rotate(${isUpright ? -90 : 0})" y="4">${escaped(words)}</text>`,
  });
  const size = `width="${view.width}" height="${view.height}" viewBox="0 0 ${view.width} ${view.height}"`;
  const font = 'font-family="sans-serif" font-size="12" text-anchor="middle"';
  const head = `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${font}>`;
  return [head, `<title>${escaped(page.title)}</title>`, ...parts, "</svg>\n"].join("\n");
}

/** Returns a LaTeX document, or null if the view has more than pdfTeX can hold. */
export function asTikz(view, page) {
  const colours = new Set();
  const named = (colour) => colours.add(colour.slice(1)) && `c${colour.slice(1)}`;
  const parts = shapes(view, page, {
    box: (a, b, c, d, colour) => `\\fill[${named(colour)}] (${a},${b}) rectangle (${c},${d});`,
    line: (a, b, c, d, colour, isDotted) =>
      `\\draw[${named(colour)}${isDotted ? ",densely dotted" : ""}] (${a},${b}) -- (${c},${d});`,
    disc: (x, y, radius, isOpen, colour) =>
      `${isOpen ? "\\draw[fill=white]" : `\\fill${colour === INK ? "" : `[${named(colour)}]`}`} (${x},${y}) circle[radius=${radius / 2}pt];`,
    text: (x, y, _words, tex, isUpright) =>
      `\\node[scale=0.6${isUpright ? ",rotate=90" : ""}] at (${x},${y}) {${tex}};`,
  });
  if (parts.length > MOST_TIKZ_SHAPES) return null;
  return [
    "\\documentclass[tikz,border=4pt]{standalone}",
    ...[...colours].map((code) => `\\definecolor{c${code}}{HTML}{${code.toUpperCase()}}`),
    "\\begin{document}",
    "\\begin{tikzpicture}[x=0.5pt,y=-0.5pt,inner sep=0pt]",
    `\\node[anchor=west,scale=0.8] at (0,-16) {${page.texTitle}};`,
    `\\clip (0,0) rectangle (${view.width},${view.height});`,
    ...parts,
    "\\end{tikzpicture}",
    "\\end{document}\n",
  ].join("\n");
}

export function download(name, type, content) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
