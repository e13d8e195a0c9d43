// The elements that one warp's instruction moves, each marked with its lane.
const ELEMENT = { height: 18, top: 16, narrowest: 19, widest: 26, mostRows: 32 };

function describeElement(instruction, copies) {
  const {
    elements,
    is_copy,
    instruction: { direction },
  } = instruction.run;
  const [{ point, address, banks, source, register }] = copies;
  const holders = numbered(
    "lane",
    copies.map((each) => each.lane),
  );
  const ending = holders.startsWith("lanes") ? "" : "s";
  const place = [
    `LDS address ${figure(address)}`,
    numbered(
      "bank",
      dwordsOf(address, elements.bits / 8).map((dword) => dword % banks),
    ),
    chip.partitions > 1 && `partition ${partitionOf(address)}`,
  ];
  const way = direction === "load" ? "into" : "from";
  let lanes = `${holders} ${direction}${ending} it ${way} register ${register}`;
  if (is_copy) lanes = `${holders} move${ending} it ${way} global memory`;
  if (elements.exchange)
    lanes = `lane ${source} addresses it, and ${holders} hold${ending} it in register ${register}`;
  return (
    `Element [${point.join(", ")}] is at ${place.filter(Boolean).join(", ")}, ` +
    `in ${instruction.view.name}. ${capitalised(lanes)}.`
  );
}

// The rows and columns that hold an element, cut into blocks that fit the window.
function elementGrid(elements, room) {
  const rowOf = ({ point }) => point.slice(0, -1).join(",");
  const rows = distinct(elements.map(rowOf)).sort((a, b) =>
    a.localeCompare(b, "en", { numeric: true }),
  );
  const columns = ascending(elements.map(({ point }) => point.at(-1)));
  const left = Math.max(...rows.map((row) => row.length)) * LETTER + 6;
  const narrowest = Math.max(ELEMENT.narrowest, String(columns.at(-1)).length * LETTER);
  const across = Math.min(cellsAcross(room - left, narrowest), columns.length);
  const width = Math.max(Math.min((room - left - 2) / across, ELEMENT.widest), narrowest);
  const blocks = chunks(rows, ELEMENT.mostRows).flatMap((rows) =>
    chunks(columns, across).map((columns) => ({ rows, columns })),
  );
  return { left, width, blocks };
}

function drawElementBlock(parent, { left, width }, { rows, columns }, copiesAt, addCell) {
  const { top, height } = ELEMENT;
  const held = rows
    .flatMap((row, y) =>
      columns.map((column, x) => ({
        x,
        y,
        copies: copiesAt.get(row ? `${row},${column}` : `${column}`),
      })),
    )
    .filter(({ copies }) => copies);
  if (!held.length) return;
  const svg = canvas(parent, left + columns.length * width, top + rows.length * height);
  rows.forEach((row, y) =>
    shape(svg, "text", { x: left - 4, y: top + (y + 0.5) * height, class: "end" }, row),
  );
  columns.forEach((column, x) =>
    shape(svg, "text", { x: left + (x + 0.5) * width, y: top / 2, class: "middle" }, column),
  );
  for (const { x, y, copies } of held)
    addCell(svg, { x: left + x * width, y: top + y * height, width, height }, copies);
}

function drawElements(picture, instruction, warp) {
  const {
    elements: kind,
    is_copy,
    instruction: { direction },
  } = instruction.run;
  if (kind.why_not) {
    append(picture.panel("Elements", "aside"), "p", "quiet", `None are drawn: ${kind.why_not}.`);
    return;
  }
  const elements = instruction.elements(warp);
  const copiesAt = new Map();
  for (const each of elements)
    copiesAt.set(String(each.point), [...(copiesAt.get(String(each.point)) ?? []), each]);
  const grid = elementGrid(elements, Math.min(picture.body.clientWidth, 900));
  const noun = kind.bits === 4 ? "4-bit number" : "element";
  const panels = kind.exchange
    ? {
        source: `Before the transpose: the lane that reads each ${noun}`,
        lane: "After: the lane that holds it",
      }
    : { lane: `The lane that ${is_copy ? "copies" : `${direction}s`} each ${noun}` };
  for (const [field, heading] of Object.entries(panels)) {
    const addCell = (svg, place, copies) => {
      const [first] = copies;
      const dwords = dwordsOf(first.address, kind.bits / 8);
      picture.add(box(svg, place, `c${(first[field] >> 3) % 5}`, first[field]), {
        key: String(first.point),
        text: describeElement(instruction, copies),
        tags: dwords.map((dword) => `in ${dword}`),
        lights: dwords.map((dword) => `dword ${dword}`),
      });
    };
    const parent = picture.panel(heading, "elements");
    for (const block of grid.blocks) drawElementBlock(parent, grid, block, copiesAt, addCell);
  }
}
