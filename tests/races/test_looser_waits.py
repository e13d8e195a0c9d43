"""`wait-too-strict`: the highest safe counts, and the waits that Triton makes stricter."""

import random
import re

import pytest

import gfxlds
from gfxlds.analysis.races.relaxation.fresh_proofs import FreshProofs
from gfxlds.analysis.races.search import Orderings
from gfxlds.target import GFX950
from tests.commands import gfxlds as command
from tests.support import sweep
from tools.generators.registers import Launch
from tools.generators.rings import RingWriter, ring_arguments, ring_kernel
from tools.generators.statements import POINTER
from tools.generators.synchronised import random_inputs, random_kernel

DRAINS = "fill 0; fill 1; for; fill (i+2)%3; wait 0; read i%3; end; wait 0"
GROUPS = "copy 0; copy 1; commit; for; copy (2*i+2)%4; copy (2*i+3)%4; commit; wait_group 0; "
GROUPS += "read (2*i)%4; read (2*i+1)%4; end; wait_group 0"
GLUON = '"ttg.total-num-warps" = 4 : i32, '


def safe_counts(text):
    report = gfxlds.analyze(text)
    assert report.synchronisation == "proved"
    return [row.safe_count for row in report.waits]


def findings(text):
    return [d for d in gfxlds.analyze(text).diagnostics if d.code == "wait-too-strict"]


def with_counts(text, counts):
    """Return a kernel with new counts for the waits on some lines."""
    lines = text.split("\n")
    for line, count in counts.items():
        lines[line - 1] = re.sub(r"num = \d+", f"num = {count}", lines[line - 1])
    return "\n".join(lines)


def from_one_line(text, waits, attribute=GLUON):
    """Give the first `waits` waits one location in a Python file."""
    text = re.sub(r"(\{num = \d+ : i32\})", r'\1 loc("gemm.py":26:9)', text, count=waits)
    return text.replace("module attributes {", "module attributes {" + attribute)


def on_gfx950(program, slots):
    writer = RingWriter({"x": POINTER, "y": POINTER, "n": "i32"}, Launch(4, chip=GFX950))
    return writer.kernel(f"buffers ring {slots}; {program}")


def test_a_wait_that_drains_a_ring_is_a_warning_with_the_call_to_change(tmp_path):
    text = from_one_line(ring_kernel(DRAINS, 3), 1)
    (finding,) = findings(text)
    assert finding.severity == "warning"
    assert finding.message == "this wait leaves nothing in flight, but 2 TDM ops can safely stay"
    assert finding.fix == "gemm.py:26: change `tdm.async_wait(0)` to `tdm.async_wait(2)`"
    (path := tmp_path / "ring.ttgir").write_text(text)
    assert "wait-too-strict" in command("report", path).out


def test_a_wait_that_already_leaves_copies_in_flight_is_a_remark():
    (finding,) = findings(ring_kernel(DRAINS.replace("wait 0", "wait 1", 1), 3))
    assert finding.severity == "remark"


@pytest.mark.parametrize("make", [ring_kernel, on_gfx950])
def test_the_count_is_in_commit_groups_where_it_was_written_so(make):
    assert safe_counts(make(GROUPS, 4)) == [1, None]
    assert "1 commit group can" in findings(make(GROUPS, 4))[0].message


@pytest.mark.parametrize("make", [ring_kernel, on_gfx950])
def test_a_count_that_leaves_no_more_in_flight_is_not_offered(make):
    program = "for; copy 0; commit; commit; wait_group 0; read 0; end"
    assert safe_counts(make(program, 2)) == [None]


def test_no_copy_comes_to_outlive_the_kernel():
    assert safe_counts(ring_kernel(DRAINS.removesuffix("; wait 0"), 3)) == [None]
    assert safe_counts(ring_kernel("fill 0; fill 1; wait 0; read 0")) == [None]
    assert safe_counts(ring_kernel("fill 0; fill 1; wait 0; read 0; wait 0")) == [1, None]


@pytest.mark.parametrize("epilogue", ["", "; write 0; read 0 columns"])
def test_a_tail_that_is_switched_off_needs_the_solver(epilogue):
    program = f"fill 0 0<n; for; fill (i+1)%2 i+1<n; wait 0; read i%2; end{epilogue}"
    assert safe_counts(ring_kernel(program)) == [1]
    # The sample run passes, but one value of `a` leaves the last copy on.
    assert safe_counts(ring_kernel(program.replace("i+1<n", "i+1<n+(a%1000)//999"))) == [None]


def test_a_single_buffer_asks_the_solver_nothing(monkeypatch):
    monkeypatch.delattr(FreshProofs, "prove")
    assert safe_counts(ring_kernel("for; fill 0; wait 0; read 0; end")) == [None]


def test_a_store_is_awaited_where_it_was():
    flag = "op tt.store %x, %n : !tt.ptr<i32>"
    program = f"write 0; write 1; drain 0 y 0; drain 1 y 1; wait 0; write 0; {flag}; wait 0"
    assert safe_counts(ring_kernel(program)) == [None, None]
    # A load that comes after the store may still stay in flight.
    assert safe_counts(ring_kernel("write 0; drain 0; fill 1; wait 0; write 0; wait 0"))[0] == 1


@pytest.mark.parametrize(("array", "count"), [("%x", None), ("%y", 1)])
def test_a_load_from_an_array_that_the_kernel_writes_is_awaited_where_it_was(array, count):
    store = f"op tt.store {array}, %n : !tt.ptr<i32>"
    program = f"fill 0; fill 1; wait 0; op ttg.barrier all; {store}; read 0; wait 0"
    assert safe_counts(ring_kernel(program)) == [count, None]


def test_unknown_assembly_may_rely_on_any_copy():
    asm = 'op %t = tt.elementwise_inline_asm "s_nop" {constraints = "=s", packed_element = 1 : i32,'
    assert safe_counts(ring_kernel(f"{DRAINS}; {asm} pure = false}} -> i32", 3)) == [None, None]


def test_a_redundant_wait_in_a_loop_is_raised_until_it_awaits_nothing():
    text = ring_kernel(DRAINS.replace("end", "wait 0; end"), 3)
    assert safe_counts(text) == [2, 2, None]
    assert "no access needs this wait" in findings(text)[1].message


def test_the_waits_of_one_call_are_one_edit():
    steps = "fill 0; fill 1; fill 2; wait 0; read 0; fill 0; wait {}; read {}; wait 0"
    assert safe_counts(ring_kernel(steps.format(0, 2), 3)) == [2, 1, None]
    same = from_one_line(ring_kernel(steps.format(0, 2), 3), 2)
    assert safe_counts(same) == [1, 1, None]
    assert len(findings(same)) == 1
    (finding,) = findings(from_one_line(ring_kernel(steps.format(1, 1), 3), 2))
    assert finding.fix == "gemm.py:26: add 1 to the count of this wait"


def test_nothing_is_said_of_a_wait_that_triton_wrote():
    text = from_one_line(ring_kernel(DRAINS, 3), 2, attribute="")
    assert not findings(text)


def test_nothing_is_offered_unless_the_kernel_is_proved():
    assert not findings(ring_kernel(f"{DRAINS}; fill 0; read 0", 3))


@pytest.mark.parametrize(
    ("program", "kept", "cause"),
    [
        ("for; fill i%3; wait 2; end", "1", "the path that enters the loop issues fewer"),
        ("for; wait_group 2; copy i%3; commit; end", "none", "the path that enters the loop"),
        (
            "copy 0; commit; for; if i+1<n; copy (i+1)%3; end; commit; wait_group 1; end",
            "none",
            "it counts the path that skips the copy of line",
        ),
        ("copy 0; " * 9 + "commit; wait_group 1", "63", "the hardware's counter holds at most 63"),
        (
            "fill 0; fork; for; fill (i+1)%3; wait 2; end; worker; end",
            "none",
            "it gives up counting at the ttg.warp_specialize",
        ),
    ],
)
def test_a_wait_that_triton_makes_stricter(program, kept, cause):
    (finding,) = (d for d in findings(ring_kernel(program, 3)) if "Triton lowers" in d.message)
    assert f"it lets {kept} stay in flight, because {cause}" in finding.message


def test_a_copy_that_some_warps_skip_is_not_counted():
    writer = RingWriter({"x": POINTER, "y": POINTER, "n": "i32"}, Launch(4), rows=2)
    text = writer.kernel(f"buffers ring 4; {GROUPS.replace('wait_group 0', 'wait_group 1', 1)}")
    (finding,) = findings(text)
    assert finding.severity == "warning"
    assert "some warps skip the copy" in finding.message


def test_a_full_prologue_is_lowered_as_written():
    assert not findings(ring_kernel(DRAINS.replace("wait 0", "wait 2", 1), 3))


def test_a_predicate_cures_a_conditional_copy():
    program = "fill 0; for; fill (i+1)%2 i+1<n; wait 1; read i%2; end; wait 0"
    assert not findings(ring_kernel(program))


@pytest.mark.parametrize("seed", [7, 10, 14, 42, 43, 65])
def test_the_offered_counts_are_proved_together_and_run(seed):
    kernel = random_kernel(seed, is_mutated=False)
    text = re.sub(r"num = \d+", "num = 0", kernel.text)
    report = gfxlds.analyze(text)
    counts = {row.line: row.safe_count for row in report.waits if row.safe_count}
    loosened = with_counts(text, counts)
    assert counts and gfxlds.analyze(loosened).synchronisation == "proved"
    for grid, args in random_inputs(kernel, 2):
        gfxlds.run(loosened, grid, args)


@pytest.mark.parametrize("seed", range(sweep(6, 100)))
def test_one_more_than_the_offered_count_is_a_race(seed):
    rng = random.Random(seed)
    slots = rng.randint(3, 6)
    ahead = rng.randint(1, slots - 1)
    prologue = "; ".join(f"fill {slot}" for slot in range(ahead))
    loop = f"for; fill (i+{ahead})%{slots}; wait 0; read i%{slots}; end"
    text = ring_kernel(f"{prologue}; {loop}; wait 0", slots)
    row = gfxlds.analyze(text).waits[0]
    gfxlds.run(with_counts(text, {row.line: row.safe_count}), 1, ring_arguments())
    with pytest.raises(gfxlds.KernelFault):
        gfxlds.run(with_counts(text, {row.line: row.safe_count + 1}), 1, ring_arguments())


def test_the_work_grows_linearly_with_an_unrolled_pipeline(monkeypatch):
    calls = []
    after = Orderings.after
    monkeypatch.setattr(Orderings, "after", lambda *args: calls.append(1) or after(*args))

    def work(steps):
        calls.clear()
        body = (f"fill {(n + 2) % 3}; wait 0; read {n % 3}" for n in range(steps))
        counts = safe_counts(ring_kernel(f"fill 0; fill 1; {'; '.join(body)}; wait 0", 3))
        assert counts == [2] * steps + [None]
        return len(calls)

    assert work(150) < 15 * work(15)


def test_tune_proves_the_counts_with_its_new_layouts():
    tuning = gfxlds.tune(ring_kernel(DRAINS.replace("i%3;", "i%3 columns;"), 3), build=False)
    assert tuning.changes
    assert [(wait.before, wait.after) for wait in tuning.waits] == [(0, 2)]
    assert tuning.to_dict()["waits"][0]["after"] == 2
    assert "were proved with the new layouts" in str(tuning)
    report = gfxlds.analyze(tuning.ttgir)
    assert report.synchronisation == "proved"
    assert [row.count for row in report.waits] == [2, 0]


def test_tune_offers_a_wait_alone_and_claims_no_speedup():
    text = ring_kernel(DRAINS, 3)
    tuning = gfxlds.tune(gfxlds.tune(text, build=False, keep_waits=True).ttgir, build=False)
    assert tuning.changed and not tuning.changes and tuning.speedup == 1
    assert "Gluon" not in str(tuning)
    assert not gfxlds.tune(tuning.ttgir, build=False).changed
