// Helpers for arrays, phrases and SVG shapes.
// Text enters the page only through textContent, so it is never read as markup.

const { chip, pictures } = JSON.parse(document.getElementById("data").textContent);

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const distinct = (items) => [...new Set(items)];
const sortedDistinct = (numbers) => distinct(numbers).sort((a, b) => a - b);
const chunks = (items, size) =>
  range(Math.ceil(items.length / size)).map((index) =>
    items.slice(index * size, (index + 1) * size),
  );

const formatNumber = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;
// Joins the parts with spaces, skipping any that are empty, false or 0.
const joinSentences = (...parts) => parts.filter(Boolean).join(" ");
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// Returns the numbers as sorted ranges, such as "0-3, 20-23".
function formatRanges(numbers) {
  const runs = [];
  for (const number of sortedDistinct(numbers)) {
    if (runs.at(-1)?.[1] === number - 1) runs.at(-1)[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(", ");
}

// Returns a noun with its numbers, such as "lane 4" or "lanes 0-3".
const numbered = (noun, numbers) =>
  `${noun}${distinct(numbers).length > 1 ? "s" : ""} ${formatRanges(numbers)}`;

// Appends an HTML element to `parent`, and returns it.
function appendHtml(parent, tag, className = "", text = "") {
  return parent.appendChild(
    Object.assign(document.createElement(tag), { className, textContent: text }),
  );
}

// Appends an SVG element to `parent`, and returns it.
function appendSvg(parent, tag, attributes, text = "") {
  const node = document.createElementNS(byId("svg-kind").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

// Appends an SVG of a fixed size. It is never scaled, so that its text stays readable.
const appendCanvas = (parent, width, height) =>
  appendSvg(parent, "svg", { width: width + 2, height: height + 2 });

// The size of a label's characters, in pixels.
const CHAR_WIDTH = 6.2;
const LINE_HEIGHT = 12;

// Draws a filled rectangle with the first of `labels` that fits in it, turned upright if need be.
// A label may have several lines.
function drawBox(svg, { x, y, width, height }, kind, ...labels) {
  const group = appendSvg(svg, "g", { class: kind });
  appendSvg(group, "rect", { x, y, width, height });
  for (const label of labels) {
    const lines = String(label).split("\n");
    const length = Math.max(...lines.map((line) => line.length)) * CHAR_WIDTH;
    const isAcross = length <= width && lines.length * LINE_HEIGHT <= height;
    if (!isAcross && (length > height || lines.length * LINE_HEIGHT > width)) continue;
    const transform = `translate(${x + width / 2} ${y + height / 2}) rotate(${isAcross ? 0 : -90})`;
    lines.forEach((line, index) => {
      appendSvg(
        group,
        "text",
        { transform, y: (index - (lines.length - 1) / 2) * LINE_HEIGHT, class: "label" },
        line,
      );
    });
    break;
  }
  return group;
}

// Returns how many cells of `width` go in a row of `room` pixels: a power of two, and at least 8.
const cellsAcross = (room, width) =>
  2 ** Math.max(Math.floor(Math.log2(Math.max(room / width, 1))), 3);
