// Words and shapes. Text enters the page only through textContent, so it stays text.
const { chip, pictures } = JSON.parse(document.getElementById("data").textContent);

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const distinct = (items) => [...new Set(items)];
const ascending = (numbers) => distinct(numbers).sort((a, b) => a - b);
const chunks = (items, size) =>
  range(Math.ceil(items.length / size)).map((index) =>
    items.slice(index * size, (index + 1) * size),
  );

const figure = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
const sentences = (...parts) => parts.filter(Boolean).join(" ");
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// "0-3, 20-23".
function spans(numbers) {
  const runs = [];
  for (const number of ascending(numbers)) {
    if (runs.at(-1)?.[1] === number - 1) runs.at(-1)[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(", ");
}

// "lane 4", "lanes 0-3".
const numbered = (noun, numbers) =>
  `${noun}${distinct(numbers).length > 1 ? "s" : ""} ${spans(numbers)}`;

function append(parent, tag, className = "", text = "") {
  return parent.appendChild(
    Object.assign(document.createElement(tag), { className, textContent: text }),
  );
}

function shape(parent, tag, attributes, text = "") {
  const node = document.createElementNS(byId("svg-kind").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

// It is never scaled, so that its text keeps its size.
const canvas = (parent, width, height) =>
  shape(parent, "svg", { width: width + 2, height: height + 2 });

const LETTER = 6.2;
const LINE = 12;

// A filled rectangle, with the first of `labels` that fits across it or up it. One may have lines.
function box(svg, { x, y, width, height }, kind, ...labels) {
  const group = shape(svg, "g", { class: kind });
  shape(group, "rect", { x, y, width, height });
  for (const label of labels) {
    const lines = String(label).split("\n");
    const long = Math.max(...lines.map((line) => line.length)) * LETTER;
    const isAcross = long <= width && lines.length * LINE <= height;
    if (!isAcross && (long > height || lines.length * LINE > width)) continue;
    const transform = `translate(${x + width / 2} ${y + height / 2}) rotate(${isAcross ? 0 : -90})`;
    lines.forEach((line, index) => {
      shape(
        group,
        "text",
        { transform, y: (index - (lines.length - 1) / 2) * LINE, class: "label" },
        line,
      );
    });
    break;
  }
  return group;
}

// The largest power of two of cells that fit side by side, and no fewer than 8.
const cellsAcross = (room, width) =>
  2 ** Math.max(Math.floor(Math.log2(Math.max(room / width, 1))), 3);
