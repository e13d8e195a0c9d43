"""Finds the stores and loads of a kernel that neither ordering nor their addresses keep apart."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import product
from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.global_accesses import Replicas, is_copy_from_lds, is_plain_store
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.global_memory.accesses import Access, accesses_of, address_operands
from gfxlds.analysis.races.global_memory.loops import Loops
from gfxlds.analysis.races.global_memory.overlap import Overlap, are_apart
from gfxlds.analysis.races.global_memory.pairs import PairFinder
from gfxlds.analysis.races.global_memory.steps import Fence, GlobalSteps, queue_of_access
from gfxlds.analysis.races.happens_before.trace import MemoryAccess, Mode
from gfxlds.analysis.races.premises import nonempty, premise_of
from gfxlds.analysis.races.prover import Prover
from gfxlds.analysis.races.search import OutOfBudget
from gfxlds.analysis.races.sizes import size_arguments
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.program import Execute
from gfxlds.analysis.symbolic.terms import Symbol, Term
from gfxlds.analysis.symbolic.translation import translate
from gfxlds.dialects.common import num_ctas, num_warps
from gfxlds.layout.footprint import Footprint
from gfxlds.support.structs import replace

if TYPE_CHECKING:
    from gfxlds.analysis.symbolic.solver import Solver

_MAX_QUERIES = 2000
_MAX_OVERLAPS = 10_000
"""The most pairs whose addresses are solved, over all the searches in one kernel."""


class OverlapSearch:
    """Finds the overlaps among some global loads and stores.

    `arrays` maps each of those ops to the arrays that it uses.
    """

    def __init__(
        self,
        kernel: LdsKernel,
        barriers: Barriers,
        inputs: Inputs,
        arrays: Mapping[Operation, set[SSAValue]],
        also_watched: Sequence[Operation],
    ) -> None:
        self.kernel = kernel
        self.arrays = arrays
        self.steps = partial(GlobalSteps, kernel, barriers)
        watched = {op: list[SSAValue]() for op in (*self.steps().watched, *also_watched)}
        watched |= {op: address_operands(op) for op in arrays}
        self.program = translate(kernel, inputs, watched)
        self.loops = Loops(self.program)
        self.assumed: list[Term] = []
        self.in_empty_problems: list[Overlap] = []
        """The overlaps that were left out because they need a size of 0."""
        self.accesses = cache(self._find_accesses)
        self._stores = {op for op in arrays if is_plain_store(op) or is_copy_from_lds(op)}
        self._replicas = Replicas(kernel.module)
        self._overlaps_left = _MAX_OVERLAPS
        self._solver: Solver | None = None

    def open_overlaps(
        self, fences: Sequence[Fence], only: Collection[Operation] = ()
    ) -> Iterator[Overlap]:
        """Yield the overlaps that are not ruled out, once `fences` are added to the kernel."""
        steps = self.steps(fences)
        has_skew = steps.has_skew(self.program)
        is_ordered = cache(partial(self._is_ordered, fences))
        for overlap in self._unordered(steps, only or self.arrays):
            pair = overlap.pair
            if not self.can_hold(self.premise(allows_empty=True), overlap.condition):
                continue
            if not self.is_possible(overlap):
                self.in_empty_problems.append(overlap)
                continue
            is_beyond_dataflow = pair.is_concurrent or has_skew or overlap.includes_own_warp
            may_be_ordered = is_beyond_dataflow and not pair.is_across_workgroups
            if not may_be_ordered or not is_ordered(pair.store.op, pair.load.op):
                yield overlap

    def finds_none_without(self, barriers: Collection[tuple[Operation, str]]) -> bool:
        """Return whether every overlap is ruled out without some barriers, named by op and cause.

        The solver is asked only if it is loaded already.
        """
        overlaps = self._unordered(self.steps(without=barriers), self.arrays)
        return not any(self._solver is None or self.is_possible(overlap) for overlap in overlaps)

    def _unordered(self, steps: GlobalSteps, ops: Collection[Operation]) -> Iterator[Overlap]:
        """Yield the overlaps among some ops that cannot be ruled out without a solver."""
        finder = PairFinder(self.program, self.loops, steps, ops)
        stores = [statement for statement in finder.accesses if statement.op in self._stores]
        scopes = (False, True) if num_ctas(self.kernel.module) > 1 else (False,)
        for store, is_across_workgroups in product(stores, scopes):
            later = (other for other in finder.accesses if self._may_conflict(store.op, other.op))
            for pair in finder.pairs(store, dict.fromkeys(later), is_across_workgroups):
                for written, read in product(self.accesses(store), self.accesses(pair.load)):
                    if not are_apart(written, read, pair.renamed):
                        self._overlaps_left -= 1
                        if self._overlaps_left < 0:
                            raise OutOfBudget
                        overlap = Overlap(pair, written, read.with_values(pair.renamed))
                        if overlap.cases:
                            yield overlap

    def _may_conflict(self, store: Operation, later: Operation) -> bool:
        """Return whether `later` must wait for a store. After a copy, a plain store must too."""
        if self.arrays[store].isdisjoint(self.arrays[later]):
            return False
        if is_plain_store(later):
            return not is_plain_store(store)
        return later not in self._stores

    def _find_accesses(self, statement: Execute) -> list[Access]:
        rewritten = self.loops.rewritten
        values = {value: rewritten(term) for value, term in statement.values.items()}
        in_formulas = replace(statement, values=values, active=rewritten(statement.active))
        iterations = self.loops.iterations_at(statement)
        return accesses_of(in_formulas, iterations, self.program.inputs, self._replicas)

    @cached_property
    def sizes(self) -> list[Symbol]:
        return size_arguments(self.program)

    def premise(self, allows_empty: bool = False) -> Term:
        """Return what is assumed of the inputs."""
        sizes = () if allows_empty else self.sizes
        return premise_of(self.program, [*self.assumed, *nonempty(sizes)])

    def is_possible(self, overlap: Overlap, *conditions: Term) -> bool:
        """Return whether an overlap may occur in a problem that is not empty."""
        return self.can_hold(self.premise(), overlap.condition, *conditions)

    def can_hold(self, *conditions: Term) -> bool:
        """Return false if the solver shows that no inputs meet some conditions."""
        from gfxlds.analysis.symbolic.solver import Solver, Undecided

        self._solver = self._solver or Solver()
        try:
            is_spent = self._solver.queries >= _MAX_QUERIES
            return is_spent or self._solver.model([*self.assumed, *conditions]) is not None
        except Undecided:
            return True

    def _is_ordered(self, fences: Sequence[Fence], store: Operation, load: Operation) -> bool:
        """Return whether the prover shows that two ops are ordered, whatever their addresses.

        Unlike the dataflow, it knows about mbarriers and warp pipelines. The store is given as an
        atomic, so that it races only with the load.
        """
        accesses = [
            MemoryAccess(op, queue_of_access(op), mode, byte, array="any")
            for op, mode in ((store, Mode.ATOMIC), (load, Mode.READ))
            for byte in [Footprint.span(0, 1, num_warps(op))]
        ]
        prover = Prover(self.kernel, self.program.inputs, self.steps(fences, accesses))
        return prover.prove([self.premise()]).is_proved
