"""A seeded share of `python -m tools.fuzz`, and a test for each kind of fault that it has found."""

import subprocess
import sys
from random import Random

import pytest

import gfxlds
from gfxlds.analysis.findings import access_findings
from gfxlds.api import apply_passes
from gfxlds.dialects.limits import WorkLimit
from gfxlds.passes.pipeline import all_passes
from tests.proving import verify_in_range
from tests.support import ROOT, dump, sweep
from tools.fuzz import campaign, checks, large
from tools.fuzz.campaign import Campaign
from tools.fuzz.seeds import Seeds

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs timers and a memory cap")

ALLOCATE, SELECT, _, LOWER = all_passes()
STORE = large.kernel([large.store()])


def require_no_faults(tried):
    assert not tried.faults, "\n".join(f"{f.text}\n{f.trace}" for f in tried.faults.values())


def test_mutations():
    tried, count = Campaign(), sweep(quick=800, full=100_000)
    tried.mutate(Seeds(every=sweep(quick=6, full=1)), range(count))
    require_no_faults(tried)
    assert tried.counts["mutations read"] > count // 10


def test_truncations():
    tried = Campaign()
    tried.truncate(dump("tr_misaligned"), step=sweep(quick=7, full=1))
    require_no_faults(tried)


def slot(index):
    ring = large.memdesc("2x128")
    lines = [f"%r = ttg.local_alloc : () -> {ring}", f"%n = arith.constant {index} : i32"]
    return large.kernel(
        [*lines, f"%s = ttg.memdesc_index %r[%n] : {ring} -> !m", large.store("%s")]
    )


def spin(*_):
    while True:
        pass


@pytest.mark.parametrize(
    ("module", "name", "planted", "kind"),
    [
        (access_findings, "_check_slot_index", lambda op: (), "comes with no warning"),
        (access_findings, "_check_slot_index", lambda op: 1 // 0, "ZeroDivisionError"),
        (access_findings, "_check_slot_index", spin, "Hang"),
        (gfxlds, "print_module", lambda module: "}", "cannot be read back"),
    ],
)
def test_the_fuzzer_notices_a_planted_fault(monkeypatch, module, name, planted, kind):
    monkeypatch.setattr(module, name, planted)
    monkeypatch.setattr(
        "gfxlds.analysis.findings.checks._repeats_selection_warning", lambda finding: True
    )
    monkeypatch.setattr(campaign, "HANG_SECONDS", 0.5 if planted is spin else 20)
    tried = Campaign()
    tried.attempt("planted", slot(2), Random(0))
    assert any(kind in found for found in tried.faults)


@pytest.mark.parametrize(("index", "is_outside"), [(-1, True), (0, False), (1, False), (2, True)])
def test_a_constant_slot_outside_its_ring_is_warned_of(index, is_outside):
    codes = [each.code for each in gfxlds.analyze(slot(index)).diagnostics]
    assert ("slot-out-of-range" in codes) == is_outside == (not gfxlds.verify(slot(index)).ok)


@pytest.mark.parametrize("each", all_passes(), ids=lambda each: each.name)
def test_lowered_code_is_refused(each):
    with pytest.raises(gfxlds.InputError, match="lowered already"):
        apply_passes(str(gfxlds.compile(STORE)), [each])


@pytest.mark.parametrize(
    "garbled",
    ["other = 0", *(f"allocation.offset = {at}" for at in ('"a"', "-16", "[0, 64]", "99999"))],
)
def test_a_garbled_offset_is_refused_or_allocated_afresh(garbled):
    selected = gfxlds.print_module(apply_passes(STORE, [ALLOCATE, SELECT])[0].module)
    text = selected.replace("allocation.offset = 0 : i32", garbled)
    for each in (SELECT, LOWER):
        with pytest.raises(gfxlds.InputError, match="run allocate-lds again"):
            apply_passes(text, [each])
    assert gfxlds.analyze(text).lds_bytes == 512


def fused(into):
    ring, block = large.memdesc("2x128"), f"!tt.tensordesc<128xf32, {large.PLAIN}>"
    return f"""
    !m = {large.memdesc()}
    tt.func @f(%d: {block}, %a: !m, %b: !m, %i: i32, %j: i32) {{
      %ring = ttg.local_alloc : () -> {ring}
      %ith = ttg.memdesc_index %ring[%i] : {ring} -> !m
      %jth = ttg.memdesc_index %ring[%j] : {ring} -> !m
      %0 = amdg.async_tdm_fused_copy_global_to_local %d, %d into {into}
           {{warp_used_hints = array<i32: 3, 12>}} : {block}, {block} -> !m, !m
      tt.return
    }}"""


@pytest.mark.parametrize("into", ["%a, %b", "%ith, %jth", "%a, %ith"])
def test_the_buffers_of_a_fused_load_are_proved_apart(into):
    verdict = verify_in_range(fused(into))
    # Two slots that the arguments choose may be one, which is a race and no fault of the lowering.
    assert all(each.code.startswith("lds-") for each in verdict.failures)
    assert verdict.complete and verdict.ok == (into != "%ith, %jth")


def test_a_fused_load_into_one_buffer_is_warned_of_and_not_proved():
    assert "tdm-fusion" in [each.code for each in gfxlds.analyze(fused("%a, %a")).diagnostics]
    assert not gfxlds.verify(fused("%a, %a")).complete


def test_a_tile_larger_than_lds_lowers_to_readable_code():
    assert checks.check(fused("%a, %b").replace("128xf32", "32768xf64"), False)


def test_an_access_of_thousands_of_instructions_lowers_to_readable_code():
    assert checks.check(large.one_store(large.tensor(1 << 18, 1, 1, "i8"), 1 << 18), False)


@pytest.mark.parametrize("lanes", ["-0", "0x40", "-32", '"32"'])
def test_other_warp_sizes_are_refused_however_they_are_spelt(lanes):
    with pytest.raises(gfxlds.InputError, match="must be 32"):
        gfxlds.parse(f'module attributes {{"ttg.threads-per-warp" = {lanes}}} {{}}')


def test_a_tile_of_one_element_is_left_as_it_is():
    assert not gfxlds.tune(large.ring(4, 1)).changed


@pytest.mark.parametrize(
    ("use", "code"),
    [
        ("ttg.local_store %x, %m : !t -> !m", "lds-out-of-range"),
        ("%0 = amdg.async_tdm_copy_global_to_local %d into %b : !d -> !m", "global-out-of-bounds"),
    ],
)
def test_a_run_faults_where_it_uses_an_undefined_memdesc_or_descriptor(use, code):
    text = f"""
    !t = {large.tensor()} !m = {large.memdesc()} !d = !tt.tensordesc<128xf32, {large.PLAIN}>
    tt.func public @f() {{
      %x = ub.poison : !t  %m = ub.poison : !m  %d = ub.poison : !d
      %b = ttg.local_alloc : () -> !m
      {use}
      tt.return
    }}"""
    with pytest.raises(gfxlds.KernelFault) as fault:
        gfxlds.run(text, 1, [])
    assert (fault.value.diagnostic.code, fault.value.line) == (code, 6)


PAST_LIMITS = {
    WorkLimit.BUFFERS: "5,000 live buffers",
    WorkLimit.OP_ELEMENTS: "a million registers",
    WorkLimit.LANE_ELEMENTS: "100 stores of 32,768 registers",
    WorkLimit.PLACES: "300 stores to a ring of 4,096 slots",
    WorkLimit.ROUTE_STEPS: "40 optional views",
    WorkLimit.STEPS: "2,000 stores through 1,000 views",
}


@pytest.mark.parametrize("limit", WorkLimit)
def test_each_limit_on_work_is_named_and_documented(limit):
    with pytest.raises(gfxlds.InputError, match=limit.message):
        gfxlds.analyze(large.KERNELS[PAST_LIMITS[limit]]())
    assert f"| {limit.counted} | {limit.maximum:,} |" in (ROOT / "docs" / "input.md").read_text()


def test_large_kernels_end_in_time_under_a_cap_on_memory():
    share = sweep(quick=["million", "2**60", "through", "--stages", "analyze"], full=[])
    command = [sys.executable, "-m", "tools.fuzz.large", *share]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
