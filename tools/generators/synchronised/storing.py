"""Kernels that send their results to global memory through a ring, with TDM stores."""

from contextlib import nullcontext

from tools.generators.synchronised.draft import modulo, plus
from tools.generators.synchronised.slots import Counter, pick_counter_style, slot_site
from tools.generators.synchronised.transfers import Transfers, declare_rings


def store_pipeline(draft, work, engine):
    """Write a loop that overwrites a slot only when the store from it has finished."""
    size = draft.pick("ring size", 2, 3, 4, 5)
    transfers = Transfers(draft, engine, declare_rings(draft, size))
    # With no stores before the loop, Triton lowers the loop's wait to 0.
    has_prologue = draft.maybe("first turn peeled", 0.85)

    def store(slot):
        # Each slot has its own place in `z`, so stores overlap there only if they do in LDS.
        draft.add(f"write {slot_site(draft, slot, size)}", f"drain {slot} z {slot}")

    def prologue(first):
        for number in range(size if has_prologue else 0):
            slot = modulo(plus(first, number), size)
            draft.add(f"write {slot}", f"drain {slot} z {slot}")

    if draft.pick("slots", "position", "counters") == "counters":
        counter = Counter(draft, "tail", size, pick_counter_style(draft, size))
        draft.add(counter.reset())
        prologue("0")
        with work.tiles():
            if work.tile_loop != "none":
                draft.statement("counter reset", "", counter.reset())
            with work.steps():
                transfers.wait(size - 1)
                store(counter.slot)
                counter.advance()
        transfers.wait(0)
    else:
        with work.tiles():
            prologue(work.first)
            with work.steps():
                guard = nullcontext()
                if not has_prologue:
                    tests = (f"i>={plus(work.first, size + error)}" for error in (0, 1))
                    guard = draft.block(f"if {draft.expression('wait guard off by one', *tests)}")
                with guard:
                    transfers.wait(size - 1)
                store(f"i%{size}")
            transfers.wait(0)
    draft.add("write 0")
