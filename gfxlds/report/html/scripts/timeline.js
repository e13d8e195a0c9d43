// The picture of one traced run, from left to right. It has a row for each ring slot, and a row for
// each group of warps.

// Sizes are in pixels. A rail is the horizontal line that joins the two events of a race.
const TIMELINE = {
  accessWidth: 34,
  syncWidth: 18,
  ellipsisWidth: 22,
  railHeight: 12,
  maxRails: 6,
  slotHeight: 36,
  loopHeight: 16,
  groupHeight: 88,
  flightHeight: 6,
};
const STEP_COLOURS = {
  copy: "c1",
  read: "c0",
  write: "c3",
  stray: "hot",
  wait: "c4",
  arrive: "c2",
};

const rowName = ({ buffer, slot }) => (slot === null ? buffer : `${buffer}[${slot}]`);

// Returns the position of each row and each event. If `ring` names a buffer, accesses to other
// buffers are left out, unless they are part of a race.
function timelineLayout(run, ring) {
  const racing = new Set(run.races.flatMap((race) => race.events));
  const isShown = (event, index) =>
    !ring ||
    !event.rows.length ||
    racing.has(index) ||
    event.rows.some((row) => run.rows[row].buffer === ring);
  const columns = new Map();
  let width = 0;
  run.events.forEach((event, index) => {
    width += event.skipped ? TIMELINE.ellipsisWidth : 0;
    if (!isShown(event, index)) return;
    columns.set(index, {
      x: width,
      width: event.rows.length ? TIMELINE.accessWidth : TIMELINE.syncWidth,
    });
    width += columns.get(index).width;
  });
  const rows = sortedDistinct([...columns.keys()].flatMap((index) => run.events[index].rows));
  const top = Math.min(run.races.length, TIMELINE.maxRails) * TIMELINE.railHeight + 2;
  const slotY = (row) => top + rows.indexOf(row) * TIMELINE.slotHeight;
  const groupY = (group) =>
    top +
    rows.length * TIMELINE.slotHeight +
    4 +
    group * (TIMELINE.groupHeight + TIMELINE.loopHeight);
  const placesOf = (index) => {
    const event = run.events[index];
    const places = event.rows.map((row) => ({
      y: slotY(row),
      height: TIMELINE.slotHeight - TIMELINE.flightHeight - 2,
    }));
    if (!places.length) places.push({ y: groupY(event.group), height: TIMELINE.groupHeight });
    return places.map((place) => ({ ...columns.get(index), ...place }));
  };
  return {
    columns,
    rows,
    racing,
    top,
    width: width + TIMELINE.accessWidth,
    height: groupY(run.groups.length),
    slotY,
    groupY,
    placesOf,
  };
}

function describeEvent(run, index, pool) {
  const event = run.events[index];
  const { text, kind } = pool[event.step];
  const iterations = pool[event.loops]
    .map(([line, iteration]) => `iteration ${iteration} of the loop on line ${line}`)
    .reverse();
  const context = [
    ...(run.groups.length > 1 ? [`in ${run.groups[event.group]}`] : []),
    ...iterations.map((iteration) => `in ${iteration}`),
  ];
  const endedLines = run.events
    .filter((copy) => copy.end === index && copy.rows.length)
    .map((copy) => pool[copy.step].line);
  const copyNoun = endedLines.length > 1 ? "copies" : "copy";
  return joinSentences(
    [text + (event.count > 1 ? ` ${event.count} times` : ""), ...context].join(", ") + ".",
    kind === "copy" &&
      (event.end_line
        ? `It is in flight until line ${event.end_line}.`
        : "No wait in this run covers it."),
    endedLines.length && `It ends the ${copyNoun} of ${numbered("line", endedLines)}.`,
    ...run.races.filter((race) => race.events.includes(index)).map(describeRace),
  );
}

const describeRace = ({ line, message, code }) => `Line ${line}: ${message} [${code}].`;

function drawRowNames(parent, run, layout) {
  const names = [
    ...layout.rows.map((row) => [
      rowName(run.rows[row]),
      layout.slotY(row) + TIMELINE.slotHeight / 2 - 4,
    ]),
    ...run.groups.flatMap((name, group) => [
      [name, layout.groupY(group) + TIMELINE.groupHeight / 2],
      ["iteration", layout.groupY(group) + TIMELINE.groupHeight + TIMELINE.loopHeight / 2],
    ]),
  ];
  const shortened = (name) => (name.length > 18 ? `${name.slice(0, 11)}…${name.slice(-6)}` : name);
  const width = Math.max(...names.map(([name]) => shortened(name).length)) * CHAR_WIDTH + 6;
  const svg = appendCanvas(parent, width, layout.height);
  for (const [name, y] of names)
    appendSvg(svg, "text", { x: width - 4, y, class: "end" }, shortened(name));
}

// Draws a strip under each group's row, with a box for each loop iteration.
function drawIterations(svg, run, layout, pool) {
  run.groups.forEach((_, group) => {
    const iterations = [];
    for (const [index, { x, width }] of layout.columns) {
      const { group: eventGroup, loops } = run.events[index];
      if (eventGroup !== group) continue;
      if (iterations.at(-1)?.loops !== loops) iterations.push({ loops, x });
      iterations.at(-1).width = x + width - iterations.at(-1).x;
    }
    for (const { loops, x, width } of iterations.filter(({ loops }) => pool[loops].length)) {
      const place = {
        x,
        y: layout.groupY(group) + TIMELINE.groupHeight,
        width,
        height: TIMELINE.loopHeight - 2,
      };
      drawBox(svg, place, "c5", pool[loops].map(([, iteration]) => iteration).join("."));
    }
  });
}

// Draws what lies behind the cells: a bar for the time that each copy is in flight, and vertical
// lines from steps to the row of their warps.
function drawFlights(svg, run, layout, pool) {
  for (const [index, { x, width }] of layout.columns) {
    const event = run.events[index];
    const { kind } = pool[event.step];
    const middle = x + width / 2;
    if (event.skipped)
      appendSvg(
        svg,
        "text",
        { x: x - TIMELINE.ellipsisWidth / 2, y: layout.top + LINE_HEIGHT, class: "middle" },
        "…",
      );
    if (run.groups.length > 1 ? event.rows.length : kind === "barrier") {
      const from = event.rows.length ? layout.slotY(event.rows[0]) : layout.top;
      appendSvg(svg, "line", {
        x1: middle,
        x2: middle,
        y1: from,
        y2: layout.groupY(event.group) + TIMELINE.groupHeight,
      });
    }
    const end = layout.columns.get(event.end);
    for (const { y, height } of kind === "copy" ? layout.placesOf(index) : []) {
      const until = end ? end.x + end.width / 2 : layout.width;
      drawBox(
        svg,
        { x, y: y + height, width: until - x, height: TIMELINE.flightHeight },
        "c1 flight",
      );
    }
  }
}

function drawRaces(svg, run, layout) {
  for (const [number, { events }] of run.races.entries()) {
    const [later, earlier = later] = events.map((index) => layout.placesOf(index)[0]);
    const [from, to] = [earlier, later].map(({ x, width }) => x + width / 2);
    const rail = ((number % TIMELINE.maxRails) + 0.5) * TIMELINE.railHeight;
    appendSvg(svg, "path", {
      d: `M${from} ${earlier.y} V${rail} H${to} V${later.y}`,
      class: "race",
    });
    appendSvg(
      svg,
      "text",
      { x: Math.max(from, to) + 4, y: rail, class: "race" },
      earlier === later ? "fault" : "race",
    );
  }
}

function drawTimeline(picture, run, ring, pool) {
  const layout = timelineLayout(run, ring);
  const parent = picture.panel("", "timeline");
  drawRowNames(parent, run, layout);
  const svg = appendCanvas(appendHtml(parent, "div", "scroller"), layout.width, layout.height);
  for (const row of layout.rows)
    drawBox(
      svg,
      { x: 0, y: layout.slotY(row), width: layout.width, height: TIMELINE.slotHeight - 2 },
      "",
    );
  drawIterations(svg, run, layout, pool);
  drawFlights(svg, run, layout, pool);
  drawRaces(svg, run, layout);
  for (const index of layout.columns.keys()) {
    const event = run.events[index];
    const { kind, line } = pool[event.step];
    const name = `${kind}${event.rows.length ? "\n" : " "}${line}`;
    const colour = `${STEP_COLOURS[kind] ?? "c5"}${layout.racing.has(index) ? " racing" : ""}`;
    const raceEvents = run.races.flatMap((race) =>
      race.events.includes(index) ? race.events : [],
    );
    const ended = [...layout.columns.keys()].filter((other) => run.events[other].end === index);
    for (const place of layout.placesOf(index)) {
      picture.add(drawBox(svg, place, colour, name, line), {
        key: `${index}`,
        text: describeEvent(run, index, pool),
        lights: [event.end, ...ended, ...raceEvents].map(String),
      });
    }
  }
  picture.idle.text = run.races.map(describeRace).join(" ") || "Point at a step.";
  picture.reveal(picture.find(chosen("event") ?? `${run.races[0]?.events[0]}`));
}

function timelineView({ runs, pool, unchecked }) {
  const label = (run) =>
    run.races.length
      ? `the fault on ${numbered(
          "line",
          run.races.map(({ line }) => line),
        )}`
      : "the run";

  function draw(picture) {
    const index = chosenNumber("run", runs.length);
    const run = runs[index];
    const rings = [null, ...distinct(run.rows.map(({ buffer }) => buffer))];
    const ring = chosenNumber("ring", rings.length);
    showMenu("timeline-run", runs.length > 1 ? runs.map(label) : [], index, (picked) => ({
      run: picked,
      ...clearChoices("ring", "event"),
    }));
    showMenu(
      "timeline-ring",
      rings.length > 2 ? rings.map((name) => name ?? "all") : [],
      ring,
      (picked) => ({ ring: picked }),
    );
    picture.caption(
      joinSentences(
        `One run that the race check traced${run.arguments ? `, with ${run.arguments}` : ""}.`,
        run.groups.length > 1
          ? "It shows one order that the groups of warps can take, and not time."
          : "It shows order, and not time.",
        run.left_out &&
          `It leaves out ${counted(run.left_out, "step")}, far from the start and any race.`,
        run.is_cut && "The trace stops before the kernel does.",
        unchecked.length &&
          `Not fully checked, so a race there may go unmarked: ${numbered("line", unchecked)}.`,
      ),
    );
    drawTimeline(picture, run, rings[ring], pool);
  }

  addView("timeline", { keys: ["run", "ring"], pin: "event", draw });
}
