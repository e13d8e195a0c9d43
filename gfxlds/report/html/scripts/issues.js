// One instruction of an access: its addresses, its elements, and its cycles under the cost model.
class Instruction {
  // `index` counts through all of the access's runs, round by round.
  constructor(runs, index, slot) {
    for (this.run of runs) {
      if (index < this.run.count * this.run.rounds) break;
      index -= this.run.count * this.run.rounds;
    }
    const { count, instruction, places, round_bytes, views } = this.run;
    this.index = index;
    this.round = Math.floor(index / count);
    this.view = views.each[slot];
    this.bytes = instruction.bytes;
    this.skipped = this.round * round_bytes;
    this.warps = range(2 ** places.warp.length);
    this.lanes = range(2 ** places.lane.length);
    // A two-address instruction counts as two issues.
    this.issues = range(instruction.addresses);
  }

  // Where each lane's run starts.
  starts(issue, warp) {
    const { count, memory, places } = this.run;
    const number = (this.index % count) * this.issues.length + issue;
    const first = apply(places.issue, number) ^ apply(places.warp, warp);
    return images(places.lane).map((place) => addressOf(memory, this.view, first ^ place));
  }

  addresses(issue, warp) {
    return this.starts(issue, warp).map((start) => start + this.skipped);
  }

  banking(issue, warp) {
    const isMisaligned = this.addresses(issue, warp).some((address) => address % this.bytes);
    return this.run.instruction.bankings.at(isMisaligned ? -1 : 0);
  }

  // For each lane group and bank, the lanes that want each of the bank's dwords.
  groups(issue, warp) {
    const addresses = this.addresses(issue, warp);
    const { groups, banks } = this.banking(issue, warp);
    return groups.map((lanes) => {
      const loads = range(banks).map(() => new Map());
      for (const lane of lanes) {
        for (const dword of dwordsOf(addresses[lane], this.bytes)) {
          const load = loads[dword % banks];
          load.set(dword, [...(load.get(dword) ?? []), lane]);
        }
      }
      return { lanes, loads, addresses, cycles: Math.max(...loads.map((load) => load.size)) };
    });
  }

  bankCycles(issue, warp) {
    return sum(this.groups(issue, warp).map((group) => group.cycles));
  }

  partitions(issue, warp) {
    const ends = this.addresses(issue, warp).flatMap((address) => [
      address,
      address + this.bytes - 1,
    ]);
    return ascending(ends.map(partitionOf));
  }

  // The ports work side by side, unless two of them want one partition.
  cost(issue) {
    const ports = range(chip.ports).map((port) =>
      this.warps.filter((warp) => warp % chip.ports === port),
    );
    const totals = ports.map((warps) => sum(warps.map((warp) => this.bankCycles(issue, warp))));
    const wanted = ports.flatMap((warps) =>
      distinct(warps.flatMap((warp) => this.partitions(issue, warp))),
    );
    const contended = ascending(wanted.filter((each, index) => wanted.indexOf(each) < index));
    return {
      bankCycles: sum(totals),
      cycles: contended.length ? sum(totals) : Math.max(...totals),
      contended,
    };
  }

  // `source` is the lane that gives the address, and `lane` the one that holds the element.
  elements(warp) {
    const { bits, run, shape, exchange, registers, ...bases } = this.run.elements;
    const origin = moved(
      shape.map(() => 0),
      bases.warp,
      warp,
    );
    const isMoved = ({ within }) =>
      within < this.skipped + this.bytes && within + bits / 8 > this.skipped;
    return this.issues.flatMap((issue) => {
      const starts = this.starts(issue, warp);
      const { banks } = this.banking(issue, warp);
      const element = (lane, place) => {
        const number = (this.index * this.issues.length + issue) * run + place;
        const read = exchange
          ? apply(exchange.lane, lane) ^ apply(exchange.register, place)
          : lane * run + place;
        const source = Math.floor(read / run);
        const within = ((read % run) * bits) / 8;
        return {
          point: moved(moved(origin, bases.lane, lane), bases.number, number),
          register: apply(registers, number),
          address: starts[source] + Math.floor(within),
          lane,
          source,
          within,
          banks,
        };
      };
      return this.lanes
        .flatMap((lane) => range(run).map((place) => element(lane, place)))
        .filter(isMoved);
    });
  }
}
