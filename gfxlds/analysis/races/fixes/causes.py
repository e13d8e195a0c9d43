"""Searches for the edits with which a faulty kernel is proved, and sorts them into causes.

Each step of the search takes a fault of an edited kernel, and adds an edit that removes it. The
cheapest edits are tried first. An edit is replayed on the known witnesses before a proof is
attempted, and a proof that fails adds a witness.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import allocations
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import call_site
from gfxlds.analysis.races.fixes import mbarriers, rings, waits
from gfxlds.analysis.races.fixes.edits import AssumeSize, Edit, Proposal, Resize, SetSlot
from gfxlds.analysis.races.fixes.tiles import Misuse, first_misuse
from gfxlds.analysis.races.fixes.trials import Trial
from gfxlds.analysis.races.happens_before.faults import (
    Hang,
    OrderingFault,
    OutOfBounds,
    Race,
    buffers_of,
)
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.trace import MemoryAccess
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.analysis.races.prover import Outcome, Prover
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
from gfxlds.analysis.symbolic.terms import Role
from gfxlds.dialects import amdg
from gfxlds.support.witnesses import Witness

_WORK = 3_200_000
"""The work that one search may do, in the solver's units. It takes about a second."""
_WORK_PER_PROOF = 2_000_000
_WORK_PER_TRIAL = 40_000
_WORK_PER_OP = 300
_WORK_PER_STEP = 40
"""The work of making a trial and of replaying it. These three are fitted."""
_LONG_RUN = 3000
"""The steps of a run that takes longer to replay than a proof does."""
_ENOUGH_TRIPS = 5
_MAX_STEPS = 8
_NEW_CAUSE = 1
"""The extra cost of an edit at a second place, which makes one cause likelier than two."""
_SECOND_FAULT = 6
"""The extra cost of leaving a run's first fault for later. It may be one that has no fix."""
_MAX_FAULTS = 1000


@dataclass
class Cause:
    """One bug, with a run of the unedited kernel that shows it."""

    run: Run
    fault: OrderingFault
    edits: list[Edit] = field(default_factory=list[Edit])
    """Its fix. The kernel is proved with the edits of all its causes."""
    notes: list[str] = field(default_factory=list[str])

    @property
    def advice(self) -> str | None:
        return "; and ".join(dict.fromkeys(edit.advice() for edit in self.edits)) or None

    @property
    def is_unconditional(self) -> bool:
        return not any(isinstance(edit, AssumeSize) for edit in self.edits)

    @property
    def conditions(self) -> list[str]:
        """The lower bounds on sizes that rule the fault out, if its fix is nothing more."""
        assumed = [edit.condition for edit in self.edits if isinstance(edit, AssumeSize)]
        return assumed if len(assumed) == len(self.edits) else []


class _Fault(NamedTuple):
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

    def is_unrelated_to(self, other: _Fault) -> bool:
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


class _Step(NamedTuple):
    """A fault, and the edits that were added to remove it."""

    found: _Fault
    edits: tuple[Edit, ...]


def find_causes(kernel: LdsKernel, prover: Prover, run: Run, assume: Sequence[str]) -> list[Cause]:
    """Return the causes of a kernel's faults, given a run that has one.

    They have edits only if the kernel is proved with all of those, for the inputs that `assume`
    allows and that are not an empty problem.
    """
    search = _Search(Trial(kernel, kernel, prover), run, assume)
    steps = search.run()
    return search.causes(steps) if steps else search.unfixed_causes()


class _Search:
    def __init__(self, original: Trial, run: Run, assume: Sequence[str]) -> None:
        self._original = original
        self._first = _Fault(original, run, run.faults[0])
        self._assume = assume
        self._buffers = set(buffers_of(run.trace))
        self._work_left = _WORK
        self._witnesses = [run.witness]
        self._heap: list[tuple[float, int, tuple[_Step, ...]]] = []
        self._serial = count()
        self._independent: Sequence[_Fault] = ()
        """Two faults of which an edit removed the first, and left the second."""

    def run(self) -> Sequence[_Step] | None:
        """Return the steps after which the kernel is proved, or None if there are none."""
        self._propose(0, (), self._first.trial, self._first.run)
        tried: set[frozenset[Edit]] = set()
        while self._heap and self._work_left > 0:
            cost, _, steps = heapq.heappop(self._heap)
            edits = _edits_of(steps)
            if frozenset(edits) in tried:
                continue
            tried.add(frozenset(edits))
            self._charge(_WORK_PER_TRIAL + _WORK_PER_OP * len(self._original.source.ops))
            trial = self._original.edited(edits)
            outcome = trial and self._test(trial, steps)
            if trial and outcome and outcome.is_proved:
                return steps
            if trial and outcome and outcome.counterexample and len(steps) < _MAX_STEPS:
                self._note_independent(steps, trial, outcome.counterexample)
                self._propose(cost, steps, trial, outcome.counterexample)
        return None

    def _test(self, trial: Trial, steps: Sequence[_Step]) -> Outcome | None:
        """Return a proof or a fault of a trial, or None if its last edit is no good."""
        found = steps[-1].found
        witnesses = _distinct([found.run.witness, *self._witnesses])
        if _length(found.run) > _LONG_RUN and not _changes_slots(steps[-1].edits):
            witnesses = []  # a proof is quicker
        for witness in (witness for witness in witnesses if _allows(trial, witness)):
            run = self._replay(trial, witness)
            if witness is found.run.witness and not _is_progress(found, trial, run):
                return None
            if self._misuses_tiles(trial, run, steps):
                return None
            if run.faults and not run.breaks_assumption:
                return Outcome(counterexample=run)
        if any(self._misuses_tiles(trial, run, steps) for run in self._longer(trial, found.run)):
            return None
        outcome = self._prove(trial)
        if outcome.counterexample:
            self._charge(_WORK_PER_STEP * _length(outcome.counterexample))
            self._witnesses.append(outcome.counterexample.witness)
            if self._misuses_tiles(trial, outcome.counterexample, steps):
                return None
        return outcome

    def _prove(self, trial: Trial) -> Outcome:
        """Attempt a proof, which may not use up all the work that other edits could need."""
        granted = min(self._work_left, _WORK_PER_PROOF)
        allowance, outcome = Allowance(granted), Outcome()
        with suppress(Exhausted), spending(allowance):
            outcome = trial.prover.prove(self._assumed(trial))
        self._charge(granted - allowance.left)
        return outcome

    def _assumed(self, trial: Trial) -> list[terms.Term]:
        inputs = trial.prover.inputs
        nonempty = (terms.at_least(size, 1) for size in size_arguments(trial.prover.program))
        bounds = (
            terms.at_least(inputs.argument(inputs.parameters[edit.parameter]), edit.least)
            for edit in trial.edits
            if isinstance(edit, AssumeSize)
        )
        return [*read_assumptions(self._assume, inputs), *nonempty, *bounds]

    def _misuses_tiles(self, trial: Trial, run: Run, steps: Sequence[_Step]) -> bool:
        """Return whether a trial uses the wrong slots of a buffer whose fault it should cure."""
        for step in steps:
            buffers = step.found.buffers or self._buffers  # a deadlock has none of its own
            is_assumption = all(isinstance(edit, AssumeSize) for edit in step.edits)
            if not is_assumption and _misuse(trial, run, buffers, _changes_slots(step.edits)):
                return True
        return False

    def _propose(self, cost: float, steps: tuple[_Step, ...], trial: Trial, run: Run) -> None:
        """Queue the edits for a run's first fault, and for another that they may not cure."""
        first, *others = (_Fault(trial, run, fault) for fault in run.faults)
        unrelated = [other for other in others if first.is_unrelated_to(other)]
        keys = {edit.key for edit in trial.edits}
        for found in (first, *unrelated[:1]):
            for proposal in self._proposals(found):
                is_new = bool(keys) and not keys.issuperset(edit.key for edit in proposal.edits)
                total = cost + proposal.cost + (_NEW_CAUSE if is_new else 0)
                total += 0 if found is first else _SECOND_FAULT
                longer = (*steps, _Step(found, proposal.edits))
                heapq.heappush(self._heap, (total, next(self._serial), longer))

    def _proposals(self, found: _Fault) -> Iterator[Proposal]:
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

    def _conditions(self, found: _Fault) -> Iterator[Proposal]:
        prover = found.trial.prover
        function = found.trial.original(prover.inputs.function)
        for size in size_arguments(prover.program):
            self._charge(_WORK_PER_STEP * 10 * _length(found.run))
            if least := least_safe_size(prover.precise, found.run, size):
                yield Proposal(1.9, (AssumeSize((function,), size.data.index, size.name, least),))

    def _misuse_near(self, found: _Fault) -> Misuse | None:
        """Return a sign of a wrong index into a fault's buffers, in its run or in a longer one."""
        if not found.buffers:
            return None
        runs = chain([found.run], self._longer(found.trial, found.run))
        return next(filter(None, (_misuse(found.trial, run, found.buffers) for run in runs)), None)

    def _note_independent(self, steps: Sequence[_Step], trial: Trial, run: Run) -> None:
        found, left = steps[0].found, [_Fault(trial, run, fault) for fault in run.faults]
        if self._independent or steps[1:] or not all(map(found.is_unrelated_to, left)):
            return
        # One wrong counter may index several rings.
        if not _changes_slots(steps[0].edits) or not isinstance(left[0].fault, Race | OutOfBounds):
            self._independent = found, left[0]

    def causes(self, steps: Sequence[_Step]) -> list[Cause]:
        """Sort the steps of a proved fix into independent causes."""
        causes: list[Cause] = []
        for found, edits in steps:
            shown = self._in_original(found)
            sites = _sites(shown, edits) if shown else set[object]()
            same = (cause for cause in causes if sites & _sites(cause, cause.edits))
            cause = next(same, None) or shown or causes[-1]
            if cause is shown:
                causes.append(cause)
            cause.edits = list({edit.key: edit for edit in (*cause.edits, *edits)}.values())
        for cause in causes:
            if _changes_slots(cause.edits):
                self._add_sign(cause)
        return causes

    def unfixed_causes(self) -> list[Cause]:
        causes = list(filter(None, map(self._in_original, self._independent)))
        if len(causes) < 2:
            causes = [Cause(self._first.run, self._first.fault)]
        for cause in causes:
            self._add_sign(cause)
        return causes

    def _add_sign(self, cause: Cause) -> None:
        buffers = _Fault(self._original, cause.run, cause.fault).buffers
        if not cause.run.trace.workers and (misuse := _misuse(self._original, cause.run, buffers)):
            cause.notes.append(f"{misuse.note}: a slot index may be wrong")

    def _in_original(self, found: _Fault) -> Cause | None:
        """Return a fault as the unedited kernel has it for the same inputs, if it does."""
        if found.trial is self._original:
            return Cause(found.run, found.fault)
        shown = self._shown_by(found.run.witness, found)
        if shown and shown.fault is not shown.run.faults[0]:
            # `run` stops at the first fault, so look for inputs that avoid the other.
            others = (self._shown_by(witness, found) for witness in self._near(found.run))
            return next((c for c in others if c and c.fault is c.run.faults[0]), shown)
        return shown

    def _shown_by(self, witness: Witness, found: _Fault) -> Cause | None:
        wanted, shown = found.trial.identity(found.fault), None
        for guess in (1, 0) if found.run.guessed else (0,):
            run = replay(self._original.prover.precise, witness, guess)
            faults = [*run.faults, *play(run.trace, _MAX_FAULTS).faults]
            fault = next((f for f in faults if self._original.identity(f) == wanted), None)
            if fault is None or run.breaks_assumption or (run.guessed and not found.run.guessed):
                return None
            shown = Cause(run, fault)
        return shown

    def _near(self, run: Run) -> Iterator[Witness]:
        """Yield the allowed witnesses that differ from a short run's in one argument."""
        prover, witness = self._original.prover, run.witness
        premise = prover.premise(self._assumed(self._original))
        arguments = [s for s in prover.program.symbols if s.role is Role.ARGUMENT]
        arguments.sort(key=lambda argument: argument.data.index)
        for argument in arguments if _length(run) <= _LONG_RUN else ():
            for value in (0, argument.range.stride):
                other = replace(witness, arguments={**witness.arguments, argument.name: value})
                if terms.evaluate(premise, {}, partial(prover.inputs.read, other)):
                    yield other

    def _replay(self, trial: Trial, witness: Witness) -> Run:
        run = replay(trial.prover.precise, witness)
        self._charge(_WORK_PER_STEP * _length(run))
        return replace(run, witness=witness)

    def _longer(self, trial: Trial, short: Run) -> Iterator[Run]:
        """Yield runs in which a ring goes round: one like `short`, and an ordinary one."""
        given = short.witness.arguments
        sizes = {size.name for size in size_arguments(trial.prover.program)} & given.keys()
        if sizes and max(short.trips.values(), default=0) < _ENOUGH_TRIPS:
            larger = {**given, **{name: given[name] * _ENOUGH_TRIPS for name in sizes}}
            witness = replace(short.witness, arguments=larger)
            run = replay(trial.prover.precise, witness, max_edges=_LONG_RUN)
            self._charge(_WORK_PER_STEP * _length(run))
            yield run
        run = example_run(trial.prover.precise)
        self._charge(_WORK_PER_STEP * 2 * _length(run))
        yield run

    def _charge(self, work: int) -> None:
        self._work_left -= work


def _slot_proposals(
    found: _Fault,
    buffers: Iterable[Operation],
    suspects: Sequence[Operation],
    needed: int | None = None,
    extra_cost: float = 0,
) -> Iterator[Proposal]:
    for ring in sorted(buffers, key=found.trial.source.ops.index):
        for cost, edits in rings.proposals(found.trial.source, ring, suspects, needed):
            yield Proposal(cost + extra_cost, edits)


def _edits_of(steps: Sequence[_Step]) -> list[Edit]:
    return list({edit.key: edit for step in steps for edit in step.edits}.values())


def _changes_slots(edits: Sequence[Edit]) -> bool:
    return any(isinstance(edit, SetSlot | Resize) for edit in edits)


def _sites(cause: Cause, edits: Sequence[Edit]) -> set[object]:
    """Return the calls that a fault is reported at or that its edits change."""
    blamed = call_site(moments_of(cause.fault)[0].step.op)
    return {("blamed", blamed), *(call_site(op) for edit in edits for op in edit.ops)}


def _is_progress(before: _Fault, trial: Trial, run: Run) -> bool:
    """Return whether a run has less of a fault than it had before an edit, and no new fault."""
    old = list(map(before.trial.identity, before.run.faults))
    new = list(map(trial.identity, run.faults))
    wanted = before.trial.identity(before.fault)
    hid_the_rest = any(isinstance(fault, Hang | OutOfBounds) for fault in before.run.faults)
    return new.count(wanted) < old.count(wanted) and (hid_the_rest or set(old).issuperset(new))


def _misuse(
    trial: Trial, run: Run, buffers: set[Operation], is_strict: bool = False
) -> Misuse | None:
    copies = (op for op in trial.kernel.lds_ops if trial.original(op) in buffers)
    misuses = (first_misuse(trial.kernel, run.trace, op, is_strict) for op in copies)
    return next(filter(None, misuses), None)


def _allows(trial: Trial, witness: Witness) -> bool:
    assumed = (edit for edit in trial.edits if isinstance(edit, AssumeSize))
    return all(witness.arguments.get(edit.name, 0) >= edit.least for edit in assumed)


def _distinct(witnesses: Sequence[Witness]) -> list[Witness]:
    return [witness for at, witness in enumerate(witnesses) if witness not in witnesses[:at]]


def _length(run: Run) -> int:
    return sum(len(trace.steps) for trace in (run.trace, *run.trace.workers))
