"""The report's records. Their field names are the JSON's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.cost.banks import BankConflict
from gfxlds.cost.partitions import PartitionConflict
from gfxlds.diagnostics import Diagnostic
from gfxlds.plain import NOT_IN_JSON, plain
from gfxlds.report.lds_map import LdsMap, MapBuffer

SCHEMA = 1
PREDICTS = "Triton 3.9.0"
MODEL = "Cycles are modelled, with all warps in lockstep. They are not measurements."


@dataclass(frozen=True, slots=True)
class Rejected:
    instruction: str
    reason: str


@dataclass(frozen=True, slots=True)
class SlotCost:
    """An access's price through one buffer and ring slot."""

    buffer_line: int | None
    slot: int | None
    partitions: tuple[int, ...]
    bank_cycles: int
    cycles: int
    partition_conflict: PartitionConflict | None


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
    operation: Operation | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )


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
    bank_cycles: int
    cycles: int
    ideal_cycles: int
    worst_cycles: int
    access_lines: tuple[int, ...]
    unpriced_lines: tuple[int, ...]
    """The accesses that have no cycles, and so are left out of the totals."""
    weight: int = field(metadata=NOT_IN_JSON)
    """How many iterations count when findings are ranked: all those of the loops around it too."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that `gfxlds.analyze` knows about a module."""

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
    module: ModuleOp = field(repr=False, compare=False)
    """The kernel with the attributes of allocation and selection."""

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
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)

    @property
    def hot_loop(self) -> LoopRow | None:
        """The innermost loop that has a priced access; of several, the dearest."""
        priced = [loop for loop in self.loops if loop.cycles]
        return max(priced, key=lambda loop: (loop.depth, loop.cycles), default=None)

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from gfxlds.html import notebook

        return notebook(self)

    def __str__(self) -> str:
        from gfxlds.terminal.report import report_page

        return str(report_page(self))

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON data."""
        lds_map, hot = plain(self.lds_map), self.hot_loop
        return {
            "schema": SCHEMA,
            "target": self.target,
            "predicts": PREDICTS,
            "model": MODEL,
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
            "loops": plain(self.loops),
            "hot_loop": plain(hot),
            "lds_map": lds_map,
            "diagnostics": plain(self.diagnostics),
        }
