"""`set_encoding`, `TuneLds` and the other names that a user's pass needs."""

from types import SimpleNamespace

import pytest
from xdsl.dialects import arith, builtin
from xdsl.rewriter import Rewriter

import gfxlds
from gfxlds.dialects.common import position_of
from tests.support import HAS_TRITON, ROOT, dump
from tools.oracle import ask
from tools.references import check

GEMM = ROOT / "examples" / "naive_gemm.ttgir"
GEMM_PADDED = "#ttg.padded_shared<[64:+8] {order = [1, 0], shape = [128, 64]}>"
PADDED = "#ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>"
VIEWS = """
#rows = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!ring = !ttg.memdesc<2x32x64xf16, #rows, #smem, mutable>
!slot = !ttg.memdesc<32x64xf16, #rows, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250"} {
tt.func private @same(%given: !slot) -> !slot attributes {noinline = true} {
  tt.return %given : !slot
}
tt.func public @views(%i: i32) {
  %ring = ttg.local_alloc : () -> !ring
  %other = ttg.local_alloc : () -> !slot
  %slot = ttg.memdesc_index %ring[%i] : !ring -> !slot
  %half = ttg.memdesc_subslice %slot[16, 0]
    : !slot -> !ttg.memdesc<16x64xf16, #rows, #smem, mutable, 32x64>
  %turned = ttg.memdesc_trans %slot {order = array<i32: 1, 0>}
    : !slot -> !ttg.memdesc<64x32xf16, #columns, #smem, mutable>
  %line = ttg.memdesc_reshape %slot : !slot -> !ttg.memdesc<2048xf16, #flat, #smem, mutable>
  %last = scf.for %k = %i to %i step %i iter_args(%carried = %slot) -> !slot : i32 {
    %next = tt.call @same(%carried) : (!slot) -> !slot
    scf.yield %next : !slot
  }
  ttg.warp_specialize(%last)
  default {
    ttg.warp_yield
  }
  partition0(%captured: !slot) num_warps(4) {
    ttg.warp_return
  } : (!slot) -> ()
  tt.return
}
}
"""


def value_named(module, name):
    for op in module.walk():
        arguments = [arg for region in op.regions for block in region.blocks for arg in block.args]
        for value in (*op.results, *arguments):
            if value.name_hint == name:
                return value
    raise KeyError(name)


def run(module, *passes):
    for module_pass in passes:
        module_pass.apply(gfxlds.context(), module)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, PADDED) for name in ("ring", "slot", "half", "carried", "given", "captured")),
        ("turned", "#ttg.padded_shared<[64:+8] {order = [0, 1], shape = [64, 32]}>"),
        ("line", "#ttg.padded_shared<[64:+8] {order = [0], shape = [2048]}>"),
    ],
)
def test_any_view_retypes_the_whole_buffer_and_no_other(name, encoding):
    module = gfxlds.parse(VIEWS)
    gfxlds.set_encoding(value_named(module, name), encoding)
    ring, other = gfxlds.find_buffers(module)
    assert (ring.encoding, other.padding) == (PADDED, ())
    assert str(value_named(module, name).type.encoding) == encoding
    text = gfxlds.print_module(module)
    assert text.count("!slot") == 2  # its definition, and %other
    gfxlds.parse(text)
    if HAS_TRITON:
        ask(text, allocate_only=True)


def test_an_encoding_may_be_an_attribute_an_alias_or_a_gluon_layout():
    module = gfxlds.parse(VIEWS)
    ring, other = gfxlds.find_buffers(module)
    gfxlds.set_encoding(other.op, SimpleNamespace(vec=8, per_phase=1, max_phase=4, order=[1, 0]))
    gfxlds.set_encoding(ring, other.value.type.encoding)
    assert "vec = 8, perPhase = 1, maxPhase = 4" in ring.encoding
    gfxlds.set_encoding(other, "#columns")
    assert other.order == (0, 1)


@pytest.mark.parametrize(
    ("encoding", "said"),
    [
        (PADDED, "lays out a [32, 64] tile"),
        (GEMM_PADDED.replace("[1, 0], shape = [", "[2, 1, 0], shape = [2, "), "rank 3, not 2"),
        (GEMM_PADDED.replace("+8", "+3"), "power of two"),
        (GEMM_PADDED.replace("[1, 0]", "[0, 1]"), "TDM lays rows end to end"),
        (GEMM_PADDED[:-3], "cannot be read"),
        ("#mma", "in registers"),
        (None, "neither TTGIR nor a layout"),
    ],
)
def test_a_refusal_has_a_place_and_a_fix_and_changes_nothing(encoding, said):
    module = gfxlds.parse(GEMM)
    run(module, gfxlds.AllocateLds(), gfxlds.SelectLdsInstructions(), gfxlds.InsertLdsBarriers())
    before = gfxlds.print_module(module)
    with pytest.raises(gfxlds.InputError) as raised:
        gfxlds.set_encoding(gfxlds.find_buffers(module)[0], encoding)
    diagnostic = raised.value.diagnostic
    assert said in diagnostic.message and diagnostic.fix
    assert diagnostic.position.file == str(GEMM) and diagnostic.line > 1
    assert gfxlds.print_module(module) == before


def test_a_direct_load_keeps_its_run_along_the_contiguous_dimension():
    """New pointers could fill a column-major buffer, but would break the `contiguity` hint."""
    module = gfxlds.parse(dump("gfx942/matmul_split_k_async"))
    encoding = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>"
    with pytest.raises(gfxlds.InputError, match="direct-to-LDS load"):
        gfxlds.set_encoding(gfxlds.find_buffers(module)[0], encoding)


def test_the_pointers_of_a_direct_load_follow_permuted_rows():
    name = "gfx950/gluon_direct_no_padding"
    module = gfxlds.parse(dump(name))
    columns = [[0, 1 << bit] for bit in range(6)]
    rows = [[row, 0] for row in (16, 32, 64, 1, 2, 4, 8)]
    encoding = f"#ttg.padded_shared<[512:+16] {{offset = {columns + rows}, block = []}}>"
    gfxlds.set_encoding(gfxlds.find_buffers(module)[0], encoding)
    assert "#ttg.linear" in gfxlds.print_module(module)
    check(name, module)


def test_a_pad_that_misaligns_a_transposed_load_is_refused():
    module = gfxlds.parse(GEMM)
    encoding = "#ttg.padded_shared<[128:+2] {order = [1, 0], shape = [64, 128]}>"
    with pytest.raises(gfxlds.InputError, match="misaligned-transposed-load"):
        gfxlds.set_encoding(gfxlds.find_buffers(module)[1], encoding)


@pytest.mark.parametrize(
    "change",
    [
        lambda module: gfxlds.set_encoding(gfxlds.find_buffers(module)[0], GEMM_PADDED),
        lambda module: run(module, gfxlds.TuneLds(only=("a_ring",))),
    ],
)
def test_earlier_decisions_leave_no_trace(change):
    fresh, decided = gfxlds.parse(GEMM), gfxlds.parse(GEMM)
    run(decided, gfxlds.AllocateLds(), gfxlds.SelectLdsInstructions(), gfxlds.InsertLdsBarriers())
    assert "gfx1250.cause" in gfxlds.print_module(decided)
    change(fresh)
    change(decided)
    assert gfxlds.print_module(decided) == gfxlds.print_module(fresh)


def test_it_is_too_late_once_a_warp_pipeline_is_written_out():
    module = gfxlds.parse(dump("gemm_warp_pipelined"))
    run(module, gfxlds.AllocateLds(), gfxlds.SelectLdsInstructions(), gfxlds.InsertLdsBarriers())
    with pytest.raises(gfxlds.InputError, match="before insert-lds-barriers"):
        run(module, gfxlds.TuneLds())


def test_it_is_too_late_after_lowering():
    with pytest.raises(gfxlds.InputError, match="lowered already"):
        run(gfxlds.compile(GEMM).module, gfxlds.TuneLds())


def test_tuning_keeps_the_ops_their_positions_and_the_version():
    module = gfxlds.parse(GEMM, triton="3.8")
    positions = {op: position_of(op) for op in module.walk()}
    run(module, gfxlds.TuneLds())
    assert {op: position_of(op) for op in module.walk()} == positions
    assert gfxlds.print_module(module) == gfxlds.tune(GEMM, triton="3.8", build=False).ttgir


def test_tuning_loosens_a_wait():
    path = ROOT / "tests" / "launches" / "wait_drains_ring.ttgir"
    module, tuning = gfxlds.parse(path), gfxlds.tune(path, build=False)
    run(module, gfxlds.TuneLds())
    assert tuning.waits and gfxlds.print_module(module) == tuning.ttgir


def test_a_descriptor_from_the_host_changes_with_a_warning():
    module = gfxlds.parse(dump("matmul_host_descriptors"))
    buffer = gfxlds.find_buffers(module)[0]
    tile = f"order = [1, 0], shape = {list(buffer.shape)}"
    with gfxlds.collect_diagnostics() as diagnostics:
        gfxlds.set_encoding(buffer, f"#ttg.padded_shared<[{buffer.shape[1]}:+32] {{{tile}}}>")
    (warning,) = diagnostics
    assert "but the host makes it" in warning.message


def test_a_constant_made_with_xdsls_class_does_not_hinder_tuning():
    module = gfxlds.parse(GEMM)
    loop = next(op for op in module.walk() if op.name == "scf.for")
    zeros = loop.operands[3]
    value = builtin.DenseIntOrFPElementsAttr.from_list(zeros.type, [0.0])
    Rewriter.replace_op(zeros.owner, arith.ConstantOp(value))
    run(module, gfxlds.TuneLds(fewest_cycles=True))
    tuning = gfxlds.tune(GEMM, fewest_cycles=True, build=False)
    assert "wmma" in [change.kind for change in tuning.changes]
    assert gfxlds.analyze(module).hot_loop.cycles == tuning.after.hot_loop.cycles


def test_a_limit_that_tuning_cannot_meet_is_an_error():
    with pytest.raises(gfxlds.InputError, match="limit-unmet"):
        run(gfxlds.parse(GEMM), gfxlds.TuneLds(max_lds=1024))


@pytest.mark.parametrize(
    "use",
    [
        lambda module: run(module, gfxlds.AllocateLds()),
        lambda module: run(module, gfxlds.TuneLds()),
        lambda module: gfxlds.set_encoding(gfxlds.find_buffers(module)[0], PADDED),
        gfxlds.analyze,
    ],
)
def test_invalid_ir_from_python_is_a_short_error(use):
    module = gfxlds.parse(GEMM)
    gfxlds.find_buffers(module)[0].op.detach()
    with pytest.raises(gfxlds.InputError, match="%a_ring is not defined") as raised:
        use(module)
    assert len(str(raised.value)) < 400


def test_a_lowered_module_has_no_buffers_to_find():
    lowered = gfxlds.compile(dump("naive_gemm_no_padding")).module
    with pytest.raises(gfxlds.InputError, match="before lower-to-isa"):
        gfxlds.find_buffers(lowered)
