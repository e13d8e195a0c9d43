"""Proves one kernel's synchronisation for every input, or finds a run that has a fault.

Most kernels are safe whichever way each branch goes. That is shown by exploring every edge of the
state space, with no solver. If that meets a suspect, the solver takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct, field

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races import search
from gfxlds.analysis.races.control import Automaton
from gfxlds.analysis.races.happens_before.snapshots import Detail
from gfxlds.analysis.races.happens_before.trace import MemoryAccess, Wait
from gfxlds.analysis.races.op_steps import OpSteps
from gfxlds.analysis.races.premises import premise_of
from gfxlds.analysis.races.replay import Run
from gfxlds.analysis.races.search import Crowded, NewCohorts, OutOfBudget, StateSpace, Suspect
from gfxlds.analysis.symbolic.allowances import Allowance, Exhausted, spending
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.program import Assume
from gfxlds.analysis.symbolic.terms import Role, Term
from gfxlds.analysis.symbolic.translation import translate
from gfxlds.layout.footprint import Footprint
from gfxlds.support.structs import replace

if TYPE_CHECKING:
    from gfxlds.analysis.races.invariants import Lead

SOLVER_BUDGET = 40_000_000
"""The limit on the solver's work for one proof, in z3's own units."""
_BUDGET_PER_BLOCK = 30_000
_MAX_LEADS = 4
"""The most suspects for which inputs are sought."""
_LARGER = (8, 512)
"""A suspect may turn into a fault only some iterations later, so larger inputs are tried too."""
_MAX_FOOTPRINTS = 128

_T = TypeVar("_T")
_Footprints = tuple[Footprint, ...] | None
"""The footprints whose accesses a search remembers, or None for all."""


class Outcome(Struct):
    """A proof, a run with a fault, or the reasons why there is neither."""

    space: StateSpace | None = None
    """If the kernel is proved, the space whose graph has every path that it can take."""
    counterexample: Run | None = None
    suspects: list[Suspect] = field(default_factory=list[Suspect])

    @property
    def is_proved(self) -> bool:
        return self.space is not None


class Prover:
    """Decides the synchronisation of the function of `inputs`, whose ops take `steps`.

    If `always_solves`, the solver removes impossible paths even from a kernel that is safe on them.
    """

    def __init__(
        self, kernel: LdsKernel, inputs: Inputs, steps: OpSteps, always_solves: bool = False
    ) -> None:
        self._always_solves = always_solves
        self.inputs = inputs
        self.steps = steps
        self.program = translate(kernel, inputs, steps.watched)
        self.coarse = Automaton(self.program, steps, is_precise=False)
        self._without_solver = cache(self._search_without_solver)

    @cached_property
    def precise(self) -> Automaton:
        return Automaton(self.program, self.steps, is_precise=True)

    def prove(self, assumed: Sequence[Term] = ()) -> Outcome:
        """Decide the kernel for the inputs that meet its own assumptions, and `assumed`."""
        allowance = Allowance(SOLVER_BUDGET + _BUDGET_PER_BLOCK * len(self.program.blocks))
        try:
            with spending(allowance):
                return self._decide(assumed)
        except OutOfBudget:
            return self._given_up("it has more states than the prover's budget allows")
        except Exhausted:
            if allowance.left >= 0:  # it is the caller's allowance that has run out
                raise
            return self._given_up("it needs more of the solver than the prover's budget allows")

    def _given_up(self, reason: str) -> Outcome:
        return Outcome(suspects=[Suspect(self.inputs.function, reason, is_fault=False)])

    def premise(self, assumed: Sequence[Term]) -> Term:
        """Return what holds of the inputs on every path: `assumed`, and the first `assume`s."""
        promised = (s.condition for s in self.program.entry.statements if isinstance(s, Assume))
        on_inputs = (term for term in promised if not term.has(Role.VARIABLE, Role.UNKNOWN))
        return premise_of(self.program, [*assumed, *on_inputs])

    @cached_property
    def _detail(self) -> Detail:
        steps = self.steps
        fixed = (step for op in steps.waits for step in steps.fixed(op, 0))
        waits = [step for step in fixed if isinstance(step, Wait)]
        instructions = max((wait.outstanding for wait in waits if not wait.in_groups), default=0)
        commits = max((wait.outstanding for wait in waits if wait.in_groups), default=0)
        consumed = {step.op for consumed in steps.consumers.values() for step in consumed}
        return Detail(instructions, commits, consumed)

    def _decide(self, assumed: Sequence[Term]) -> Outcome:
        try:
            return self._decide_for(None, assumed)
        except Crowded:
            return self._decide_by_footprint(assumed)

    def _decide_by_footprint(self, assumed: Sequence[Term]) -> Outcome:
        """Decide a kernel by following the accesses to one footprint at a time.

        Twenty optional copies can be in flight in a million combinations, but each alone has few
        states.
        """
        outcome = self._decide_for((), assumed)
        if outcome.space is None:
            return outcome
        steps = (step for edges in outcome.space.graph.values() for e in edges for step in e.steps)
        accesses = (step for step in steps if isinstance(step, MemoryAccess))
        footprints = dict.fromkeys(access.footprint for access in accesses if access.footprint)
        if len(footprints) > _MAX_FOOTPRINTS:
            raise OutOfBudget
        suspects: list[Suspect] = []
        for footprint in footprints:
            part = self._decide_for((footprint,), assumed)
            if part.counterexample:
                return part
            suspects += part.suspects
        return Outcome(suspects=suspects) if suspects else outcome

    def _decide_for(self, footprints: _Footprints, assumed: Sequence[Term]) -> Outcome:
        """Decide a kernel's races with `footprints`, and its other faults."""
        if not self._always_solves and (outcome := self._without_solver(footprints)):
            return outcome
        explore = partial(self._search_with_solver, self.premise(assumed))
        return _explore(self.precise, replace(self._detail, footprints=footprints), explore)

    def _search_without_solver(self, footprints: _Footprints) -> Outcome | None:
        """Return a proof that holds whichever way each branch goes, if there is one."""
        try:
            return _explore(self.coarse, replace(self._detail, footprints=footprints), _if_safe)
        except OutOfBudget:  # its impossible paths may be endless
            return None

    def _search_with_solver(self, premise: Term, space: StateSpace) -> Outcome:
        from gfxlds.analysis.races.counterexamples import CounterexampleFinder
        from gfxlds.analysis.races.invariants import InvariantSearch
        from gfxlds.analysis.symbolic.solver import is_nonlinear

        invariants = InvariantSearch(space, premise)
        finder = CounterexampleFinder(space.automaton, premise)
        leads: dict[tuple[object, ...], Lead] = {}
        for lead in invariants.leads():
            is_new = (lead.node, lead.edge) not in leads
            leads[lead.node, lead.edge] = lead
            if lead.suspect.is_fault and is_new and len(leads) <= _MAX_LEADS:
                run = finder.near(lead, invariants.solver) or finder.along(space.graph, lead)
                if run:
                    return Outcome(counterexample=run)
        if leads and any(map(is_nonlinear, space.automaton.integers)):
            again = StateSpace(space.automaton, space.detail)
            if next(InvariantSearch(again, premise, is_exact=True).leads(), None) is None:
                space, leads = again, {}
        # The graph has grown since the first attempts.
        faults = _spread([lead for lead in leads.values() if lead.suspect.is_fault])
        for least, lead in product(_LARGER, faults):
            if run := finder.along(space.graph, lead, least):
                return Outcome(counterexample=run)
        if leads:
            suspects = [*finder.doubts, *(lead.suspect for lead in leads.values())]
            return Outcome(suspects=list(dict.fromkeys(suspects)))
        if all(node.state for node in space.graph):
            return self._given_up("it never ends, or no input meets its assumptions")
        return Outcome(space)


def _explore(automaton: Automaton, detail: Detail, explore: Callable[[StateSpace], _T]) -> _T:
    while True:
        try:
            return explore(StateSpace(automaton, detail))
        except NewCohorts:
            continue


def _if_safe(space: StateSpace) -> Outcome | None:
    return None if search.first_suspect(space) else Outcome(space)


def _spread(leads: list[Lead]) -> list[Lead]:
    """Return a few of the leads, taken evenly from the first to the last."""
    return leads[:: -(-len(leads) // _MAX_LEADS) or 1]
