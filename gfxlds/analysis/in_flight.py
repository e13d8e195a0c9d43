"""How many tensor instructions a pipeline wants in flight, against what a wave can have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from gfxlds.analysis.ordering.trace import Arrive, Poll, Queue, Strand, Touch, Wait
from gfxlds.dialects.common import position_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.target import Target


@dataclass(slots=True)
class _Copy:
    step: Touch
    issued: int
    """The warp's instructions so far, with these."""
    mbarrier: int | None = None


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
    pending: list[_Copy] = []
    for step in strand.steps:
        ended = None
        match step:
            case Touch(queue=Queue.TENSOR) if step.instructions:
                # Another warp may be the one that waits. A slot's refill shows that it has.
                ended = next(
                    (c for c in pending if c.mbarrier is not None and c.step is step), None
                )
                issued += step.instructions
                pending.append(_Copy(step, issued))
                yield issued - max(done, ended.issued if ended else 0), step.op
            case Arrive(queue=Queue.TENSOR) if pending:
                pending[-1].mbarrier = step.address
            case Poll():
                ended = next((each for each in pending if each.mbarrier == step.address), None)
            case Wait() if Queue.TENSOR in step.queues:
                done = max(done, issued - step.outstanding)
            case _:
                continue
        done = max(done, ended.issued if ended else 0)
        pending = [each for each in pending if each.issued > done]
