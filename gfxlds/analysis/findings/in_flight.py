"""How many tensor instructions a pipeline wants in flight, against what a wave can have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.trace import Arrive, Poll, Queue, Strand, Touch, Wait
from gfxlds.dialects.common import position_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.target import Target


def crowded_tdm(traces: Sequence[Strand], target: Target) -> Iterator[Diagnostic]:
    """One warning, at the copy where the most are wanted."""
    if target.tdm is None:
        return
    strands = (strand for trace in traces for strand in (trace, *trace.workers))
    counts = (each for strand in strands for each in _in_flight(strand))
    wanted, op = max(counts, key=lambda each: each[0], default=(0, None))
    if op is not None and wanted > (most := target.tdm.most_in_flight):
        message = (
            f"this pipeline needs {wanted} tensor instructions in flight, but LLVM lets a wave "
            f"have {most}, so a copy stalls until an earlier one ends"
        )
        fix = "use fewer stages, or fewer and larger copies; a partitioned buffer may take several"
        yield Diagnostic("warning", "tdm-in-flight", message, position_of(op), fix)


def _in_flight(strand: Strand) -> Iterator[tuple[int, Operation]]:
    """After each copy: the instructions that the kernel has not yet asked to be done."""
    issued = done = 0
    copy: Touch | None = None
    # `issued`, just after the latest signal: by the copy that gave it, and by the mbarrier.
    signalled: dict[Touch | int, int] = {}
    for step in strand.steps:
        if type(step) is Touch and step.queue is Queue.TENSOR and step.instructions:
            # Another warp may be the one that waits. A slot's refill shows that it has.
            copy, done = step, max(done, signalled.get(step, 0))
            issued += step.instructions
            yield issued - done, step.op
        elif type(step) is Arrive and step.queue is Queue.TENSOR and copy:
            signalled[copy] = signalled[step.address] = issued
        elif type(step) is Poll:
            done = max(done, signalled.get(step.address, 0))
        elif type(step) is Wait and Queue.TENSOR in step.queues:
            done = max(done, issued - step.outstanding)
