"""What gfxlds needs to know about a chip's LDS."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.target.floats import FloatRules
from gfxlds.target.isa import GFX12, Isa

Evidence = Literal["documented", "assumed"]
Direction = Literal["load", "store"]

_MAX_WORKGROUP_THREADS = 1024


@dataclass(frozen=True)
class Banking:
    """Which lanes of a warp are serviced together, and over how many banks."""

    groups: tuple[tuple[int, ...], ...]
    banks: int
    evidence: Evidence

    @staticmethod
    def consecutive(group_lanes: int, lanes: int, banks: int, evidence: Evidence) -> Banking:
        starts = range(0, lanes, group_lanes)
        return Banking(tuple(tuple(range(s, s + group_lanes)) for s in starts), banks, evidence)

    @staticmethod
    def spanned(steps: tuple[int, ...], lanes: int, banks: int, evidence: Evidence) -> Banking:
        """Two lanes share a group if their ids differ by an XOR of `steps`."""
        groups = {tuple(sorted(lane ^ each for each in gf2.images(steps))) for lane in range(lanes)}
        return Banking(tuple(sorted(groups)), banks, evidence)

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """The lowest lanes whose XORs make up the first group."""
        span = gf2.Span()
        return tuple(lane for lane in self.groups[0] if span.add(lane))


@dataclass(frozen=True)
class Exchange:
    """The fixed shuffle of a transposed load.

    Each source lane reads `elements` contiguous elements. A destination lane's low bits pick among
    them; its other bits, and those of its element number, pick the source lane.
    """

    element_bits: int
    element: tuple[int, ...]
    """The source lane for each bit of the destination's element number."""
    lane: tuple[int, ...]
    """The source lane for each high bit of the destination lane."""
    alignment_bytes: int | None = None
    """What it needs to work at all, where that is less than the width of its read."""

    @property
    def elements(self) -> int:
        return 1 << len(self.element)

    @cached_property
    def tile(self) -> LinearLayout:
        """The contiguous run that a load's layout must be divisible by."""
        return LinearLayout.identity(self.elements, "lane", "offset")

    @cached_property
    def full_tile(self) -> LinearLayout:
        """Destination (lane, register) -> (offset within a read, addr: the lane that read it)."""
        low = len(self.element)
        lanes = gf2.units(low) + tuple(source << low for source in self.lane)
        registers = tuple(source << low for source in self.element)
        outs = (("offset", low), ("addr", low + len(self.lane)))
        return LinearLayout((("lane", lanes), ("register", registers)), outs)

    @cached_property
    def inverse(self) -> LinearLayout:
        """(offset, addr) -> the (lane, register) that receives the element."""
        return self.full_tile.invert()


@dataclass(frozen=True)
class Instruction:
    """A DS load or store."""

    mnemonic: str
    direction: Direction
    bytes: int
    """What each lane moves, per address."""
    banking: Banking
    exchange: Exchange | None = None
    misaligned_banking: Banking | None = None
    """The lane groups, where they differ, when some address is not a multiple of `bytes`."""
    addresses: int = 1
    max_offset: int = 65535
    """The largest value of each `offset:` field."""
    offset_unit_bytes: int = 1
    """What one step of such a field is worth."""

    @property
    def dwords(self) -> int:
        """The VGPRs that hold its data, per address."""
        return (self.bytes + 3) // 4

    def run_elements(self, element_bits: int) -> int:
        """The elements at each address; 0 if it is too narrow for one."""
        return 8 * self.bytes // element_bits


@dataclass(frozen=True)
class MatrixInstruction:
    shape: tuple[int, int, int]
    """M, N and K."""
    kinds: tuple[str, ...]
    """What the wider operand may be: f16 (bf16 too), f8, f6, f4, i8, f32, xf32 or f64."""
    cycles: int
    """For which it holds one SIMD."""


@dataclass(frozen=True)
class TdmTiming:
    latency_cycles: int
    """AMD's rule of thumb."""
    advised_row_bytes: int
    most_in_flight: int
    """For one wave, as LLVM limits it."""


@dataclass(frozen=True)
class Target:
    """One chip."""

    name: str
    lanes: int
    banks: int
    bank_bytes: int
    partitions: int
    partition_bytes: int
    ports: int
    """Warp n uses port n mod `ports`: on gfx1250, that of its SIMD pair."""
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
    """Warp n runs on SIMD n mod `simds`."""
    mbarrier_mnemonics: tuple[tuple[str, str], ...] = ()
    """The instruction for each kind of mbarrier effect; none if the chip has no mbarriers."""

    infers_awaited_loads: bool = False
    """Whether Triton takes a load with a wait's token to be ordered after the copy."""

    marks_commits: bool = False
    """Whether LLVM counts for a wait, from a mark at each commit. Tokens then play no part."""

    matrix_instructions: tuple[MatrixInstruction, ...] = ()
    vgpr_block: int = 16
    """A wave's share of a SIMD's `vgprs` is a multiple of this."""
    vgpr_weights: tuple[tuple[str, float], ...] = ()
    """Fitted: the VGPRs for each live dword, by the kinds in `analysis/registers.py`."""
    unit: str = "WGP"
    """What holds one LDS."""
    units: int = 256
    peak_mhz: int = 2400
    hbm_bytes_per_cycle: float | None = None
    """For one `unit`, at the peak clock, with all of them streaming."""
    tdm: TdmTiming | None = None
    """None if the chip has no Tensor Data Mover."""
    async_copy: Literal["none", "per_lane", "direct"] = "none"
    """How the chip copies between global memory and LDS without passing through registers.

    Under `per_lane` each lane has an LDS address of its own. A `direct` load puts the bytes of
    lane l at one base + l * width.
    """
    direct_load_bytes: tuple[int, ...] = ()
    """The widths of a direct load, widest first."""
    store_bytes_per_cycle: int | None = None
    """For one port, where that is less than `port_bytes_per_cycle`."""
    mfma_version: int | None = None
    """None if its matrix instructions are WMMA."""
    triton_test: str | None = None
    """The function of `triton.language.target_info` that is true on this chip alone."""
    has_clusters: bool = True
    has_named_barriers: bool = True
    """Whether some of a workgroup's warps can meet without the rest, as in `warp_specialize`."""
    rotates_attention_pipelines: bool = False
    """Whether Triton puts a four-stage attention loop's wrap-around barrier at its top."""
    has_multicast: bool = True
    """Whether the workgroups of a cluster can share one read of global memory."""
    lacking_wmma_shapes: tuple[tuple[int, int, int], ...] = ()
    """The shapes that other steppings of the chip have, and Triton refuses for this one."""
    floats: FloatRules = field(default_factory=FloatRules)
    variant: str = ""
    """What follows `name` where Triton and LLVM name this stepping of the chip."""

    def __hash__(self) -> int:
        return hash(self.arch)

    @property
    def arch(self) -> str:
        """The name to give Triton, such as `gfx1250-strict`."""
        return self.name + self.variant

    @property
    def version(self) -> tuple[int, int]:
        """Major and minor: a name ends in one digit for the minor, and one for the stepping."""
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
        """The most bytes that one port moves in a cycle."""
        slower = self.store_bytes_per_cycle if direction == "store" else None
        return slower or self.port_bytes_per_cycle

    def warps_per_simd(self, warps: int) -> int:
        """How many of a workgroup's warps the busiest SIMD has."""
        return -(-warps // self.simds)

    def most_vgprs(self, warps: int) -> int:
        """What each wave of such a workgroup can have before it spills."""
        return self.vgprs // self.warps_per_simd(warps) // self.vgpr_block * self.vgpr_block

    def matrix_cycles(self, shape: tuple[int, ...], kind: str) -> int | None:
        found = (each for each in self.matrix_instructions if each.shape == shape)
        return next((each.cycles for each in found if kind in each.kinds), None)

    @cached_property
    def by_mnemonic(self) -> dict[str, Instruction]:
        return {instruction.mnemonic: instruction for instruction in self.instructions}

    def plain(self, direction: Direction) -> list[Instruction]:
        """The one-address instructions with no exchange, widest first."""
        return [
            each
            for each in self.instructions
            if each.direction == direction and each.addresses == 1 and not each.exchange
        ]

    def plain_of(self, direction: Direction, size_bytes: int) -> Instruction:
        return next(each for each in self.plain(direction) if each.bytes == size_bytes)

    def transposed(self, element_bits: int) -> Instruction | None:
        for instruction in self.instructions:
            if instruction.exchange and instruction.exchange.element_bits == element_bits:
                return instruction
        return None
