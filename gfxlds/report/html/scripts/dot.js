// The picture of a dot: the warps that compute each tile of the result, beside the partitions of
// the operands. A band is the part of an operand that one row or column of tiles reads.

const TILE = { minSize: 24, maxSize: 40, band: 50, gap: 6, letter: 28 };
const PARTITION_COLOURS = [2, 4, 3];

// Returns the CSS class of a cell with the given colours. Several colours give the neutral one.
function fillClass(colours) {
  if (!colours.length) return "";
  return colours.length === 1 ? `c${colours[0]}` : "c5";
}

// Returns each buffer and ring slot that an operand may be loaded from.
function sourcesOf(operand, pool) {
  const sources = new Map();
  for (const load of operand.loads.map((number) => pool[number])) {
    for (const view of load.views.each) {
      if (!sources.has(JSON.stringify(view))) sources.set(JSON.stringify(view), { load, view });
    }
  }
  return [...sources.values()];
}

// Returns the partitions that hold one band, and its pieces if the buffer is partitioned.
// Returns null if the band is in another workgroup.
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

// Returns one side of the picture: the `count` bands of operand A or B, as read from `source`.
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
  const kind = fillClass(partitions.map((partition) => PARTITION_COLOURS[partition % 3]));
  const label = partitions.length ? `P${formatRanges(partitions)}` : "";
  const labels = pieces.length ? [`${label}\npiece ${formatRanges(pieces)}`, label] : [label];
  picture.add(drawBox(svg, place, kind, ...labels), {
    key: `${side.letter}${band}`,
    text: side.describe(band),
  });
}

function drawTiles(picture, dot, [a, b]) {
  const { rows, columns, tile } = dot;
  const margin = (side, other) => {
    if (side.isDrawn) return TILE.band + TILE.gap;
    return other.isDrawn ? TILE.letter : 0;
  };
  const left = margin(a, b);
  const top = margin(b, a);
  const size = Math.max(
    Math.min((picture.body.clientWidth - left - 2) / columns, TILE.maxSize),
    TILE.minSize,
  );
  const height = rows > 8 ? TILE.minSize : size;
  const svg = appendCanvas(
    appendHtml(picture.panel(), "div", "scroller"),
    left + columns * size,
    top + rows * height,
  );
  // `dot.warps` leads to each warp's first tile, and `dot.own` to the other tiles of that warp.
  const starts = images(dot.warps);
  const owners = range(rows * columns).map(() => []);
  starts.forEach((start, warp) =>
    images(dot.own).forEach((step) => owners[start ^ step].push(warp)),
  );
  const rowOf = (index) => Math.floor(index / columns);
  // Returns the keys of the tiles that are computed together with a tile, and of their bands.
  const concurrentKeys = (index) =>
    starts
      .map((start) => index ^ starts[owners[index][0] ?? 0] ^ start)
      .flatMap((other) => [`${other}`, `A${rowOf(other)}`, `B${other % columns}`]);

  owners.forEach((warps, index) => {
    const row = rowOf(index);
    const column = index % columns;
    const colours = distinct(
      warps.map((warp) => warp % (chip.ports > 1 ? chip.ports : chip.simds)),
    );
    const kind = warps.length ? fillClass(colours) : "foreign";
    const labels = warps.length ? [`w${formatRanges(warps)}`, `w${warps[0]}+`, `${warps[0]}+`] : [];
    const place = { x: left + column * size, y: top + row * height, width: size, height };
    const who = warps.length ? numbered("warp", warps) : "another workgroup";
    picture.add(drawBox(svg, place, `tile ${kind}`, ...labels), {
      key: `${index}`,
      text: joinSentences(
        `The tile at [${row * tile[0]}, ${column * tile[1]}] is computed by ${who}.`,
        a.describe(row),
        b.describe(column),
      ),
      lights: concurrentKeys(index),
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
  if (a.isDrawn)
    appendSvg(svg, "text", { x: TILE.band / 2, y: top - LINE_HEIGHT, class: "middle" }, "A ↓");
  if (b.isDrawn)
    appendSvg(svg, "text", { x: left - LINE_HEIGHT / 2, y: TILE.band / 3, class: "end" }, "B →");
  picture.idle = {
    text:
      `A square is a ${tile.join(" x ")} tile of the result` +
      (dot.is_batched ? ", in any batch. " : ". ") +
      (owners.every((warps) => warps.length)
        ? ""
        : "This is the cluster's first workgroup, and the blank tiles belong to the others. ") +
      "The outlined ones are computed together. Point at a tile.",
    lights: concurrentKeys(0),
  };
}

function dotView({ each: dots, pool }) {
  function draw(picture) {
    const index = Math.max(
      dots.findIndex(({ id }) => id === chosen("dot")),
      0,
    );
    const dot = dots[index];
    showMenu(
      "dot-which",
      dots.map(({ title }) => title),
      index,
      (picked) => ({ dot: dots[picked].id, ...clearChoices("operands", "tile") }),
    );
    if (dot.why_not) {
      showMenu("dot-slot", []);
      picture.caption(`There is no picture of this dot: ${dot.why_not}.`);
      return;
    }
    const counts = [dot.rows, dot.columns];
    const sources = dot.operands.map((operand) => sourcesOf(operand, pool));
    // The rings of A and B advance together, so one menu picks the slots of both.
    const sourcesAt = (turn) => sources.map((slots) => slots[turn % slots.length]);
    const turns = range(Math.max(...sources.map((slots) => slots.length)));
    const turn = chosenNumber("operands", turns.length);
    const label = (option) =>
      sourcesAt(option)
        .flatMap((source, side) => (source ? [`${"AB"[side]}: ${source.view.name}`] : []))
        .join("; ");
    showMenu("dot-slot", turns.map(label), turn, (picked) => ({ dot: dot.id, operands: picked }));
    picture.caption(
      joinSentences(
        ...dot.operands.map((operand, side) =>
          describeOperand("AB"[side], operand, sources[side], counts[side]),
        ),
      ),
    );
    drawTiles(
      picture,
      dot,
      sourcesAt(turn).map((source, side) => sideOf("AB"[side], source, counts[side])),
    );
  }

  addView("dot", { keys: ["dot", "operands"], pin: "tile", draw });
}
