"""The analyses and diagnostics of a whole kernel, after allocation and selection."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from xdsl.ir import Operation

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.findings import access_findings
from gfxlds.analysis.findings.kpack import kpack_helps
from gfxlds.analysis.findings.spills import spill_findings
from gfxlds.analysis.ir.decisions import offsets_of
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.performance.launch_model import LaunchModel
from gfxlds.analysis.performance.matrix import missing_instruction
from gfxlds.analysis.performance.occupancy import heeded_waves_per_eu
from gfxlds.analysis.performance.registers import RegisterPressure, Registers, estimate_registers
from gfxlds.analysis.performance.work import KernelWork, dots_of
from gfxlds.analysis.races.check import Synchronisation, check_synchronisation
from gfxlds.analysis.races.findings import SyncFinding
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    MemoryAccess,
    Poll,
    Queue,
    Wait,
    WarpTrace,
)
from gfxlds.analysis.races.relaxation.looser_waits import WaitCall, written_waits
from gfxlds.analysis.races.relaxation.lowered_waits import (
    LoweredWait,
    lowered_waits,
    stricter_lowerings,
)
from gfxlds.analysis.races.relaxation.relax import Relaxation, relax
from gfxlds.analysis.triton.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.triton.frames.placement import place_frames, total_bytes
from gfxlds.analysis.triton.pricing import PricedOp
from gfxlds.cost.model import price
from gfxlds.dialects import tt
from gfxlds.dialects.common import name_of, position_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.layout.memdesc import View
from gfxlds.selection.addressing import traffic_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.launches import Launch, Signature
from gfxlds.support.structs import replace
from gfxlds.target import Target


@dataclass(frozen=True)
class KernelFacts:
    """The facts about a kernel that come from its build or the user, and not from its IR."""

    registers: Registers | None = None
    is_streaming: bool = False
    compute_cycles: int | None = None
    """The user's figure for the cycles that one loop iteration spends computing.

    It is used to judge whether prefetching hides the latency of copies. If it is None, the modelled
    cycles are used.
    """
    waves_per_eu: object = None
    """Triton's `waves_per_eu` option, not yet validated."""
    why_estimated: str | None = None
    assume: Sequence[str] = ()
    """Conditions on the kernel's arguments that the race check may rely on."""
    reviews_written: bool = True
    """Whether to look for needless strictness in the waits and barriers that the author wrote."""
    launch: Launch | None = None
    signature: Signature | None = None
    """What `launch_of` needs of the source, to make other launches of the kernel later."""


class KernelChecks:
    """A kernel's estimated cycles, register use, barriers and races, computed lazily."""

    def __init__(self, kernel: LdsKernel, facts: KernelFacts | None = None) -> None:
        self.kernel, self.facts = kernel, facts or KernelFacts()
        if self.facts.launch:
            kernel.use_launch(self.facts.launch)

    @cached_property
    def model(self) -> LaunchModel:
        work = KernelWork(self.kernel, self.barriers, self.registers)
        return LaunchModel(work, self.facts.launch, self.facts.is_streaming)

    @cached_property
    def registers(self) -> Registers:
        kernel, built = self.kernel, self.facts.registers
        waves = heeded_waves_per_eu(self.facts.waves_per_eu, kernel.warps, kernel.target)
        if built:
            return replace(built, waves_per_eu=waves or built.waves_per_eu)
        demand = RegisterPressure(kernel.module, kernel.target).demand()
        estimate = estimate_registers(demand, kernel.warps, kernel.target, waves)
        return replace(estimate, why_estimated=self.facts.why_estimated)

    @cached_property
    def barriers(self) -> Barriers:
        return place_barriers(self.kernel)

    @cached_property
    def synchronisation(self) -> Synchronisation:
        return check_synchronisation(self.kernel, self.barriers, self.facts.assume)

    @cached_property
    def relaxation(self) -> Relaxation:
        return relax(self.kernel, self.barriers, self.synchronisation, self.facts.reviews_written)

    @cached_property
    def lowered_waits(self) -> dict[WaitCall, LoweredWait]:
        calls = written_waits(self.kernel) if self.facts.reviews_written else []
        return lowered_waits(self.kernel, calls)

    def diagnostics(self) -> list[Diagnostic]:
        """Return the diagnostics of all checks. Races are warnings, since the kernel compiles."""
        kernel = self.kernel
        checked = self.synchronisation
        diagnostics = [
            replace(finding.diagnostic, severity="warning")
            for finding in checked.failures
            if not _repeats_selection_warning(finding)
        ]
        for finding in (*checked.small_faults, *checked.warnings):
            diagnostics.append(replace(finding.diagnostic, severity="warning", code="precondition"))
        for op, priced in kernel.priced.items():
            diagnostics += access_findings.check_cost(
                priced, self._is_lds_bound(op), kpack_helps(kernel, priced)
            )
        if any(event.mechanism is Mechanism.TDM for event in kernel.events):
            traces = [run.trace for run in checked.examples]
            diagnostics += _check_tdm_in_flight(traces, kernel.target)
        diagnostics += spill_findings(kernel, self.registers)
        diagnostics += self._check_dots()
        diagnostics += map(_unknown_user, kernel.unknown_users)
        diagnostics += _check_partitioning(kernel)
        diagnostics += self.relaxation.diagnostics(kernel, self.barriers)
        diagnostics += stricter_lowerings(kernel, list(self.lowered_waits.values()))
        return diagnostics

    def _is_lds_bound(self, op: Operation) -> bool:
        """Return whether LDS is the busiest unit on the chip in the loop that contains `op`.

        Memory counts too if the kernel streams. Code outside loops counts only if no loop runs.
        """
        loop, model = self.kernel.loop_of(op), self.model
        work, memory_cycles = model.iterations[loop].work, model.times[loop].by_unit["hbm"]
        rivals = work.matrix_cycles, work.vector_cycles, memory_cycles if model.is_streaming else 0
        return work.lds_cycles > max(rivals) and (loop is not None or model.hot_loop is None)

    def _check_dots(self) -> Iterator[Diagnostic]:
        for op, work in dots_of(self.kernel).items():
            if missing := missing_instruction(op, work, self.kernel.target):
                message, fix = missing
                yield Diagnostic("error", "unsupported-op", message, position_of(op), fix)
            if work.copies > 1:
                message = (
                    f"{work.copies} warps repeat one another's matrix instructions for this dot"
                )
                fix = "lay the warps along a dimension that has a tile for each, or use fewer warps"
                severity = "warning" if self.kernel.loop_of(op) else "remark"
                yield Diagnostic(severity, "repeated-matrix-work", message, position_of(op), fix)


def _repeats_selection_warning(finding: SyncFinding) -> bool:
    """Return whether a finding of the race check duplicates a `slot-out-of-range` warning.

    Instruction selection already gives that warning when a ring buffer's index is a constant.
    """
    views = (value.owner for value in finding.op.operands if isinstance(value.owner, Operation))
    codes = (warning.code for view in views for warning in access_findings.check_op(view))
    return finding.diagnostic.code == "slot-out-of-range" and "slot-out-of-range" in codes


def _unknown_user(op: Operation) -> Diagnostic:
    is_call = isinstance(op, tt.CallOp)
    what = "calls a function with no body" if is_call else "is not an op that gfxlds knows"
    message = (
        f"{name_of(op)} {what}. It keeps its buffers alive, "
        "but its traffic and any scratch of its own are missing from this report"
    )
    return Diagnostic("warning", "unknown-op", message, position_of(op))


def _check_tdm_in_flight(traces: Sequence[WarpTrace], target: Target) -> Iterator[Diagnostic]:
    """Warn if the kernel needs more TDM instructions in flight than a wave can have.

    The warning points at the copy at which the most are in flight.
    """
    if target.tdm is None:
        return
    groups = (group for trace in traces for group in (trace, *trace.workers))
    counts = (count for group in groups for count in _tdm_in_flight(group))
    wanted, op = max(counts, key=itemgetter(0), default=(0, None))
    if op is not None and wanted > (most := target.tdm.most_in_flight):
        message = (
            f"this pipeline needs {wanted} tensor instructions in flight, but LLVM lets a wave "
            f"have {most}, so a copy stalls until an earlier one ends"
        )
        fix = "use fewer stages, or fewer and larger copies; a partitioned buffer may take several"
        yield Diagnostic("warning", "tdm-in-flight", message, position_of(op), fix)


def _tdm_in_flight(trace: WarpTrace) -> Iterator[tuple[int, Operation]]:
    """Yield each TDM copy with the number of instructions not yet awaited once it is issued."""
    issued = done = 0
    copy: MemoryAccess | None = None
    # The value of `issued` at the latest signal, keyed by the copy and by the mbarrier's address.
    signalled: dict[MemoryAccess | int, int] = {}
    for step in trace.steps:
        if type(step) is MemoryAccess and step.queue is Queue.TENSOR and step.instructions:
            # Another warp may do the waiting. Refilling a slot shows that its last copy is done.
            copy = step
            done = max(done, signalled.get(step, 0))
            issued += step.instructions
            yield issued - done, step.op
        elif type(step) is Arrive and step.queue is Queue.TENSOR and copy:
            signalled[copy] = signalled[step.address] = issued
        elif type(step) is Poll:
            done = max(done, signalled.get(step.address, 0))
        elif type(step) is Wait and Queue.TENSOR in step.queues:
            done = max(done, issued - step.outstanding)


def _check_partitioning(kernel: LdsKernel) -> Iterator[Diagnostic]:
    """Warn about partitioned buffers that take extra LDS and remove no conflict."""
    helps: dict[Operation, bool] = {}
    for priced in kernel.priced.values():
        for index, location in enumerate(priced.locations):
            alloc = location.allocation
            if alloc and len(offsets_of(alloc)) > 1 and not helps.get(alloc):
                helps[alloc] = _partitioning_helps(priced, index, alloc)
    useless = {alloc for alloc, helped in helps.items() if not helped}
    if not useless:
        return
    frames = kernel.buffers.frames
    joined = [_without_partitioning(frame, useless) for frame in frames]
    extra_bytes = total_bytes(place_frames(frames)) - total_bytes(place_frames(joined))
    if extra_bytes <= 0:
        return
    others = f", with {len(useless) - 1} more like it," if len(useless) > 1 else ""
    message = (
        f"partitioning this buffer{others} costs {extra_bytes} bytes of LDS and removes no conflict"
    )
    fix = "leave the buffer whole, or match its pieces to the warps; `gfxlds tune` does both"
    for alloc in useless:
        yield Diagnostic("warning", "useless-partitioning", message, position_of(alloc), fix)


def _partitioning_helps(priced: PricedOp, index: int, alloc: Operation) -> bool:
    """Return whether an access would take more cycles if its buffer's parts were adjacent.

    `alloc` allocates the partitioned buffer. `index` picks one of the locations that the access may
    touch, from `priced.locations`.
    """
    view = priced.locations[index].view
    stride = align_up(memdesc_of(alloc.results[0]).buffer_bytes, 16)
    start = min(view.bases_bytes) - min(offsets_of(alloc))
    joined = View(tuple(start + stride * p for p in range(len(view.bases_bytes))), view.origin)
    return any(
        event.costs[index].cycles < price(traffic_of(event.plan, joined), event.target).cycles
        for event in priced.events
    )


def _without_partitioning(frame: Frame, allocs: set[Operation]) -> Frame:
    def joined(owned: OwnedBuffer) -> OwnedBuffer:
        buffer = owned.buffer
        whole = replace(buffer, size_bytes=buffer.size_bytes * buffer.siblings, siblings=1)
        return replace(owned, buffer=whole) if owned.op in allocs else owned

    return replace(frame, buffers=[joined(owned) for owned in frame.buffers])
