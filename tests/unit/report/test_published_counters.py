"""Hardware counters and traces of gfx950 and gfx942, against kernels of ours in the same layouts.

The layouts and the measurements are from ROCm/gfx950-gluon-tutorials. docs/evidence.md lists them.
"""

from collections import defaultdict

import numpy as np
import pytest

import gfxlds
from gfxlds.cost.model import bank_loads
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Mfma
from gfxlds.layout.shared import Padded, Swizzled
from gfxlds.target import GFX942, GFX950, GFX1250
from gfxlds.transfer.direct import coalesced_pointers
from tools.generators.accesses import memdesc_type
from tools.generators.registers import Launch, tensor_type

ISSUE_CYCLES = 8
"""The fewest cycles between two b128 reads of one wave. It is taken from the traces."""


def report_of(chip, warps, *tiles):
    """Return the report of a kernel that fills each (memdesc, layout) tile and reads it once."""
    arguments, lines = [], []
    for n, (memdesc, layout) in enumerate(tiles):
        shape, element = memdesc.shape, f"i{memdesc.element_bits}"
        tile, read = memdesc_type(memdesc, element), tensor_type(shape, element, layout)
        pointer = f"!tt.ptr<{element}>"
        lines.append(f"%m{n} = ttg.local_alloc : () -> {tile}")
        if chip is GFX950:
            run = (16 if memdesc.buffer_bytes > 4096 else 4) // memdesc.element_bytes
            source = tensor_type(shape, pointer, coalesced_pointers(memdesc, run, 64, warps))
            lines += [
                f"%t{n} = ttg.async_copy_global_to_local %in{n}, %m{n} "
                f"{{contiguity = {run} : i32}} : {source} -> {tile}",
                f"%g{n} = ttg.async_commit_group",
                f"%w{n} = ttg.async_wait {{num = 0 : i32}}",
            ]
        else:
            step = 1 if memdesc.encoding.order == (1, 0) else -1
            rows = (fields[::step] for fields in ((1, 8), (8, 8), (warps, 1)))
            source = tensor_type(shape, element, Blocked(*rows, memdesc.encoding.order))
            lines.append(f"ttg.local_store %in{n}, %m{n} : {source} -> {tile}")
        out = tensor_type(shape, pointer, layout)
        arguments += [f"%in{n}: {source}", f"%out{n}: {out}"]
        lines += [
            f"%v{n} = ttg.local_load %m{n} : {tile} -> {read}",
            f"tt.store %out{n}, %v{n} : {out}",
        ]
    body = "\n".join([f"tt.func public @f({', '.join(arguments)}) {{", *lines, "tt.return", "}"])
    report = gfxlds.analyze(Launch(warps, 1, chip).module(body))
    assert not report.has_errors
    return report


def priced(report):
    return list(report.analysed.kernel.priced.values())


def conflict_cycles(accesses):
    """Return the extra bank cycles of the accesses, as SQ_LDS_BANK_CONFLICT counts them."""
    return sum(
        access.slots[0].bank_cycles - access.conflict_free_bank_cycles for access in accesses
    )


def cycles_per_instruction(report):
    accesses = priced(report)
    issued = report.warps * sum(sum(access.instructions.values()) for access in accesses)
    return sum(access.slots[0].bank_cycles for access in accesses) / issued


def padded_operand(index, mfma, k_width, bits, depth, rows, padding):
    """Return a dot operand's padded memdesc and layout, with `rows` as the bases of its rows."""
    step = -1 if index else 1
    along_k = [(0, 1 << bit) for bit in range(depth.bit_length() - 1)]
    bases = tuple(basis[::step] for basis in along_k + [(row, 0) for row in rows])
    shape = (1 << len(rows), depth)[::step]
    return MemDesc(shape, bits, Padded(padding, bases, (), 2)), DotOperand(index, mfma, k_width)


def scales(index, mfma, rows):
    """Return the column-major memdesc and MFMA layout of the scales, one for each 32 of K."""
    edge, (warps_m, warps_n) = mfma.instr_shape[0], mfma.warps_per_cta
    down = [(1 << bit, 0) for bit in range(rows.bit_length() - 1)]
    across, in_lanes = [(0, 1), (0, 2), (0, 4)], edge.bit_length() - 1
    distinct = down[in_lanes : in_lanes + (warps_n if index else warps_m).bit_length() - 1]
    copies = [(0, 0)] * ((warps_m if index else warps_n).bit_length() - 1)
    registers = across[6 - in_lanes :] + down[in_lanes + len(distinct) :]
    lanes = down[:in_lanes] + across[: 6 - in_lanes]
    warps = distinct + copies if index else copies + distinct
    layout = Linear(tuple(registers), tuple(lanes), tuple(warps), ())
    return MemDesc((rows, 8), 8, Swizzled(1, 1, 1, (0, 1))), layout


def mxfp4_step(instr_shape, rows, pad):
    """Return the accesses of one K step of a 256x256x256 tile, with A and B each in two halves."""
    mfma = Mfma(4, (2, 4), instr_shape, True, (1, 1))
    tiles = [padded_operand(i, mfma, 16, 8, 128, rows, ((1024, pad),)) for i in (0, 0, 1, 1)]
    tiles += [scales(0, mfma, 128), scales(0, mfma, 128), scales(1, mfma, 256)]
    return priced(report_of(GFX950, 8, *tiles))


STEPS = (4096 // 256) ** 2 * (8192 // 256)
"""The K steps of all workgroups. The source gives no size, so this is its first benchmark's."""
BY_SIXTEENS, BY_PAIRS = (16, 32, 64, 1, 2, 4, 8), (1, 32, 64, 2, 4, 8, 16)


@pytest.mark.parametrize(
    ("rows", "pad", "modelled", "measured_millions"),
    [(BY_SIXTEENS, 32, 7_471_104, 7.47), (BY_PAIRS, 16, 1_179_648, 1.18)],
)
def test_gfx950_conflict_counter_of_an_mxfp4_gemm(rows, pad, modelled, measured_millions):
    counter = STEPS * conflict_cycles(mxfp4_step((32, 32, 64), rows, pad))
    assert counter == modelled
    assert round(counter / 1e6, 2) == measured_millions


def test_the_one_miss():
    """The source reports a counter of 0 for this kernel, while it discusses the tiles' reads."""
    accesses = mxfp4_step((16, 16, 128), BY_SIXTEENS, 32)
    assert conflict_cycles(accesses[:4]) == 0
    assert STEPS * conflict_cycles(accesses[4:]) == 655_360


@pytest.mark.parametrize(
    ("warps", "per_phase", "measured"),
    [((2, 2), 2, 13.33), ((2, 4), 2, 14.00), ((2, 2), 1, 8.00), ((2, 4), 1, 8.00)],
)
def test_gfx942_cycles_an_instruction_of_an_f16_gemm(warps, per_phase, measured):
    mfma = Mfma(3, warps, (16, 16, 16), True, (1, 1))
    tiles = [
        (MemDesc(shape, 16, Swizzled(8, per_phase, 8, order)), DotOperand(index, mfma, 8))
        for index, shape, order in ((0, (256, 64), (1, 0)), (1, (64, 256), (0, 1)))
    ]
    report = report_of(GFX942, warps[0] * warps[1], *tiles)
    assert round(cycles_per_instruction(report), 2) == measured


@pytest.mark.parametrize("warps", [1, 4])
@pytest.mark.parametrize(
    ("padding", "traced"),
    [
        *((((1024, pad),), {1: 8, 4: 32}) for pad in (16, 32, 64)),
        (((1024, 128),), {1: 16, 4: 64}),
        (((1024, 256),), {1: 32, 4: 128}),
        (((1024, 4),), {1: 64, 4: 256}),  # the model's cost of misalignment comes from these two
        (((1024, 16), (2048, 32)), {1: 8, 4: 16}),
    ],
)
def test_gfx950_traced_cycles_between_reads(warps, padding, traced):
    mfma = Mfma(4, (1, warps), (16, 16, 128), True, (1, 1))
    rows = (*BY_SIXTEENS, 128, 256)[: 8 if warps == 1 else 9]
    report = report_of(GFX950, warps, padded_operand(1, mfma, 32, 8, 128, rows, padding))
    assert max(warps * cycles_per_instruction(report), ISSUE_CYCLES) == traced[warps]


MFMA_16 = Mfma(4, (2, 2), (16, 16, 32), True, (1, 1))


@pytest.mark.parametrize(
    ("tile", "degree"),
    [
        ((MemDesc((256, 64), 16, Swizzled(1, 1, 1, (1, 0))), DotOperand(0, MFMA_16, 8)), 4),
        ((MemDesc((256, 64), 16, Swizzled(8, 2, 8, (1, 0))), DotOperand(0, MFMA_16, 8)), 1),
        (padded_operand(0, MFMA_16, 8, 16, 64, (*BY_SIXTEENS, 128), ((512, 16),)), 1),
    ],
    ids=["plain", "swizzled", "padded"],
)
def test_gfx950_traced_conflicts_of_an_f16_gemm(tile, degree):
    (read,) = priced(report_of(GFX950, 4, tile))
    assert read.instructions == {"ds_read_b128": 16}
    assert read.slots[0].bank_cycles == degree * read.conflict_free_bank_cycles


PAD_SWEEP = {16: 1.069, 32: 1, 48: 1.067, 64: 1.066, 80: 1.072, 96: 1.005, 112: 1.069, 128: 1.194}
PAD_SWEEP |= {144: 1.068, 160: 1.007}
"""A bf16 GEMM's time on an MI455X by the bytes after each 512 B row of B, from botaohu001's
MI455_Flydsl_kernel."""


def test_the_conflict_degrees_explain_the_times_of_a_padding_sweep():
    lanes = np.arange(32)
    instruction = GFX1250.by_mnemonic["ds_load_tr16_b128"]
    times = defaultdict(list)
    for pad, time in PAD_SWEEP.items():
        addresses = (lanes % 8 + 8 * (lanes // 16)) * (512 + pad) + 16 * (lanes // 8 % 2)
        times[bank_loads(addresses, instruction, instruction.banking, GFX1250).max()].append(time)
    assert sorted(times) == [1, 2, 4]
    assert max(times[1]) < 1.01 < 1.06 < min(times[2]) <= max(times[2]) < 1.08 < min(times[4])
