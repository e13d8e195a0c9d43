"""The report's records. Their field names are the JSON's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel, hottest
from gfxlds.analysis.performance.prefetch import Prefetch
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.triton.pricing import SlotCost
from gfxlds.cost.banks import BankConflict
from gfxlds.cost.partitions import PartitionConflict
from gfxlds.dialects.syntax.copying import PrintedModule
from gfxlds.report.lds_map import LdsMap, MapBuffer
from gfxlds.support.diagnostics import Diagnostic, Unchecked
from gfxlds.support.plain import NOT_IN_JSON, plain
from gfxlds.target import TARGETS

SCHEMA = 1
PREDICTS = "Triton 3.9.0"
MODEL = "Cycles are modelled, with all warps in lockstep. They are not measurements."


@dataclass(frozen=True, slots=True)
class Rejected:
    instruction: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CopyRow:
    """What one execution of a copy moves between global memory and LDS, with nothing masked."""

    kind: str
    """tdm_load, tdm_store, tdm_gather, tdm_scatter, async_load or async_store."""
    instructions: Mapping[str, int]
    bytes: int
    """For one workgroup."""
    row_bytes: int
    """The contiguous global bytes in one warp's instruction."""
    cache_line_use: float
    """The share of a cache line that such a row fills, up to 1."""
    tile_shape: tuple[int, ...]
    """What one warp moves in one instruction."""
    warps: tuple[int, ...]
    """Those that move anything."""
    workgroup_shape: tuple[int, ...]
    """One workgroup's share of the block."""
    multicast_masks: tuple[int, ...]
    """For each workgroup, those that share its read; empty without multicast."""
    multicast_saved_bytes: int
    """The global bytes that the whole cluster does not read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessRow:
    """An op that reads or writes LDS. A figure that is not known is None, never 0."""

    line: int
    op: str
    instructions: Mapping[str, int] = field(default_factory=dict[str, int])
    """What one warp issues for one execution of the op."""
    likely_instructions: Mapping[str, int] = field(default_factory=dict[str, int])
    """An estimate of the same, once LLVM has paired those that it can."""
    bank_cycles: int | None = None
    cycles: int | None = None
    ideal_cycles: int | None = None
    worst_cycles: int | None = None
    """Through the worst of `slots`; `cycles` is for the first loop iteration."""
    slots: tuple[SlotCost, ...] = ()
    bank_conflict: BankConflict | None = None
    partition_conflict: PartitionConflict | None = None
    rejected: tuple[Rejected, ...] = ()
    data_vgprs: int | None = None
    address_vgprs: int | None = None
    assumptions: tuple[str, ...] = ()
    """What the cycles rest on that AMD does not document."""
    not_analysed: str | None = None
    """Why there are no cycles."""
    copies: tuple[CopyRow, ...] = ()
    """The global side of a TDM or asynchronous copy. Only a fused load has several."""
    name: str | None = None
    source_file: str | None = None
    source_line: int | None = None
    buffer_lines: tuple[int, ...] = ()
    """The buffers that it may touch."""
    loop_line: int | None = None
    """The innermost loop around it."""
    executions: int = field(default=1, metadata=NOT_IN_JSON)
    """In one program, with a guess for each unknown trip count."""
    weighted_cycles: int = field(default=0, metadata=NOT_IN_JSON)
    """Its mean over `slots`, times `executions`: what findings and the tuner rank by."""
    operation: Operation | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )
    """None once the row has been through `pickle`."""

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        return partial(AccessRow, **kept), ()


@dataclass(frozen=True, slots=True, kw_only=True)
class BarrierRow:
    """The workgroup barriers that one line causes in Triton's code."""

    line: int
    op: str
    count: int
    reason: str
    needed: bool | None
    """False where the kernel is as safe without them; None where that is undecided."""
    causes: tuple[str, ...]
    """hazard, wait, pipeline, written, inside, ordering or trap."""
    earlier_line: int | None
    bytes: tuple[int, int] | None
    """For a hazard: the other access, and the start and end of the bytes that both may touch."""
    source_file: str | None
    source_line: int | None
    loop_line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class DotRow:
    """A dot on the matrix unit."""

    line: int
    op: str
    shape: tuple[int, ...]
    instructions: int
    """For one warp, each of this M, N and K."""
    matrix_cycles: int | None
    loop_line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitRow:
    """A wait for copies."""

    line: int
    op: str
    count: int
    outstanding: int
    """The instructions that it leaves in flight, as Triton converts `count`."""
    loop_line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class LoopRow:
    """One iteration's totals, over the accesses of this loop and of none nested in it."""

    line: int | None
    """None for the accesses outside every loop."""
    depth: int
    parent_line: int | None
    trips: int | None
    source_file: str | None
    source_line: int | None
    instructions: Mapping[str, int]
    likely_instructions: Mapping[str, int] = field(default_factory=dict[str, int])
    bank_cycles: int
    cycles: int
    ideal_cycles: int
    worst_cycles: int
    access_lines: tuple[int, ...]
    unpriced_lines: tuple[int, ...]
    """The accesses that have no cycles, and so are left out of the totals."""
    barriers: int = 0
    """The workgroup barriers that a warp meets."""
    matrix_cycles: int = 0
    global_bytes: int = 0
    hbm_cycles: int = 0
    """A floor only if no byte is reused, and every WGP streams."""
    bound_cycles: int = 0
    limited_by: str | None = None
    """lds, matrix or hbm."""
    score: int = 0
    """`bound_cycles`, and 32 for each barrier: a ranking, and no floor."""
    prefetch: Prefetch | None = None
    weight: int = field(metadata=NOT_IN_JSON)
    """How many iterations count in one call: all those of the loops around it too."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DsTotals:
    """DS loads and stores, to hold against a profiler's counter or against the assembly."""

    selected: int | None
    """What one workgroup executes, over all its warps. None unless every trip count is known."""
    likely: int | None
    """An estimate of the same after pairing."""
    in_assembly: Mapping[str, int] | None
    """With a build: how often each DS instruction stands in its text."""


class AnalysedKernel:
    """The analysis behind a report. It is pickled as text, and read back only if it is needed."""

    def __init__(self, source: LdsKernel | PrintedModule) -> None:
        self._source = source

    @property
    def kernel(self) -> LdsKernel:
        if isinstance(self._source, PrintedModule):
            self._source = LdsKernel(self._source.parsed())
        return self._source

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source
        printed = PrintedModule.of(source.module) if isinstance(source, LdsKernel) else source
        return AnalysedKernel, (printed,)


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """What a `Report` holds, and all that its formatters read."""

    file: str
    kernel: str | None
    target: str
    optimize: bool
    warps: int
    workgroups: int
    """In one cluster."""
    complete: bool
    """Whether every op that touches LDS is understood, so that `lds_bytes` can be trusted."""
    lds_map: LdsMap
    accesses: tuple[AccessRow, ...]
    loops: tuple[LoopRow, ...]
    diagnostics: tuple[Diagnostic, ...]
    barriers: tuple[BarrierRow, ...] = ()
    dots: tuple[DotRow, ...] = ()
    waits: tuple[WaitRow, ...] = ()
    registers: Registers
    ds_instructions: DsTotals = DsTotals(selected=None, likely=None, in_assembly=None)
    streaming: bool = False
    unchecked: tuple[Unchecked, ...] = ()
    """What the check of synchronisation could not cover."""
    analysed: AnalysedKernel = field(repr=False, compare=False)
    schema: int = SCHEMA
    """The version of the JSON's format."""
    predicts: str = PREDICTS
    """The Triton whose choices these are."""
    model: str = MODEL
    """A reminder that cycles are modelled."""

    @property
    def module(self) -> ModuleOp:
        """The kernel with the attributes of allocation and selection."""
        return self.analysed.kernel.module

    @property
    def lds_bytes(self) -> int:
        return self.lds_map.lds_bytes

    @property
    def buffers(self) -> tuple[MapBuffer, ...]:
        return self.lds_map.buffers

    @property
    def fits(self) -> bool:
        return self.lds_bytes <= self.lds_map.capacity_bytes

    @property
    def unit(self) -> str:
        """What holds one LDS: WGP or CU."""
        return TARGETS[self.target].unit

    @property
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)

    @property
    def hot_loop(self) -> LoopRow | None:
        """The innermost loop that has a priced access; of several, the dearest."""
        index = hottest({n: (loop.depth, loop.cycles) for n, loop in enumerate(self.loops)})
        return None if index is None else self.loops[index]

    @property
    def weighted_cycles(self) -> int:
        return sum(row.weighted_cycles for row in self.accesses)

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON data."""
        lds_map, hot = plain(self.lds_map), self.hot_loop
        return {
            "schema": self.schema,
            "target": self.target,
            "predicts": self.predicts,
            "model": self.model,
            "file": self.file,
            "kernel": self.kernel,
            "optimize": self.optimize,
            "warps": self.warps,
            "workgroups": self.workgroups,
            "lds_bytes": lds_map.pop("lds_bytes"),
            "fits": self.fits,
            "complete": self.complete,
            "buffers": lds_map.pop("buffers"),
            "accesses": plain(self.accesses),
            "barriers": plain(self.barriers),
            "dots": plain(self.dots),
            "waits": plain(self.waits),
            "registers": plain(self.registers),
            "ds_instructions": plain(self.ds_instructions),
            "streaming": self.streaming,
            "unchecked": plain(self.unchecked),
            "loops": plain(self.loops),
            "hot_loop": plain(hot),
            "lds_map": lds_map,
            "diagnostics": plain(self.diagnostics),
        }
