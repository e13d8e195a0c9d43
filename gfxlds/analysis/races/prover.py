"""Proves one kernel's synchronisation for every input, or finds a run that has a fault.

Most kernels are safe whichever way each branch goes. That is shown by exploring every edge of the
state space, with no solver. If that meets a suspect, the solver takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races import search
from gfxlds.analysis.races.control import Automaton
from gfxlds.analysis.races.happens_before.snapshots import Detail
from gfxlds.analysis.races.happens_before.trace import MemoryAccess, Wait
from gfxlds.analysis.races.op_steps import OpSteps
from gfxlds.analysis.races.replay import Run
from gfxlds.analysis.races.search import NewCohorts, OutOfBudget, StateSpace, Suspect
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.program import Assume
from gfxlds.analysis.symbolic.terms import Role, Term
from gfxlds.analysis.symbolic.translation import translate

_MAX_LEADS = 6
"""The most suspects for which inputs are sought."""
_MAX_FOOTPRINTS = 128


@dataclass
class Outcome:
    """A proof, a run with a fault, or the reasons why there is neither."""

    space: StateSpace | None = None
    """If the kernel is proved, the space whose graph has every path that it can take."""
    counterexample: Run | None = None
    suspects: list[Suspect] = field(default_factory=list[Suspect])

    @property
    def is_proved(self) -> bool:
        return self.space is not None


class Prover:
    """Decides the synchronisation of the function of `inputs`, whose ops take `steps`."""

    def __init__(self, kernel: LdsKernel, inputs: Inputs, steps: OpSteps) -> None:
        self.inputs = inputs
        self._steps = steps
        self.program = translate(kernel, inputs, steps.watched)
        self.coarse = Automaton(self.program, steps, is_precise=False)

    @cached_property
    def precise(self) -> Automaton:
        return Automaton(self.program, self._steps, is_precise=True)

    def prove(self, assumed: Sequence[Term] = ()) -> Outcome:
        """Decide the kernel for the inputs that meet its own assumptions, and `assumed`."""
        if self._without_solver.is_proved:
            return self._without_solver
        return self._decide(self.precise, partial(self._search_with_solver, self.premise(assumed)))

    def premise(self, assumed: Sequence[Term]) -> Term:
        """Return what holds of the inputs on every path: `assumed`, and the first `assume`s."""
        promised = (s.condition for s in self.program.entry.statements if isinstance(s, Assume))
        on_inputs = (term for term in promised if not term.has(Role.VARIABLE, Role.UNKNOWN))
        premise = terms.conjunction(*assumed, *on_inputs)
        symbols = premise.symbols | self.program.symbols
        return terms.conjunction(premise, self.inputs.within_grid(symbols))

    @cached_property
    def _without_solver(self) -> Outcome:
        return self._decide(self.coarse, _search_every_edge)

    @cached_property
    def _detail(self) -> Detail:
        steps = self._steps
        fixed = (step for op in steps.waits for step in steps.fixed(op, 0))
        waits = [step for step in fixed if isinstance(step, Wait)]
        instructions = max((wait.outstanding for wait in waits if not wait.in_groups), default=0)
        commits = max((wait.outstanding for wait in waits if wait.in_groups), default=0)
        consumed = {step.op for consumed in steps.consumers.values() for step in consumed}
        return Detail(instructions, commits, consumed)

    def _decide(self, automaton: Automaton, explore: Callable[[StateSpace], Outcome]) -> Outcome:
        try:
            try:
                return _explore(automaton, self._detail, explore)
            except OutOfBudget:
                return self._decide_by_footprint(automaton, explore)
        except OutOfBudget:
            reason = "it has more states than the prover's budget allows"
            return Outcome(suspects=[Suspect(self.inputs.function, reason, is_fault=False)])

    def _decide_by_footprint(
        self, automaton: Automaton, explore: Callable[[StateSpace], Outcome]
    ) -> Outcome:
        """Decide a kernel by following the accesses to one footprint at a time.

        Twenty optional copies can be in flight in a million combinations, but each alone has few
        states.
        """
        outcome = _explore(automaton, replace(self._detail, footprints=()), explore)
        if outcome.space is None:
            return outcome
        steps = (step for edges in outcome.space.graph.values() for e in edges for step in e.steps)
        accesses = (step for step in steps if isinstance(step, MemoryAccess))
        footprints = dict.fromkeys(access.footprint for access in accesses if access.footprint)
        if len(footprints) > _MAX_FOOTPRINTS:
            raise OutOfBudget
        suspects: list[Suspect] = []
        for footprint in footprints:
            part = _explore(automaton, replace(self._detail, footprints={footprint}), explore)
            if part.counterexample:
                return part
            suspects += part.suspects
        return Outcome(suspects=suspects) if suspects else outcome

    def _search_with_solver(self, premise: Term, space: StateSpace) -> Outcome:
        from gfxlds.analysis.races.counterexamples import CounterexampleFinder
        from gfxlds.analysis.races.invariants import InvariantSearch, Lead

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
        # The graph has grown since the first attempts.
        for lead in _spread([lead for lead in leads.values() if lead.suspect.is_fault]):
            if run := finder.along(space.graph, lead):
                return Outcome(counterexample=run)
        if leads:
            return Outcome(suspects=list(dict.fromkeys(lead.suspect for lead in leads.values())))
        if all(node.state for node in space.graph):
            reason = "it never ends, or no input meets its assumptions"
            return Outcome(suspects=[Suspect(self.inputs.function, reason, is_fault=False)])
        return Outcome(space)


def _explore(
    automaton: Automaton, detail: Detail, explore: Callable[[StateSpace], Outcome]
) -> Outcome:
    while True:
        try:
            return explore(StateSpace(automaton, detail))
        except NewCohorts:
            continue


def _search_every_edge(space: StateSpace) -> Outcome:
    suspect = search.first_suspect(space)
    return Outcome(suspects=[suspect]) if suspect else Outcome(space)


def _spread(leads: list) -> list:
    """Return a few of the leads, taken evenly from the first to the last."""
    return leads[:: -(-len(leads) // _MAX_LEADS) or 1]
