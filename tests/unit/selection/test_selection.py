"""Selection and addressing, on plain layouts."""

import pytest

from gfxlds.cost.model import price
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Wmma, register_layout
from gfxlds.layout.shared import Padded, Partitioned, SharedLinear, Swizzled
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import split_addresses, traffic_of
from gfxlds.selection.optimize import select_best
from gfxlds.selection.triton import select
from gfxlds.target import GFX1250

ROW_MAJOR, COLUMN_MAJOR = Swizzled(1, 1, 1, (1, 0)), Swizzled(1, 1, 1, (0, 1))
ROWS = Blocked((1, 8), (4, 8), (4, 1), (1, 0))
APART = View((0, 65536))


def operand_a(k=32, k_width=8):
    return DotOperand(0, Wmma(3, True, (), ((0, 1), (1, 0)), (16, 16, k)), k_width)


def padded(interval, pad, order=(0, 1), shape=(128, 64)):
    return Padded.in_order(((interval, pad),), order, shape)


def access(registers, shared, bits=16, shape=(128, 64), whole=(), direction="load"):
    memdesc = MemDesc(shape, bits, shared, whole)
    return Access.between(direction, register_layout(registers, shape), memdesc)


def issued(plan):
    return plan.count, plan.instruction.mnemonic


def reasons(plan):
    return {rejection.mnemonic: rejection.reason for rejection in plan.rejections}


def test_each_rejected_instruction_keeps_its_reason():
    plan = select(access(operand_a(), padded(1, 4)), GFX1250)
    assert issued(plan) == (128, "ds_load_u16")
    assert [*reasons(plan)] == ["ds_load_tr16_b128", "ds_load_b128", "ds_load_b64", "ds_load_b32"]
    assert "a pad after every 1 elements" in reasons(plan)["ds_load_tr16_b128"]
    assert "register=1 maps to [128" in reasons(plan)["ds_load_b32"]


def test_a_subslice_that_starts_inside_a_run_narrows_it():
    # Row 32 starts at an odd offset, so its subslice flips the lowest bit of every place.
    columns = [(0, 1 << bit) for bit in range(6)]
    rows = [(1 << bit, 0) for bit in range(5)]
    shared = SharedLinear((*columns, *rows, (32, 1)))
    plan = select(access(ROWS, shared, shape=(32, 64), whole=(64, 64)), GFX1250)
    assert issued(plan) == (16, "ds_load_u16")
    assert "subslice" in reasons(plan)["ds_load_b32"]


def test_a_workgroup_cannot_read_another_workgroups_share():
    split, copied = (Swizzled(1, 1, 1, (1, 0), cga) for cga in (((1, 0),), ((0, 0),)))
    registers = Blocked((1, 8), (4, 8), (4, 1), (1, 0), ((0, 1),))
    assert access(registers, copied).cvt.columns("block") == (32,)
    with pytest.raises(LayoutError, match="another workgroup"):
        access(registers, split)


def test_padding_costs_no_address_register_but_a_swizzle_does():
    def registers(shared):
        return len(split_addresses(select(access(operand_a(), shared), GFX1250)).registers)

    assert registers(padded(64, 8, (1, 0))) == 1
    assert registers(Swizzled(8, 2, 8, (1, 0))) == 4


def test_offsets_beyond_sixteen_bits_take_another_register():
    plan = select(access(ROWS, ROW_MAJOR, shape=(1024, 64)), GFX1250)
    addressing = split_addresses(plan)
    assert [register.extra_bytes for register in addressing.registers] == [0, 65536]
    assert max(offset for _, (offset,) in addressing.issues) == 65536 - 2048


@pytest.mark.parametrize("pad", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("base", [0, 8])
def test_alignment_is_judged_as_the_addresses_would_judge_it(pad, base):
    plan = select(access(operand_a(), padded(32, pad)), GFX1250)
    view = View((base,))
    assert plan.is_aligned(view) == (traffic_of(plan, view).addresses % 16 == 0).all()


def best(access, view=View()):  # noqa: B008
    return select_best(access, [view], GFX1250)


def test_optimize_loads_duplicated_registers_once():
    bytes_a = access(operand_a(128, 16), COLUMN_MAJOR, bits=8)
    assert issued(select(bytes_a, GFX1250)) == (32, "ds_load_tr8_b64")
    assert issued(best(bytes_a)) == (16, "ds_load_tr8_b64")


def test_optimize_transposes_although_a_low_register_picks_the_partition():
    lanes = tuple((1 << bit, 0) for bit in range(5))
    registers = Linear(((0, 8), (0, 1), (0, 2), (0, 4)), lanes, ())
    split = access(registers, Partitioned(2, 1, 1, COLUMN_MAJOR), shape=(32, 16))
    assert "picks the partition" in reasons(select(split, GFX1250))["ds_load_tr16_b128"]
    assert issued(best(split, APART)) == (2, "ds_load_tr16_b128")


def test_optimize_reorders_registers_under_padding():
    columns_first = Blocked((2, 8), (4, 8), (4, 1), (0, 1))
    load = access(columns_first, padded(64, 8, (1, 0)))
    assert issued(select(load, GFX1250)) == (64, "ds_load_u16")
    assert issued(best(load)) == (8, "ds_load_b128")


def test_optimize_pairs_addresses_at_no_cost_in_cycles():
    words = access(Blocked((1, 1), (1, 32), (4, 1), (1, 0)), ROW_MAJOR, bits=32, direction="store")
    plans = select(words, GFX1250), best(words)
    assert [*map(issued, plans)] == [(64, "ds_store_b32"), (32, "ds_store_2addr_b32")]
    assert len({price(traffic_of(plan, View()), GFX1250).cycles for plan in plans}) == 1


def test_optimize_refuses_a_misaligned_transposed_load():
    load = access(operand_a(), padded(32, 4))
    assert select(load, GFX1250).instruction.exchange
    plan = best(load)
    assert not plan.instruction.exchange
    assert "multiple of 16 bytes" in reasons(plan)["ds_load_tr16_b128"]


def test_an_operand_repeats_along_its_cta_layout_before_it_repeats_along_k():
    wmma = Wmma(3, True, ((1, 0),), ((0, 1), (0, 2)), (16, 16, 32))
    registers = register_layout(DotOperand(0, wmma, 8), (32, 128)).bases("register")
    assert registers[3:] == ((0, 16), (16, 0), (0, 32), (0, 64))


@pytest.mark.parametrize(
    ("columns", "expected"), [(32, (2, "ds_load_u8")), (256, (2, "ds_load_tr8_b64"))]
)
def test_a_block_larger_than_the_tensor_adds_no_registers(columns, expected):
    tall = Blocked((4, 1), (2, 16), (1, 1), (1, 0))
    assert issued(select(access(tall, ROW_MAJOR, bits=8, shape=(1, columns)), GFX1250)) == expected
