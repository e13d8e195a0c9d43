// The marks of one race on a timeline: its two steps, the steps that its fix names, and the step
// that lets it happen. The card beside the timeline is written by templates/pictures.html.

// Returns the CSS classes of each event that `race` marks, by the event's index.
function marksOf(race) {
  const marks = new Map();
  const add = (index, mark) => marks.set(index, [...(marks.get(index) ?? []), mark]);
  for (const index of race?.events ?? []) add(index, "racing");
  for (const index of race?.fixed ?? []) add(index, "fixed");
  if (race?.early) add(race.early.event, "early");
  return marks;
}

// Returns a race's name in the menu, such as "race of line 47 with line 23".
function nameRace(run, { noun, events }, pool) {
  const [line, other] = events.map((index) => pool[run.events[index].step].line);
  return other ? `${noun} of line ${line} with line ${other}` : `${noun} on line ${line}`;
}

// Returns the sentences on an event's part in a race, which are empty if it has none.
function describeRole(run, race, index, pool) {
  const isAtFault = race.events.includes(index);
  const isEarly = race.early?.event === index;
  const hasPart = isAtFault || isEarly || race.fixed.includes(index);
  return joinSentences(
    isAtFault && `${capitalised(nameRace(run, race, pool))}.`,
    isEarly && race.early.reason,
    hasPart && race.fix && `Fix: ${race.fix.replaceAll("`", "")}.`,
  );
}

function drawRace(picture, svg, run, race, layout, pool) {
  const [later, earlier = later] = race.events.map((index) => layout.placesOf(index)[0]);
  const [from, to] = [earlier, later].map(({ x, width }) => x + width / 2);
  const rail = TIMELINE.railHeight / 2;
  const path = `M${from} ${earlier.y} V${rail} H${to} V${later.y}`;
  // Whatever its own warps do next, the later step's warps cannot know that the copy has ended.
  if (pool[run.events[race.events[1]]?.step]?.kind === "copy" && to > from) {
    const bar = { x: earlier.x, y: earlier.y + earlier.height, height: TIMELINE.flightHeight };
    drawBox(svg, { ...bar, width: later.x + later.width - earlier.x }, "unfinished");
  }
  const group = appendSvg(svg, "g", {});
  appendSvg(group, "path", { d: path, class: "race" });
  appendSvg(group, "path", { d: path, class: "reach" });
  const label = { x: Math.max(from, to) + 4, y: rail, class: "race" };
  appendSvg(group, "text", label, race.noun === "race" ? "race" : "fault");
  group.onclick = () => picture.setPin(`${race.events[0]}`);

  for (const [index, marks] of layout.marks) {
    const tag = ["early", "fixed"].find((mark) => marks.includes(mark));
    if (!tag) continue;
    const { x, width } = layout.columns.get(index);
    const y = layout.groupY(run.events[index].group) - TIMELINE.tagHeight / 2;
    const place = { x: x + width / 2, y, class: "middle tag" };
    appendSvg(svg, "text", place, tag === "fixed" ? "fix" : "early");
  }
}

function showRaceCard(shown) {
  document.querySelectorAll(".race-card").forEach((card, index) => {
    card.hidden = index !== shown;
  });
}
