"""What verify proves, what it refuses, and how it says so."""

import json
import random

import pytest

import gfxlds
from gfxlds.analysis.ir.decisions import recorded_size_bytes
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.execution.proof import prove_module
from tests.kernels import line_of
from tests.proving import (
    COLUMNS,
    CONVERSION,
    EVERY_DUMP,
    RING,
    ROUND_TRIP,
    ROWS,
    SPECIALIZED,
    TILE,
    decided,
    kernel,
    random_accesses,
    verify_in_range,
)
from tests.support import dump, sweep
from tools.generators.scratch import random_conversion

MODES = pytest.mark.parametrize("optimize", [False, True], ids=["default", "optimize"])
ACCESSES = ("ttg.local_load", "ttg.local_store", "ttg.local_alloc", "ttg.convert_layout")
MISALIGNED = "misaligned-transposed-load"


def cases(text):
    verdict = verify_in_range(text)
    assert verdict.ok, str(verdict)
    return [outcome.cases for outcome in verdict.checked]


@MODES
@pytest.mark.parametrize("path", EVERY_DUMP, ids=lambda path: path.stem)
def test_the_corpus(path, optimize):
    verdict = gfxlds.verify(path, optimize)
    unsafe = path.stem == "tr_misaligned" and not optimize
    assert [failure.code for failure in verdict.failures] == [MISALIGNED] * unsafe
    triton = json.loads(path.with_suffix(".triton.json").read_text())
    wanted = {row["line"] for row in triton["accesses"] if row["op"] in ACCESSES}
    assert wanted <= {outcome.line for outcome in (*verdict.checked, *verdict.failures)}


def is_misaligned(module):
    """By selection's own reckoning, from the plan's bases."""
    return any(
        event.plan.instruction.exchange and not event.plan.is_legal(location.view)
        for priced in LdsKernel(module).priced.values()
        for event in priced.events
        for location in event.locations
    )


def is_undersized(module):
    alloc = next(op for op in module.walk() if op.name == "ttg.local_alloc")
    memdesc = alloc.result.type.memdesc
    return (recorded_size_bytes(alloc) or memdesc.buffer_bytes) < memdesc.needed_bytes


@MODES
def test_random_accesses_fail_exactly_where_they_are_unsafe(optimize):
    misaligned = 0
    for seed, text in random_accesses(sweep(quick=200, full=2000)):
        module = decided(text, optimize)
        expected, undersized = [MISALIGNED] * is_misaligned(module), is_undersized(module)
        verdict = prove_module(module)
        codes = [failure.code for failure in verdict.failures]
        assert codes == expected or (undersized and "verify-out-of-buffer" in codes), seed
        assert len(verdict.checked) + len(codes) == 2, seed
        misaligned += len(expected)
    assert (misaligned == 0) == optimize


@MODES
def test_random_conversions(optimize):
    proved = 0
    for seed in range(count := sweep(quick=60, full=1000)):
        try:
            verdict = gfxlds.verify(random_conversion(random.Random(seed)), optimize)
        except gfxlds.InputError as error:  # thousands of registers in each of 1,024 lanes
            assert error.diagnostic.code == "limit-exceeded", seed
            continue
        assert not verdict.failures, (seed, str(verdict))
        proved += len(verdict.checked)
    assert proved > count // 2


def test_every_slot_of_a_ring_is_tried():
    assert cases(ROUND_TRIP) == [3, 3]


def test_a_buffer_is_followed_into_a_worker_partition():
    assert cases(SPECIALIZED) == [3]


def test_every_buffer_of_a_select_is_tried():
    assert cases(
        kernel(f"""
        %a = ttg.local_alloc : () -> {RING}
        %b = ttg.local_alloc : () -> {RING}
        %ring = arith.select %flag, %a, %b : {RING}
        %tile = ttg.memdesc_index %ring[%i] : {RING} -> {TILE}
        %y = ttg.local_load %tile : {TILE} -> {ROWS}""")
    ) == [6]


def test_memdescs_that_a_loop_swaps_and_views():
    assert cases(
        kernel(f"""
        %a = ttg.local_alloc : () -> {TILE}
        %b = ttg.local_alloc : () -> {TILE}
        %one = arith.constant 1 : i32
        %last:2 = scf.for %k = %one to %i step %one iter_args(%p = %a, %q = %b)
            -> ({TILE}, {TILE}) : i32 {{
          ttg.local_store %x, %p : {ROWS} -> {TILE}
          %same = ttg.memdesc_subslice %p[0, 0] : {TILE} -> {TILE}
          scf.yield %q, %same : {TILE}, {TILE}
        }}
        %y = ttg.local_load %last#1 : {TILE} -> {ROWS}""")
    ) == [4, 3]


def test_a_callee_is_tried_with_every_argument_and_in_every_frame():
    helper = f"""
      tt.func private @g(%m: {TILE}) -> {ROWS} attributes {{noinline = true}} {{
        %v = ttg.local_load %m : {TILE} -> {ROWS}
        %own = ttg.local_alloc %v : ({ROWS}) -> {TILE}
        %w = ttg.local_load %own : {TILE} -> {ROWS}
        tt.return %w : {ROWS}
      }}"""
    body = f"""
      %a = ttg.local_alloc %x : ({ROWS}) -> {TILE}
      %u = tt.call @g(%a) : ({TILE}) -> {ROWS}
      %ring = ttg.local_alloc : () -> {RING}
      %tile = ttg.memdesc_index %ring[%i] : {RING} -> {TILE}
      ttg.local_store %u, %tile : {ROWS} -> {TILE}
      %y = tt.call @g(%tile) : ({TILE}) -> {ROWS}"""
    assert cases(kernel(body, helpers=helper)) == [4, 2, 2, 1, 3]


@pytest.mark.parametrize("encoding", ["#swizzled", "#halves"])
def test_an_argument_that_is_a_subslice_is_tried_at_every_origin(encoding):
    memdesc = f"!ttg.memdesc<32x64xf16, {encoding}, #smem, mutable, 128x128>"
    body = f"%y = ttg.local_load %m : {memdesc} -> {ROWS}"
    assert cases(kernel(body, arguments=f", %m: {memdesc}")) == [8]


def test_a_subslice_that_crosses_control_flow_keeps_its_origin():
    whole = "!ttg.memdesc<64x128xf16, #halves, #smem, mutable>"
    part = "!ttg.memdesc<32x64xf16, #halves, #smem, mutable, 64x128>"
    assert cases(
        kernel(f"""
        %m = ttg.local_alloc : () -> {whole}
        %a = ttg.memdesc_subslice %m[32, 0] : {whole} -> {part}
        %b = ttg.memdesc_subslice %m[0, 64] : {whole} -> {part}
        %part = scf.if %flag -> {part} {{ scf.yield %a : {part} }} else {{ scf.yield %b : {part} }}
        %y = ttg.local_load %part : {part} -> {ROWS}""")
    ) == [2]


def test_a_slot_beyond_the_ring_fails():
    text = ROUND_TRIP.replace("%tile = ", "%c = arith.constant 3 : i32 %tile = ")
    verdict = gfxlds.verify(text.replace("[%i]", "[%c]"))
    assert [failure.code for failure in verdict.failures] == ["verify-out-of-buffer"] * 2
    assert "slot 3 is outside" in str(verdict)


def test_a_buffer_that_triton_makes_too_small_fails():
    piece = "#ttg.padded_shared<[4:+1] {order = [1, 0], shape = [4, 64]}>"
    tile = (
        "!ttg.memdesc<32x64xf16, #ttg.partitioned_shared<{numPartitions = 2, numGroups = 4, "
        f"partitionDim = 0, partitionLayout = {piece}}}>, #smem, mutable>"
    )
    body = f"%m = ttg.local_alloc : () -> {tile}\n%y = ttg.local_load %m : {tile} -> {ROWS}"
    (failure,) = gfxlds.verify(kernel(body)).failures
    assert (failure.code, failure.expected) == ("verify-out-of-buffer", (27, 63))


def test_an_overflow_fails_and_what_lies_beyond_lds_is_not_claimed_as_proved():
    verdict = verify_in_range(ROUND_TRIP.replace("3x32x64", "80x32x64"))
    assert [failure.code for failure in verdict.failures] == ["lds-overflow"]
    assert not verdict and not verdict.checked
    assert all("does not fit in LDS" in outcome.reason for outcome in verdict.unchecked)


def test_what_is_not_checked_is_named():
    text = kernel(f"""
        %m = ttg.local_alloc : () -> {TILE}
        %n = "amdg.from_the_future"(%m) : ({TILE}) -> {TILE}
        %y = ttg.local_load %n : {TILE} -> {ROWS}""")
    verdict = gfxlds.verify(text)
    assert verdict.status == "unknown" and not verdict.ok and not verdict.complete
    assert str(verdict).startswith("UNKNOWN: 1 access proved in 1 case, 2 not checked")
    unknown, load = (f"line {line_of(text, op)}" for op in ("future", "local_load"))
    assert f"{unknown}: amdg.from_the_future: gfxlds does not know" in str(verdict)
    assert f"{load}: ttg.local_load: its buffer is not known" in str(verdict)


def test_tritons_own_code_is_out_of_scope():
    verdict = gfxlds.verify(dump("softmax_rows"))
    assert verdict.ok and {outcome.op for outcome in verdict.out_of_scope} == {"tt.reduce"}


def test_a_copy_that_triton_misplaces_is_warned_of():
    verdict = gfxlds.verify(dump("tdm_lower_half"))
    assert verdict.ok and [warning.code for warning in verdict.warnings] == ["tdm-subslice"]


def test_a_dead_conversion_is_named_too():
    text = CONVERSION.replace(f"tt.return %y : {COLUMNS}", "tt.return").replace(
        f"-> {COLUMNS} {{", "{"
    )
    (dead,) = gfxlds.verify(text).out_of_scope
    assert "dead code" in dead.reason


def test_a_verdict_is_plain_data():
    record = gfxlds.verify(dump("tr_misaligned")).to_dict()
    assert json.loads(json.dumps(record)) == record
    (failure,) = record["failures"]
    assert not record["ok"]
    assert [failure[key] for key in ("line", "op", "warp", "lane")] == [23, "ttg.local_load", 0, 1]
    assert [failure[key] for key in ("register", "expected", "found")] == [16, [0, 33], [1, 32]]


def test_a_module_that_skipped_a_pass_is_refused():
    with pytest.raises(gfxlds.InputError, match="allocate-lds"):
        prove_module(gfxlds.parse(ROUND_TRIP))
