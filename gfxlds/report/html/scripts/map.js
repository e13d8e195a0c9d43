// The LDS map, time against offset. Both axes are stretched until every buffer can hold a label.
const MAP = { height: 300, left: 50, right: 26, top: 8, bottom: 22, lowest: 16 };

// From a value to pixels. `sizeOf` gives the length between two neighbouring stops; then each of
// `extents`, a start, an end and a least length, is widened; and then the whole, to `room`.
function stretchedAxis(values, sizeOf, extents, room = 0) {
  const stops = ascending(values);
  const sizes = stops.slice(1).map((stop, index) => sizeOf(stop - stops[index]));
  const indices = new Map(stops.map((stop, index) => [stop, index]));
  const ranges = extents.map(([from, to, least]) => [indices.get(from), indices.get(to), least]);
  for (const [from, to, least] of ranges.sort((a, b) => a[1] - a[0] - (b[1] - b[0]))) {
    const lacking = least - sum(sizes.slice(from, to));
    for (let index = from; index < to && lacking > 0; index++)
      sizes[index] += lacking / (to - from);
  }
  const scale = Math.max(room / sum(sizes), 1);
  const places = [0];
  for (const size of sizes) places.push(places.at(-1) + size * scale);
  const at = (value) => {
    const next = indices.get(value) ?? stops.findIndex((stop) => stop >= value);
    if (next <= 0) return places.at(next);
    const share = (stops[next] - value) / (stops[next] - stops[next - 1]);
    return places[next] - share * (places[next] - places[next - 1]);
  };
  return { at, stops, length: places.at(-1) };
}

function mapAxes(stages, stage, room) {
  // The axes stand still from step to step.
  const pieces =
    stage === stages.last
      ? stages.pieces(stage)
      : range(stages.last).flatMap((each) => stages.pieces(each));
  const ends = (extents) => extents.flatMap(([from, to]) => [from, to]);
  const extents = pieces.map(({ offset, bytes }) => [offset, offset + bytes, MAP.lowest]);
  const offsets = ascending([0, ...ends(extents)]);
  const heightOf = (bytes) => (bytes / offsets.at(-1)) * MAP.height;
  // A tall buffer's label can stand upright.
  const lives = stages.frame.buffers.map(({ lifetime, line, bytes }) => {
    const label = String(line).length * LETTER + 2;
    return [lifetime.start, lifetime.end, heightOf(bytes) > label ? LINE + 1 : label];
  });
  const time = stretchedAxis(ends(lives), () => 1, lives, room - MAP.left - MAP.right - 2);
  const space = stretchedAxis(offsets, heightOf, extents);
  return {
    offsets,
    x: (value) => MAP.left + time.at(value),
    y: (value) => MAP.top + space.length - space.at(value),
  };
}

function drawMapAxes(svg, { offsets, x, y }) {
  const [left, right, top] = [x(0), x(Infinity), offsets.at(-1)];
  const taken = [];
  for (const offset of [0, top, ...offsets]) {
    if (taken.some((other) => Math.abs(other - y(offset)) < LINE)) continue;
    taken.push(y(offset));
    shape(svg, "text", { x: left - 4, y: y(offset), class: "end" }, figure(offset));
  }
  for (const partition of range(chip.partitions + 1)) {
    const start = partition * chip.partition_bytes;
    if (start >= top) break;
    const isOutside = partition === chip.partitions;
    const end = isOutside ? top : Math.min(start + chip.partition_bytes, top);
    const label = isOutside ? "over" : chip.partitions > 1 ? `P${partition}` : "";
    if (start) shape(svg, "line", { x1: left, x2: right + MAP.right, y1: y(start), y2: y(start) });
    shape(
      svg,
      "text",
      { x: right + MAP.right / 2, y: (y(start) + y(end)) / 2, class: "middle" },
      label,
    );
  }
  shape(
    svg,
    "text",
    { x: left, y: y(0) + MAP.bottom / 2 + 2 },
    "time →   (neither axis is to scale)",
  );
}

function drawMap(picture, stages, stage, byte) {
  const axes = mapAxes(stages, stage, picture.body.clientWidth);
  const { x, y, offsets } = axes;
  const svg = canvas(
    append(picture.panel(), "div", "scroller"),
    x(Infinity) + MAP.right,
    y(0) + MAP.bottom,
  );
  const area = (start, end, low, high) => ({
    x: x(start),
    y: y(high),
    width: x(end) - x(start),
    height: y(low) - y(high),
  });
  const keyOf = (buffer, sibling) => buffer.id + (sibling ? `-${sibling}` : "");
  box(svg, area(0, Infinity, 0, Infinity), "");
  const inTime = (a, b) => a.buffer.lifetime.start - b.buffer.lifetime.start;
  for (const piece of stages.pieces(stage).sort(inTime)) {
    const { buffer, sibling, offset, bytes } = piece;
    const colour = buffer.memory ? `c${stages.frame.buffers.indexOf(buffer) % 5}` : "c5";
    const place = area(buffer.lifetime.start, buffer.lifetime.end, offset, offset + bytes);
    const node = box(
      svg,
      place,
      `${colour}${stage < stages.last ? " moving" : ""}`,
      `${buffer.label} ${buffer.line}`,
      buffer.label,
      buffer.line,
    );
    const padding = buffer.padding_bytes
      ? `, of which ${figure(buffer.padding_bytes)} B is padding`
      : "";
    node.dataset.offset = offset;
    picture.add(node, {
      key: keyOf(buffer, sibling),
      text:
        `At ${figure(offset)} is ${pieceName(piece)}: ` +
        `${figure(bytes)} B${padding}, ${describeLife(buffer)}.`,
    });
  }
  drawMapAxes(svg, axes);
  const rule = (offset, start, end, kind) =>
    offset <= offsets.at(-1) &&
    shape(svg, "line", { x1: x(start), x2: x(end), y1: y(offset), y2: y(offset), class: kind });
  for (const { offset, start, end } of stages.freeSlots(stage)) rule(offset, start, end, "slot");
  if (byte !== null && stage === stages.last) rule(byte + 0.5, 0, Infinity, "slot");
  const [index, sibling] = stages.steps[stage - 1]?.piece ?? [];
  picture.idle = {
    text: "Point at a buffer. The number in its label is its line.",
    lights: index === undefined ? [] : [keyOf(stages.frame.buffers[index], sibling)],
  };
}

function mapView(map) {
  const [slider, byteField] = [byId("map-step"), byId("map-byte")];

  function draw(picture) {
    const { frames } = map;
    const index = chosenNumber("function", frames.length);
    const stages = new Stages(frames[index], map.optimize);
    const stage = map.frames[index].steps
      ? chosenNumber("step", stages.last, stages.last)
      : stages.last;
    const names = frames.length > 1 ? frames.map(({ name }) => name) : [];
    menu("map-function", names, index, (picked) => ({
      function: picked,
      ...forgetting("step", "buffer"),
    }));
    byId("map-stepper").hidden = !frames[index].steps;
    Object.assign(slider, { max: stages.last, value: stage });
    const asked = chosen("byte") ?? "";
    if (byteField.value !== asked) byteField.value = asked;
    byId("map-owners").textContent = describeByte(asked, map);
    picture.caption(stages.describe(stage));
    drawMap(picture, stages, stage, parseByte(asked));
  }

  const slide = () =>
    choose(
      { at: "map", step: slider.value === slider.max ? null : slider.value, buffer: null },
      true,
    );
  slider.oninput = slide;
  byId("map-back").onclick = () => slide(slider.stepDown());
  byId("map-next").onclick = () => slide(slider.stepUp());
  byteField.oninput = () => choose({ at: "map", byte: byteField.value || null, step: null }, true);
  addView("map", { keys: ["function", "step", "byte"], pin: "buffer", draw });
}
