// The picture of the LDS map, with time across and offsets upwards.
// Both axes are stretched until every buffer has room for a label.

const MAP = { height: 300, left: 50, right: 26, top: 8, bottom: 22, minHeight: 16 };

// Returns an axis whose `at` maps a value to pixels. `sizeOf` gives the initial distance between
// neighbouring `values`. Each [start, end, minimum length] of `extents` is then widened to its
// minimum, and finally the whole axis is widened to `room`.
function stretchedAxis(values, sizeOf, extents, room = 0) {
  const stops = sortedDistinct(values);
  const sizes = stops.slice(1).map((stop, index) => sizeOf(stop - stops[index]));
  const indices = new Map(stops.map((stop, index) => [stop, index]));
  const ranges = extents.map(([from, to, minimum]) => [
    indices.get(from),
    indices.get(to),
    minimum,
  ]);
  for (const [from, to, minimum] of ranges.sort((a, b) => a[1] - a[0] - (b[1] - b[0]))) {
    const shortfall = minimum - sum(sizes.slice(from, to));
    for (let index = from; index < to && shortfall > 0; index++)
      sizes[index] += shortfall / (to - from);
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
  // The allocator's steps share their axes, so that nothing jumps from one step to the next.
  const pieces =
    stage === stages.last
      ? stages.pieces(stage)
      : range(stages.last).flatMap((step) => stages.pieces(step));
  const ends = (extents) => extents.flatMap(([from, to]) => [from, to]);
  const extents = pieces.map(({ offset, bytes }) => [offset, offset + bytes, MAP.minHeight]);
  const offsets = sortedDistinct([0, ...ends(extents)]);
  const heightOf = (bytes) => (bytes / offsets.at(-1)) * MAP.height;
  // A tall buffer can be narrow, because its label can be turned upright.
  const lifetimes = stages.frame.buffers.map(({ lifetime, line, bytes }) => {
    const label = String(line).length * CHAR_WIDTH + 2;
    return [lifetime.start, lifetime.end, heightOf(bytes) > label ? LINE_HEIGHT + 1 : label];
  });
  const time = stretchedAxis(ends(lifetimes), () => 1, lifetimes, room - MAP.left - MAP.right - 2);
  const space = stretchedAxis(offsets, heightOf, extents);
  return {
    offsets,
    x: (value) => MAP.left + time.at(value),
    y: (value) => MAP.top + space.length - space.at(value),
  };
}

function drawMapAxes(svg, { offsets, x, y }) {
  const left = x(0);
  const right = x(Infinity);
  const top = offsets.at(-1);
  const labelledYs = [];
  for (const offset of [0, top, ...offsets]) {
    if (labelledYs.some((other) => Math.abs(other - y(offset)) < LINE_HEIGHT)) continue;
    labelledYs.push(y(offset));
    appendSvg(svg, "text", { x: left - 4, y: y(offset), class: "end" }, formatNumber(offset));
  }
  for (const partition of range(chip.partitions + 1)) {
    const start = partition * chip.partition_bytes;
    if (start >= top) break;
    const isOutside = partition === chip.partitions;
    const end = isOutside ? top : Math.min(start + chip.partition_bytes, top);
    const partitionName = chip.partitions > 1 ? `P${partition}` : "";
    const label = isOutside ? "over" : partitionName;
    if (start)
      appendSvg(svg, "line", {
        x1: left,
        x2: right + MAP.right,
        y1: y(start),
        y2: y(start),
        class: "edge",
      });
    appendSvg(
      svg,
      "text",
      { x: right + MAP.right / 2, y: (y(start) + y(end)) / 2, class: "middle" },
      label,
    );
  }
  appendSvg(
    svg,
    "text",
    { x: left, y: y(0) + MAP.bottom / 2 + 2 },
    "time →   (neither axis is to scale)",
  );
}

function drawMap(picture, stages, stage, byte) {
  const axes = mapAxes(stages, stage, picture.body.clientWidth);
  const { x, y, offsets } = axes;
  const svg = appendCanvas(
    appendHtml(picture.panel(), "div", "scroller"),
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
  drawBox(svg, area(0, Infinity, 0, Infinity), "");
  const byStartTime = (a, b) => a.buffer.lifetime.start - b.buffer.lifetime.start;
  for (const piece of stages.pieces(stage).sort(byStartTime)) {
    const { buffer, sibling, offset, bytes } = piece;
    const colour = buffer.memory ? `c${stages.frame.buffers.indexOf(buffer) % 5}` : "c5";
    const place = area(buffer.lifetime.start, buffer.lifetime.end, offset, offset + bytes);
    const node = drawBox(
      svg,
      place,
      `${colour}${stage < stages.last ? " moving" : ""}`,
      `${buffer.label} ${buffer.line}`,
      buffer.label,
      buffer.line,
    );
    const padding = buffer.padding_bytes
      ? `, of which ${formatNumber(buffer.padding_bytes)} B is padding`
      : "";
    node.dataset.offset = offset;
    picture.add(node, {
      key: keyOf(buffer, sibling),
      text:
        `At ${formatNumber(offset)} is ${pieceName(piece)}: ` +
        `${formatNumber(bytes)} B${padding}, ${describeLife(buffer)}.`,
    });
  }
  drawMapAxes(svg, axes);
  const drawLine = (offset, start, end) => {
    if (offset > offsets.at(-1)) return;
    appendSvg(svg, "line", {
      x1: x(start),
      x2: x(end),
      y1: y(offset),
      y2: y(offset),
      class: "slot",
    });
  };
  for (const { offset, start, end } of stages.freeSlots(stage)) drawLine(offset, start, end);
  if (byte !== null && stage === stages.last) drawLine(byte + 0.5, 0, Infinity);
  const [index, sibling] = stages.steps[stage - 1]?.piece ?? [];
  picture.idle = {
    text: "Point at a buffer. The number in its label is its line.",
    lights: index === undefined ? [] : [keyOf(stages.frame.buffers[index], sibling)],
  };
}

function mapView(map) {
  const slider = byId("map-step");
  const byteField = byId("map-byte");

  function draw(picture) {
    const { frames } = map;
    const index = chosenNumber("function", frames.length);
    const stages = new Stages(frames[index], map.optimize);
    const stage = map.frames[index].steps
      ? chosenNumber("step", stages.last, stages.last)
      : stages.last;
    const names = frames.length > 1 ? frames.map(({ name }) => name) : [];
    showMenu("map-function", names, index, (picked) => ({
      function: picked,
      ...clearChoices("step", "buffer"),
    }));
    byId("map-stepper").hidden = !frames[index].steps;
    Object.assign(slider, { max: stages.last, value: stage });
    const byteText = chosen("byte") ?? "";
    if (byteField.value !== byteText) byteField.value = byteText;
    byId("map-owners").textContent = describeByte(byteText, map);
    picture.caption(stages.describe(stage));
    drawMap(picture, stages, stage, parseByte(byteText));
  }

  const chooseStep = () =>
    choose(
      { at: "map", step: slider.value === slider.max ? null : slider.value, buffer: null },
      true,
    );
  slider.oninput = chooseStep;
  byId("map-back").onclick = () => {
    slider.stepDown();
    chooseStep();
  };
  byId("map-next").onclick = () => {
    slider.stepUp();
    chooseStep();
  };
  byteField.oninput = () => choose({ at: "map", byte: byteField.value || null, step: null }, true);
  addView("map", { keys: ["function", "step", "byte"], pin: "buffer", draw });
}
