"""AMD Instinct MI355X (gfx950) and MI300X (gfx942). docs/hardware.md has the sources."""

from gfxlds.support.structs import replace
from gfxlds.target.gfx1250 import GFX1250
from gfxlds.target.record import (
    FNUZ_FP8,
    GFX9,
    OCP_FP8,
    Banking,
    Direction,
    Evidence,
    Exchange,
    FloatRules,
    Instruction,
    MatrixInstruction,
    Target,
    VectorUnit,
)

_LANES = 64


def _groups_of(lanes: int, banks: int, evidence: Evidence) -> Banking:
    return Banking.consecutive(lanes, _LANES, banks, evidence)


_OCTETS = Banking.spanned((1, 2, 20), _LANES, 32, "documented")
_SIXTEENS = Banking.spanned((1, 2, 12, 20), _LANES, 64, "documented")
_HALVES, _HALVES_ASSUMED = _groups_of(32, 32, "documented"), _groups_of(32, 32, "assumed")
_QUARTERS, _QUARTERS_ASSUMED = _groups_of(16, 32, "documented"), _groups_of(16, 32, "assumed")
_WIDE_HALVES = _groups_of(32, 64, "documented")
_LANE_BY_LANE = _groups_of(1, 32, "assumed")
"""The bank model assumed for all misaligned accesses: LDS serves one lane at a time.

It is inferred from a misaligned `ds_read_b128` taking 64 cycles on gfx950.
"""


def _single(
    mnemonic: str, size: int, banking: Banking, exchange: Exchange | None = None
) -> Instruction:
    direction: Direction = "load" if "read" in mnemonic else "store"
    return Instruction(mnemonic, direction, size, banking, exchange, _LANE_BY_LANE)


def _paired(verb: str, size: int, banking: Banking) -> tuple[Instruction, ...]:
    return tuple(
        replace(
            _single(f"ds_{verb}2{suffix}_b{8 * size}", size, banking),
            addresses=2,
            max_offset=255,
            offset_unit_bytes=size * stride,
        )
        for stride, suffix in ((1, ""), (64, "st64"))
    )


_PAIRS = (
    *_paired("read", 4, _HALVES_ASSUMED),
    *_paired("read", 8, _QUARTERS),
    *_paired("write", 4, _HALVES_ASSUMED),
    *_paired("write", 8, _QUARTERS_ASSUMED),
)


def _mfma(kinds: tuple[str, ...], depth: int, cycles: int) -> tuple[MatrixInstruction, ...]:
    """Return a 16x16 MFMA and its 32x32 form, which has half the K and takes twice as long."""
    return (
        MatrixInstruction((16, 16, depth), kinds, cycles),
        MatrixInstruction((32, 32, depth // 2), kinds, 2 * cycles),
    )


_MFMA = (
    *_mfma(("f16",), 16, 16),
    *_mfma(("f8", "i8"), 32, 16),
    *_mfma(("f32",), 4, 32),
    *(  # 16 blocks of 4x4, side by side
        MatrixInstruction((*tile, depth), kinds, 8)
        for tile in ((4, 64), (64, 4))
        for kinds, depth in ((("f16", "i8"), 4), (("f32",), 1))
    ),
)

GFX942 = Target(
    name="gfx942",
    unit="CU",
    isa=GFX9,
    lanes=_LANES,
    banks=32,
    bank_bytes=4,
    partitions=1,
    partition_bytes=64 * 1024,
    ports=1,
    port_bytes_per_cycle=128,
    allocation_block_bytes=512,
    max_workgroups=16,
    max_warps=32,
    max_wait_count=63,
    vgprs=512,
    vgpr_block=8,
    vgpr_weights=GFX1250.vgpr_weights,  # a fit of their own did no better
    cache_line_bytes=128,
    units=304,
    peak_mhz=2100,
    hbm_bytes_per_cycle=5.3e12 / 304 / 2100e6,  # the MI300X
    infers_awaited_loads=True,
    has_async_marks=True,
    has_clusters=False,
    has_multicast=False,
    has_named_barriers=False,
    barriers_order_global_stores=True,
    async_copy="direct",
    direct_load_bytes=(4,),
    mfma_version=3,
    triton_test="is_hip_cdna3",
    floats=FloatRules(
        infinity_saturates_in=(*OCP_FP8, *FNUZ_FP8),
        narrows_ocp_in_software=True,
        widens_ocp_in_software=True,
    ),
    vector_unit=VectorUnit(  # from LLVM's scheduling model
        cycles=4,
        transcendental_cycles=16,
        integer_multiply_cycles=4,
        f64_cycles=4,
        rounds_to_bf16=False,
        native_fp8=FNUZ_FP8,
        has_scaled_conversions=False,
        swaps_rows=False,
    ),
    matrix_instructions=(*_MFMA, *_mfma(("xf32",), 8, 16), *_mfma(("f64",), 4, 32)[:1]),
    instructions=(
        _single("ds_read_b128", 16, _OCTETS),
        _single("ds_read_b64", 8, _QUARTERS),
        _single("ds_read_b32", 4, _HALVES),
        _single("ds_read_u16", 2, _HALVES_ASSUMED),
        _single("ds_read_u8", 1, _HALVES_ASSUMED),
        _single("ds_write_b128", 16, _groups_of(8, 32, "documented")),
        _single("ds_write_b64", 8, _QUARTERS_ASSUMED),
        _single("ds_write_b32", 4, _HALVES),
        _single("ds_write_b16", 2, _HALVES_ASSUMED),
        _single("ds_write_b8", 1, _HALVES_ASSUMED),
        *_PAIRS,
    ),
)

GFX950 = replace(
    GFX942,
    name="gfx950",
    banks=64,
    partition_bytes=160 * 1024,
    port_bytes_per_cycle=256,
    store_bytes_per_cycle=128,
    allocation_block_bytes=1280,
    units=256,
    peak_mhz=2400,
    hbm_bytes_per_cycle=8e12 / 256 / 2400e6,  # the MI355X
    direct_load_bytes=(16, 4),
    mfma_version=4,
    triton_test="is_hip_cdna4",
    floats=FloatRules(infinity_saturates_in=OCP_FP8),
    rotates_attention_pipelines=True,
    vector_unit=VectorUnit(
        cycles=4, transcendental_cycles=8, integer_multiply_cycles=4, f64_cycles=4
    ),
    matrix_instructions=(
        *_MFMA,
        *_mfma(("f16",), 32, 16),
        *_mfma(("i8",), 64, 16),
        *_mfma(("f8",), 128, 32),
        *_mfma(("f6", "f4"), 128, 16),
        *_mfma(("f64",), 4, 64)[:1],
    ),
    # Only the wide reads see all 64 banks.
    instructions=(
        _single("ds_read_b128", 16, _SIXTEENS),
        _single("ds_read_b64", 8, _WIDE_HALVES),
        _single("ds_read_b32", 4, _HALVES_ASSUMED),  # one measurement finds 64 lanes on 64 banks
        _single("ds_read_u16", 2, _HALVES),
        _single("ds_read_u8", 1, _HALVES),
        _single("ds_write_b128", 16, _groups_of(8, 32, "documented")),
        _single("ds_write_b64", 8, _QUARTERS),
        _single("ds_write_b32", 4, _HALVES),
        _single("ds_write_b16", 2, _HALVES),
        _single("ds_write_b8", 1, _HALVES),
        _single("ds_read_b64_tr_b16", 8, _WIDE_HALVES, Exchange(16, (4, 8), (1, 2, 16, 32))),
        _single("ds_read_b64_tr_b8", 8, _WIDE_HALVES, Exchange(8, (2, 4, 8), (1, 16, 32))),
        _single("ds_read_b64_tr_b4", 8, _WIDE_HALVES, Exchange(4, (1, 2, 4, 8), (16, 32))),
        *_PAIRS,
    ),
)
