"""Searches for the edits with which a faulty kernel is proved.

Each step of the search takes a fault of an edited kernel, and adds an edit that removes it. The
cheapest edits are tried first. An edit is replayed on the known witnesses before a proof is
attempted, and a proof that fails adds a witness.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import allocations
from gfxlds.analysis.races.fixes import mbarriers, rings, waits
from gfxlds.analysis.races.fixes.edits import (
    AssumeSize,
    Edit,
    Proposal,
    Resize,
    SetSlot,
    latest_edits,
)
from gfxlds.analysis.races.fixes.tiles import Misuse, first_misuse
from gfxlds.analysis.races.fixes.trials import Trial
from gfxlds.analysis.races.happens_before.faults import (
    Hang,
    OrderingFault,
    OutOfBounds,
    Race,
    buffers_of,
)
from gfxlds.analysis.races.happens_before.trace import MemoryAccess
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.analysis.races.premises import nonempty
from gfxlds.analysis.races.prover import Outcome
from gfxlds.analysis.races.replay import Run, replay
from gfxlds.analysis.races.sizes import (
    MAX_SMALL_TRIPS,
    example_run,
    least_safe_size,
    size_arguments,
)
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.allowances import Allowance, Exhausted, spending
from gfxlds.analysis.symbolic.assumptions import read_assumptions
from gfxlds.dialects import amdg
from gfxlds.support.structs import replace
from gfxlds.support.witnesses import Witness

_WORK = 3_200_000
"""The work that one search may do, in the solver's units. It takes about a second."""
_WORK_PER_PROOF = 2_000_000
_WORK_PER_TRIAL = 40_000
_WORK_PER_OP = 300
_WORK_PER_STEP = 40
"""The work of making a trial and of replaying it. These three are fitted."""
LONG_RUN = 3000
"""The steps of a run that takes longer to replay than a proof does."""
_ENOUGH_TRIPS = 5
_MAX_STEPS = 8
_NEW_CAUSE = 1
"""The extra cost of an edit at a second place, which makes one cause likelier than two."""
_SECOND_FAULT = 6
"""The extra cost of leaving a run's first fault for later. It may be one that has no fix."""


class TrialFault(NamedTuple):
    """A fault in a run of a trial."""

    trial: Trial
    run: Run
    fault: OrderingFault

    @property
    def buffers(self) -> set[Operation]:
        if isinstance(self.fault, OutOfBounds):
            return {self.trial.original(self.fault.allocation)}
        steps = (moment.step for moment in moments_of(self.fault))
        accesses = (step for step in steps if type(step) is MemoryAccess)
        return {self.trial.original(op) for access in accesses for op in access.buffers}

    def is_unrelated_to(self, other: TrialFault) -> bool:
        """Return whether two faults seem to have different causes.

        They do if they are in different buffers, or if only one is a race within a group of warps.
        """
        for one, another in ((self, other), (other, self)):
            if (
                isinstance(one.fault, Race)
                and not one.run.trace.workers
                and not isinstance(another.fault, Race)
            ):
                return True
        return bool(self.buffers and other.buffers) and self.buffers.isdisjoint(other.buffers)


class FixStep(NamedTuple):
    """A fault, and the edits that were added to remove it."""

    found: TrialFault
    edits: tuple[Edit, ...]


class Search:
    """The search for a fix, starting from a faulty run of the unedited kernel `original`."""

    def __init__(self, original: Trial, run: Run, assume: Sequence[str]) -> None:
        self.original = original
        self.first = TrialFault(original, run, run.faults[0])
        self._assume = assume
        self._buffers = set(buffers_of(run.trace))
        self._work_left = _WORK
        self._witnesses = [run.witness]
        self._heap: list[tuple[float, int, tuple[FixStep, ...]]] = []
        self._serial = count()
        self.independent: Sequence[TrialFault] = ()
        """Two faults of which an edit removed the first, and left the second."""

    def run(self) -> Sequence[FixStep] | None:
        """Return the steps after which the kernel is proved, or None if there are none."""
        self._propose(0, (), self.first.trial, self.first.run)
        tried: set[frozenset[Edit]] = set()
        while self._heap and self._work_left > 0:
            cost, _, steps = heapq.heappop(self._heap)
            edits = latest_edits(edit for step in steps for edit in step.edits)
            if frozenset(edits) in tried:
                continue
            tried.add(frozenset(edits))
            self._charge(_WORK_PER_TRIAL + _WORK_PER_OP * len(self.original.source.ops))
            trial = self.original.edited(edits)
            outcome = trial and self._test(trial, steps)
            if trial and outcome and outcome.is_proved:
                return steps
            if trial and outcome and outcome.counterexample and len(steps) < _MAX_STEPS:
                self._note_independent(steps, trial, outcome.counterexample)
                self._propose(cost, steps, trial, outcome.counterexample)
        return None

    def _test(self, trial: Trial, steps: Sequence[FixStep]) -> Outcome | None:
        """Return a proof or a fault of a trial, or None if its last edit does not help."""
        found = steps[-1].found
        witnesses = _distinct([found.run.witness, *self._witnesses])
        if length_of(found.run) > LONG_RUN and not changes_slots(steps[-1].edits):
            witnesses = []  # a proof is quicker
        for witness in (witness for witness in witnesses if _allows(trial, witness)):
            run = self._replay(trial, witness)
            if witness is found.run.witness and not _is_progress(found, trial, run):
                return None
            if self._misuses_tiles(trial, run, steps):
                return None
            if run.faults and not run.breaks_assumption:
                return Outcome(counterexample=run)
        if any(
            self._misuses_tiles(trial, run, steps) for run in self._longer_runs(trial, found.run)
        ):
            return None
        outcome = self._prove(trial)
        if outcome.counterexample:
            self._charge(_WORK_PER_STEP * length_of(outcome.counterexample))
            self._witnesses.append(outcome.counterexample.witness)
            if self._misuses_tiles(trial, outcome.counterexample, steps):
                return None
        return outcome

    def _prove(self, trial: Trial) -> Outcome:
        """Attempt a proof, which may not use up all the work that other edits could need."""
        granted = min(self._work_left, _WORK_PER_PROOF)
        allowance, outcome = Allowance(granted), Outcome()
        with suppress(Exhausted), spending(allowance):
            outcome = trial.prover.prove(self.assumed(trial))
        self._charge(granted - allowance.left)
        return outcome

    def assumed(self, trial: Trial) -> list[terms.Term]:
        inputs = trial.prover.inputs
        sizes = size_arguments(trial.prover.program)
        bounds = (
            terms.at_least(inputs.argument(inputs.parameters[edit.parameter]), edit.least)
            for edit in trial.edits
            if isinstance(edit, AssumeSize)
        )
        return [*read_assumptions(self._assume, inputs), *nonempty(sizes), *bounds]

    def _misuses_tiles(self, trial: Trial, run: Run, steps: Sequence[FixStep]) -> bool:
        """Return whether a trial uses the wrong slots of a buffer whose fault it should fix."""
        for step in steps:
            buffers = step.found.buffers or self._buffers  # a deadlock has none of its own
            is_assumption = all(isinstance(edit, AssumeSize) for edit in step.edits)
            if not is_assumption and misuse_in(trial, run, buffers, changes_slots(step.edits)):
                return True
        return False

    def _propose(self, cost: float, steps: tuple[FixStep, ...], trial: Trial, run: Run) -> None:
        """Queue the edits for a run's first fault, and for another that they may not fix."""
        first, *others = (TrialFault(trial, run, fault) for fault in run.faults)
        unrelated = [other for other in others if first.is_unrelated_to(other)]
        keys = {edit.key for edit in trial.edits}
        for found in (first, *unrelated[:1]):
            for proposal in self._proposals(found):
                is_new = bool(keys) and not keys.issuperset(edit.key for edit in proposal.edits)
                total = cost + proposal.cost + (_NEW_CAUSE if is_new else 0)
                total += 0 if found is first else _SECOND_FAULT
                longer = (*steps, FixStep(found, proposal.edits))
                heapq.heappush(self._heap, (total, next(self._serial), longer))

    def _proposals(self, found: TrialFault) -> Iterator[Proposal]:
        trial, run, fault = found
        suspects = [trial.op_at(moment) for moment in moments_of(fault)]
        if isinstance(fault, OutOfBounds):
            yield from _slot_proposals(found, found.buffers, suspects, fault.slot)
        elif run.trace.workers:
            # A race can reorder the accesses of two regions, so their tiles are no sure sign.
            yield from _slot_proposals(found, found.buffers, suspects, extra_cost=0.4)
        elif misuse := self._misuse_near(found):
            suspects = [*map(trial.op_at, filter(None, (misuse.access, misuse.other))), *suspects]
            buffers = map(trial.original, misuse.access.access.buffers)
            yield from _slot_proposals(found, buffers, suspects)
            return
        if any(isinstance(edit, SetSlot) and suspects[0] in edit.ops for edit in trial.edits):
            return  # its slot was not the cause, or it would have no fault now
        yield from mbarriers.proposals(trial, fault, run.trace)
        if isinstance(poll := suspects[0], amdg.WaitBarrierOp):
            yield from _slot_proposals(found, allocations(poll.alloc), suspects, extra_cost=0.5)
        if isinstance(fault, Race):
            yield from waits.proposals(trial, fault)
        # The check has already looked for conditions on the unedited kernel.
        if trial.edits and max(run.trips.values(), default=0) <= MAX_SMALL_TRIPS:
            yield from self._conditions(found)

    def _conditions(self, found: TrialFault) -> Iterator[Proposal]:
        prover = found.trial.prover
        function = found.trial.original(prover.inputs.function)
        for size in size_arguments(prover.program):
            self._charge(_WORK_PER_STEP * 10 * length_of(found.run))
            if least := least_safe_size(prover.precise, found.run, size):
                yield Proposal(1.9, (AssumeSize((function,), size.data.index, size.name, least),))

    def _misuse_near(self, found: TrialFault) -> Misuse | None:
        """Return a sign of a wrong index into a fault's buffers, in its run or in a longer one."""
        if not found.buffers:
            return None
        runs = chain([found.run], self._longer_runs(found.trial, found.run))
        return next(
            filter(None, (misuse_in(found.trial, run, found.buffers) for run in runs)), None
        )

    def _note_independent(self, steps: Sequence[FixStep], trial: Trial, run: Run) -> None:
        found, left = steps[0].found, [TrialFault(trial, run, fault) for fault in run.faults]
        if self.independent or steps[1:] or not all(map(found.is_unrelated_to, left)):
            return
        # One wrong counter may index several rings.
        if not changes_slots(steps[0].edits) or not isinstance(left[0].fault, Race | OutOfBounds):
            self.independent = found, left[0]

    def _replay(self, trial: Trial, witness: Witness) -> Run:
        run = replay(trial.prover.precise, witness)
        self._charge(_WORK_PER_STEP * length_of(run))
        return replace(run, witness=witness)

    def _longer_runs(self, trial: Trial, short: Run) -> Iterator[Run]:
        """Yield runs in which a ring goes round: one like `short`, and an ordinary one."""
        given = short.witness.arguments
        sizes = {size.name for size in size_arguments(trial.prover.program)} & given.keys()
        if sizes and max(short.trips.values(), default=0) < _ENOUGH_TRIPS:
            larger = {**given, **{name: given[name] * _ENOUGH_TRIPS for name in sizes}}
            witness = replace(short.witness, arguments=larger)
            run = replay(trial.prover.precise, witness, max_edges=LONG_RUN)
            self._charge(_WORK_PER_STEP * length_of(run))
            yield run
        run = example_run(trial.prover.precise)
        self._charge(_WORK_PER_STEP * 2 * length_of(run))
        yield run

    def _charge(self, work: int) -> None:
        self._work_left -= work


def _slot_proposals(
    found: TrialFault,
    buffers: Iterable[Operation],
    suspects: Sequence[Operation],
    needed: int | None = None,
    extra_cost: float = 0,
) -> Iterator[Proposal]:
    for ring in sorted(buffers, key=found.trial.source.ops.index):
        for cost, edits in rings.proposals(found.trial.source, ring, suspects, needed):
            yield Proposal(cost + extra_cost, edits)


def changes_slots(edits: Sequence[Edit]) -> bool:
    return any(isinstance(edit, SetSlot | Resize) for edit in edits)


def _is_progress(before: TrialFault, trial: Trial, run: Run) -> bool:
    """Return whether a run has less of a fault than it had before an edit, and no new fault."""
    old = list(map(before.trial.identity, before.run.faults))
    new = list(map(trial.identity, run.faults))
    wanted = before.trial.identity(before.fault)
    hid_the_rest = any(isinstance(fault, Hang | OutOfBounds) for fault in before.run.faults)
    return new.count(wanted) < old.count(wanted) and (hid_the_rest or set(old).issuperset(new))


def misuse_in(
    trial: Trial, run: Run, buffers: set[Operation], is_strict: bool = False
) -> Misuse | None:
    """Return the first sign in a run that an access to one of `buffers` uses the wrong slot."""
    copies = (op for op in trial.kernel.lds_ops if trial.original(op) in buffers)
    misuses = (first_misuse(trial.kernel, run.trace, op, is_strict) for op in copies)
    return next(filter(None, misuses), None)


def _allows(trial: Trial, witness: Witness) -> bool:
    assumed = (edit for edit in trial.edits if isinstance(edit, AssumeSize))
    return all(witness.arguments.get(edit.name, 0) >= edit.least for edit in assumed)


def _distinct(witnesses: Sequence[Witness]) -> list[Witness]:
    return [witness for at, witness in enumerate(witnesses) if witness not in witnesses[:at]]


def length_of(run: Run) -> int:
    return sum(len(trace.steps) for trace in (run.trace, *run.trace.workers))
