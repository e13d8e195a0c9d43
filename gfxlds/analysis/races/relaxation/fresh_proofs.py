"""Proves a kernel afresh with looser waits, where the graph of its own proof is too coarse.

A wait that drains its queue in every iteration makes a kernel easy to prove: it does not matter
that the last iterations' copies are switched off. With a higher count it does matter, and only the
solver can show it. The solver is slow, so it is asked only about counts that pass in a sample run.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache, cached_property

from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.check import Synchronisation
from gfxlds.analysis.races.happens_before.snapshots import Detail
from gfxlds.analysis.races.happens_before.trace import Queue, Step, Wait, WarpTrace
from gfxlds.analysis.races.op_steps import OpSteps
from gfxlds.analysis.races.prover import Prover
from gfxlds.analysis.races.relaxation.variants import Variants, loads_in_flight
from gfxlds.analysis.races.replay import replay
from gfxlds.analysis.races.search import Ordering, Orderings, StateSpace, Suspect
from gfxlds.analysis.symbolic.allowances import Allowance, Exhausted, spending
from gfxlds.support.structs import replace
from gfxlds.support.witnesses import Witness

_ALLOWANCE = 2_000_000
"""The solver's work for all of a kernel's fresh proofs, in z3's own units."""
_MAX_PROOFS = 3
_MAX_SAMPLE_STEPS = 50_000
"""The steps of sample runs that may be tested in all, since each wait would test a whole run."""
_MAX_EDGES = 4000

Counts = Mapping[Operation, int]
"""For some wait ops, the `Wait.outstanding` that their steps get."""


def awaits_copies(step: Step) -> bool:
    """Return whether a step is a wait for copies. A barrier's wait for plain stores is not."""
    return type(step) is Wait and Queue.GLOBAL_STORE not in step.queues


class FreshProofs:
    """Tests and proves other counts for the waits of a proved kernel."""

    def __init__(self, kernel: LdsKernel, barriers: Barriers, checked: Synchronisation) -> None:
        self._kernel, self._barriers, self._checked = kernel, barriers, checked
        self._prover = checked.provers[0]
        self._allowance = Allowance(_ALLOWANCE)
        self._proofs_left = _MAX_PROOFS
        self._steps_left = _MAX_SAMPLE_STEPS

    def can_judge(self, waits: Collection[Operation]) -> bool:
        """Return whether a proof may be tried for some waits: a sample run must repeat them.

        A proof for a `warp_specialize` would take too long.
        """
        if not self._proofs_left or self._allowance.left < 0 or self._steps_left < 0:
            return False
        if any(trace.is_cut or trace.workers for trace in self._samples):
            return False
        return sum(step.op in waits for step in filter(awaits_copies, self._samples[0].steps)) > 1

    def passes_samples(self, counts: Counts) -> bool:
        """Return whether the sample runs have no fault, and end with no more loads in flight."""
        for trace in self._samples:
            end = self._end_of(trace, counts)
            if isinstance(end, Suspect):
                return False
            if (loads := loads_in_flight(end)) and loads > self._loads_at_end(trace):
                return False
        return True

    def prove(self, counts: Counts) -> StateSpace | None:
        """Return a proof that the kernel is safe with these counts, or None if none is found.

        Safe means the same as in `Variants`. A run with a fault is kept as another sample.
        """
        self._proofs_left -= 1
        steps = _RecountedSteps(self._kernel, self._barriers, counts)
        prover = Prover(self._kernel, self._prover.inputs, steps, always_solves=True)
        try:
            with spending(self._allowance):
                outcome = prover.prove()
        except Exhausted:
            return None
        if run := outcome.counterexample:
            self._samples.append(self._trace_of(run.witness))
        if outcome.space is None:
            return None
        as_written = Variants(outcome.space)
        is_safe = as_written.try_afresh(steps.as_written) and not as_written.ends_with_fewer_loads()
        return outcome.space if is_safe else None

    def _end_of(self, trace: WarpTrace, counts: Counts) -> Ordering | Suspect:
        orderings = Orderings(self._prover.precise.steps.subsets_by_group(), Detail(0, 0, ()))
        steps = [_with_counts(step, counts) for step in trace.steps]
        self._steps_left -= len(steps)
        return orderings.after(orderings.at_start(trace.warps), 0, steps, is_last=True)

    def _loads_at_end(self, trace: WarpTrace) -> int:
        end = self._end_of(trace, {})
        return 0 if isinstance(end, Suspect) else loads_in_flight(end)

    def _trace_of(self, witness: Witness) -> WarpTrace:
        return replay(self._prover.precise, witness, max_edges=_MAX_EDGES).trace

    @cached_property
    def _samples(self) -> list[WarpTrace]:
        return [self._trace_of(self._checked.examples[0].witness)]


class _RecountedSteps(OpSteps):
    """The steps of a kernel in which some waits have other counts."""

    def __init__(self, kernel: LdsKernel, barriers: Barriers, counts: Counts) -> None:
        super().__init__(kernel, barriers)
        self.as_written: dict[Step, list[Step]] = {}
        """The changes that would give the waits their own counts back."""
        old_steps = self.fixed

        def fixed(op: Operation, frame_bytes: int) -> list[Step]:
            pairs = [(_with_counts(old, counts), old) for old in old_steps(op, frame_bytes)]
            self.as_written.update((new, [old]) for new, old in pairs if new is not old)
            return [new for new, _ in pairs]

        self.fixed = cache(fixed)


def _with_counts(step: Step, counts: Counts) -> Step:
    if step.op in counts and awaits_copies(step):
        return replace(step, outstanding=counts[step.op])
    return step
