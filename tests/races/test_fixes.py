"""Each cause gets one error, with a fix that was proved."""

import re
from pathlib import Path

import pytest

import gfxlds
from gfxlds.analysis.races.fixes import search, trials
from tests.kernels import line_of
from tests.support import dump
from tools.generators.mutants import mutants_of
from tools.generators.rings import ring_arguments, ring_kernel

FOLDER = Path(__file__).parent
RING = "fill 0; for; fill (i+1)%2; wait {}; read {}; end; wait 0"
TWO_RINGS = (
    "fill 0; fill 2; for; fill (i+1)%2; wait {}; read i%2; "
    "fill 2+(i+1)%2; wait {}; read 2+i%2; end; wait 0"
)
HANDOVER = "init 0 128; init 1 128; fork; for; poll 0 i%2; {}; end; worker; for; {}; end; end"
PRODUCER = "poll 1 (i+1)%2; write 0; arrive 0"


def fixes_of(source):
    return [failure.fix for failure in gfxlds.verify(source).failures]


def with_counts_changed(text, fixes):
    """Apply fixes of the form "line 9: change `wait {num = 2}` to `wait {num = 1}`"."""
    lines = text.split("\n")
    for line, old, new in re.findall(
        r"line (\d+): change \S+ {(.*?)}` to \S+ {(.*?)}`", str(fixes)
    ):
        assert old in lines[int(line) - 1]
        lines[int(line) - 1] = lines[int(line) - 1].replace(old, new)
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("varlen_wait", "varlen_wait.py:26: change `tdm.async_wait(2)` to `tdm.async_wait(1)`"),
        ("loaded_slot", "loaded_slot.py:25: add `tdm.async_wait(0)` before this `load`"),
        ("no_wait_after_1000", "kernels.py:36: add `tdm.async_wait(1)` before this `load`"),
        ("split_k_start", "py:24: change the slot of this `tdm.async_load` from `0` to `lo % 2`"),
        ("counter_wraps", "py:27: change the slot of this `load` from `(i & 15) % 3` to `i % 3`"),
        ("block_sparse", "block_sparse.py:25: remove this `if`, and pass its condition as `pred=`"),
        ("one_tile", "start it with `gl.assume(n >= 2)`, or pass `--assume 'n >= 2'`"),
    ],
)
def test_the_fix_is_told_in_the_users_terms(name, fix):
    (offered,) = fixes_of(FOLDER / "proofs" / f"{name}.ttgir")
    assert fix in offered


@pytest.mark.parametrize(
    ("program", "slots", "fix", "change"),
    [
        (
            RING.format(1, "(i+1)%2"),
            2,
            r"from `\(i\d+ \+ 1\) % 2` to `i\d+ % 2`",
            ("read (i+1)", "read i"),
        ),
        ("for; write i; end", 3, r"to `i\d+ % 3`", ("write i", "write i%3")),
        ("init 0 256; arrive 0; poll 0 0", 2, r"256` to .* 128`", ("256", "128")),
        (
            "init 0 128; for; arrive 0; poll 0 0; end",
            2,
            r"phase .* to `i\d+ % 2`",
            ("0 0", "0 i%2"),
        ),
        (
            "copy 0; commit; for; copy (i+1)%2; wait_group 1; read i%2; end; wait_group 0",
            2,
            "add `ttg.async_commit_group` after",
            ("wait_group 1", "commit; wait_group 1"),
        ),
        (
            HANDOVER.format("arrive 1; read 0", PRODUCER),
            2,
            "move `amdg.arrive_barrier` to just after the `ttg.local_load`",
            ("arrive 1; read 0", "read 0; arrive 1"),
        ),
    ],
    ids=["slot", "index out of range", "count", "phase", "commit", "early arrive"],
)
def test_the_kernel_with_the_fix_is_proved(program, slots, fix, change):
    (offered,) = fixes_of(ring_kernel(program, slots))
    assert re.search(fix, offered)
    assert gfxlds.verify(ring_kernel(program.replace(*change), slots)).ok


def test_a_ring_that_is_one_slot_short_gets_another():
    program = "fill 0; fill 1; for; fill (i+2)%2; wait 2; read i%2; end; wait 0"
    (fix,) = fixes_of(ring_kernel(program, 2))
    assert "allocate 3 slots, not 2" in fix and "change `% 2` to `% 3`" in fix
    assert gfxlds.verify(ring_kernel(program.replace("%2", "%3"), 3)).ok


def test_a_ring_is_not_made_larger_than_lds():
    assert "allocate 9 slots" in fixes_of(ring_kernel("write 8", 8))[0]
    assert "allocate" not in (fixes_of(ring_kernel("write 100", 8))[0] or "")


def test_one_wrong_count_is_one_error_and_gets_the_largest_that_works():
    program = "fill 0; fill 2; for; fill (i+1)%2; fill 2+(i+1)%2; wait 5; read i%2; read 2+i%2; end"
    text = ring_kernel(program + "; wait 0", 4)
    (fix,) = fixes_of(text)
    assert fix.endswith("{num = 2}`")
    assert gfxlds.verify(with_counts_changed(text, fix)).ok


def test_two_wrong_counts_are_two_errors_that_need_both_fixes():
    text = ring_kernel(TWO_RINGS.format(3, 3), 4)
    first, second = gfxlds.verify(text).failures
    assert "the kernel is proved with all 2 fixes together" in first.notes
    assert gfxlds.verify(with_counts_changed(text, [first.fix, second.fix])).ok
    assert fixes_of(with_counts_changed(text, first.fix)) == [second.fix]


def test_each_error_has_a_witness_that_run_replays():
    text = ring_kernel("if a>0; fill 0; wait 1; read 0; end; wait 0; if b>0; fill 1; read 1; end")
    failures = gfxlds.verify(text).failures
    assert len(failures) == 2
    for failure in failures:
        with pytest.raises(gfxlds.KernelFault) as raised:
            gfxlds.run(text, 1, ring_arguments(**failure.witness.arguments))
        assert raised.value.line == failure.line
        assert "gfxlds verify" in raised.value.diagnostic.fix


def test_a_bug_with_no_fix_does_not_hide_another():
    text = ring_kernel("fill 0; wait 1; read 0; wait 0; poll 0 0")
    failures = gfxlds.verify(text).failures
    assert [(failure.code, failure.fix) for failure in failures] == [
        ("lds-copy-not-awaited", None),
        ("deadlock", None),
    ]


def test_a_count_that_only_cures_the_witness_is_not_offered():
    text = ring_kernel("fill 0; fill 1; wait 2; read 0; if a==7; read 1; end; wait 0")
    (failure,) = gfxlds.verify(text).failures
    assert failure.witness.arguments["a"] != 7
    assert failure.fix.endswith("{num = 0}`")


def test_a_wrong_slot_that_has_no_fix_is_not_told_to_wait():
    program = "fill 0; wait 0; while; fill (i+1)//2%2; wait {}; read i//2%2; end; wait 0"
    assert gfxlds.verify(ring_kernel(program.format(0), 3)).ok
    (failure,) = gfxlds.verify(ring_kernel(program.format(1), 3)).failures
    assert failure.fix is None
    assert any("which nothing has read: a slot index may be wrong" in n for n in failure.notes)


def test_a_fault_of_small_sizes_is_a_cause_of_its_own():
    program = RING.format(2, "i%2") + "; init 0 128; if n>1; arrive 0; end; for; end; poll 0 0"
    first, second = gfxlds.verify(ring_kernel(program + "; arrive 0; poll 0 1")).failures
    assert "{num = 1}" in first.fix
    assert second.message.startswith("safe if n >= 2") and "assume(n >= 2)" in second.fix


def test_the_ops_of_one_source_line_are_one_edit():
    text = (FOLDER / "ring_wait_too_lax.ttgir").read_text()
    lines = text.split("\n")
    start, end = line_of(text, "scf.for") - 1, line_of(text, "{num = 0")
    again = "\n".join(lines[start - 3 : end])
    again = re.sub(
        r"^    %(\d)\b|%([012])\b", lambda m: m[0].replace("%", "%again"), again, flags=re.M
    )
    twice = "\n".join([*lines[:end], again, *lines[end:]])
    assert twice.count("num = 2") == 2
    assert fixes_of(twice) == fixes_of(text)


@pytest.mark.parametrize("name", ["gemm_mxfp8", "decode_paged_gather", "matmul_descriptor"])
def test_a_shifted_slot_is_never_told_to_lower_a_count(name):
    mutants = [
        mutant for mutant in mutants_of(dump(name).read_text()) if mutant.kind == "shift a slot"
    ]
    offered = [fix for mutant in mutants[::3] for fix in fixes_of(mutant.text)]
    assert offered and all("change the slot" in fix for fix in offered)


def test_an_empty_problem_is_told_the_condition():
    (warning,) = gfxlds.verify(ring_kernel("for; write i%2; end; read (n-1)%2")).warnings
    assert "`gl.assume(n >= 1)`" in warning.fix


def test_nothing_is_offered_once_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(search, "_WORK", 0)
    assert fixes_of(ring_kernel(RING.format(2, "i%2"))) == [None]


def test_a_proved_kernel_tries_no_edit(monkeypatch):
    monkeypatch.delattr(trials.Trial, "edited")
    assert gfxlds.verify(ring_kernel(RING.format(1, "i%2"))).ok
