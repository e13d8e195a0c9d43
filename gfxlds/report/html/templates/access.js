// One instruction of one warp: which lane reads and holds each element, and the banks it hits.
if (pictures.accesses.length) {
  const which = byId("access-which"), issue = byId("access-issue"), warp = byId("access-warp");
  const chosen = () => pictures.accesses[which.selectedIndex];
  const addresses = () => chosen().addresses[issue.selectedIndex][warp.selectedIndex];
  const laneColour = (lane) => `c${(lane >> 3) % 4}`;

  function elementsOf(access) {
    const { cells, issue_registers, issue_elements, warp_elements } = access.ownership;
    const moved = issue_elements[issue.selectedIndex], shifted = warp_elements[warp.selectedIndex];
    return cells.map(([element, source, place, lane, register]) => ({
      element: element.map((coordinate, dim) => coordinate ^ moved[dim] ^ shifted[dim]),
      source, lane,
      register: register ^ issue_registers[issue.selectedIndex],
      address: addresses()[source] + place * access.element_bytes,
    }));
  }

  function drawOwnership() {
    const access = chosen(), parent = byId("ownership-picture"), caption = byId("ownership-caption");
    byId("ownership").hidden = !access.ownership;
    parent.replaceChildren();
    if (!access.ownership) return;
    const elements = elementsOf(access), WIDTH = 27, HEIGHT = 18, LEFT = 44, TOP = 18;
    const rowOf = (each) => each.element.slice(0, -1).join(","), columnOf = (each) => String(each.element.at(-1));
    const sorted = (key) => [...new Set(elements.map(key))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    const rows = sorted(rowOf), columns = sorted(columnOf), twins = new Map();
    const panels = access.transposed
      ? [["Before: the source lane that reads each element", "source"], ["After: the lane that holds it", "lane"]]
      : [[`The lane that ${access.direction}s each element`, "lane"]];

    for (const [heading, field] of panels) {
      const panel = parent.appendChild(document.createElement("div"));
      panel.appendChild(document.createElement("h3")).textContent = heading;
      const svg = canvas(panel, LEFT + columns.length * WIDTH + 2, TOP + rows.length * HEIGHT + 2, heading);
      rows.forEach((row, at) => shape(svg, "text", { x: LEFT - 4, y: TOP + (at + .5) * HEIGHT, class: "end" }, row));
      columns.forEach((column, at) => shape(svg, "text", { x: LEFT + (at + .5) * WIDTH, y: TOP / 2, class: "middle" }, column));
      // Where lanes hold copies, the first one is drawn last, and so shows.
      for (const each of [...elements].reverse()) {
        const key = String(each.element), x = LEFT + columns.indexOf(columnOf(each)) * WIDTH;
        const group = cell(svg, x, TOP + rows.indexOf(rowOf(each)) * HEIGHT, WIDTH, HEIGHT, laneColour(each[field]), each[field], () => {
          light(parent, twins.get(key));
          const copies = elements.filter((other) => String(other.element) === key).length;
          caption.textContent = `Element [${each.element.join(", ")}] is at LDS address ${figure(each.address)}. ` +
            `Lane ${each.source} addresses it, and lane ${each.lane} holds it in register ${each.register}.` +
            (copies > 1 ? ` The instruction moves ${copies} copies of it.` : "");
        });
        group.dataset.element = key;
        twins.set(key, [...(twins.get(key) || []), group]);
      }
    }
    caption.textContent = "Rows and columns are the tensor's; colours group lanes by eight. " +
      "Point at an element to see its lanes, register and address.";
  }

  // For each bank, the lanes that want each of its dwords.
  function bankLoads(access, lanes) {
    const loads = Array.from({ length: access.banks }, () => new Map());
    for (const lane of lanes) {
      const address = addresses()[lane];
      for (let dword = address >> 2; dword <= (address + access.bytes - 1) >> 2; dword++) {
        const load = loads[dword & (access.banks - 1)];
        load.set(dword, [...(load.get(dword) || []), lane]);
      }
    }
    return loads;
  }

  function drawBanks() {
    const access = chosen(), parent = byId("banks-picture"), caption = byId("banks-caption");
    const misaligned = access.misaligned_groups && addresses().some((address) => address % access.bytes);
    const groups = misaligned ? access.misaligned_groups : access.groups;
    const SIDE = 16, LEFT = 92, costs = [];
    parent.replaceChildren();
    for (const lanes of groups) {
      const loads = bankLoads(access, lanes), cycles = Math.max(...loads.map((load) => load.size));
      const svg = canvas(parent, LEFT + access.banks * SIDE + 2, (cycles + 1.6) * SIDE, "The lanes that hit each bank");
      costs.push(cycles);
      shape(svg, "text", { x: 0, y: 1.5 * SIDE }, `lanes ${lanes[0]} to ${lanes.at(-1)}`);
      loads.forEach((load, bank) => {
        const x = LEFT + bank * SIDE;
        if (bank % 8 === 0) shape(svg, "text", { x, y: SIDE / 2 }, `bank ${bank}`);
        if (!load.size) cell(svg, x, SIDE, SIDE, SIDE, "", "");
        const label = (dword, lane) => dword === addresses()[lane] >> 2 ? lane : "";
        [...load].forEach(([dword, wanting], turn) => cell(svg, x, (turn + 1) * SIDE, SIDE, SIDE, turn ? "hot" : "c0", label(dword, wanting[0]), (self) => {
          light(parent, [self]);
          caption.textContent = `Lane ${wanting.join(", ")} wants the dword at ${figure(4 * dword)}: ` +
            `${turn + 1} of the ${load.size} that bank ${bank} must serve for this group.`;
        }));
      });
    }
    const worst = Math.max(...costs);
    caption.textContent = `Each row is one modelled cycle, and a number marks a lane's first dword: ${costs.join(" + ")} for this warp, ` +
      `${worst > 1 ? `${worst === 8 || worst === 11 || worst === 18 ? "an" : "a"} ${worst}-way bank conflict` : "with no bank conflict"}. The lane groups of ${access.mnemonic} are ${access.evidence}.`;
  }

  function drawAccess() {
    drawOwnership();
    drawBanks();
  }

  function chooseAccess() {
    const access = chosen(), [worstIssue, worstWarp] = access.worst;
    fill(issue, access.issues.map((each) => `${each + 1} of ${access.count}`), access.issues.indexOf(worstIssue));
    fill(warp, access.warps.map(String), access.warps.indexOf(worstWarp));
    drawAccess();
  }

  fill(which, pictures.accesses.map((access) => `${named(access)}: ${access.mnemonic}`),
    Math.max(pictures.accesses.findIndex((access) => access.transposed), 0));
  which.addEventListener("change", chooseAccess);
  issue.addEventListener("change", drawAccess);
  warp.addEventListener("change", drawAccess);
  chooseAccess();
}
