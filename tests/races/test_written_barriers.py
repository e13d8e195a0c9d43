"""`needless-barrier` for the barriers that the kernel's author wrote."""

import random

import pytest

import gfxlds
from gfxlds.target import GFX950, GFX1250
from tests.support import sweep
from tools.generators.registers import Launch
from tools.generators.rings import RingWriter, ring_arguments
from tools.generators.statements import POINTER

BARRIER = "op ttg.barrier all"
LOOP = f"for; fill 0; {BARRIER}; wait 0; {BARRIER}; keep 0; {BARRIER}; end"
STORE = "op tt.store %y, %n : !tt.ptr<i32>"
LOAD = "op %back = tt.load %y : !tt.ptr<i32>"
LOCK = "op %old = tt.atomic_rmw exch, relaxed, gpu, %y, %n : (!tt.ptr<i32>, i32) -> i32"


class Writer(RingWriter):
    def keep(self, index, flag=None):
        """Read a slot, and use the result without a store to global memory."""
        self.load(index, "columns", flag)
        kinds = f"{self.tensor('i32', 'columns')} -> {self.tile}"
        self.lines.append(f"ttg.local_store {self.held[0]}, {self.slot('0', 'kept')} : {kinds}")


def kernel(program, chip=GFX1250):
    arguments = {"x": POINTER, "y": POINTER, "n": "i32", "a": "i32", "b": "i32"}
    writer = Writer(arguments, Launch(4, chip=chip))
    return writer.kernel(f"buffers ring 3; buffers kept 1; {program}")


def deletable(report):
    found = [d for d in report.diagnostics if d.code == "needless-barrier" and d.fix]
    found = [d for d in found if "delete" in d.fix]
    rows = [row for row in report.barriers if "written" in row.causes and row.needed is False]
    assert [d.line for d in found] == [row.line for row in rows]
    return found


def without(text, findings):
    lines = {finding.line for finding in findings}
    return "\n".join(line for n, line in enumerate(text.split("\n"), 1) if n not in lines)


def test_all_can_go_since_triton_puts_back_those_that_are_needed():
    text = kernel(LOOP)
    found = deletable(before := gfxlds.analyze(text))
    after = gfxlds.analyze(without(text, found))
    assert len(found) == 3 and after.synchronisation == "proved"
    assert found[0].severity == "warning"
    assert after.hot_loop.barriers < before.hot_loop.barriers
    assert f"{after.hot_loop.barriers} barriers, not {before.hot_loop.barriers}" in found[0].message


def test_the_stores_of_two_iterations_may_need_their_order():
    assert not deletable(gfxlds.analyze(kernel(LOOP.replace("keep", "read"))))


def test_nothing_is_said_if_triton_would_put_back_as_many():
    report = gfxlds.analyze(kernel(f"write 0; {BARRIER}; read 0 columns"))
    assert not deletable(report)
    assert [row.needed for row in report.barriers] == [True]


def test_a_barrier_that_triton_does_not_put_back_stays():
    # Triton adds no barrier between a copy and a load that is marked as awaited.
    copy = "copy 0; commit; wait_group 0"
    program = f"{BARRIER}; {BARRIER}; {copy}; copy 1; op amdg.memory_counter_wait load(0)"
    text = kernel(f"{program}; {BARRIER}; keep 1 relaxed; commit; wait_group 0", GFX950)
    report = gfxlds.analyze(text)
    first, second, last = (row for row in report.barriers if "written" in row.causes)
    assert (first.needed, second.needed, last.needed) == (False, False, True)
    assert gfxlds.analyze(without(text, deletable(report))).synchronisation == "proved"


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        (STORE, LOAD, 0),
        (LOAD, STORE, 0),
        (STORE, STORE.replace("%y", "%x"), 0),
        (LOCK, LOAD.replace("%y", "%x"), 0),
        (LOAD.replace("%y", "%x"), LOCK, 0),
        (LOAD.replace("%y", "%x"), STORE, 1),
        (STORE, LOAD.replace("%y", "%x"), 1),
    ],
)
def test_a_barrier_that_may_order_global_memory_stays(before, after, count):
    text = kernel(f"write 0; {before}; {BARRIER}; {after}")
    assert len(deletable(gfxlds.analyze(text))) == count


@pytest.mark.parametrize(
    "schedule",
    [
        "cond_barrier warp>1",
        f"if warp>1; {BARRIER}; end",
        "op rocdl.s.setprio 1",
        "op rocdl.s.barrier",
    ],
)
def test_the_barriers_of_a_schedule_stay(schedule):
    assert deletable(gfxlds.analyze(kernel(f"{BARRIER}; write 0")))
    report = gfxlds.analyze(kernel(f"{BARRIER}; write 0; {schedule}"))
    assert report.synchronisation == "proved"
    assert not deletable(report)


@pytest.mark.parametrize("seed", range(sweep(15, 400)))
def test_a_kernel_is_proved_and_runs_with_all_the_advice(seed):
    rng = random.Random(seed)

    def statement():
        slot = rng.choice(["0", "1", "i%3", "(i+1)%3"])
        text = rng.choice(
            [
                BARRIER,
                BARRIER,
                f"write {slot}",
                f"keep {slot}",
                f"fill {slot}; wait 0",
                f"copy {slot}; commit; wait_group 0; keep {slot} relaxed",
            ]
        )
        return rng.choice([text, text, f"if a>0; {text}; end"])

    body = "; ".join(statement() for _ in range(6))
    text = kernel(f"write 0; write 1; write 2; {BARRIER}; for; {body}; end")
    report = gfxlds.analyze(text)
    if found := deletable(report):
        after = gfxlds.analyze(without(text, found))
        assert after.synchronisation == "proved"
        assert sum(row.count for row in after.barriers) < sum(row.count for row in report.barriers)
        gfxlds.run(without(text, found), 1, ring_arguments(7, a=seed % 2))
