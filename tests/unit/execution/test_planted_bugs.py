"""A checker that has never failed proves nothing: each test breaks the lowering in one way."""

import pytest
from xdsl.rewriter import Rewriter

import gfxlds
from gfxlds.dialects import ttg
from gfxlds.dialects.gfx1250 import alu, bridge, ds
from gfxlds.dialects.gfx1250.attributes import NumbersAttr
from gfxlds.execution.proof import prove_module
from gfxlds.layout.linear import LinearLayout
from gfxlds.passes.lowering import accesses, lower_module
from gfxlds.passes.lowering.alu import Alu
from gfxlds.passes.lowering.context import Lowering, Reference
from gfxlds.passes.lowering.driver import RULES
from gfxlds.selection.access import Access
from gfxlds.support.structs import replace
from gfxlds.target import GFX1250
from gfxlds.target.record import Exchange
from tests.kernels import line_of
from tests.proving import (
    CONVERSION,
    ROUND_TRIP,
    ROWS,
    TILE,
    after_mutating,
    decided,
    kernel,
    verify_in_range,
)
from tests.support import dump, planted

STORE, LOAD = (line_of(ROUND_TRIP, f"local_{kind}") for kind in ("store", "load"))

# Lane bit 3 picks the partition, and ds_load_tr8_b64 takes it from source lane bit 2.
_BYTES = (
    "!ttg.memdesc<64x16xi8, #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, "
    "partitionDim = 1, partitionLayout = #plain}>, #smem, mutable>"
)
_LANES = (
    "tensor<64x16xi8, #ttg.linear<{register = [[1, 0], [2, 0], [4, 0]], "
    "lane = [[0, 1], [0, 2], [0, 4], [0, 8], [8, 0]], warp = [[16, 0], [32, 0]], block = []}>>"
)
TR8 = kernel(
    f"%m = ttg.local_alloc : () -> {_BYTES}\n%y = ttg.local_load %m : {_BYTES} -> {_LANES}", _LANES
)


def failures(source):
    return (verify_in_range if isinstance(source, str) else gfxlds.verify)(source).failures


def shifted(by):
    def mutate(op):
        op.offsets = NumbersAttr((op.offsets.numbers[0] + by,))

    return mutate


@pytest.mark.parametrize("source", [ROUND_TRIP, CONVERSION, TR8], ids=["ring", "convert", "tr8"])
def test_the_kernels_pass_without_a_bug(source):
    assert len(gfxlds.verify(source).checked) >= 1 and not failures(source)


def test_swapped_layout_bases(monkeypatch):
    """The store and the load are wrong alike, so a round trip would not notice."""
    term = Alu.thread_term
    monkeypatch.setattr(
        Alu,
        "thread_term",
        lambda self, lane, *rest: term(self, (lane[1], lane[0], *lane[2:]), *rest),
    )
    store, load = failures(ROUND_TRIP)
    assert (store.line, store.lane, store.expected, store.found) == (STORE, 1, (0, 16), (0, 8))
    assert (load.line, load.warp, load.lane, load.register) == (LOAD, 0, 1, 0)
    assert (load.expected, load.found) == ((0, 8), (0, 16))
    assert "warp 0, lane 1, register 0: expected element [0, 8], found element [0, 16]" in str(load)


def test_swapped_base_pointers(monkeypatch):
    monkeypatch.setattr(accesses, "Reference", lambda bases: Reference(bases[::-1]))
    found = failures(dump("blog_lds_bandwidth_partitioned"))
    assert [failure.code for failure in found] == ["verify-wrong-element"] * 2


def test_dropped_padding(monkeypatch):
    module = decided(ROUND_TRIP)
    between = Access.between
    monkeypatch.setattr(Access, "between", lambda *given: replace(between(*given), padding=()))
    store, load = prove_module(module).failures
    assert (store.code, load.code) == ("verify-padding", "verify-padding")
    assert (load.lane, load.expected, load.found) == (8, (1, 0), None)


def test_tr8_with_the_exchange_of_tr16():
    wrong = Exchange(8, (1, 2, 4), (8, 16))
    with planted(GFX1250.by_mnemonic["ds_load_tr8_b64"], "exchange", wrong):
        (failure,) = failures(TR8)
    assert (failure.lane, failure.register, failure.expected) == (8, 0, (0, 8))


def test_the_partition_chosen_by_the_destination_lane(monkeypatch):
    issues_of = accesses.issues_of

    def wrong(lowering, plan, reference):
        assert plan.instruction.mnemonic == "ds_load_tr8_b64"
        layout, offset = plan.addr_layout, (1 << plan.access.offset_bits) - 1
        pairs = zip(layout.columns("lane"), plan.access.cvt.columns("lane"))
        lanes = tuple(source & offset | destination & ~offset for source, destination in pairs)
        layout = LinearLayout(tuple((dict(layout.ins) | {"lane": lanes}).items()), layout.outs)
        derivation = replace(plan.derivation, addr_layout=layout)
        return issues_of(lowering, replace(plan, derivation=derivation), reference)

    monkeypatch.setattr(accesses, "issues_of", wrong)
    (failure,) = failures(TR8)
    assert (failure.expected, failure.found) == ((0, 8), (0, 0))


def test_a_ring_stride_that_omits_the_padding(monkeypatch):
    def advanced(self, alu, ring, slots):
        return replace(self, advance_bytes=alu.mul(slots, ring.slot_elements * ring.element_bytes))

    monkeypatch.setattr(Reference, "advanced", advanced)
    found = failures(ROUND_TRIP)
    assert [failure.line for failure in found] == [STORE, LOAD]
    assert all(failure.notes[0].endswith("slot 1") for failure in found)
    assert "of the whole buffer, outside this view" in found[1].message


def test_a_forgotten_subslice_origin(monkeypatch):
    monkeypatch.setattr(Reference, "sliced", lambda self, alu, place: self)
    assert failures(dump("gemm_subslice_nt"))


def test_a_forgotten_frame_base(monkeypatch):
    helper = f"""
      tt.func private @g(%v: {ROWS}) -> {ROWS} attributes {{noinline = true}} {{
        %own = ttg.local_alloc %v : ({ROWS}) -> {TILE}
        %w = ttg.local_load %own : {TILE} -> {ROWS}
        tt.return %w : {ROWS}
      }}"""
    body = f"""
      %a = ttg.local_alloc : () -> {TILE}
      %u = tt.call @g(%x) : ({ROWS}) -> {ROWS}
      ttg.local_store %u, %a : {ROWS} -> {TILE}
      %y = ttg.local_load %a : {TILE} -> {ROWS}"""
    monkeypatch.setattr(Lowering, "in_frame", lambda self, offset_bytes: offset_bytes)
    found = failures(kernel(body, helpers=helper))
    assert [failure.code for failure in found] == ["verify-out-of-buffer"] * 2


def test_a_select_that_is_handed_the_wrong_buffer():
    def same_twice(select):
        select.operands[2] = select.operands[1]

    source = dump("picked_buffer_lives")
    kind = next(type(op) for op in gfxlds.parse(source).walk() if op.name == "arith.select")
    assert [failure.code for failure in after_mutating(source, kind, same_twice)] == [
        "verify-out-of-buffer"
    ]


def test_a_wrong_workgroup_term(monkeypatch):
    """A broadcast buffer read by a split tensor: only the second workgroup goes wrong."""
    rows = (
        "tensor<32x64xf16, #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], "
        "warpsPerCTA = [4, 1], order = [1, 0], CGALayout = [[1, 0]]}>>"
    )
    tile = (
        "!ttg.memdesc<32x64xf16, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, "
        "order = [1, 0], CGALayout = [[0, 0]]}>, #smem, mutable>"
    )
    body = f"%m = ttg.local_alloc : () -> {tile}\n%y = ttg.local_load %m : {tile} -> {rows}"
    text = kernel(body, rows).replace(ROWS, rows).replace('ctas" = 1', 'ctas" = 2')
    assert not failures(text)
    monkeypatch.setattr(Alu, "workgroup_id", lambda self: 0)
    (failure,) = failures(text)
    assert (failure.workgroup, failure.expected, failure.found) == (1, (16, 0), (0, 0))


def test_a_load_that_is_one_byte_off():
    (failure,) = after_mutating(ROUND_TRIP, ds.DsLoadOp, shifted(1))
    assert "expected byte 0 of element [0, 0], found byte 1 of element [0, 0]" in failure.message


def test_a_store_that_is_left_out():
    (failure,) = after_mutating(ROUND_TRIP, ds.DsStoreOp, Rewriter.erase_op, index=1)
    assert (failure.code, failure.register, failure.expected) == (
        "verify-missing-store",
        8,
        (16, 0),
    )


def far_store(first, _):
    return ds.STORES["ds_store_b8"].of(first.address, (first.address,), (32768,))


def with_extra_store(source, op_name, make):
    """The failures once `make` of an access's first two DS ops has been put before them."""

    def lower(module):
        lowered = lower_module(module)
        ops = next(ops for op, ops in lowered.ops_of.items() if op.name == op_name)
        first = next(op for op in ops if isinstance(op, ds.DsOp))
        extra = make(first, first.next_op)
        first.parent.insert_op_before(extra, first)
        ops.insert(ops.index(first), extra)
        return lowered

    return prove_module(decided(source), lower).failures


@pytest.mark.parametrize(
    ("source", "name"),
    [(ROUND_TRIP, "ttg.local_store"), (CONVERSION, "ttg.convert_layout")],
    ids=["ring", "convert"],
)
def test_a_store_that_leaves_the_buffer(source, name):
    (failure,) = with_extra_store(source, name, far_store)
    assert failure.code == "verify-out-of-buffer" and "byte 32768, outside" in failure.message


def test_a_wrong_store_that_a_right_one_then_covers():
    def misplaced(first, second):
        return type(first).of(first.address, tuple(second.data), first.offsets.numbers)

    (failure,) = with_extra_store(ROUND_TRIP, "ttg.local_store", misplaced)
    assert (failure.expected, failure.found) == ((0, 0), (16, 0))


def test_a_load_that_also_stores():
    (failure,) = with_extra_store(ROUND_TRIP, "ttg.local_load", far_store)
    assert failure.code == "verify-stray-store"


def test_a_store_that_is_lowered_to_nothing(monkeypatch):
    monkeypatch.setitem(RULES, ttg.LocalStoreOp, lambda lowering, op: True)
    assert [failure.code for failure in failures(ROUND_TRIP)] == ["verify-missing-code"]


def test_a_ring_indexed_by_another_value(monkeypatch):
    text = ROUND_TRIP.replace("%flag: i1", "%other: i32")
    monkeypatch.setattr(Lowering, "word", lambda self, value: value.block.args[2])
    assert [failure.code for failure in failures(text)] == ["verify-wrong-operand"] * 2


def test_tr4_with_two_source_lanes_swapped():
    """Each byte then gets a right low nibble and a wrong high one."""
    wrong = Exchange(4, (2, 1, 4, 16), (8,))
    with planted(GFX1250.by_mnemonic["ds_load_tr4_b64"], "exchange", wrong):
        found = failures(dump("fp4_repacked_load"))
    assert len(found) == 2 and all("nibble" in failure.message for failure in found)


def test_a_wait_that_is_left_out():
    (failure,) = after_mutating(ROUND_TRIP, ds.DsWaitOp, Rewriter.erase_op, index=-1)
    assert (failure.line, failure.code) == (LOAD, "ds-result-not-ready")


def test_a_barrier_that_is_left_out():
    (failure,) = after_mutating(CONVERSION, ds.BarrierOp, Rewriter.erase_op)
    assert failure.code == "verify-missing-barrier"


@pytest.mark.parametrize("kind", [bridge.ToTensorOp, bridge.FromTensorOp])
def test_registers_in_the_wrong_order(kind):
    def reverse(op):
        op.registers = NumbersAttr(op.registers.numbers[::-1])

    for source in (ROUND_TRIP, CONVERSION):
        assert [failure.code for failure in after_mutating(source, kind, reverse)] == [
            "verify-wrong-element"
        ]


def test_every_literal_of_the_address_arithmetic_matters():
    def flip(op):
        op.literals = NumbersAttr(tuple(n if n is None else n ^ 1 for n in op.literals.data))

    ops = [op for op in gfxlds.compile(ROUND_TRIP).module.walk() if isinstance(op, alu.AluOp)]
    with_literals = [index for index, op in enumerate(ops) if op.literals.numbers]
    assert len(with_literals) > 3
    assert all(after_mutating(ROUND_TRIP, alu.AluOp, flip, index) for index in with_literals)
