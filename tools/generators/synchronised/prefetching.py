"""Kernels in which all warps fetch tiles some iterations before they read them."""

from contextlib import nullcontext

from tools.generators.synchronised.draft import plus
from tools.generators.synchronised.slots import (
    SlotsByCounters,
    SlotsByPosition,
    SlotsByViews,
    slot_site,
)
from tools.generators.synchronised.transfers import Transfers, declare_rings


class Pipeline:
    """A ring that is filled `depth` tiles ahead of the tile that is read.

    `order` gives the steps of an iteration. `tail` says what stops the fetches past the end.
    """

    def __init__(self, draft, work, engine, tails, slot_kinds):
        self.draft, self.work = draft, work
        self.size = size = draft.pick("ring size", 2, 2, 3, 3, 4, 5)
        self.order = draft.pick("order", "fetch wait read", "wait fetch read", "wait read fetch")
        deepest = size if self.order == "wait read fetch" else size - 1
        self.depth = depth = draft.rng.choice([deepest, draft.rng.randint(1, deepest)])
        self.tail = draft.pick("tail", *tails)
        self.slot_kind = draft.pick("slots", *slot_kinds)
        has_two_rings = self.slot_kind != "views" and draft.maybe("two rings", 0.25)
        rings = declare_rings(draft, size, 2 if has_two_rings else 1)
        self.transfers = Transfers(draft, engine, rings)
        self.is_sparse = self.tail in ("predicated", "guarded") and draft.maybe("sparse", 0.3)
        self.commits_always = (
            self.tail == "guarded" and engine == "async" and draft.maybe("empty groups", 0.5)
        )
        # Triton lowers a wait to the fewest copies on any path, so guards in the prologue, or
        # round a fetch but not its wait, make a wrong count harmless.
        self.guards_prologue = self.tail == "predicated" or (
            self.tail == "guarded" and draft.maybe("guarded prologue", 0.3)
        )
        self.waits_in_guard = (
            self.tail == "guarded"
            and self.order == "fetch wait read"
            and not self.commits_always
            and draft.maybe("fetch and wait in one branch", 0.75)
        )
        match self.slot_kind:
            case "position":
                self.slots = SlotsByPosition(draft, work, size, depth)
            case "counters":
                self.slots = SlotsByCounters(draft, size, depth)
            case "views":
                self.slots = SlotsByViews(draft, size, depth)

    def is_wanted(self, position, kind="fetch guard off by one"):
        """Return the condition under which the tile at a position is fetched."""
        tests = (f"{position}{bound}" for bound in ("<stop", "<=stop", "<=stop", "<stop-1"))
        test = self.draft.expression(kind, *tests)
        return f"({test})&(flags[{position}]!=0)" if self.is_sparse else test

    def fetch(self, slot, position):
        draft, transfers = self.draft, self.transfers
        if self.tail == "predicated":
            transfers.fetch(slot, self.is_wanted(position))
        elif self.tail == "guarded":
            with draft.block(f"if {self.is_wanted(position)}"):
                transfers.issue(slot)
                if not self.commits_always:
                    transfers.commit()
            if self.commits_always:
                transfers.commit()
        else:
            transfers.fetch(slot)

    def wait(self):
        draft, transfers = self.draft, self.transfers
        newer = self.depth if self.order == "fetch wait read" else self.depth - 1
        may_be_fewer = self.tail == "guarded" and not self.commits_always
        if not may_be_fewer or newer == 0:
            transfers.wait(newer)
            return
        is_fetched = self.is_wanted(plus("i", newer), "wait guard off by one")
        with draft.block(f"if {is_fetched}"):
            if self.waits_in_guard:
                transfers.fetch(self.slots.to_fill())
            # In a sparse loop, only the newest tile is known to have been fetched.
            transfers.wait(1 if self.is_sparse else newer)
            draft.add("else")
            transfers.wait(0)

    def read(self):
        with self.draft.block("if flags[i]!=0") if self.is_sparse else nullcontext():
            self.transfers.read(self.slots.to_read())

    def prologue(self):
        for number in range(self.depth):
            slot = self.slots.in_prologue(number)
            if self.guards_prologue:
                self.fetch(slot, plus(self.work.first, number))
            else:
                self.transfers.fetch(slot)

    def iteration(self):
        for step in self.order.split():
            if step == "fetch" and not self.waits_in_guard:
                self.fetch(self.slots.to_fill(), plus("i", self.depth))
            elif step == "wait":
                self.wait()
            elif step == "read":
                self.read()
        self.slots.advance()

    def peeled_iterations(self):
        for remaining in range(self.depth, 0, -1):
            self.transfers.wait(remaining - 1)
            self.transfers.read(self.slots.to_read(plus("stop", -remaining)))
            self.slots.advance()

    def reuse(self, slot):
        """Pass a result through a slot, as an epilogue does to change its layout."""
        self.draft.add(f"write {slot}", f"read {slot} columns")


def per_tile_pipeline(draft, work, engine):
    """Write a pipeline that starts and ends within each tile."""
    tails = "overfetch", "predicated", "guarded", "peeled"
    kinds = "position", "position", "counters", "counters", "views"
    _run_in_each_tile(draft, work, Pipeline(draft, work, engine, tails, kinds))


def peeled_pipeline(draft, work, engine):
    """Write a pipeline that is safe only if its loop is long enough, with the check for that."""
    _run_in_each_tile(draft, work, Pipeline(draft, work, engine, ["peeled"], ["position"]))


def _run_in_each_tile(draft, work, pipeline):
    is_peeled = pipeline.tail == "peeled"
    keeps_counters = (
        pipeline.slot_kind == "counters"
        and work.tile_loop != "none"
        and draft.maybe("counters carried across tiles", 0.5)
    )
    if keeps_counters:
        pipeline.slots.is_carried = True
        pipeline.slots.reset()
    with work.tiles(), work.at_least(pipeline.depth) if is_peeled else nullcontext():
        if not keeps_counters:
            pipeline.slots.reset()
        pipeline.prologue()
        with work.steps(fewer=pipeline.depth if is_peeled else 0):
            pipeline.iteration()
        if is_peeled:
            pipeline.peeled_iterations()
        # If every fetch is guarded, the loop leaves no copy in flight.
        elif not pipeline.guards_prologue or draft.maybe("a needless last wait", 0.3):
            pipeline.transfers.wait(0)
        if draft.maybe("epilogue reuses the ring", 0.5):
            pipeline.reuse(str(draft.rng.randrange(pipeline.size)))


def free_slot_epilogue(draft, work, engine):
    """Write a pipeline whose epilogue uses the slot read last, while copies are still in flight."""
    pipeline = Pipeline(draft, work, engine, ["overfetch"], ["position"])
    pipeline.depth = pipeline.slots.depth = min(pipeline.depth, pipeline.size - 1)
    has_whole_turns = work.bounds == "n" and draft.rng.random() < 0.7
    if has_whole_turns:
        work.make_trips_a_multiple(pipeline.size)
    with work.tiles(), nullcontext() if has_whole_turns else work.at_least(1):
        pipeline.prologue()
        with work.steps():
            pipeline.iteration()
        last = str(pipeline.size - 1) if has_whole_turns else pipeline.slots.at("stop-1")
        pipeline.reuse(slot_site(draft, last, pipeline.size))
        pipeline.transfers.wait(0)


def continuous_pipeline(draft, work, engine):
    """Write a pipeline that stays full from one tile to the next, and may skip iterations."""
    pipeline = Pipeline(draft, work, engine, ["overfetch"], ["counters", "counters", "views"])
    skips = draft.maybe("counters advance under a loaded flag", 0.5)
    has_counters = pipeline.slot_kind == "counters"
    pipeline.slots.reset()
    pipeline.prologue()
    with work.tiles():
        if has_counters and work.tile_loop != "none":
            draft.statement("counter reset", "", pipeline.slots.reader.reset())
        with work.steps(), draft.block("if flags[i]!=0") if skips else nullcontext():
            pipeline.iteration()
            if skips and has_counters:
                draft.add("else")
                draft.statement("counter step", "", f"set head (head+1)%{pipeline.size}")
    pipeline.transfers.wait(0)
    pipeline.reuse(str(draft.rng.randrange(pipeline.size)))


def correlated_branches(draft, work, engine):
    """Write a loop that fetches in one branch, and waits in a later one with the same condition."""
    size = draft.pick("ring size", 2, 3, 4, 5)
    transfers = Transfers(draft, engine, declare_rings(draft, size))
    conditions = {
        "loaded": ("flags[i]!=0", "flags[i]>0", "flags[i]>1", "flags[i+1]!=0"),
        "flag": ("flag!=0", "flag>0", "flag==0", "flag>1"),
        "parity": ("i%2==0", "(i&1)==0", "(i&3)==0", "i%2==1"),
        "not last": ("i<stop-1", "i+1<stop", "i+2<stop", "i<min(stop-1,32)"),
    }
    fetches, *waits = conditions[draft.pick("condition", *conditions)]
    with work.tiles(), work.steps():
        with draft.block(f"if {fetches}"):
            transfers.fetch(f"i%{size}")
        transfers.read(slot_site(draft, f"(i+{size - 1})%{size}", size))
        with draft.block(f"if {draft.expression('branch condition', *waits)}"):
            transfers.wait(0)
        transfers.read(f"i%{size}")
