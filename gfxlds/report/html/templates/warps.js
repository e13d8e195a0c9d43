// Warps over a dot's result, beside the pieces and partitions of the operands that they read.
if (pictures.dots.length) {
  const SIDE = 34, BAND = 34, EDGE = 18, GAP = 8;
  const chooser = byId("warps-dot"), caption = byId("warps-caption");
  const span = (numbers) => numbers.length > 2 ? `${numbers[0]}…${numbers.at(-1)}` : numbers.join(",");
  const title = (letter, operand) => letter + (operand ? operand.name ? `: ${operand.name}` : "" : ": not from LDS");

  function whereIs(letter, operand, band) {
    if (!operand) return `${letter} does not come straight from LDS`;
    const [pieces, partitions] = operand.bands[band];
    const piece = operand.is_partitioned ? ` piece ${pieces.join(", ")}, in` : "";
    return `${letter} is read from${piece} physical partition ${partitions.join(" and ")}`;
  }

  // Two lines: the physical partition, then the piece.
  function drawBand(svg, operand, index, x, y) {
    if (!operand) return cell(svg, x, y, BAND, BAND, "", "");
    const [pieces, partitions] = operand.bands[index];
    const kind = partitions.length > 1 ? "c5" : ["c2", "c4", "c3"][Math.abs(partitions[0]) % 3];
    const group = cell(svg, x, y, BAND, BAND, kind, operand.is_partitioned ? "" : `P${span(partitions)}`);
    if (operand.is_partitioned) {
      shape(group, "text", { x: x + BAND / 2, y: y + 11, class: "label" }, `P${span(partitions)}`);
      shape(group, "text", { x: x + BAND / 2, y: y + 24, class: "label" }, `pc${span(pieces)}`);
    }
    return group;
  }

  function drawDot() {
    const dot = pictures.dots[chooser.selectedIndex], start = EDGE + BAND + GAP;
    const width = start + dot.columns * SIDE, height = start + dot.rows * SIDE;
    byId("warps-picture").replaceChildren();
    const svg = canvas(byId("warps-picture"), Math.max(width, 420) + 2, Math.max(height, 150) + 2, "The warp that computes each tile", true);
    svg.style.maxHeight = "23rem";
    shape(svg, "text", { x: start, y: EDGE / 2 }, title("B", dot.b));
    shape(svg, "text", { transform: `translate(${EDGE / 2} ${start}) rotate(-90)`, class: "end" }, title("A", dot.a));
    const bands = (count, draw) => Array.from({ length: count }, (_, index) => draw(index));
    const rows = bands(dot.rows, (row) => drawBand(svg, dot.a, row, EDGE, start + row * SIDE));
    const columns = bands(dot.columns, (column) => drawBand(svg, dot.b, column, start + column * SIDE, EDGE));
    // Outline the tiles that the warps compute at the same time as this one, and what they read.
    const lightInstruction = (index) => {
      const together = dot.starts.map((start) => index ^ dot.starts[dot.owners[index][0] ?? 0] ^ start);
      light(svg, together.flatMap((at) => [tiles[at], rows[Math.floor(at / dot.columns)], columns[at % dot.columns]]));
    };
    const tiles = dot.owners.map((warps, index) => {
      const row = Math.floor(index / dot.columns), column = index % dot.columns;
      const pairs = new Set(warps.map((warp) => warp % dot.ports));
      const kind = !warps.length ? "" : pairs.size > 1 ? "both" : `pair${[...pairs][0]}`;
      const label = warps.length ? `w${warps[0]}${warps.length > 1 ? "+" : ""}` : "";
      return cell(svg, start + column * SIDE, start + row * SIDE, SIDE, SIDE, `tile ${kind}`, label, () => {
        lightInstruction(index);
        const who = warps.length ? `warp ${warps.join(", ")}` : "another workgroup";
        caption.textContent = `The tile at [${row * dot.tile}, ${column * dot.tile}] is computed by ${who}. ` +
          `${whereIs("A", dot.a, row)}. ${whereIs("B", dot.b, column)}.`;
      });
    });
    lightInstruction(0);
    caption.textContent = `Squares are ${dot.tile} x ${dot.tile} tiles of the result; the outlined ones are computed together. ` +
      "The pairs take turns if both then read one physical partition (P). Point at a tile.";
  }

  fill(chooser, pictures.dots.map(named));
  chooser.addEventListener("change", drawDot);
  drawDot();
}
