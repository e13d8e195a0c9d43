"""Kernels whose warps 4 to 7 run one barrier behind the others, as in a warp pipeline.

Two accesses by different warps are then ordered only if two barriers lie between them.
"""

from tools.generators.synchronised.slots import SlotsByCounters, SlotsByPosition
from tools.generators.synchronised.transfers import Transfers, declare_rings

LOCAL, BARE = "op ttg.barrier local", "op rocdl.s.barrier"


def skewed_pipeline(draft, work, engine):
    """Write a loop with a stage that reads, and a stage that fetches and waits."""
    size = draft.pick("ring size", 2, 3, 3, 4, 5)
    depth = draft.rng.randint(1, size)
    transfers = Transfers(draft, engine, declare_rings(draft, size))
    transfers.way = "columns"
    if draft.pick("slots", "position", "counters") == "position":
        slots = SlotsByPosition(draft, work, size, depth)
    else:
        slots = SlotsByCounters(draft, size, depth)
    # Waiting for a tile one iteration early saves a barrier.
    waits_early = depth > 1 and draft.maybe("waits an iteration early", 0.7)
    in_flight = depth - 2 if waits_early else depth - 1
    by_branch = draft.maybe("skew by a branch", 0.25)

    def barrier_for(test):
        return f"if {test}; {BARE}; end" if by_branch else f"cond_barrier {test}"

    def end_stage(needs_two_barriers):
        draft.add(LOCAL)
        if needs_two_barriers:
            draft.statement("missing barrier", draft.rng.choice([LOCAL, BARE]), "")

    with work.tiles():
        slots.reset()
        for number in range(depth):
            transfers.fetch(slots.in_prologue(number))
        transfers.wait(in_flight)
        draft.add(LOCAL, barrier_for("warp>3"))
        with work.steps():
            transfers.read(slots.to_read())
            end_stage(needs_two_barriers=depth == size)
            transfers.fetch(slots.to_fill())
            transfers.wait(in_flight)
            end_stage(needs_two_barriers=not waits_early)
            slots.advance()
        draft.statement("skew not undone", barrier_for("warp<4"), "", barrier_for("warp>3"))
        transfers.wait(0)
        draft.add(LOCAL, "write 0", "read 0 columns")
