"""`verify` on gfx950 and gfx942: it passes what is right, and fails on each planted bug."""

import json
import random

import pytest
from xdsl.rewriter import Rewriter

import gfxlds
from gfxlds.dialects.gfx1250 import alu, direct, ds
from gfxlds.dialects.gfx1250.attributes import NumbersAttr
from gfxlds.passes.lowering import direct as lowering
from gfxlds.passes.lowering.alu import Alu
from gfxlds.support.structs import replace
from gfxlds.target import GFX942, GFX950
from gfxlds.transfer.direct import DirectLoad
from tests.proving import after_mutating, verify_in_range
from tests.support import cdna_dumps, dump, planted, sweep
from tools.generators.accesses import random_access_kernel
from tools.generators.lanes import random_direct_kernel, random_repack_kernel
from tools.generators.scratch import random_conversion
from tools.references import check, launch

CHIPS = pytest.mark.parametrize("chip", [GFX950, GFX942], ids=lambda chip: chip.name)
SWIZZLED, MASKED = dump("gfx950/gluon_direct_swizzled"), dump("gfx950/matmul_nn_fp16")
POINTERS = dump("gfx950/matmul_nt_bf16_pointers")
UNSAFE = {"misaligned-transposed-load", "buffer-too-small"}


def codes(failures):
    return {outcome.code for outcome in failures}


@pytest.mark.parametrize("optimize", [False, True], ids=["default", "optimize"])
@pytest.mark.parametrize("path", cdna_dumps(), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_corpus(path, optimize):
    verdict = gfxlds.verify(path, optimize)
    assert verdict.ok and not verdict.warnings
    assert {gap.op for gap in verdict.out_of_scope} <= {"tt.reduce", "tt.scan", "tt.histogram"}
    triton = json.loads(path.with_suffix(".triton.json").read_text())
    accounted = {outcome.line for outcome in (*verdict.checked, *verdict.out_of_scope)}
    assert {row["line"] for row in triton["accesses"]} <= accounted


@pytest.mark.parametrize(
    ("generate", "chip"),
    [
        *((make, GFX942) for make in (random_access_kernel, random_direct_kernel)),
        *((make, GFX950) for make in (random_access_kernel, random_direct_kernel)),
        (random_repack_kernel, GFX950),
    ],
    ids=lambda value: getattr(value, "name", None) or value.__name__,
)
def test_a_random_access_fails_exactly_where_the_report_objects(generate, chip):
    proved = 0
    for seed in range(count := sweep(quick=30, full=200)):
        text, optimize = generate(seed, chip), seed % 2 == 1
        diagnostics = gfxlds.analyze(text, optimize).diagnostics
        objections = {d.code for d in diagnostics if d.severity == "error" or d.code in UNSAFE}
        verdict = verify_in_range(text, optimize)
        assert codes(verdict.failures) == objections, (seed, str(verdict))
        proved += verdict.ok and verdict.complete
    assert proved > count / 6


@CHIPS
def test_random_conversions(chip):
    seeds = range(sweep(quick=20, full=100))
    verdicts = [gfxlds.verify(random_conversion(random.Random(seed), chip)) for seed in seeds]
    assert all(verdicts) and sum(len(verdict.checked) for verdict in verdicts) > len(seeds) / 2


@pytest.mark.parametrize("name", ["gfx942/gluon_gemm_padded", "gfx950/gluon_attention_padded"])
def test_a_run_is_priced_by_its_own_chips_lane_groups(name):
    rows, ran = (
        gfxlds.analyze(dump(name)).accesses,
        {totals.line: totals for totals in check(name).lines},
    )
    for row in rows:
        times = sum(ran[row.line].instructions.values()) // sum(row.instructions.values())
        assert ran[row.line].bank_cycles == times * row.bank_cycles


@pytest.mark.parametrize(
    ("mnemonic", "name"),
    [("ds_read_b64_tr_b16", "matmul_nn_fp16"), ("ds_read_b64_tr_b8", "matmul_tn_fp8")],
)
def test_a_transposing_read_with_two_source_lanes_swapped(mnemonic, name):
    instruction = GFX950.by_mnemonic[mnemonic]
    first, second, *rest = instruction.exchange.element
    wrong = replace(instruction.exchange, element=(second, first, *rest))
    with planted(instruction, "exchange", wrong):
        assert codes(gfxlds.verify(dump(f"gfx950/{name}")).failures) == {"verify-wrong-element"}


@pytest.mark.parametrize("name", ["gfx950/gluon_direct_swizzled", "gfx942/matmul_split_k_async"])
def test_pointers_that_are_not_traded(name, monkeypatch):
    monkeypatch.setattr(lowering, "_permute_addresses", lambda *arguments: [])
    assert codes(gfxlds.verify(dump(name)).failures) == {"verify-wrong-element"}
    with pytest.raises(AssertionError):
        check(name)


def test_the_high_half_of_the_lanes_is_checked(monkeypatch):
    term = Alu.thread_term
    monkeypatch.setattr(
        Alu,
        "thread_term",
        lambda self, lane, warp, block: term(self, [*lane[:5], 0], warp, block),
    )
    failures = gfxlds.verify(dump("gfx942/gluon_gemm_padded")).failures
    assert len(failures) == 4 and {outcome.lane for outcome in failures} == {32}


def test_a_direct_load_that_lands_where_the_one_before_did():
    def repeat(op):
        op.operands[0] = op.prev_op.m0

    (failure,) = after_mutating(SWIZZLED, direct.DirectLoadOp, repeat, index=1)
    assert failure.code == "verify-wrong-element"


def test_a_direct_load_that_is_left_out():
    (failure,) = after_mutating(SWIZZLED, direct.DirectLoadOp, Rewriter.erase_op)
    assert failure.code == "verify-missing-store"


def test_a_direct_load_that_ignores_its_mask():
    def unmask(op):
        op.operands = op.operands[:-1]

    (failure,) = after_mutating(POINTERS, direct.GlobalLoadOp, unmask)
    assert failure.code == "verify-out-of-buffer"


def test_a_buffer_load_must_write_zeros_where_it_is_masked():
    def skip_lanes(op):
        far = alu.ALU["v_lshrrev_b32"].of(31, op.offset)
        near = alu.ALU["v_xor_b32"].of(1, far.result)
        op.parent.insert_ops_before([far, near], op)
        op.operands = [*op.operands, near.result]

    (failure,) = after_mutating(MASKED, direct.BufferLoadOp, skip_lanes)
    assert failure.code == "verify-missing-store"


def test_traded_pointers_are_awaited():
    (failure,) = after_mutating(SWIZZLED, ds.DsWaitOp, Rewriter.erase_op)
    assert failure.code == "ds-result-not-ready"


def test_every_literal_of_the_address_arithmetic_matters():
    def flip(op):
        op.literals = NumbersAttr(tuple(n if n is None else n ^ 4 for n in op.literals.data))

    ops = [op for op in gfxlds.compile(SWIZZLED).module.walk() if isinstance(op, alu.AluOp)]
    shifts = [index for index, op in enumerate(ops) if "_lsh" in op.name]
    assert len(shifts) > 10
    assert all(after_mutating(SWIZZLED, alu.AluOp, flip, n) for n in shifts[:: sweep(4, 1)])


@pytest.mark.parametrize(
    ("swizzle", "code"),
    [
        ("vec = 4, perPhase = 2, maxPhase = 8", "direct-load-swizzle-vec"),
        ("vec = 8, perPhase = 2, maxPhase = 8", None),
    ],
)
def test_a_swizzle_that_triton_leaves_unchecked(swizzle, code, monkeypatch):
    """The proof finds the fault by itself too, with the finding turned off."""
    text = SWIZZLED.read_text().replace("vec = 8, perPhase = 2, maxPhase = 8", swizzle)
    assert codes(gfxlds.verify(text).failures) == {code} - {None}
    monkeypatch.setattr(DirectLoad, "_swizzle_problems", lambda self: ())
    assert gfxlds.verify(text).ok == (code is None)


def test_a_wait_goes_by_its_count_whatever_tokens_it_has():
    """Triton ignores the tokens on these chips."""
    text = MASKED.read_text().replace("{num = 0 : i32}", "{num = 1 : i32}", 1)
    assert codes(gfxlds.verify(text).failures) == {"lds-copy-not-awaited"}
    assert "to `ttg.async_wait {num = 0}`" in gfxlds.verify(text).failures[0].fix
    with pytest.raises(gfxlds.KernelFault, match="lds-copy-not-awaited"):
        check("gfx950/matmul_nn_fp16", text)


def test_a_negative_offset_of_a_buffer_load_faults():
    case = launch("gfx950/gluon_direct_swizzled")
    with pytest.raises(gfxlds.KernelFault, match="is negative, so the chip would give zero"):
        gfxlds.run(SWIZZLED, 1, case.args | {"N": -256})
