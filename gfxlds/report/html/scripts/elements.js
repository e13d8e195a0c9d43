// Draws the elements that one warp's instruction moves, each labelled with its lane.

const ELEMENT = { height: 18, top: 16, minWidth: 19, maxWidth: 26, maxRows: 32 };

// Returns the readout for one element. `copies` has an entry for each lane that moves it.
function describeElement(instruction, copies) {
  const {
    elements,
    is_copy,
    instruction: { direction },
  } = instruction.run;
  const [{ point, address, banks, source, register }] = copies;
  const holders = numbered(
    "lane",
    copies.map((copy) => copy.lane),
  );
  const verbSuffix = holders.startsWith("lanes") ? "" : "s";
  const place = [
    `LDS address ${formatNumber(address)}`,
    numbered(
      "bank",
      dwordsOf(address, elements.bits / 8).map((dword) => dword % banks),
    ),
    chip.partitions > 1 && `partition ${partitionOf(address)}`,
  ];
  const preposition = direction === "load" ? "into" : "from";
  let lanes = `${holders} ${direction}${verbSuffix} it ${preposition} register ${register}`;
  if (is_copy) lanes = `${holders} move${verbSuffix} it ${preposition} global memory`;
  if (elements.exchange)
    lanes =
      `lane ${source} addresses it, ` +
      `and ${holders} hold${verbSuffix} it in register ${register}`;
  return (
    `Element [${point.join(", ")}] is at ${place.filter(Boolean).join(", ")}, ` +
    `in ${instruction.view.name}. ${capitalised(lanes)}.`
  );
}

// Returns the rows and columns that hold an element, cut into blocks that fit in `room` pixels.
function elementGrid(elements, room) {
  const rowOf = ({ point }) => point.slice(0, -1).join(",");
  const rows = distinct(elements.map(rowOf)).sort((a, b) =>
    a.localeCompare(b, "en", { numeric: true }),
  );
  const columns = sortedDistinct(elements.map(({ point }) => point.at(-1)));
  const left = Math.max(...rows.map((row) => row.length)) * CHAR_WIDTH + 6;
  const minWidth = Math.max(ELEMENT.minWidth, String(columns.at(-1)).length * CHAR_WIDTH);
  const across = Math.min(cellsAcross(room - left, minWidth), columns.length);
  const width = Math.max(Math.min((room - left - 2) / across, ELEMENT.maxWidth), minWidth);
  const blocks = chunks(rows, ELEMENT.maxRows).flatMap((rows) =>
    chunks(columns, across).map((columns) => ({ rows, columns })),
  );
  return { left, width, blocks };
}

function drawElementBlock(parent, { left, width }, { rows, columns }, copiesAt, addCell) {
  const { top, height } = ELEMENT;
  const occupied = rows
    .flatMap((row, y) =>
      columns.map((column, x) => ({
        x,
        y,
        copies: copiesAt.get(row ? `${row},${column}` : `${column}`),
      })),
    )
    .filter(({ copies }) => copies);
  if (!occupied.length) return;
  const svg = appendCanvas(parent, left + columns.length * width, top + rows.length * height);
  rows.forEach((row, y) =>
    appendSvg(svg, "text", { x: left - 4, y: top + (y + 0.5) * height, class: "end" }, row),
  );
  columns.forEach((column, x) =>
    appendSvg(svg, "text", { x: left + (x + 0.5) * width, y: top / 2, class: "middle" }, column),
  );
  for (const { x, y, copies } of occupied)
    addCell(svg, { x: left + x * width, y: top + y * height, width, height }, copies);
}

function drawElements(picture, instruction, warp) {
  const {
    elements: elementData,
    is_copy,
    instruction: { direction },
  } = instruction.run;
  if (elementData.why_not) {
    appendHtml(
      picture.panel("Elements", "aside"),
      "p",
      "quiet",
      `None are drawn: ${elementData.why_not}.`,
    );
    return;
  }
  const elements = instruction.elements(warp);
  const copiesAt = new Map();
  for (const element of elements) {
    const key = String(element.point);
    copiesAt.set(key, [...(copiesAt.get(key) ?? []), element]);
  }
  const grid = elementGrid(elements, Math.min(picture.body.clientWidth, 900));
  const noun = elementData.bits === 4 ? "4-bit number" : "element";
  const panels = elementData.exchange
    ? {
        source: `Before the transpose: the lane that reads each ${noun}`,
        lane: "After: the lane that holds it",
      }
    : { lane: `The lane that ${is_copy ? "copies" : `${direction}s`} each ${noun}` };
  for (const [field, heading] of Object.entries(panels)) {
    const addCell = (svg, place, copies) => {
      const [first] = copies;
      const dwords = dwordsOf(first.address, elementData.bits / 8);
      picture.add(drawBox(svg, place, `c${(first[field] >> 3) % 5}`, first[field]), {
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
