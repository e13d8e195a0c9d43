// The picture of one instruction of one access, and the menus that select it.

function accessView({ each: accesses, first, pool }) {
  const labels = accesses.map(
    ({ title, count, mnemonic }) => `${title}: ${mnemonic ? `${count} ${mnemonic}` : "no picture"}`,
  );

  function describe(access, instruction, warp) {
    const { rounds, round_bytes } = instruction.run;
    return joinSentences(
      describeCost(instruction, warp, access.is_assumed ? "*" : ""),
      rounds > 1 &&
        !round_bytes &&
        `It is in round ${instruction.round + 1} of ${rounds} through the same bytes.`,
      access.movers &&
        !access.movers.includes(warp) &&
        "This warp only repeats another's elements, and copies nothing.",
      chip.workgroups > 1 && "This is the cluster's first workgroup.",
    );
  }

  function draw(picture) {
    const chosenIndex = accesses.findIndex(({ id }) => id === chosen("access"));
    const index = chosenIndex < 0 ? first : chosenIndex;
    const access = accesses[index];
    const reset = clearChoices("instruction", "warp", "slot", "element");
    showMenu("access-which", labels, index, (picked) => ({
      access: accesses[picked].id,
      ...reset,
    }));
    const advice = `advice-${parseInt(access.id)}`;
    byId("access-advice").hidden = !byId(advice);
    byId("access-advice").setAttribute("href", `#at=${advice}`);
    if (access.why_not) {
      for (const name of ["instruction", "warp", "slot"]) showMenu(`access-${name}`, []);
      picture.caption(`There is no picture of ${access.title}: ${access.why_not}.`);
      return;
    }
    const runs = access.runs.map((number) => pool[number]);
    const { views } = runs[0];
    const number = chosenNumber("instruction", access.count, access.worst[0], 1);
    const slot = chosenNumber("slot", views.each.length, views.first);
    const instruction = new Instruction(runs, number, slot);
    const warp = chosenNumber("warp", instruction.warps.length, access.worst[1]);
    const changesFor =
      (name, first = 0) =>
      (picked) => ({ access: access.id, [name]: picked + first, element: null });
    showMenu(
      "access-instruction",
      range(access.count).map((position) => `${position + 1} of ${access.count}`),
      number,
      changesFor("instruction", 1),
    );
    showMenu("access-warp", instruction.warps.map(String), warp, changesFor("warp"));
    showMenu(
      "access-slot",
      views.each.map(({ name }) => name),
      slot,
      changesFor("slot"),
    );

    picture.caption(describe(access, instruction, warp));
    picture.idle.text =
      "Point at an element or a dword to see its lanes, register, address and bank.";
    drawWarps(picture, instruction, warp);
    drawElements(picture, instruction, warp);
    drawBanks(picture, instruction, warp);
  }

  addView("access", { keys: ["access", "instruction", "warp", "slot"], pin: "element", draw });
}
