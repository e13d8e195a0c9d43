"""Kernels that hand tiles over through mbarriers: `full` to the readers, and `empty` back."""

from contextlib import nullcontext

from tools.generators.synchronised.draft import modulo
from tools.generators.synchronised.slots import Counter, pick_counter_style, slot_site
from tools.generators.synchronised.transfers import declare_rings

WARPS = 4
THREADS = WARPS * 32


def _declare_mbarriers(draft, name, size, arrivals):
    count = draft.constant("arrival count", *map(str, (arrivals, arrivals * 2, arrivals // 2)))
    # With one to spare, a counter that wraps too late does not read LDS that was never written.
    draft.add(f"mbarriers {name} {size + 1}")
    draft.add(*(f"init {name}[{slot}] {count}" for slot in range(size + 1)))


def _poll(draft, mbarrier, phase, opposite):
    draft.statement("phase", *(f"poll {mbarrier} {parity}" for parity in (phase, opposite, 0)))


class Handover:
    """The producers and consumers of a `warp_specialize`, which all follow the same `Work`."""

    def __init__(self, draft, work, engine, may_skip):
        self.draft, self.work, self.engine = draft, work, engine
        self.size = size = draft.pick("ring size", 2, 2, 3, 3, 4, 5)
        team = draft.pick("partitions", "two", "two", "two consumers", "two producers")
        rings = declare_rings(draft, size, 2 if team == "two producers" else 1)
        self.rings = rings
        consumers = 2 if team == "two consumers" else 1
        signals = ["after a store"] if engine == "plain" else ["by the copy", "after a wait"]
        self.signal = draft.pick("signal", *signals)
        self.style = pick_counter_style(draft, size)
        self.skips = may_skip and draft.maybe("counters advance under a loaded flag", 0.2)
        # A TDM copy arrives once for each warp. Every other signal arrives once for each thread.
        arrivals = WARPS if (engine, self.signal) == ("tdm", "by the copy") else THREADS
        _declare_mbarriers(draft, "full", size, arrivals * len(rings))
        _declare_mbarriers(draft, "empty", size, THREADS * consumers)
        self.roles = [*rings, *["consumer"] * consumers]
        """For each partition, the ring that it fills, or "consumer"."""
        draft.rng.shuffle(self.roles)

    def counter(self):
        return Counter(self.draft, "step", self.size, self.style, has_phase=True)

    def fork(self, write_partition):
        with self.draft.block("fork"):
            for number, role in enumerate(self.roles):
                if number:
                    self.draft.add("worker")
                write_partition(role)

    def steps(self, role, counter):
        """Write one partition's inner loop."""
        draft = self.draft
        stop = draft.expression("trip counts differ", "stop", "stop+1", "stop-1", "min(stop,32)")
        with self.work.steps(stop=stop):
            guard = nullcontext()
            if self.skips:
                tests = "flags[i]!=0", "flags[i]==1", "flags[i+1]!=0"
                guard = draft.block(f"if {draft.expression('branch condition', *tests)}")
            with guard:
                if role == "consumer":
                    self.consume(counter)
                else:
                    self.produce(role, counter)
                counter.advance()

    def produce(self, ring, counter):
        draft, slot = self.draft, counter.slot
        guard = nullcontext()
        if counter.grows and draft.maybe("no wait in the first turn", 0.4):
            tests = f"step>={self.size}", f"step>{self.size}"
            guard = draft.block(f"if {draft.expression('wait guard off by one', *tests)}")
        with guard:
            _poll(draft, f"empty[{slot}]", f"{counter.phase}^1", counter.phase)
        view, full = f"{ring}[{slot_site(draft, slot, self.size)}]", f"full[{slot}]"
        arrive = f"arrive {full}"
        match self.engine, self.signal:
            case "tdm", "by the copy":
                draft.add(f"fill {view} 1 {full}")
            case "tdm", "after a wait":
                draft.add(f"fill {view}")
                draft.statement("early signal", f"wait 0; {arrive}", f"{arrive}; wait 0")
            case "async", "by the copy":
                draft.add(f"copy {view}")
                draft.statement("early signal", f"signal {full}", arrive)
            case "async", "after a wait":
                draft.add(f"copy {view}", "commit")
                draft.statement("wait count", "wait_group 0", "wait_group 1")
                draft.add(arrive)
            case _:
                store = f"write {view}"
                draft.statement("early signal", f"{store}; {arrive}", f"{arrive}; {store}")

    def consume(self, counter):
        draft = self.draft
        _poll(draft, f"full[{counter.slot}]", counter.phase, f"{counter.phase}^1")
        slot = slot_site(draft, counter.slot, self.size)
        reads = ";".join(f"read {ring}[{slot}] columns" for ring in self.rings)
        release = f"arrive empty[{counter.slot}]"
        draft.statement("early release", f"{reads}; {release}", f"{release}; {reads}", reads)


def partitions_with_tile_loops(draft, work, engine):
    """Write partitions that each loop over the tiles, and carry their counter through."""
    handover = Handover(draft, work, engine, may_skip=True)

    def write_partition(role):
        counter = handover.counter()
        draft.add(counter.reset())
        with work.tiles():
            if work.tile_loop != "none":
                draft.statement("counter reset", "", counter.reset(), "set step 0")
            handover.steps(role, counter)

    handover.fork(write_partition)
    if draft.maybe("epilogue reuses the ring", 0.4):
        draft.add("write 0", "read 0 columns")


def partitions_within_a_tile(draft, work, engine):
    """Write a `warp_specialize` for each tile, which goes on in the ring where the last ended."""
    handover = Handover(draft, work, engine, may_skip=False)
    size = handover.size

    def write_partition(role):
        counter = handover.counter()
        if counter.grows:
            draft.add("set step done")
        else:
            draft.add(f"set step done%{size}", f"set {counter.phase_name} done//{size}&1")
        handover.steps(role, counter)

    draft.add("set done 0")
    with work.tiles():
        handover.fork(write_partition)
        if work.tile_loop != "none":
            right = f"set done done+max({work.trips},0)"
            draft.statement("counter reset", right, "", f"set done max({work.trips},0)")


def signalled_pipeline(draft, work, engine):
    """Write a pipeline without partitions, whose copies signal an mbarrier for each slot."""
    size = draft.pick("ring size", 2, 3, 4, 5)
    depth = draft.rng.randint(1, size - 1)
    declare_rings(draft, size)
    _declare_mbarriers(draft, "full", size, WARPS if engine == "tdm" else THREADS)
    counter = Counter(draft, "step", size, pick_counter_style(draft, size), has_phase=True)

    def fetch(slot):
        view = slot_site(draft, slot, size)
        if engine == "tdm":
            draft.add(f"fill {view} 1 full[{slot}]")
        else:
            draft.add(f"copy {view}", f"signal full[{slot}]")

    draft.add(counter.reset())
    for number in range(depth):
        fetch(str(number))
    with work.tiles():
        if work.tile_loop != "none":
            draft.statement("counter reset", "", counter.reset())
        with work.steps():
            fetch(modulo(f"step+{depth}", size))
            _poll(draft, f"full[{counter.slot}]", counter.phase, f"{counter.phase}^1")
            draft.add(f"read {slot_site(draft, counter.slot, size)} columns")
            counter.advance()
    draft.add("wait 0" if engine == "tdm" else "commit; wait_group 0")
