"""The records that describe a chip. docs/hardware.md has the sources of their values."""

from __future__ import annotations

from functools import cache, cached_property
from math import inf
from typing import Literal

from msgspec import Struct, field

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.support.structs import replace
from gfxlds.target.releases import NEWEST, Release

Evidence = Literal["documented", "assumed"]
Direction = Literal["load", "store"]

OCP_FP8 = ("f8E4M3FN", "f8E5M2")
FNUZ_FP8 = ("f8E4M3FNUZ", "f8E5M2FNUZ")
_MAX_WORKGROUP_THREADS = 1024


class Isa(Struct, frozen=True, kw_only=True):
    """The mnemonics, counters and register limits that a family of chips shares."""

    vector_add: str
    scalar_add: str
    ds_counter: str
    copy_counter: str
    """The name of the wait counter of asynchronous copies."""
    exchange_verb: str
    compare_and_swap: str
    """The mnemonic used in a retry loop for atomics that have no instruction of their own."""
    sgprs: int
    vgprs: int
    """The number of VGPRs that any instruction can name, which excludes AGPRs."""
    has_long_literals: bool
    """Whether a 64-bit vector instruction, such as a multiplication, can take any constant."""
    has_split_barrier: bool
    has_warp_id: bool
    """Whether a register holds the warp id. If not, it is computed from a thread id."""


GFX12 = Isa(
    vector_add="v_add_nc_u32",
    scalar_add="s_add_co_i32",
    ds_counter="dscnt",
    copy_counter="asynccnt",
    exchange_verb="storexchg",
    compare_and_swap="ds_cmpstore_rtn_b32",
    sgprs=106,
    vgprs=1024,
    has_long_literals=True,
    has_split_barrier=True,
    has_warp_id=True,
)

GFX9 = Isa(
    vector_add="v_add_u32",
    scalar_add="s_add_i32",
    ds_counter="lgkmcnt",
    copy_counter="vmcnt",
    exchange_verb="wrxchg",
    compare_and_swap="ds_cmpst_rtn_b32",
    sgprs=102,
    vgprs=256,
    has_long_literals=False,
    has_split_barrier=False,
    has_warp_id=False,
)


class FloatRules(Struct, frozen=True):
    """How a chip converts to and from 8-bit and 16-bit floats. Types use their MLIR names."""

    infinity_saturates_in: tuple[str, ...] = ()
    """The fp8 types in which infinity becomes the largest number. In the others it becomes NaN."""
    clamped_by_mode: tuple[str, ...] = ("f16",)
    """The 16-bit types whose overflows saturate while the mode bit FP16_OVFL is set."""
    narrows_ocp_in_software: bool = False
    """Whether Triton converts to the OCP fp8 types in software, not with an instruction.

    That code turns an f16 value strictly between 464 and 480 into NaN in e4m3.
    """
    widens_ocp_in_software: bool = False
    """Whether Triton converts the OCP fp8 types to bf16 in software, not with an instruction.

    That code turns NaN and infinity into finite numbers.
    """


class Banking(Struct, frozen=True, dict=True):
    """How LDS serves an instruction: the groups of lanes served at once, and the bank count."""

    groups: tuple[tuple[int, ...], ...]
    banks: int
    evidence: Evidence

    @staticmethod
    def consecutive(group_lanes: int, lanes: int, banks: int, evidence: Evidence) -> Banking:
        starts = range(0, lanes, group_lanes)
        groups = tuple(tuple(range(start, start + group_lanes)) for start in starts)
        return Banking(groups, banks, evidence)

    @staticmethod
    def spanned(steps: tuple[int, ...], lanes: int, banks: int, evidence: Evidence) -> Banking:
        """Return a `Banking` whose groups of lanes, served together, are spanned by `steps`.

        Two lanes are in one group if the XOR of their ids is the XOR of some subset of `steps`.
        """
        groups = {tuple(sorted(lane ^ step for step in gf2.images(steps))) for lane in range(lanes)}
        return Banking(tuple(sorted(groups)), banks, evidence)

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """A GF(2) basis of the lane ids in the first group of lanes that are served together.

        The lowest possible ids are chosen.
        """
        span = gf2.Span()
        return tuple(lane for lane in self.groups[0] if span.add(lane))


class Exchange(Struct, frozen=True, dict=True):
    """The fixed pattern in which a transposed load exchanges data between lanes.

    Each source lane reads `elements` contiguous elements from LDS. The low bits of a destination
    lane's id select which of those elements it receives. Its other bits, and the index of the
    element in the destination lane, select the source lane.
    """

    element_bits: int
    element: tuple[int, ...]
    """The source lane of each of the elements 1, 2, 4, ... that lane 0 receives.

    In a transposed load, a source lane reads data from LDS and passes it to other lanes. The source
    lanes of the other elements are XORs of these.
    """
    lane: tuple[int, ...]
    """For each high bit of a receiving lane's id, what it XORs into the source lane's id.

    The source lane is the one that read the data from LDS. The high bits are all but the lowest
    log2(`elements`).
    """
    alignment_bytes: int | None = None
    """The address alignment without which this transposed load does not work.

    It is None if addresses must be aligned to the full width that each lane reads.
    """

    @property
    def elements(self) -> int:
        return 1 << len(self.element)

    @cached_property
    def tile(self) -> LinearLayout:
        """The layout that maps `elements` consecutive lanes to consecutive LDS offsets.

        An access can use this transposed load only if its layout is left-divisible by this tile.
        """
        return LinearLayout.identity(self.elements, "lane", "offset")

    @cached_property
    def full_tile(self) -> LinearLayout:
        """The layout that says where a transposed load takes each delivered element from.

        It maps the receiving (lane, register) to (offset, addr). `addr` is the lane that read the
        element from LDS, and `offset` is its index among the contiguous elements which that lane
        read.
        """
        low = len(self.element)
        lanes = gf2.units(low) + tuple(source << low for source in self.lane)
        registers = tuple(source << low for source in self.element)
        outs = (("offset", low), ("addr", low + len(self.lane)))
        return LinearLayout((("lane", lanes), ("register", registers)), outs)

    @cached_property
    def inverse(self) -> LinearLayout:
        """The map that says where a transposed load delivers each element that it reads.

        Its inputs are the element's index among those that one lane reads from LDS, and that lane's
        id. Its outputs are the receiving lane and register.
        """
        return self.full_tile.invert()


class Instruction(Struct, frozen=True):
    """A DS load or store."""

    mnemonic: str
    direction: Direction
    bytes: int
    """The bytes that each lane moves for each address."""
    banking: Banking
    exchange: Exchange | None = None
    misaligned_banking: Banking | None = None
    """The lane groups and banks that apply when an address is not a multiple of `bytes`.

    It is None if `banking` applies then too.
    """
    addresses: int = 1
    max_offset: int = 65535
    """The largest value of each `offset:` field."""
    offset_unit_bytes: int = 1
    """The bytes that one unit of an `offset:` field stands for."""

    @property
    def dwords(self) -> int:
        """The number of VGPRs that hold the data of each address."""
        return (self.bytes + 3) // 4

    def run_elements(self, element_bits: int) -> int:
        """Return how many elements are moved at each address, or 0 if not even one fits."""
        return 8 * self.bytes // element_bits


class MatrixInstruction(Struct, frozen=True):
    """A WMMA or MFMA instruction of shape (M, N, K), which occupies a SIMD for `cycles`."""

    shape: tuple[int, int, int]
    kinds: tuple[str, ...]
    """The types that the wider operand may have: f16 (or bf16), f8, f6, f4, i8, f32, xf32, f64."""
    cycles: int


class VectorUnit(Struct, frozen=True, kw_only=True):
    """What a SIMD's vector unit can do, and how long one wave's instruction holds it."""

    cycles: int = 1
    """The cycles of an ordinary instruction. A packed or dual-issue instruction counts once."""
    transcendental_cycles: int = 4
    integer_multiply_cycles: int = 4
    f64_cycles: int = 4
    rounds_to_bf16: bool = True
    """Whether an instruction rounds f32 to bf16. If not, Triton does it with integer arithmetic."""
    computes_in_bf16: bool = False
    native_fp8: tuple[str, ...] = OCP_FP8
    """The fp8 types that instructions convert. Triton converts the others in software."""
    has_scaled_conversions: bool = True
    """Whether instructions convert fp4 and fp8 to wider floats and apply a scale."""
    has_tanh: bool = False
    swaps_rows: bool = True
    """Whether lanes in different rows of 16 can exchange values without `ds_bpermute`."""


class TdmTiming(Struct, frozen=True):
    """The timing and limits of the Tensor Data Mover."""

    latency_cycles: int
    """The latency of a copy, by AMD's rule of thumb."""
    advised_row_bytes: int
    most_in_flight: int
    """The most tensor instructions that LLVM lets one wave have in flight."""


class Target(Struct, frozen=True, dict=True):
    """A chip: its LDS, its registers, its instructions, and how Triton treats it."""

    name: str
    lanes: int
    banks: int
    bank_bytes: int
    partitions: int
    partition_bytes: int
    ports: int
    """The number of ports through which warps access LDS.

    Warp n uses port n mod `ports`. On gfx1250, each pair of SIMDs shares one port.
    """
    port_bytes_per_cycle: int
    allocation_block_bytes: int
    max_workgroups: int
    max_warps: int
    max_wait_count: int
    vgprs: int
    cache_line_bytes: int
    instructions: tuple[Instruction, ...]
    isa: Isa = GFX12
    simds: int = 4
    """The number of SIMDs that share one LDS. Warp n runs on SIMD n mod `simds`."""
    mbarrier_mnemonics: tuple[tuple[str, str], ...] = ()
    """The instruction for each kind of mbarrier effect. Empty if the chip has no mbarriers."""
    infers_awaited_loads: bool = False
    """Whether Triton treats a `local_load` with an async wait's token as synchronised.

    It then assumes that the load needs no barrier against the async copies.
    """
    has_async_marks: bool = False
    """Whether LLVM can compute the instruction counts of async waits from marked commit groups."""
    matrix_instructions: tuple[MatrixInstruction, ...] = ()
    vgpr_block: int = 16
    """The granularity in which a SIMD's VGPRs are given to a wave."""
    vgpr_weights: tuple[tuple[str, float], ...] = ()
    """The fitted coefficients with which `performance/registers.py` estimates VGPR use.

    For each kind of tensor, the coefficient is the VGPRs needed for each live dword.
    """
    unit: str = "WGP"
    """The name of the hardware unit that has one LDS: WGP or CU."""
    units: int = 256
    peak_mhz: int = 2400
    hbm_bytes_per_cycle: float = inf
    """The HBM bandwidth of one WGP or CU at the peak clock, when all of them share it."""
    tdm: TdmTiming | None = None
    """The timing of the Tensor Data Mover, or None if the chip has none."""
    async_copy: Literal["none", "per_lane", "direct"] = "none"
    """How the chip copies between global memory and LDS without passing through registers.

    Under `per_lane` each lane has an LDS address of its own. A `direct` load puts the bytes of
    lane l at one base + l * width.
    """
    direct_load_bytes: tuple[int, ...] = ()
    """The bytes per lane that a direct global-to-LDS load can move, widest first."""
    store_bytes_per_cycle: int | None = None
    """The rate of one port for stores, if it is less than `port_bytes_per_cycle`."""
    mfma_version: int | None = None
    """The version of the chip's MFMA instructions, or None if it has WMMA."""
    triton_test: str | None = None
    """The function of `triton.language.target_info` that is true on this chip alone."""
    has_clusters: bool = True
    has_named_barriers: bool = True
    """Whether a barrier can synchronise a subset of the warps, as `warp_specialize` needs."""
    barriers_order_global_stores: bool = False
    """Whether any workgroup barrier makes a warp's global stores visible to the other warps.

    If not, the warp must first wait for its stores. Observed in Triton 3.9.0's assembly: its
    fence over global memory is such a wait on gfx1250, and no instruction on gfx942 and gfx950.
    That a barrier without this fence is then as good is assumed.
    """
    rotates_attention_pipelines: bool = False
    """Whether Triton moves the barrier between iterations to the top of an attention loop.

    This applies to warp-pipelined loops with four stages of alternating priority.
    """
    has_multicast: bool = True
    """Whether the workgroups of a cluster can share one read of global memory."""
    lacking_wmma_shapes: tuple[tuple[int, int, int], ...] = ()
    """The WMMA shapes that other steppings of the chip have, and Triton refuses for this one."""
    floats: FloatRules = field(default_factory=FloatRules)
    variant: str = ""
    """The suffix of `name` by which Triton and LLVM know this stepping, such as `-strict`."""
    vector_unit: VectorUnit = field(default_factory=VectorUnit)
    triton: Release = NEWEST
    """The release of Triton that compiles for the chip."""

    def __hash__(self) -> int:
        return hash((self.arch, self.triton))

    def under(self, release: Release) -> Target:
        """Return this chip as another release of Triton treats it."""
        return self if release is self.triton else _under(self, release)

    @property
    def marks_commits(self) -> bool:
        """Whether LLVM, not Triton, computes the instruction counts of async waits.

        Triton then emits a marker for each commit group, and a wait's token operands are ignored.
        """
        return self.has_async_marks and self.triton.marks_commits

    @property
    def arch(self) -> str:
        """The name to give Triton, such as `gfx1250-strict`."""
        return self.name + self.variant

    @property
    def version(self) -> tuple[int, int]:
        """The major and minor version in the chip's name, such as (12, 5) for gfx1250."""
        return int(self.name[3:-2]), int(self.name[-2], 16)

    @property
    def lds_bytes(self) -> int:
        return self.partitions * self.partition_bytes

    @property
    def bytes_per_cycle(self) -> int:
        return self.ports * self.port_bytes_per_cycle

    @property
    def max_workgroup_warps(self) -> int:
        return _MAX_WORKGROUP_THREADS // self.lanes

    def port_rate(self, direction: Direction) -> int:
        """Return the most bytes that one LDS port moves in a cycle."""
        slower = self.store_bytes_per_cycle if direction == "store" else None
        return slower or self.port_bytes_per_cycle

    def warps_per_simd(self, warps: int) -> int:
        """Return how many of a workgroup's warps the busiest SIMD has."""
        return -(-warps // self.simds)

    def most_vgprs(self, warps: int) -> int:
        """Return the VGPRs that each wave can have without spilling, in a workgroup of `warps`."""
        return self.vgprs // self.warps_per_simd(warps) // self.vgpr_block * self.vgpr_block

    def matrix_cycles(self, shape: tuple[int, ...], kind: str) -> int | None:
        """Return the cycles of the matrix instruction for a shape and operand kind, if listed."""
        for instruction in self.matrix_instructions:
            if instruction.shape == shape and kind in instruction.kinds:
                return instruction.cycles
        return None

    @cached_property
    def by_mnemonic(self) -> dict[str, Instruction]:
        return {instruction.mnemonic: instruction for instruction in self.instructions}

    def plain(self, direction: Direction) -> list[Instruction]:
        """Return the DS instructions that take one address and do not transpose, widest first."""
        return [
            ds
            for ds in self.instructions
            if ds.direction == direction and ds.addresses == 1 and not ds.exchange
        ]

    def plain_of(self, direction: Direction, size_bytes: int) -> Instruction:
        return next(ds for ds in self.plain(direction) if ds.bytes == size_bytes)

    def transposed(self, element_bits: int) -> Instruction | None:
        for instruction in self.instructions:
            if instruction.exchange and instruction.exchange.element_bits == element_bits:
                return instruction
        return None


@cache
def _under(target: Target, release: Release) -> Target:
    return replace(target, triton=release)
