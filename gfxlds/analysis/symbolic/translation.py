"""Turns a kernel into a `Program`: the control flow around some watched ops, over terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import gcd, inf
from typing import Any, cast

from xdsl import ir
from xdsl.dialects import arith, cf
from xdsl.ir import Operation, Region, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import callee_of
from gfxlds.analysis.ir.decisions import offsets_of
from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.ir.warp_roles import first_warps
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.symbolic import ranges, semantics, terms
from gfxlds.analysis.symbolic.builder import OpenLoop, Path, ProgramBuilder, Terms, is_uniform
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.program import (
    Block,
    Execute,
    Finish,
    Gather,
    Program,
    Spawn,
    Unsupported,
)
from gfxlds.analysis.symbolic.relevance import ASSUMPTIONS, Slice, Watched
from gfxlds.analysis.symbolic.semantics import Unknown, as_unsigned, shape_of
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.cf import cases_of
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.dominance import reverse_post_order, successors
from gfxlds.dialects.intrinsics import WorkitemIdOp
from gfxlds.dialects.types import is_float

_MAX_OPS = 200_000
"""The most ops that are translated. Inlining can multiply the ops of a small module."""
_DIVISIONS = (arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp)


class _TooLarge(Exception):
    pass


def translate(kernel: LdsKernel, inputs: Inputs, watched: Watched) -> Program:
    """Return the program in which the function of `inputs` runs its `watched` ops."""
    try:
        return Program(_Translator(kernel, inputs, watched).run(), inputs)
    except _TooLarge:
        reason = f"with its calls inlined, it has more than {_MAX_OPS:,} ops"
        return Program(Block((), statements=[Unsupported(inputs.function, reason)]), inputs)


class _Translator:
    """Visits the ops of the slice in order. A method for control flow returns its op's results."""

    def __init__(self, kernel: LdsKernel, inputs: Inputs, watched: Watched) -> None:
        self._kernel = kernel
        self._inputs = inputs
        self._watched = watched
        self._slice = Slice(watched, kernel.ops)
        self._builder = ProgramBuilder(inputs, self._slice.values)
        self._ops_seen = 0
        self._warp = semantics.warp_id(num_warps(inputs.function))
        self._first_warp = 0
        self._active = constant(1)

    @cached_property
    def _thread_ids(self) -> set[SSAValue]:
        ids = (op for op in self._kernel.ops if isinstance(op, ttg.WarpIdOp | WorkitemIdOp))
        return {op.result for op in ids}

    def run(self) -> Block:
        entry = self._builder.block
        arguments = list(map(self._parameter, self._inputs.parameters))
        self._region(self._inputs.function.body, arguments)
        return entry

    def _parameter(self, parameter: ir.BlockArgument) -> Term | None:
        if isinstance(parameter.type, tt.TensorDescType):
            return constant(1)
        is_scalar = not isinstance(parameter.type, ttg.MemDescType) and not shape_of(parameter)
        is_needed = parameter in self._slice.values
        if not is_scalar or not is_needed:
            return None
        return self._inputs.argument(parameter) * (
            semantics.FLOAT_SCALE if is_float(parameter.type) else 1
        )

    def _region(
        self, region: Region, arguments: Terms = (), results: Sequence[SSAValue] = ()
    ) -> Terms:
        """Translate a region, and return the terms that it yields for its owner's `results`."""
        if region.first_block is None:
            return ()
        self._builder.bind(region.first_block.args, arguments)
        if region.first_block.next_block is None:
            return self._block(region.first_block)
        return self._branching_region(region, results)

    def _block(self, block: ir.Block) -> Terms:
        """Translate a block's ops, and return the operands of its terminator."""
        for op in block.ops:
            if op in self._slice.ops:
                self._op(op)
        return self._builder.terms_of(cast(Operation, block.last_op).operands)

    def _op(self, op: Operation) -> None:
        builder = self._builder
        self._ops_seen += 1
        if self._ops_seen > _MAX_OPS:
            raise _TooLarge
        is_alloc = isinstance(op, ttg.LocalAllocOp)  # which may be watched for its own result
        if is_alloc:
            builder.bind(op.results, ())
        if (wanted := self._watched.get(op)) is not None:
            values = {value: builder.terms[value] for value in wanted}
            builder.add(Execute(op, values, builder.frame_bytes, self._active))
        if control := _CONTROL.get(type(op)):
            builder.bind(op.results, control(self, op))
        elif isinstance(op, ASSUMPTIONS):
            self._assume(builder.terms.get(op.operands[0], constant(1)))
        elif not is_alloc:
            for result in filter(self._slice.values.__contains__, op.results):
                builder.define(result, self._result(op, result))
        if wanted is not None:
            builder.add(Finish(op, self._active))

    def _assume(self, condition: Term) -> None:
        if self._active.value == 1:
            self._builder.assume(condition)

    def _result(self, op: Operation, result: SSAValue) -> Term | Unknown:
        if isinstance(op, ttg.WarpIdOp):
            return self._warp
        if isinstance(op, WorkitemIdOp):
            lanes = self._kernel.target.lanes
            return (self._warp + self._first_warp) * lanes + terms.coordinate(terms.LANE, lanes)
        operands = [self._builder.terms[operand] for operand in semantics.operands_of(op)]
        term = semantics.term_of(op, operands, self._inputs)
        if shape_of(result):
            return term
        if isinstance(term, Unknown):
            if self._thread_ids and not self._thread_ids.isdisjoint(_scalars_behind(result)):
                self._builder.diverge(op)
        elif isinstance(op, _DIVISIONS):
            is_nonzero = terms.negation(terms.equal(operands[1], 0))
            if is_nonzero.value != 1 and not self._inputs.signs.is_compared_with_zero(op.rhs):
                self._assume(is_nonzero)
        elif isinstance(op, arith.SubiOp) and self._inputs.is_length(result, *operands):
            self._assume(terms.at_least(term, 0))
        return term

    def for_loop(self, op: scf.ForOp) -> Terms:
        builder = self._builder
        start, stop, step = (builder.terms[bound] for bound in op.operands[:3])
        index, *carried = op.body.block.args
        if step.value is not None and (step.value > 1 or _is_counted_from_start(op)):
            # Counting iterations keeps `(k - start) // 64 % 2` as simple as `i % 2`.
            counter = Symbol(Role.VARIABLE, "iteration", ranges.NATURAL, op)
            first, increment, position = constant(0), constant(1), start + counter * step
        else:
            stride = gcd(start.range.stride, step.range.stride, step.range.residue) or 1
            known = ranges.between(start.range.low, inf, stride, start.range.residue)
            counter = Symbol(Role.VARIABLE, index.name_hint or "i", known, op)
            first, increment, position = start, step, counter
        builder.terms[index] = position
        after = builder.new_block()
        loop = builder.open_loop(op, carried, builder.terms_of(op.init_args), {counter: first})
        results = builder.terms_of(carried)
        compared: list[Term] = [position, stop]
        if op.unsigned:
            compared = [as_unsigned(term, width(index.type)) for term in compared]
        self._enter_body(op, terms.less(*compared), after)
        self._assume(terms.at_least(step, 1))  # otherwise the loop would never end
        builder.close_loop(loop, self._block(op.body.block), {counter: counter + increment})
        builder.block = after
        return results

    def while_loop(self, op: scf.WhileOp) -> Terms:
        builder = self._builder
        after = builder.new_block()
        loop = builder.open_loop(op, op.before.block.args, builder.terms_of(op.inits), {})
        condition, *passed = self._block(op.before.block)
        self._enter_body(op, cast(Term, condition), after)
        builder.close_loop(loop, self._region(op.after, passed), {})
        builder.block = after
        return passed

    def _enter_body(self, loop: Operation, condition: Term, after: Block) -> None:
        body = self._builder.new_block()
        self._builder.branch(loop, condition, body, after)
        self._builder.block = body

    def conditional(self, op: scf.IfOp | ttg.MaskOp) -> Terms:
        condition = self._builder.terms[op.operands[0]]
        if_true = partial(self._region, op.regions[0])
        if_false = partial(self._region, op.regions[1]) if op.regions[1:] else tuple
        if is_uniform(condition):
            return self._either(op, condition, if_true, if_false)
        # Each warp runs the arms that any of its lanes takes.
        active = self._active
        results: list[Terms] = []
        for arm, holds in ((if_true, condition), (if_false, terms.negation(condition))):
            self._active = terms.conjunction(active, terms.for_some_element(holds))
            results.append(arm() if self._any_warp_runs() else ())
        self._active = active
        return _selected(condition, *(arm or results[0] or results[1] for arm in results))

    def _any_warp_runs(self) -> bool:
        if not isinstance(warp := self._warp, Symbol):
            return self._active.value != 0
        in_each = ({warp: constant(number)} for number in range(int(warp.range.high) + 1))
        return any(terms.substitute(self._active, number).value != 0 for number in in_each)

    def switch(self, op: scf.IndexSwitchOp, first_case: int = 0) -> Terms:
        cases = op.cases.get_values()
        if first_case == len(cases):
            return self._region(op.default_region)
        condition = terms.equal(self._builder.terms[op.operands[0]], cases[first_case])
        this_case = partial(self._region, op.case_regions[first_case])
        return self._either(op, condition, this_case, partial(self.switch, op, first_case + 1))

    def _either(
        self,
        op: Operation,
        condition: Term,
        if_true: Callable[[], Terms],
        if_false: Callable[[], Terms],
    ) -> Terms:
        """Translate a choice between two arms, which all warps make alike."""
        builder = self._builder
        if condition.value is not None:
            return if_true() if condition.value else if_false()
        start, firsts = builder.block, (builder.new_block(), builder.new_block())
        paths: list[Path] = []
        for first, arm in zip(firsts, (if_true, if_false)):
            builder.block = first
            results = arm()
            paths.append((builder.block, results))
        builder.block = start
        if not any(first.statements or first.successors for first in firsts):
            return _selected(condition, paths[0][1], paths[1][1])
        builder.branch(op, condition, *firsts)
        return builder.merge(op.results, paths, builder.new_block())

    def _branching_region(self, region: Region, results: Sequence[SSAValue]) -> Terms:
        """Translate a region whose blocks are joined by `cf` ops."""
        builder, outer = self._builder, self._builder.block.loops
        blocks = reverse_post_order(region.blocks[0])
        order = {block: number for number, block in enumerate(blocks)}
        edges = ((block, target) for block in blocks for target in successors(block))
        headers = {target for block, target in edges if order[target] <= order[block]}
        arrivals: dict[ir.Block | None, list[Path]] = {None: []}  # None stands for the exit
        loops: dict[ir.Block, OpenLoop] = {}
        for block in blocks:
            first, last = cast(Operation, block.first_op), cast(Operation, block.last_op)
            if block in arrivals:
                joined = Block(outer + self._branching_loops_around(first))
                passed = builder.merge(block.args, arrivals[block], joined)
                if block in headers:
                    loops[block] = builder.open_loop(first, block.args, passed, {})
                else:
                    builder.bind(block.args, passed)
            operands = self._block(block)
            if not last.successors:
                arrivals[None].append((builder.block, operands))
            for source, (target, values) in zip(self._edge_blocks(last), flow.edges(last)):
                builder.block = source
                if target in loops:
                    builder.close_loop(loops[target], builder.terms_of(values), {})
                else:
                    arrivals.setdefault(target, []).append((source, builder.terms_of(values)))
        return builder.merge(results, arrivals[None], Block(outer))

    def _branching_loops_around(self, op: Operation) -> tuple[Operation, ...]:
        """Return the `cf` loops in an op's region that contain it, but do not start at it."""
        heads: list[Operation] = []
        loop = self._kernel.own_loop_of(op)
        while loop and loop.head.parent_region() is op.parent_region():
            if loop.head is not op:
                heads.insert(0, loop.head)
            loop = loop.parent
        return tuple(heads)

    def _edge_blocks(self, branch: Operation) -> list[Block]:
        """Return a block for each successor of a `cf` op, which runs if that one is taken."""
        builder = self._builder
        if len(branch.successors) < 2:
            return [builder.block]
        flag = builder.terms[branch.operands[0]]
        is_switch = isinstance(branch, cf.SwitchOp)
        conditions = [terms.equal(flag, case) for case in cases_of(branch)] if is_switch else [flag]
        taken: list[Block] = []
        for condition in conditions:
            taken.append(builder.new_block())
            otherwise = builder.new_block()
            builder.branch(branch, condition, taken[-1], otherwise)
            builder.block = otherwise
        return [builder.block, *taken] if is_switch else [*taken, builder.block]

    def call(self, op: tt.CallOp) -> Terms:
        builder, frame_bytes = self._builder, sum(offsets_of(op))
        builder.frame_bytes += frame_bytes
        results = self._region(callee_of(op).regions[0], builder.terms_of(op.operands), op.results)
        builder.frame_bytes -= frame_bytes
        return results

    def execute_region(self, op: scf.ExecuteRegionOp) -> Terms:
        return self._region(op.body, (), op.results)

    def warp_specialize(self, op: ttg.WarpSpecializeOp) -> Terms:
        builder = self._builder
        start, default_warp = builder.block, self._warp
        captures = builder.terms_of(op.partitions.operands)
        sizes = op.partitionNumWarps.get_values()
        workers = tuple(builder.new_block() for _ in sizes)
        for index, region in enumerate(op.partitions.regions):
            builder.block = workers[index]
            self._warp, self._first_warp = semantics.warp_id(sizes[index]), first_warps(op)[index]
            self._region(region, captures)
        builder.block = start
        self._warp, self._first_warp = default_warp, 0
        builder.add(Spawn(op, workers))
        builder.continue_in(builder.new_block())
        results = self._region(op.defaultRegion, (), op.results)
        builder.add(Gather(op))
        builder.continue_in(builder.new_block())
        return results


def _is_counted_from_start(loop: scf.ForOp) -> bool:
    users = (use.operation for use in loop.body.block.args[0].uses)
    return any(isinstance(op, arith.SubiOp) and op.rhs is loop.lower_bound for op in users)


def _scalars_behind(value: SSAValue) -> list[SSAValue]:
    """Return the scalars that a value is computed from, by any ops."""

    def operands_of(result: SSAValue) -> Sequence[SSAValue]:
        op = result.owner
        operands = flow.sources(result) or (op.operands if isinstance(op, Operation) else ())
        return [operand for operand in operands if not shape_of(operand)]

    return flow.backward_slice([value], operands_of)


def _selected(condition: Term, if_true: Terms, if_false: Terms) -> Terms:
    pairs = zip(if_true, if_false)
    return [one and other and terms.select(condition, one, other) for one, other in pairs]


_CONTROL: dict[type[Operation], Callable[[_Translator, Any], Terms]] = {
    scf.ForOp: _Translator.for_loop,
    scf.WhileOp: _Translator.while_loop,
    scf.IfOp: _Translator.conditional,
    ttg.MaskOp: _Translator.conditional,
    scf.IndexSwitchOp: _Translator.switch,
    scf.ExecuteRegionOp: _Translator.execute_region,
    tt.CallOp: _Translator.call,
    ttg.WarpSpecializeOp: _Translator.warp_specialize,
}
