// The LDS map, time against offset, and the allocator's steps towards it.
if (pictures.frames.length) {
  const WIDTH = 560, HEIGHT = 380, LEFT = 58, RIGHT = 28, TOP = 10, BOTTOM = 22;
  const chooser = byId("map-frame"), slider = byId("map-step"), caption = byId("map-caption");
  const owner = (buffer) => buffer.name || buffer.op.split(".").pop();

  // The pieces that have an offset after `count` steps; past the last step, the final placement.
  function placedAfter(frame, count) {
    if (count > frame.steps.length) {
      return frame.buffers.flatMap((buffer) => buffer.offsets.map((offset, sibling) => ({ buffer, sibling, offset })));
    }
    const placed = new Map();
    for (const step of frame.steps.slice(0, count).filter((each) => each.piece)) {
      const [index, sibling] = step.piece;
      placed.set(String(step.piece), { buffer: frame.buffers[index], sibling, offset: step.offset_bytes });
    }
    return [...placed.values()];
  }

  function tell(frame, count) {
    if (count > frame.steps.length) return "The final placement. Point at a buffer, or step back to see how it came about.";
    if (count === 0) return "Stage 1 starts with one free slot, at offset 0 for all time. The largest buffers are tried first.";
    const step = frame.steps[count - 1], at = figure(step.offset_bytes);
    const piece = ([index, sibling]) => {
      const buffer = frame.buffers[index];
      return owner(buffer) + (buffer.offsets.length > 1 ? ` (sibling ${sibling})` : "");
    };
    const what = {
      place: () => `Stage 1 puts ${piece(step.piece)} in the lowest free slot, at ${at}. The thick lines are the free slots.`,
      raise: () => `Stage 1 raises the lowest slot to ${at}: below that, each candidate would share a partition with a sibling.`,
      close: () => `Stage 1 closes the slot at ${at}, which no buffer can take.`,
      lift: () => `Stage 2 lifts ${piece(step.piece)} to ${at}, clear of ${step.clashes.map(piece).join(", ")}.`,
    };
    return `Step ${count} of ${frame.steps.length}. ${what[step.action]()}`;
  }

  function drawMap() {
    const frame = pictures.frames[chooser.selectedIndex], count = Number(slider.value);
    const everywhere = [...placedAfter(frame, Infinity), ...placedAfter(frame, frame.steps.length)];
    const top = Math.max(...everywhere.map((piece) => piece.offset + piece.buffer.bytes)) * 1.04;
    // One tick for each time that a buffer starts or ends, so that scratch is wide enough to see.
    const ticks = [...new Set(frame.buffers.flatMap(({ lifetime }) => [lifetime.start, lifetime.end]))];
    const start = Math.min(...ticks), end = Math.max(...ticks);
    const passed = (time) => Math.max(ticks.filter((tick) => tick <= time).length - 1, 0);
    const x = (time) => LEFT + passed(time) / (ticks.length - 1) * (WIDTH - LEFT - RIGHT);
    const y = (offset) => HEIGHT - BOTTOM - offset / top * (HEIGHT - TOP - BOTTOM);
    const step = frame.steps[count - 1];

    byId("map-picture").replaceChildren();
    const svg = canvas(byId("map-picture"), WIDTH, HEIGHT, "Buffers by lifetime and offset", true);
    cell(svg, LEFT, TOP, x(end) - LEFT, y(0) - TOP, "", "");
    for (const { buffer, sibling, offset } of placedAfter(frame, count)) {
      const { start: from, end: to, first_line, last_line } = buffer.lifetime;
      const kind = (buffer.kind === "explicit" ? `c${buffer.index % 5}` : "c5") + (step ? " moving" : "");
      const height = Math.max(y(offset) - y(offset + buffer.bytes), 3), width = Math.max(x(to) - x(from), 4);
      const group = cell(svg, x(from), y(offset) - height, width, height, kind, owner(buffer), (self) => {
        light(svg, [self]);
        caption.textContent = `${owner(buffer)}, ${buffer.op} on line ${buffer.line}: ${figure(buffer.bytes)} B at ` +
          `${figure(offset)}, of which ${figure(buffer.padding_bytes)} B is padding; live on lines ${first_line} to ${last_line}.`;
      });
      group.dataset.offset = offset;
      if (step && String(step.piece) === String([buffer.index, sibling])) group.classList.add("lit");
    }

    const size = pictures.partition_bytes, stride = size * Math.ceil(top / size / 12);
    for (let offset = 0; offset <= top; offset += stride) {
      shape(svg, "line", { x1: LEFT, x2: WIDTH, y1: y(offset), y2: y(offset) });
      shape(svg, "text", { x: LEFT - 5, y: y(offset), class: "end" }, `${offset / 1024} KiB`);
      const label = offset < pictures.capacity_bytes ? `P${offset / size}` : "out";
      shape(svg, "text", { x: WIDTH - RIGHT / 2, y: y((offset + Math.min(offset + size, top)) / 2), class: "middle" }, label);
    }
    if (top < size) shape(svg, "text", { x: LEFT - 5, y: y(top / 1.04), class: "end" }, `${figure(Math.round(top / 1.04))} B`);
    shape(svg, "text", { x: (LEFT + x(end)) / 2, y: HEIGHT - 8, class: "middle" }, "time, not to scale →");
    for (const [offset, from, to] of count === 0 ? [[0, start, end]] : step ? step.open_slots : []) {
      if (offset <= top) shape(svg, "line", { x1: x(from), x2: x(to), y1: y(offset), y2: y(offset), class: "slot" });
    }
    caption.textContent = tell(frame, count);
  }

  function chooseFrame() {
    const steps = pictures.frames[chooser.selectedIndex].steps.length;
    slider.max = steps + 1;
    slider.value = steps + 1;
    byId("map-stepper").hidden = !steps;
    drawMap();
  }

  fill(chooser, pictures.frames.map((frame) => frame.name));
  chooser.parentElement.hidden = pictures.frames.length === 1;
  chooser.addEventListener("change", chooseFrame);
  slider.addEventListener("input", drawMap);
  byId("map-back").addEventListener("click", () => { slider.stepDown(); drawMap(); });
  byId("map-next").addEventListener("click", () => { slider.stepUp(); drawMap(); });
  chooseFrame();
}
