"""The records that make up a report. Their field names are also those of the JSON.

A field called `line` or `*_line` is a line of the dump, except for `source_line`, which is a line
of the kernel's Python source.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.performance.best_change import BestChange
from gfxlds.analysis.performance.launch_model import Estimate, LaunchModel
from gfxlds.analysis.performance.prefetch import Prefetch
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.performance.timing import Limit
from gfxlds.analysis.performance.work import KernelWork
from gfxlds.analysis.triton.pricing import SlotCost
from gfxlds.cost.model import BankConflict, PartitionConflict
from gfxlds.dialects.syntax.copying import PrintedModule
from gfxlds.report.lds_map import LdsMap, MapBuffer
from gfxlds.support.diagnostics import Diagnostic, Status, Unchecked
from gfxlds.support.launches import Launch, Signature
from gfxlds.support.plain import NOT_IN_JSON, plain
from gfxlds.target import TARGETS
from gfxlds.target.prediction import Prediction

SCHEMA = 1
MODEL = "Cycles are modelled, with all warps in lockstep. They are not measurements."


@dataclass(frozen=True, slots=True)
class Rejected:
    """An instruction that selection could not use for an access, and the reason."""

    instruction: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CopyRow:
    """The global-memory traffic of one execution of a TDM or async copy, with nothing masked."""

    kind: str
    """One of tdm_load, tdm_store, tdm_gather, tdm_scatter, async_load and async_store."""
    instructions: Mapping[str, int]
    bytes: int
    """The bytes that one workgroup copies."""
    row_bytes: int
    """The length of each contiguous run of global memory that one warp's instruction moves."""
    cache_line_use: float
    """The fraction of a cache line that one contiguous row of the copy fills, at most 1."""
    tile_shape: tuple[int, ...]
    """The shape of the tile that one warp moves in one instruction."""
    warps: tuple[int, ...]
    """The warps that take part in the copy."""
    workgroup_shape: tuple[int, ...]
    """The shape of the part of the copied tensor that one workgroup moves."""
    multicast_masks: tuple[int, ...]
    """A bit mask for each workgroup, of the workgroups that share its read. Empty if none do."""
    multicast_saved_bytes: int
    """The bytes of global reads that multicast saves the whole cluster."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessRow:
    """The instructions and cost of one op that reads or writes LDS.

    A figure that is not known is None, never 0.
    """

    line: int
    op: str
    instructions: Mapping[str, int] = field(default_factory=dict[str, int])
    """The count of each instruction that one warp issues for one execution of the op."""
    likely_instructions: Mapping[str, int] = field(default_factory=dict[str, int])
    """An estimate of `instructions` after LLVM has merged pairs of loads or stores."""
    bank_cycles: int | None = None
    cycles: int | None = None
    ideal_cycles: int | None = None
    worst_cycles: int | None = None
    """The op's LDS cycles when it accesses the most expensive slot of a ring buffer.

    By contrast, `cycles` is for the slot that the first iteration accesses.
    """
    slots: tuple[SlotCost, ...] = ()
    bank_conflict: BankConflict | None = None
    partition_conflict: PartitionConflict | None = None
    rejected: tuple[Rejected, ...] = ()
    data_vgprs: int | None = None
    address_vgprs: int | None = None
    assumptions: tuple[str, ...] = ()
    """The hardware behaviour that the cycles assume and AMD does not document."""
    not_analysed: str | None = None
    """The reason why the access's cycles are not modelled, or None if they are."""
    copies: tuple[CopyRow, ...] = ()
    """The global-memory traffic of each TDM or async copy that the op performs.

    Only a fused TDM load performs more than one copy.
    """
    name: str | None = None
    source_file: str | None = None
    source_line: int | None = None
    buffer_lines: tuple[int, ...] = ()
    """The lines that allocate the buffers which the op may access."""
    loop_line: int | None = None
    """The line of the innermost loop around the op."""
    executions: int = field(default=1, metadata=NOT_IN_JSON)
    """How often the op runs in one program, with a guess for each unknown trip count."""
    weighted_cycles: int = field(default=0, metadata=NOT_IN_JSON)
    """The op's total LDS cycles: its mean over the ring slots, times `executions`.

    The report's findings and the tuner rank accesses by this.
    """
    operation: Operation | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )
    """The op in the analysed module, or None if the row has been pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        # `operation` is left out, since it would bring the whole module along.
        names = (item.name for item in fields(self) if item.name != "operation")
        return partial(AccessRow, **{name: getattr(self, name) for name in names}), ()


@dataclass(frozen=True, slots=True, kw_only=True)
class BarrierRow:
    """The workgroup barriers that Triton emits for one line of the TTGIR."""

    line: int
    op: str
    count: int
    reason: str
    needed: bool | None
    """Whether the kernel needs these barriers to be free of races, or None if undecided."""
    causes: tuple[str, ...]
    """The reasons why Triton emits the barriers, as keywords.

    "hazard" is a conflict with an earlier access, and "wait" follows a wait for copies. "written"
    is explicit in the kernel, and "inside" separates the op's own LDS steps. "pipeline" and
    "ping-pong" belong to those warp schedules. "ordering" orders global accesses, and "trap"
    precedes the trap of a failed assertion.
    """
    earlier_line: int | None
    """The line of the earlier access, if a hazard causes the barriers."""
    bytes: tuple[int, int] | None
    """The start and end of the bytes that both accesses of a hazard may touch."""
    source_file: str | None
    source_line: int | None
    loop_line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class DotRow:
    """The instructions and cycles of one dot that runs on the matrix unit."""

    line: int
    op: str
    shape: tuple[int, ...]
    """The M, N and K of the matrix instruction."""
    instructions: int
    """The number of matrix instructions that one warp issues."""
    matrix_cycles: int | None
    loop_line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitRow:
    """An op that waits for TDM or async copies."""

    line: int
    op: str
    count: int
    outstanding: int
    """The number of copy instructions that may still be in flight after the wait.

    Triton derives it from `count`, which may be in commit groups or ops.
    """
    loop_line: int | None
    safe_count: int | None = None
    """A higher count that is proved safe and leaves more in flight, or None if none was found.

    The kernel is proved with the safe counts of all its waits together.
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class LoopRow:
    """The instructions, cycles and barriers of one loop iteration, excluding nested loops.

    Work under a branch counts by how often the branch is taken.
    """

    line: int | None
    """The loop's line, or None in the row for the code outside all loops."""
    depth: int
    parent_line: int | None
    trips: int | None
    """The mean trip count, if the kernel's constants or the launch give it."""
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
    """The lines of the accesses whose cycles are not modelled, and so are not in `cycles`."""
    other_lds_cycles: int = 0
    """An estimate for those accesses, and for the shuffles that go through LDS's crossbar."""
    barriers: int = 0
    """The number of workgroup barriers that a warp executes in one iteration."""
    matrix_cycles: int = 0
    vector_cycles: int = 0
    """The cycles of vector instructions on the busiest SIMD: estimated, unless there is a build."""
    global_bytes: int = 0
    hbm_cycles: int = 0
    """The cycles that moving `global_bytes` to or from HBM takes.

    This assumes no cache hits, and that all WGPs or CUs share the bandwidth equally.
    """
    bound_cycles: int = 0
    """A lower bound: the most of `cycles`, `matrix_cycles` and, if streaming, `hbm_cycles`."""
    limited_by: Limit | None = None
    """The largest of `unit_cycles`, or "unknown" if some of the loop's work cannot be priced."""
    score: int = 0
    """The estimated cycles of its WGP or CU that one iteration of one workgroup takes."""
    unit_cycles: Mapping[Limit, int] = field(default_factory=dict[Limit, int])
    """The parts of `score`, which overlap."""
    prefetch: Prefetch | None = None
    is_hot: bool = field(default=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True, slots=True, kw_only=True)
class DsTotals:
    """Counts of a kernel's DS loads and stores, to compare with a profiler or the assembly."""

    selected: int | None
    """The DS instructions that one workgroup executes, or None if that is not known exactly."""
    likely: int | None
    """The estimated DS instructions that a workgroup executes in LLVM's final code.

    It can be less than `selected`, because LLVM merges pairs of loads or stores.
    """
    in_assembly: Mapping[str, int] | None
    """How often each DS instruction occurs in the assembly that Triton generates.

    It is None if the kernel was not compiled with Triton.
    """


class AnalysedKernel:
    """A holder for a report's `LdsKernel`, which pickles as printed IR and is reparsed on use."""

    def __init__(self, source: LdsKernel | PrintedModule, model: LaunchModel | None = None) -> None:
        self._source, self._model = source, model

    @property
    def kernel(self) -> LdsKernel:
        if isinstance(self._source, PrintedModule):
            self._source = LdsKernel(self._source.parse())
        return self._source

    def model(self, report: ReportData) -> LaunchModel:
        """Return the model of the launch that `report`, the holder's owner, describes."""
        if self._model is None:
            work = KernelWork(self.kernel, place_barriers(self.kernel), report.registers)
            self._model = LaunchModel(work, report.given_launch, report.streaming)
        return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source
        printed = PrintedModule.of(source.module) if isinstance(source, LdsKernel) else source
        return AnalysedKernel, (printed,)


class Explainer(NamedTuple):
    """The HTML page's way to `explain`, which is in a higher layer and so is handed in."""

    add_advice: Callable[[Any, Any, int, bool], None]
    """Takes a `Page`, a `Report`, a line and `transposed_loads`, and adds the line's fixes."""
    inputs: tuple[str, ...]
    """The arguments that give `gfxlds explain` the same kernel. Empty if it is in no file."""
    overrides: Mapping[str, str]
    transposed_loads: bool
    triton: str | None
    """The version of Triton that the user chose."""


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """The data of a report. `Report` adds the methods that format it as text and HTML."""

    file: str
    kernel: str | None
    target: str
    optimize: bool
    warps: int
    workgroups: int
    """The number of workgroups in one cluster."""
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
    estimate: Estimate
    """The estimate for `launch` or, if none is known, for a grid that fills the chip."""
    best_change: BestChange | None = None
    given_launch: Launch | None = field(default=None, repr=False)
    signature: Signature | None = field(default=None, repr=False, compare=False)
    """The kernel's parameters, to which `gfxlds.estimate` binds a launch's arguments."""
    ds_instructions: DsTotals = DsTotals(selected=None, likely=None, in_assembly=None)
    streaming: bool = False
    """Whether global accesses are assumed never to hit a cache, so HBM can limit a loop."""
    synchronisation: Status = "unknown"
    """The race check's verdict, which is that of `verify` apart from the proof of the lowering."""
    assumptions: tuple[str, ...] = ()
    """The conditions on the arguments that the user gave."""
    conditions: tuple[str, ...] = ()
    """The lower bounds on sizes that a `conditional` verdict rests on."""
    unchecked: tuple[Unchecked, ...] = ()
    """The parts of the kernel that the race check could not decide."""
    analysed: AnalysedKernel = field(repr=False, compare=False)
    explainer: Explainer | None = field(default=None, repr=False, compare=False)
    schema: int = SCHEMA
    """The version of the JSON's format."""
    triton: Prediction
    """The Triton release whose rules were used, and how it was chosen."""
    model: str = MODEL
    """A notice that the cycles are modelled, not measured."""

    @property
    def predicts(self) -> str:
        """The Triton release whose offsets, instructions and barriers the report predicts."""
        return str(self.triton.release)

    @property
    def predicts_is_guess(self) -> bool:
        return self.triton.is_guess

    @property
    def triton_version(self) -> str | None:
        return self.triton.version

    @property
    def approximate(self) -> tuple[str, ...]:
        return self.triton.release.approximate

    @property
    def module(self) -> ModuleOp:
        """The analysed module, annotated with its offsets and selected instructions."""
        return self.analysed.kernel.module

    @property
    def lds_bytes(self) -> int:
        return self.lds_map.lds_bytes

    @property
    def buffers(self) -> tuple[MapBuffer, ...]:
        return self.lds_map.buffers

    @property
    def triton_lds_bytes(self) -> int | None:
        return self.lds_map.triton_lds_bytes

    @property
    def required_lds_bytes(self) -> int:
        """Triton's own total of LDS if it is known, or else `lds_bytes`."""
        return self.lds_bytes if self.triton_lds_bytes is None else self.triton_lds_bytes

    @property
    def fits(self) -> bool:
        return self.required_lds_bytes <= self.lds_map.capacity_bytes

    @property
    def unit(self) -> str:
        """The target's name for the hardware unit that has one LDS: WGP or CU."""
        return TARGETS[self.target].unit

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)

    @property
    def hot_loop(self) -> LoopRow | None:
        """The loop that takes the most estimated cycles in all.

        If no loop runs, it is the row for the code outside loops, if that has an access to LDS.
        """
        return next((loop for loop in self.loops if loop.is_hot), None)

    @property
    def launch(self) -> Estimate | None:
        """The estimate for the captured or given launch, or None if no launch is known."""
        return self.estimate if self.given_launch else None

    @property
    def weighted_cycles(self) -> int:
        return sum(row.weighted_cycles for row in self.accesses)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as JSON data."""
        lds_map = plain(self.lds_map)
        return {
            "schema": self.schema,
            "target": self.target,
            **self.triton.to_dict(),
            "model": self.model,
            "file": self.file,
            "kernel": self.kernel,
            "optimize": self.optimize,
            "warps": self.warps,
            "workgroups": self.workgroups,
            "lds_bytes": lds_map.pop("lds_bytes"),
            "triton_lds_bytes": lds_map.pop("triton_lds_bytes"),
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
            "synchronisation": self.synchronisation,
            "conditions": list(self.conditions),
            "assumptions": list(self.assumptions),
            "unchecked": plain(self.unchecked),
            "launch": plain(self.launch),
            "best_change": plain(self.best_change),
            "loops": plain(self.loops),
            "hot_loop": plain(self.hot_loop),
            "lds_map": lds_map,
            "diagnostics": plain(self.diagnostics),
        }
