"""The `Target` records of the AMD Instinct MI450 (gfx1250).

The numbers come from published documents, unless marked as assumed. docs/hardware.md has the
sources.
"""

from gfxlds.support.structs import replace
from gfxlds.target.record import (
    Banking,
    Direction,
    Evidence,
    Exchange,
    FloatRules,
    Instruction,
    MatrixInstruction,
    Target,
    TdmTiming,
    VectorUnit,
)


def _groups_of(lanes: int, evidence: Evidence) -> Banking:
    return Banking.consecutive(lanes, lanes=32, banks=64, evidence=evidence)


_WHOLE, _HALVES = _groups_of(32, "documented"), _groups_of(16, "documented")
_WHOLE_ASSUMED, _HALVES_ASSUMED = _groups_of(32, "assumed"), _groups_of(16, "assumed")
_DIRECTIONS: tuple[Direction, ...] = ("load", "store")

GFX1250 = Target(
    name="gfx1250",
    async_copy="per_lane",
    triton_test="is_hip_gfx1250",
    lanes=32,
    banks=64,
    bank_bytes=4,
    partitions=5,
    partition_bytes=64 * 1024,
    ports=2,
    port_bytes_per_cycle=256,
    allocation_block_bytes=2048,
    max_workgroups=32,
    max_warps=64,
    max_wait_count=63,
    vgprs=1024,
    cache_line_bytes=128,
    hbm_bytes_per_cycle=23.3e12 / 256 / 2400e6,  # the MI455X
    vgpr_weights=(
        ("accumulator", 0.86),
        ("operand", 0.83),
        ("converted", 1.33),
        ("loaded", 1.02),
        ("computed", 1.22),
        ("index", 1.26),
        ("address", 1.15),
        ("mask", 1.04),
        ("most operands", 192),
        ("base", 18.93),
    ),
    floats=FloatRules(infinity_saturates_in=(), clamped_by_mode=("f16", "bf16")),
    vector_unit=VectorUnit(  # the slow rates are assumed from the latencies in LLVM's model
        cycles=1,
        transcendental_cycles=2,
        integer_multiply_cycles=4,
        f64_cycles=32,
        computes_in_bf16=True,
        has_tanh=True,
    ),
    tdm=TdmTiming(latency_cycles=1000, advised_row_bytes=256, most_in_flight=11),
    matrix_instructions=(  # from LLVM's scheduling model, for the B0 stepping
        MatrixInstruction((16, 16, 32), ("f16",), 8),
        MatrixInstruction((16, 16, 64), ("f8",), 4),
        MatrixInstruction((16, 16, 128), ("f8", "f6"), 8),
        MatrixInstruction((16, 16, 128), ("f4",), 4),
        MatrixInstruction((32, 16, 128), ("f4",), 8),
        MatrixInstruction((16, 16, 64), ("i8",), 16),
        MatrixInstruction((16, 16, 4), ("f32", "xf32"), 16),
    ),
    mbarrier_mnemonics=(
        ("init", "ds_store_b64"),
        ("poll", "ds_load_b64"),
        ("arrive", "ds_atomic_barrier_arrive_rtn_b64"),
        ("signal", "ds_atomic_async_barrier_arrive_b64"),
    ),
    instructions=(
        Instruction("ds_load_b128", "load", 16, _HALVES),
        Instruction("ds_load_b64", "load", 8, _WHOLE_ASSUMED),
        Instruction("ds_load_b32", "load", 4, _WHOLE),
        Instruction("ds_load_u16", "load", 2, _WHOLE_ASSUMED),
        Instruction("ds_load_u8", "load", 1, _WHOLE_ASSUMED),
        Instruction("ds_store_b128", "store", 16, _HALVES_ASSUMED),
        Instruction("ds_store_b64", "store", 8, _WHOLE_ASSUMED),
        Instruction("ds_store_b32", "store", 4, _WHOLE_ASSUMED),
        Instruction("ds_store_b16", "store", 2, _WHOLE_ASSUMED),
        Instruction("ds_store_b8", "store", 1, _WHOLE_ASSUMED),
        Instruction("ds_load_tr16_b128", "load", 16, _HALVES, Exchange(16, (1, 2, 4), (8, 16))),
        Instruction(
            "ds_load_tr8_b64", "load", 8, _WHOLE, Exchange(8, (1, 2, 8), (4, 16), 4), _HALVES
        ),
        Instruction(
            "ds_load_tr4_b64", "load", 8, _WHOLE, Exchange(4, (1, 2, 4, 16), (8,), 4), _HALVES
        ),
        *(
            Instruction(
                f"ds_{direction}_2addr{suffix}_b{8 * size}",
                direction,
                size,
                _WHOLE_ASSUMED,
                addresses=2,
                max_offset=255,
                offset_unit_bytes=size * stride,
            )
            for direction in _DIRECTIONS
            for size in (4, 8)
            for stride, suffix in ((1, ""), (64, "_stride64"))
        ),
    ),
)

GFX1250_STRICT = replace(
    GFX1250,
    variant="-strict",
    has_multicast=False,
    lacking_wmma_shapes=((16, 16, 32), (16, 16, 64), (16, 16, 128), (32, 16, 128)),
    floats=replace(GFX1250.floats, widens_ocp_in_software=True),
)
"""The A0 stepping of gfx1250, which has the same LDS but lacks some instructions."""
