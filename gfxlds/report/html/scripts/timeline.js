// The picture of one traced run, from left to right. It has a row for each ring slot, and a row for
// each group of warps.

// Sizes are in pixels. The rail is the horizontal line that joins the two events of a race, and a
// tag is the word above a step that its fix names.
const TIMELINE = {
  accessWidth: 34,
  syncWidth: 18,
  ellipsisWidth: 22,
  railHeight: 14,
  tagHeight: 14,
  slotHeight: 36,
  loopHeight: 16,
  groupHeight: 88,
  flightHeight: 6,
};
const STEP_COLOURS = {
  copy: "c1",
  off: "c1",
  read: "c0",
  write: "c3",
  stray: "hot",
  wait: "c4",
  arrive: "c2",
};

const rowName = ({ buffer, slot }) => (slot === null ? buffer : `${buffer}[${slot}]`);

// Returns the position of each row and each event. If `ring` names a buffer, accesses to other
// buffers are left out, unless `race` marks them. Barriers at which warps meet share a column.
function timelineLayout(run, race, ring) {
  const marks = marksOf(race);
  const isShown = (event, index) =>
    !ring ||
    !event.rows.length ||
    marks.has(index) ||
    event.rows.some((row) => run.rows[row].buffer === ring);
  const columns = new Map();
  let width = 0;
  run.events.forEach((event, index) => {
    width += event.skipped ? TIMELINE.ellipsisWidth : 0;
    if (!isShown(event, index)) return;
    if (event.meets_previous) return columns.set(index, columns.get(index - 1));
    columns.set(index, {
      x: width,
      width: event.rows.length ? TIMELINE.accessWidth : TIMELINE.syncWidth,
    });
    width += columns.get(index).width;
  });
  const rows = sortedDistinct([...columns.keys()].flatMap((index) => run.events[index].rows));
  const top = race ? TIMELINE.railHeight + 2 : 2;
  const gap = race?.fixed.length || race?.early ? TIMELINE.tagHeight : 0;
  const slotY = (row) => top + rows.indexOf(row) * TIMELINE.slotHeight;
  const groupY = (group) =>
    top +
    rows.length * TIMELINE.slotHeight +
    (gap || 4) +
    group * (TIMELINE.groupHeight + TIMELINE.loopHeight + gap);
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
    marks,
    top,
    width: width + TIMELINE.accessWidth,
    height: groupY(run.groups.length) - gap,
    slotY,
    groupY,
    placesOf,
  };
}

function describeEvent(run, race, index, pool) {
  const event = run.events[index];
  const { text, kind } = pool[event.step];
  const iterations = pool[event.loops]
    .map(([line, iteration]) => `iteration ${iteration} of the loop on line ${line}`)
    .reverse();
  const context = [
    ...(run.groups.length > 1 ? [`in ${run.groups[event.group].name}`] : []),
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
    race && describeRole(run, race, index, pool),
  );
}

function drawRowNames(parent, run, layout) {
  const names = [
    ...layout.rows.map((row) => [
      rowName(run.rows[row]),
      layout.slotY(row) + TIMELINE.slotHeight / 2 - 4,
    ]),
    ...run.groups.flatMap(({ name, is_behind }, group) => [
      ...[...name.split(/, (?=warp)/), ...(is_behind ? ["(one barrier", "behind)"] : [])].map(
        (text, line, { length }) => [
          text,
          layout.groupY(group) + TIMELINE.groupHeight / 2 + (line - (length - 1) / 2) * LINE_HEIGHT,
        ],
      ),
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
      drawBox(svg, place, "c5 iteration", pool[loops].map(([, iteration]) => iteration).join("."));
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
        { x: x - TIMELINE.ellipsisWidth / 2, y: layout.top + LINE_HEIGHT, class: "middle skipped" },
        "…",
      );
    const drawLine = (from, look) => {
      const to = layout.groupY(event.group) + TIMELINE.groupHeight;
      appendSvg(svg, "line", { x1: middle, x2: middle, y1: from, y2: to, class: look });
    };
    const isOfAllWarps = run.groups.length === 1 || event.meets_previous;
    if (kind === "barrier" && isOfAllWarps) drawLine(layout.top, "meeting");
    if (event.rows.length && run.groups.length > 1) drawLine(layout.slotY(event.rows[0]), "owner");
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

function drawTimeline(picture, run, race, ring, pool) {
  const layout = timelineLayout(run, race, ring);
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
  if (race) drawRace(picture, svg, run, race, layout, pool);
  for (const index of layout.columns.keys()) {
    const event = run.events[index];
    const { kind, line } = pool[event.step];
    const name = `${kind}${event.rows.length ? "\n" : " "}${line}`;
    const classes = [STEP_COLOURS[kind] ?? "c5", kind, ...(layout.marks.get(index) ?? [])];
    const raceEvents = race?.events.includes(index) ? race.events : [];
    const ended = [...layout.columns.keys()].filter((other) => run.events[other].end === index);
    for (const place of layout.placesOf(index)) {
      picture.add(drawBox(svg, place, classes.join(" "), name, line), {
        key: `${index}`,
        text: describeEvent(run, race, index, pool),
        lights: [event.end, ...ended, ...raceEvents].map(String),
      });
    }
  }
  picture.idle.text = "Point at a step.";
  picture.reveal(picture.find(chosen("event") ?? `${race?.events[0]}`));
}

function timelineView({ runs, pool, unchecked, undrawn }) {
  // The menu has an entry for each race, or else for each ordinary run.
  const entries = runs.flatMap((run) =>
    run.races.length ? run.races.map((race) => ({ run, race })) : [{ run }],
  );
  const labels = entries.map(
    ({ run, race }, index) =>
      `${index + 1} of ${entries.length}: ` +
      (race ? nameRace(run, race, pool) : `from line ${pool[run.events[0].step].line}`) +
      (run.arguments && `, with ${run.arguments}`),
  );

  function draw(picture) {
    const index = chosenNumber("run", entries.length);
    const { run, race } = entries[index];
    showRaceCard(index);
    const rings = [null, ...distinct(run.rows.map(({ buffer }) => buffer))];
    const ring = chosenNumber("ring", rings.length);
    showMenu("timeline-run", entries.length > 1 ? labels : [], index, (picked) => ({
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
        run.groups.some((group) => group.is_behind) &&
          "Some warps run one barrier behind. Barriers in one column are where the warps meet, " +
            "and nothing orders the rows between two such columns.",
        run.left_out &&
          `It leaves out ${counted(run.left_out, "step")}, far from the start and any race.`,
        run.is_cut && "The trace stops before the kernel does.",
        undrawn.length &&
          `The timeline cannot show the fault on ${numbered("line", undrawn)}: see its finding.`,
        unchecked.length &&
          `Not fully checked, so a race there may go unmarked: ${numbered("line", unchecked)}.`,
      ),
    );
    drawTimeline(picture, run, race, rings[ring], pool);
  }

  addView("timeline", { keys: ["run", "ring"], pin: "event", draw });
}
