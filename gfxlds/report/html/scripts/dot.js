// The warps over a dot's result, beside the partitions of the operands' bands that they read.
const TILE = { narrowest: 24, widest: 40, band: 50, gap: 6, letter: 28 };

// Each buffer and ring slot that an operand may be loaded from.
function sourcesOf(operand, pool) {
  const found = new Map();
  for (const load of operand.loads.map((number) => pool[number])) {
    for (const view of load.views.each) {
      if (!found.has(JSON.stringify(view))) found.set(JSON.stringify(view), { load, view });
    }
  }
  return [...found.values()];
}

// The partitions that hold one band, and its pieces if the buffer is partitioned.
function bandOf({ load, view }, band) {
  if (load.bands.some((step, bit) => step === null && isSet(band, bit))) return null;
  const first = load.start ^ apply(load.bands, band);
  const partitions = new Set();
  const pieces = new Set();
  for (const step of images(load.within)) {
    const { sibling, offset } = splitPlace(load.memory, view, first ^ step);
    partitions.add(partitionOf(addressOf(load.memory, view, first ^ step)));
    if (load.groups)
      pieces.add(
        Math.floor((offset * load.groups) / 2 ** load.memory.offset_bits) * view.bases.length +
          sibling,
      );
  }
  return { partitions: [...partitions], pieces: [...pieces] };
}

// One side of the picture: an operand, as it is read from one slot.
function sideOf(letter, source, count) {
  const bands = range(count).map((band) => source && bandOf(source, band));
  const describe = (band) => {
    if (!bands[band]) return source ? `That band of ${letter} is in another workgroup.` : "";
    const { partitions, pieces } = bands[band];
    const piece = pieces.length ? `${numbered("piece", pieces)} of ` : "";
    const partition = chip.partitions > 1 ? `, in ${numbered("partition", partitions)}` : "";
    return `${letter} is read from ${piece}${source.view.name}${partition}.`;
  };
  return { letter, source, bands, describe, isDrawn: Boolean(source) && chip.partitions > 1 };
}

function describeOperand(letter, operand, sources, count) {
  const partitions = (source) =>
    range(count).flatMap((band) => bandOf(source, band)?.partitions ?? []);
  const place = (source) =>
    source.view.name +
    (chip.partitions > 1 ? ` (${numbered("partition", partitions(source))})` : "");
  const shown =
    sources.slice(0, 8).map(place).join(", ") +
    (sources.length > 8 ? ", and others in the menu" : "");
  return `${letter} ${operand.story}${sources.length ? `. It is loaded from ${shown}` : ""}.`;
}

function drawBand(picture, svg, side, band, place) {
  const { partitions, pieces } = side.bands[band] ?? { partitions: [], pieces: [] };
  const kind =
    partitions.length === 1 ? ["c2", "c4", "c3"][partitions[0] % 3] : partitions.length ? "c5" : "";
  const label = partitions.length ? `P${spans(partitions)}` : "";
  const labels = pieces.length ? [`${label}\npiece ${spans(pieces)}`, label] : [label];
  picture.add(box(svg, place, kind, ...labels), {
    key: `${side.letter}${band}`,
    text: side.describe(band),
  });
}

function drawTiles(picture, dot, [a, b]) {
  const { rows, columns, tile } = dot;
  const margin = (side, other) =>
    side.isDrawn ? TILE.band + TILE.gap : other.isDrawn ? TILE.letter : 0;
  const [left, top] = [margin(a, b), margin(b, a)];
  const size = Math.max(
    Math.min((picture.body.clientWidth - left - 2) / columns, TILE.widest),
    TILE.narrowest,
  );
  const height = rows > 8 ? TILE.narrowest : size;
  const svg = canvas(
    append(picture.panel(), "div", "scroller"),
    left + columns * size,
    top + rows * height,
  );
  const starts = images(dot.warps);
  const owners = range(rows * columns).map(() => []);
  starts.forEach((start, warp) =>
    images(dot.own).forEach((step) => owners[start ^ step].push(warp)),
  );
  const rowOf = (index) => Math.floor(index / columns);
  // The tiles that the warps compute at the same time as this one, and the bands that they read.
  const together = (index) =>
    starts
      .map((start) => index ^ starts[owners[index][0] ?? 0] ^ start)
      .flatMap((each) => [`${each}`, `A${rowOf(each)}`, `B${each % columns}`]);

  owners.forEach((warps, index) => {
    const [row, column] = [rowOf(index), index % columns];
    const colours = distinct(
      warps.map((warp) => warp % (chip.ports > 1 ? chip.ports : chip.simds)),
    );
    const kind = colours.length === 1 ? `c${colours[0]}` : colours.length ? "c5" : "";
    const labels = warps.length ? [`w${spans(warps)}`, `w${warps[0]}+`, `${warps[0]}+`] : [];
    const place = { x: left + column * size, y: top + row * height, width: size, height };
    const who = warps.length ? numbered("warp", warps) : "another workgroup";
    picture.add(box(svg, place, `tile ${kind}`, ...labels), {
      key: `${index}`,
      text: sentences(
        `The tile at [${row * tile[0]}, ${column * tile[1]}] is computed by ${who}.`,
        a.describe(row),
        b.describe(column),
      ),
      lights: together(index),
    });
  });
  for (const row of range(a.isDrawn ? rows : 0)) {
    drawBand(picture, svg, a, row, { x: 0, y: top + row * height, width: TILE.band, height });
  }
  for (const column of range(b.isDrawn ? columns : 0)) {
    drawBand(picture, svg, b, column, {
      x: left + column * size,
      y: 0,
      width: size,
      height: TILE.band,
    });
  }
  if (a.isDrawn) shape(svg, "text", { x: TILE.band / 2, y: top - LINE, class: "middle" }, "A ↓");
  if (b.isDrawn) shape(svg, "text", { x: left - LINE / 2, y: TILE.band / 3, class: "end" }, "B →");
  picture.idle = {
    text:
      `A square is a ${tile.join(" x ")} tile of the result` +
      (dot.is_batched ? ", in any batch. " : ". ") +
      "The outlined ones are computed together. Point at a tile.",
    lights: together(0),
  };
}

function dotView({ each: dots, pool }) {
  function draw(picture) {
    const index = Math.max(
      dots.findIndex(({ id }) => id === chosen("dot")),
      0,
    );
    const dot = dots[index];
    menu(
      "dot-which",
      dots.map(({ title }) => title),
      index,
      (picked) => ({ dot: dots[picked].id, ...forgetting("operands", "tile") }),
    );
    if (dot.why_not) {
      menu("dot-slot", []);
      picture.caption(`There is no picture of this dot: ${dot.why_not}.`);
      return;
    }
    const counts = [dot.rows, dot.columns];
    const sources = dot.operands.map((operand) => sourcesOf(operand, pool));
    // Rings turn together, so one menu picks the slots of both.
    const inTurn = (turn) => sources.map((each) => each[turn % each.length]);
    const turns = range(Math.max(...sources.map((each) => each.length)));
    const turn = chosenNumber("operands", turns.length);
    const label = (each) =>
      inTurn(each)
        .flatMap((source, side) => (source ? [`${"AB"[side]}: ${source.view.name}`] : []))
        .join("; ");
    menu("dot-slot", turns.map(label), turn, (picked) => ({ dot: dot.id, operands: picked }));
    picture.caption(
      sentences(
        ...dot.operands.map((each, side) =>
          describeOperand("AB"[side], each, sources[side], counts[side]),
        ),
      ),
    );
    drawTiles(
      picture,
      dot,
      inTurn(turn).map((source, side) => sideOf("AB"[side], source, counts[side])),
    );
  }

  addView("dot", { keys: ["dot", "operands"], pin: "tile", draw });
}
