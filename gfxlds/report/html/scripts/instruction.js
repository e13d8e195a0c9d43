// One instruction of an access: its addresses, its elements, and its cycles under the cost model.

class Instruction {
  // `index` numbers the instruction among all the access's runs and rounds.
  // `slot` selects the view of the buffer.
  constructor(runs, index, slot) {
    for (const run of runs) {
      this.run = run;
      if (index < run.count * run.rounds) break;
      index -= run.count * run.rounds;
    }
    const { count, instruction, places, round_bytes, views } = this.run;
    this.index = index;
    this.round = Math.floor(index / count);
    this.view = views.each[slot];
    this.bytes = instruction.bytes;
    this.roundOffset = this.round * round_bytes;
    this.warps = range(2 ** places.warp.length);
    this.lanes = range(2 ** places.lane.length);
    // A two-address instruction counts as two issues.
    this.issues = range(instruction.addresses);
  }

  // Returns the address at which each lane's vector starts.
  laneStarts(issue, warp) {
    const { count, memory, places } = this.run;
    const number = (this.index % count) * this.issues.length + issue;
    const first = apply(places.issue, number) ^ apply(places.warp, warp);
    return images(places.lane).map((place) => addressOf(memory, this.view, first ^ place));
  }

  addresses(issue, warp) {
    return this.laneStarts(issue, warp).map((start) => start + this.roundOffset);
  }

  // Returns the lane groups and the bank count that apply, which depend on the alignment.
  banking(issue, warp) {
    const isMisaligned = this.addresses(issue, warp).some((address) => address % this.bytes);
    return this.run.instruction.bankings.at(isMisaligned ? -1 : 0);
  }

  // Returns each lane group with its cycles and `bankRequests`, which has a Map for each bank,
  // from a dword to the lanes that request it.
  groups(issue, warp) {
    const addresses = this.addresses(issue, warp);
    const { groups, banks } = this.banking(issue, warp);
    return groups.map((lanes) => {
      const bankRequests = range(banks).map(() => new Map());
      for (const lane of lanes) {
        for (const dword of dwordsOf(addresses[lane], this.bytes)) {
          const requests = bankRequests[dword % banks];
          requests.set(dword, [...(requests.get(dword) ?? []), lane]);
        }
      }
      return {
        lanes,
        bankRequests,
        addresses,
        cycles: Math.max(...bankRequests.map((requests) => requests.size)),
      };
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
    return sortedDistinct(ends.map(partitionOf));
  }

  // Returns the cycles of one issue over all warps, and the partitions that the ports contend for.
  // The ports work in parallel unless two of them need the same partition.
  cost(issue) {
    const ports = range(chip.ports).map((port) =>
      this.warps.filter((warp) => warp % chip.ports === port),
    );
    const totals = ports.map((warps) => sum(warps.map((warp) => this.bankCycles(issue, warp))));
    const requested = ports.flatMap((warps) =>
      distinct(warps.flatMap((warp) => this.partitions(issue, warp))),
    );
    const contended = sortedDistinct(
      requested.filter((partition, index) => requested.indexOf(partition) < index),
    );
    return {
      bankCycles: sum(totals),
      cycles: contended.length ? sum(totals) : Math.max(...totals),
      contended,
    };
  }

  // Returns the tensor elements that one warp moves. In each, `source` is the lane that gives the
  // address, and `lane` is the one that holds the element. They differ in a transposed load.
  elements(warp) {
    const { bits, run, shape, exchange, registers, ...bases } = this.run.elements;
    const origin = applyToPoint(
      shape.map(() => 0),
      bases.warp,
      warp,
    );
    const isInThisRound = ({ within }) =>
      within < this.roundOffset + this.bytes && within + bits / 8 > this.roundOffset;
    return this.issues.flatMap((issue) => {
      const starts = this.laneStarts(issue, warp);
      const { banks } = this.banking(issue, warp);
      const element = (lane, place) => {
        const number = (this.index * this.issues.length + issue) * run + place;
        const read = exchange
          ? apply(exchange.lane, lane) ^ apply(exchange.register, place)
          : lane * run + place;
        const source = Math.floor(read / run);
        const within = ((read % run) * bits) / 8;
        return {
          point: applyToPoint(applyToPoint(origin, bases.lane, lane), bases.number, number),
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
        .filter(isInThisRound);
    });
  }
}
