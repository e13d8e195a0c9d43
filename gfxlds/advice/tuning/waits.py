"""The tuner's last step: gives the tuned kernel's waits their highest safe counts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.advice.tuning.choose import Checker
from gfxlds.advice.tuning.records import Request
from gfxlds.advice.tuning.versions import Version, analyse
from gfxlds.analysis.ir.call_graph import enclosing_ops
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.races.op_steps import OpSteps
from gfxlds.analysis.races.prover import Prover
from gfxlds.analysis.races.relaxation.looser_waits import LooserWait, written_waits
from gfxlds.analysis.races.relaxation.lowered_waits import lowered_waits
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.triton.wait_counts import stated_count
from gfxlds.dialects import tt
from gfxlds.support.structs import replace


class Finished(NamedTuple):
    """The tuner's result, and its looser waits, whose ops are those of the input."""

    version: Version
    waits: list[LooserWait]


def finish(tuned: Version, checker: Checker, request: Request) -> Finished:
    """Return a tuned kernel with looser waits, if it is proved afresh with them.

    New layouts move bytes and change instruction counts, so the input's safe counts are not used.
    """
    kernel = checker.original.report.analysed.kernel
    calls = written_waits(kernel)
    # A count is a constant in one instruction, so the registers stay as they are.
    facts = replace(request.facts, registers=tuned.report.registers)
    has_written_barrier = any("written" in row.causes for row in tuned.report.barriers)
    if tuned is not checker.original and (calls or has_written_barrier):
        tuned = analyse(kernel.module, tuned.trial, facts)  # its first report left those out
    counts = {op: row.safe_count for op, row in tuned.waits.items() if row.safe_count}
    if not counts or request.keep_waits or request.only:
        return Finished(tuned, [])
    loosened = analyse(kernel.module, tuned.trial, facts, counts)
    if loosened.report.synchronisation != "proved":
        return Finished(tuned, [])
    raised = (call for call in calls if call[0] in counts)
    return Finished(
        loosened, [LooserWait(call, counts[call[0]] - stated_count(call[0])) for call in raised]
    )


def reasons_not_to_patch(finished: Finished) -> Iterator[tuple[LooserWait, str]]:
    """Yield each wait whose new count may be unsafe in another launch that `TUNED` holds for.

    `TUNED` cannot test alignments, which change the instruction counts and may decide branches.
    """
    version, waits = finished
    kernel = version.report.analysed.kernel
    calls = written_waits(kernel)
    stricter = {version.origins[op] for call in lowered_waits(kernel, calls) for op in call}
    function = _entry_of(calls[0][0])
    inputs = Inputs(function, kernel.ops, trusts_divisibility=False)
    is_proved = Prover(kernel, inputs, OpSteps(kernel, place_barriers(kernel))).prove().is_proved
    for wait in waits:
        if not is_proved:
            yield wait, "its proof does not hold for every value of the integer arguments"
        elif stricter.intersection(wait.ops):
            yield wait, "its proof holds only while Triton lowers it to a stricter wait"


def _entry_of(op: Operation) -> tt.FuncOp:
    return [outer for outer in enclosing_ops(op) if isinstance(outer, tt.FuncOp)][-1]
