// What the pictures share. Text enters the page only through textContent, so it stays text.
const pictures = JSON.parse(document.getElementById("pictures").textContent);
const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en-US");
const named = (item) => `line ${item.line}` + (item.name ? `, ${item.name}` : "");

function shape(parent, tag, attributes, text) {
  const node = document.createElementNS(byId("svg-kind").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  parent.append(node);
  return node;
}

function canvas(parent, width, height, description, fit) {
  const size = fit ? { class: "fit" } : { width, height };
  const box = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description };
  return shape(parent, "svg", { ...box, ...size });
}

// A filled rectangle, with as much of its label as fits.
function cell(svg, x, y, width, height, kind, label, onPoint) {
  const group = shape(svg, "g", { class: kind });
  shape(group, "rect", { x, y, width, height });
  const room = Math.floor(width / 6.4), text = String(label);
  if (height >= 11 && text && (text.length <= room || room > 5)) {
    const shown = text.length <= room ? text : text.slice(0, room - 1) + "…";
    shape(group, "text", { x: x + width / 2, y: y + height / 2, class: "label" }, shown);
  }
  if (onPoint) group.addEventListener("pointerover", () => onPoint(group));
  return group;
}

function light(section, groups) {
  for (const old of section.querySelectorAll(".lit")) old.classList.remove("lit");
  for (const group of groups) group.classList.add("lit");
}

function fill(select, labels, chosen = 0) {
  select.replaceChildren(...labels.map((label) => new Option(label)));
  select.selectedIndex = chosen;
}
