// One traced run, from left to right: a row for each ring slot, and one for each group of warps.
const TIMELINE = {
  access: 34,
  ordering: 18,
  skip: 22,
  rail: 12,
  mostRails: 6,
  slot: 36,
  turns: 16,
  group: 88,
  flight: 6,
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

// Where each row and each event goes. An event of a race stays, whichever ring is chosen.
function timelineLayout(run, ring) {
  const racing = new Set(run.races.flatMap((race) => race.events));
  const isWanted = (event, index) =>
    !ring ||
    !event.rows.length ||
    racing.has(index) ||
    event.rows.some((row) => run.rows[row].buffer === ring);
  const columns = new Map();
  let width = 0;
  run.events.forEach((event, index) => {
    width += event.skipped ? TIMELINE.skip : 0;
    if (!isWanted(event, index)) return;
    columns.set(index, {
      x: width,
      width: event.rows.length ? TIMELINE.access : TIMELINE.ordering,
    });
    width += columns.get(index).width;
  });
  const rows = ascending([...columns.keys()].flatMap((index) => run.events[index].rows));
  const top = Math.min(run.races.length, TIMELINE.mostRails) * TIMELINE.rail + 2;
  const slotY = (row) => top + rows.indexOf(row) * TIMELINE.slot;
  const groupY = (group) =>
    top + rows.length * TIMELINE.slot + 4 + group * (TIMELINE.group + TIMELINE.turns);
  const placesOf = (index) => {
    const event = run.events[index];
    const places = event.rows.map((row) => ({
      y: slotY(row),
      height: TIMELINE.slot - TIMELINE.flight - 2,
    }));
    if (!places.length) places.push({ y: groupY(event.group), height: TIMELINE.group });
    return places.map((place) => ({ ...columns.get(index), ...place }));
  };
  return {
    columns,
    rows,
    racing,
    top,
    width: width + TIMELINE.access,
    height: groupY(run.groups.length),
    slotY,
    groupY,
    placesOf,
  };
}

function describeEvent(run, index, pool) {
  const event = run.events[index];
  const { text, kind } = pool[event.step];
  const turns = pool[event.loops]
    .map(([line, turn]) => `iteration ${turn} of the loop on line ${line}`)
    .reverse();
  const context = [
    ...(run.groups.length > 1 ? [`in ${run.groups[event.group]}`] : []),
    ...turns.map((turn) => `in ${turn}`),
  ];
  const covered = run.events
    .filter((each) => each.end === index && each.rows.length)
    .map((each) => pool[each.step].line);
  return sentences(
    [text + (event.count > 1 ? ` ${event.count} times` : ""), ...context].join(", ") + ".",
    kind === "copy" &&
      (event.end_line
        ? `It is in flight until line ${event.end_line}.`
        : "No wait in this run covers it."),
    covered.length &&
      `It ends the ${covered.length > 1 ? "copies" : "copy"} of ${numbered("line", covered)}.`,
    ...run.races.filter((race) => race.events.includes(index)).map(describeRace),
  );
}

const describeRace = ({ line, message, code }) => `Line ${line}: ${message} [${code}].`;

function drawRowNames(parent, run, layout) {
  const names = [
    ...layout.rows.map((row) => [
      rowName(run.rows[row]),
      layout.slotY(row) + TIMELINE.slot / 2 - 4,
    ]),
    ...run.groups.flatMap((name, group) => [
      [name, layout.groupY(group) + TIMELINE.group / 2],
      ["iteration", layout.groupY(group) + TIMELINE.group + TIMELINE.turns / 2],
    ]),
  ];
  const shortened = (name) => (name.length > 18 ? `${name.slice(0, 11)}…${name.slice(-6)}` : name);
  const width = Math.max(...names.map(([name]) => shortened(name).length)) * LETTER + 6;
  const svg = canvas(parent, width, layout.height);
  for (const [name, y] of names)
    shape(svg, "text", { x: width - 4, y, class: "end" }, shortened(name));
}

// A strip under each group's row, with a box for each iteration.
function drawIterations(svg, run, layout, pool) {
  run.groups.forEach((_, group) => {
    const turns = [];
    for (const [index, { x, width }] of layout.columns) {
      const { group: own, loops } = run.events[index];
      if (own !== group) continue;
      if (turns.at(-1)?.loops !== loops) turns.push({ loops, x });
      turns.at(-1).width = x + width - turns.at(-1).x;
    }
    for (const { loops, x, width } of turns.filter(({ loops }) => pool[loops].length)) {
      const place = {
        x,
        y: layout.groupY(group) + TIMELINE.group,
        width,
        height: TIMELINE.turns - 2,
      };
      box(svg, place, "c5", pool[loops].map(([, turn]) => turn).join("."));
    }
  });
}

// Behind the cells: each copy's flight, and a stem from each step to the row of its warps.
function drawFlights(svg, run, layout, pool) {
  for (const [index, { x, width }] of layout.columns) {
    const event = run.events[index];
    const { kind } = pool[event.step];
    const middle = x + width / 2;
    if (event.skipped)
      shape(svg, "text", { x: x - TIMELINE.skip / 2, y: layout.top + LINE, class: "middle" }, "…");
    if (run.groups.length > 1 ? event.rows.length : kind === "barrier") {
      const from = event.rows.length ? layout.slotY(event.rows[0]) : layout.top;
      shape(svg, "line", {
        x1: middle,
        x2: middle,
        y1: from,
        y2: layout.groupY(event.group) + TIMELINE.group,
      });
    }
    const end = layout.columns.get(event.end);
    for (const { y, height } of kind === "copy" ? layout.placesOf(index) : []) {
      const until = end ? end.x + end.width / 2 : layout.width;
      box(svg, { x, y: y + height, width: until - x, height: TIMELINE.flight }, "c1 flight");
    }
  }
}

function drawRaces(svg, run, layout) {
  for (const [number, { events }] of run.races.entries()) {
    const [later, earlier = later] = events.map((index) => layout.placesOf(index)[0]);
    const [from, to] = [earlier, later].map(({ x, width }) => x + width / 2);
    const rail = ((number % TIMELINE.mostRails) + 0.5) * TIMELINE.rail;
    shape(svg, "path", { d: `M${from} ${earlier.y} V${rail} H${to} V${later.y}`, class: "race" });
    shape(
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
  const svg = canvas(append(parent, "div", "scroller"), layout.width, layout.height);
  for (const row of layout.rows)
    box(svg, { x: 0, y: layout.slotY(row), width: layout.width, height: TIMELINE.slot - 2 }, "");
  drawIterations(svg, run, layout, pool);
  drawFlights(svg, run, layout, pool);
  drawRaces(svg, run, layout);
  for (const index of layout.columns.keys()) {
    const event = run.events[index];
    const { kind, line } = pool[event.step];
    const name = `${kind}${event.rows.length ? "\n" : " "}${line}`;
    const colour = `${STEP_COLOURS[kind] ?? "c5"}${layout.racing.has(index) ? " racing" : ""}`;
    const rivals = run.races.flatMap((race) => (race.events.includes(index) ? race.events : []));
    const ended = [...layout.columns.keys()].filter((other) => run.events[other].end === index);
    for (const place of layout.placesOf(index)) {
      picture.add(box(svg, place, colour, name, line), {
        key: `${index}`,
        text: describeEvent(run, index, pool),
        lights: [event.end, ...ended, ...rivals].map(String),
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
    menu("timeline-run", runs.length > 1 ? runs.map(label) : [], index, (picked) => ({
      run: picked,
      ...forgetting("ring", "event"),
    }));
    menu(
      "timeline-ring",
      rings.length > 2 ? rings.map((name) => name ?? "all") : [],
      ring,
      (picked) => ({ ring: picked }),
    );
    picture.caption(
      sentences(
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
