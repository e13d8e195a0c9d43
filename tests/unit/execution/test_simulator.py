"""The machine, on real bytes."""

import numpy as np
import pytest

import gfxlds
from gfxlds.dialects.common import num_ctas, num_warps
from gfxlds.dialects.gfx1250 import alu, bridge, ds
from gfxlds.dialects.gfx1250.dialect import PSEUDO_ISA
from gfxlds.execution.simulator.dispatch import execute, handler_of
from gfxlds.execution.simulator.dtypes import numpy_dtype
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.machine import Machine, Vgprs, WaitCounter
from gfxlds.target import GFX1250
from tests.proving import random_accesses

LANES = np.arange(32).reshape(1, 1, 32)
ANY_VGPR = alu.LaneIdOp.make().result


def filled(data, workgroups=1):
    machine = Machine(GFX1250, workgroups)
    cells = np.asarray(data).view(np.uint8).reshape(workgroups, -1, 1)
    machine.lds.write(np.arange(cells.shape[1])[None], cells)
    return machine


def load(machine, mnemonic, addresses, offsets=(0,)):
    warps = Machine(GFX1250).warps(1)
    (result,) = execute(machine, ds.LOADS[mnemonic].of(ANY_VGPR, offsets), [addresses], warps)
    execute(machine, ds.WAITS["dscnt"].of(0), [], warps)
    return result.read(result.cells.shape[-1])


def store(machine, mnemonic, addresses, *data, offsets=(0,)):
    op = ds.STORES[mnemonic].of(ANY_VGPR, (ANY_VGPR,) * len(data), offsets)
    execute(machine, op, [addresses, *data], Machine(GFX1250).warps(1))


def fault_of(action):
    with pytest.raises(Fault) as raised:
        action()
    return raised.value


def test_every_op_of_the_dialect_has_a_handler():
    assert [kind.name for kind in PSEUDO_ISA.operations if not handler_of(kind)] == []


@pytest.mark.parametrize(
    ("mnemonic", "sources", "expected"),
    [
        ("s_add_co_i32", (-1, 3), 2),
        ("s_mul_i32", (0x10001, 0x10001), 0x20001),
        ("s_lshl_b32", (3, 33), 6),
        ("s_lshr_b32", (-1, 28), 15),
        ("v_lshlrev_b32", (4, 3), 48),
        ("v_lshrrev_b32", (4, 48), 3),
        ("v_and_b32", (6, 3), 2),
        ("v_xor_b32", (6, 3), 5),
    ],
)
def test_arithmetic_is_unsigned_and_32_bits_wide(mnemonic, sources, expected):
    assert execute(
        Machine(GFX1250), alu.ALU[mnemonic].of(*sources), [], Machine(GFX1250).warps(1)
    ) == [expected]


def test_tr16_transposes_each_block_of_eight_lanes():
    matrix = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    found = load(filled(matrix), "ds_load_tr16_b128", LANES * 16).view(np.uint16)
    assert np.array_equal(found.reshape(4, 8, 8), matrix.transpose(0, 2, 1))


@pytest.mark.parametrize("mnemonic", ["ds_load_tr16_b128", "ds_load_tr8_b64", "ds_load_tr4_b64"])
def test_the_index_tables_agree_with_the_layouts_that_selection_uses(mnemonic):
    instruction = GFX1250.by_mnemonic[mnemonic]
    exchange = instruction.exchange
    data = np.random.default_rng(0).integers(0, 256, (32, instruction.bytes), np.uint8)
    found = load(filled(data), mnemonic, LANES * instruction.bytes)

    def elements(cells):
        return np.unpackbits(cells, bitorder="little").reshape(32, -1, exchange.element_bits)

    read, received = elements(data), elements(found)
    for lane, register in np.ndindex(32, exchange.elements):
        source = exchange.full_tile.apply(lane=lane, register=register)
        assert np.array_equal(received[lane, register], read[source["addr"], source["offset"]])


def test_only_a_transposed_load_needs_alignment():
    machine = filled(np.arange(1024, dtype=np.uint16))
    assert load(machine, "ds_load_b128", LANES * 18).view(np.uint16)[0, 0, 1, 0] == 9
    fault = fault_of(lambda: load(machine, "ds_load_tr16_b128", LANES * 24))
    assert (fault.code, fault.lane) == ("misaligned-transposed-load", 1)
    assert load(machine, "ds_load_tr8_b64", LANES * 12).view(np.uint8)[0, 0, 0, 1] == 6
    assert fault_of(lambda: load(machine, "ds_load_tr8_b64", LANES * 10)).lane == 1


@pytest.mark.parametrize(("suffix", "unit"), [("b32", 1), ("stride64_b32", 64)])
def test_two_address_forms_scale_their_offsets(suffix, unit):
    machine = filled(np.arange(4096, dtype=np.uint32))
    found = load(machine, f"ds_load_2addr_{suffix}", LANES * 4, (1, 40)).view(np.uint32)
    assert found[0, 0, 5].tolist() == [5 + unit, 5 + 40 * unit]
    store(machine, f"ds_store_2addr_{suffix}", LANES * 4, LANES, LANES + 100, offsets=(0, 40))
    assert machine.lds.cells.view(np.uint32)[0, [5, 5 + 40 * unit]].tolist() == [5, 105]


def test_a_narrow_store_leaves_its_neighbours_and_a_narrow_load_zero_extends():
    machine = filled(np.full(64, 0xFFFF, np.uint16))
    store(machine, "ds_store_b8", LANES * 4, 0x1234)
    assert Vgprs(load(machine, "ds_load_u16", LANES * 4)).read(4)[0, 0, 3].tolist() == [
        52,
        255,
        0,
        0,
    ]


def test_a_result_is_not_ready_until_a_wait_covers_it():
    machine, warps = filled(np.zeros(128, np.uint8)), Machine(GFX1250).warps(1)
    op = ds.LOADS["ds_load_b32"].of(ANY_VGPR, (0,))
    (first,), (second,) = (execute(machine, op, [LANES * 4], warps) for _ in range(2))
    assert fault_of(lambda: first.read(4)).code == "ds-result-not-ready"
    execute(machine, ds.WAITS["dscnt"].of(1), [], warps)
    assert not first.read(4).any()
    assert fault_of(lambda: second.read(4)).code == "ds-result-not-ready"


def test_a_counter_stalls_before_it_overflows():
    counter = WaitCounter(GFX1250.max_wait_count)
    for _ in range(100):
        counter.issue()
    assert counter.completed == 100 - 63


def test_bytes_are_never_written_at_first_and_again_once_reserved_or_reset():
    for forget in (
        lambda m: execute(m, bridge.ReserveOp.of(22, 1), [], Machine(GFX1250).warps(1)),
        Machine.reset,
    ):
        machine = filled(np.zeros(128, np.uint8))
        load(machine, "ds_load_b32", LANES * 4)
        forget(machine)
        assert (
            fault_of(lambda m=machine: load(m, "ds_load_b32", LANES * 4)).code
            == "lds-never-written"
        )
    fault = fault_of(lambda: load(filled(np.zeros(126, np.uint8)), "ds_load_b32", LANES * 4))
    assert fault.message == "lane 31 of warp 0 reads LDS byte 126, which was never written"


def test_the_last_byte_is_in_range_and_the_next_is_not():
    machine, end = Machine(GFX1250), GFX1250.lds_bytes
    store(machine, "ds_store_b32", end - 128 + LANES * 4, 1)
    fault = fault_of(lambda: store(machine, "ds_store_b32", end - 127 + LANES * 4, 1))
    assert (fault.code, fault.lane) == ("lds-out-of-range", 31)


def test_a_lane_of_a_store_is_turned_off_by_exec_and_not_by_its_address():
    machine = filled(np.zeros(32, np.uint8))
    op = ds.STORES["ds_store_b8"].of(ANY_VGPR, (ANY_VGPR,), (0,), ANY_VGPR)
    execute(machine, op, [LANES, 7, ~LANES & 1], machine.warps(1))
    assert machine.lds.cells[0, :4].tolist() == [7, 0, 7, 0]
    fault = fault_of(lambda: store(machine, "ds_store_b8", LANES | (LANES & 1) << 31, 7))
    assert (fault.code, fault.lane) == ("lds-out-of-range", 1)


def test_each_workgroup_has_its_own_lds():
    machine = filled(np.arange(64, dtype=np.uint8), workgroups=2)
    assert load(machine, "ds_load_u8", LANES)[:, 0, 3, 0].tolist() == [3, 35]


def test_whole_tensors_come_back_from_lds_unchanged():
    compared = 0
    for seed, text in random_accesses(40):
        module = gfxlds.compile(text, optimize=True).module
        if num_ctas(module) > 1:  # a workgroup may then load what only another one stored
            continue
        body = module.body.block.first_op.regions[0].block
        tensor, _, slot = body.args
        dtype, shape = numpy_dtype(tensor.type), tensor.type.get_shape()
        noise = np.random.default_rng(seed).bytes(dtype.itemsize * int(np.prod(shape)))
        values = {tensor: np.frombuffer(noise, dtype).reshape(shape), slot: np.int32(0)}
        machine, warps = Machine(GFX1250), Machine(GFX1250).warps(num_warps(module))
        for op in body.ops:
            if handler_of(type(op)):
                operands = [values[operand] for operand in op.operands]
                values.update(zip(op.results, execute(machine, op, operands, warps)))
            elif op.name == "tt.store":
                assert values[op.operands[1]].tobytes() == noise
                compared += 1
    assert compared > 30
