// Draws the cost of one instruction: the banks that a warp hits, and each warp's partitions.

const BANK = { side: 16, top: 14 };
const WARP = { width: 64, height: 42 };

// Draws one lane group's requests to `banks`, with a column for each bank and a row for each cycle.
function drawBankBlock(picture, parent, { bankRequests, addresses }, banks, name) {
  const { side, top } = BANK;
  const rows = Math.max(...banks.map((bank) => bankRequests[bank].size), 1);
  const svg = appendCanvas(parent, banks.length * side, top + rows * side);
  const place = (column, row) => ({
    x: column * side,
    y: top + row * side,
    width: side,
    height: side,
  });
  banks.forEach((bank, column) => {
    if (bank % 8 === 0) appendSvg(svg, "text", { x: column * side, y: top / 2 }, `bank ${bank}`);
    if (!bankRequests[bank].size) drawBox(svg, place(column, 0), "");
  });
  for (const row of range(rows)) {
    banks.forEach((bank, column) => {
      if (row >= bankRequests[bank].size) return;
      const [dword, lanes] = [...bankRequests[bank]][row];
      const label = dword === dwordOf(addresses[lanes[0]]) ? lanes[0] : "";
      picture.add(drawBox(svg, place(column, row), row ? "hot" : "c0", label), {
        key: `${name}.${dword}`,
        text:
          `The dword at ${formatNumber(dword * chip.bank_bytes)} ` +
          `is wanted by ${numbered("lane", lanes)}. ` +
          `It is ${row + 1} of the ${bankRequests[bank].size} ` +
          `that bank ${bank} must serve for this group.`,
        tags: [`dword ${dword}`],
        lights: [`in ${dword}`],
      });
    });
  }
}

function drawBanks(picture, instruction, warp) {
  const parent = picture.panel(
    "Banks: a row is a cycle, and a number marks a lane's first dword",
    "banks",
  );
  const across = cellsAcross(picture.body.clientWidth - 2, BANK.side);
  for (const issue of instruction.issues) {
    instruction.groups(issue, warp).forEach((group, number) => {
      const address = instruction.issues.length > 1 ? `address ${issue + 1}, ` : "";
      const block = appendHtml(parent, "div");
      appendHtml(
        block,
        "p",
        "quiet",
        `${address}${numbered("lane", group.lanes)}: ${counted(group.cycles, "cycle")}`,
      );
      for (const banks of chunks(range(group.bankRequests.length), across)) {
        drawBankBlock(picture, block, group, banks, `bank.${issue}.${number}`);
      }
    });
  }
}

function drawWarps(picture, instruction, chosenWarp) {
  const { issues, warps } = instruction;
  const hasPartitions = chip.partitions > 1;
  const parent = picture.panel(
    `Each warp's bank cycles${hasPartitions ? " and partitions (P)" : ""}`,
    "warps",
  );
  for (const warp of warps) {
    const cycles = sum(issues.map((issue) => instruction.bankCycles(issue, warp)));
    const partitions = issues.flatMap((issue) => instruction.partitions(issue, warp));
    const label = `warp ${warp}\n${counted(cycles, "cycle")}`;
    const kind = `c${warp % chip.ports}${warp === chosenWarp ? " chosen" : ""}`;
    const labels = hasPartitions ? [`${label}\nP${formatRanges(partitions)}`, label] : [label];
    const node = drawBox(
      appendCanvas(parent, WARP.width, WARP.height),
      { x: 0, y: 0, ...WARP },
      kind,
      ...labels,
    );
    picture.add(node, {
      key: `warp.${warp}`,
      text:
        `Warp ${warp} takes ${counted(cycles, "bank cycle")}` +
        (hasPartitions
          ? `, in ${numbered("partition", partitions)}, through port ${warp % chip.ports}.`
          : "."),
      onPress: () => choose({ at: "access", warp, element: null }),
    });
  }
}

// Returns the caption on an instruction's conflicts and cycles. `mark` flags an assumed figure.
function describeCost(instruction, warp, mark) {
  const { issues } = instruction;
  const groups = issues.flatMap((issue) =>
    instruction.groups(issue, warp).map((group) => group.cycles),
  );
  const degree = Math.max(...groups);
  const costs = issues.map((issue) => instruction.cost(issue));
  const contended = costs.flatMap((cost) => cost.contended);
  const total = (field) => sum(costs.map((cost) => cost[field]));
  const ports = contended.length
    ? `both ports want ${numbered("partition", contended)}, and take turns`
    : "the ports share no partition, and work side by side";
  return joinSentences(
    `Warp ${warp} has ${degree > 1 ? `${degree}-way bank conflicts` : "no bank conflict"}:`,
    "its lane groups, which are",
    `${instruction.banking(0, warp).evidence}, take ${groups.join(" + ")}.`,
    `For all warps, this instruction has ${counted(total("bankCycles"), "bank cycle")} and takes`,
    `${formatNumber(total("cycles"))}${mark} modelled cycle${total("cycles") === 1 ? "" : "s"}` +
      (chip.ports > 1 && instruction.warps.length > 1 ? `: ${ports}.` : "."),
  );
}
