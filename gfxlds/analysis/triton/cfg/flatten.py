"""Triton's scf-to-cf pass and inliner, applied while a function is copied into a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from xdsl import ir
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import i1
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import IsolatedFromAbove

from gfxlds.analysis.ir import flow, integers
from gfxlds.analysis.ir.warp_roles import is_pipelined_loop, is_stage
from gfxlds.analysis.triton.cfg.graph import (
    Block,
    LoopStep,
    LoopTest,
    MarkerAfter,
    MarkerBefore,
    Node,
    Region,
    Value,
    reachable,
)
from gfxlds.dialects import scf, tt
from gfxlds.dialects.arith import numbers_of
from gfxlds.dialects.cf import cases_of
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.traits import is_a, must_be_kept

_Exit = Callable[[Operation, list[Value]], None]
"""A callback that ends the current block, given the op that leaves a region and its operands."""


def flatten(function: Operation, inlined: Mapping[Operation, Operation]) -> Region:
    """Return the graph of a function's body. `inlined` maps each call to inline to its callee."""
    return _Flattener(inlined, _FunctionCopy(function), None).region(function.regions[0])


class _FunctionCopy:
    """The state of one copy of a function. Each inlined call makes a new copy."""

    def __init__(self, function: Operation) -> None:
        self._function = function
        self.values: dict[int, Value] = {}  # by id(), since xDSL's own hash is slow

    def is_dead(self, op: Operation) -> bool:
        """Return whether Triton drops an `scf` op whole, as it has no effect and no live result.

        This must be decided before lowering, after which a loop's own test would keep it alive.
        """
        return not _has_effect(op) and op not in self._live

    @cached_property
    def _live(self) -> set[Operation | SSAValue]:
        return set(reachable([self._function], _kept_alive_by))


def _kept_alive_by(item: Operation | SSAValue) -> Sequence[Operation | SSAValue]:
    if isinstance(item, Operation):
        passed = sum(len(block.args) for block in item.successors)
        inner = [op for op in _children(item) if op.next_op is None or _has_effect(op)]
        return [*item.operands[: len(item.operands) - passed], *inner]
    if isinstance(item, BlockArgument):
        edges = (edge for use in item.block.uses for edge in flow.edges(use.operation))
        return [operands[item.index] for target, operands in edges if target is item.block]
    return [item.op] if isinstance(item, OpResult) else []


def _has_effect(op: Operation) -> bool:
    if not op.regions:
        return op.next_op is not None and must_be_kept(op)
    return must_be_kept(op) or any(map(_has_effect, _children(op)))


def _children(op: Operation) -> Iterator[Operation]:
    return (child for region in op.regions for block in region.blocks for child in block.ops)


class _Flattener:
    """Builds one region of the graph, with its blocks in the order of the source text."""

    def __init__(
        self,
        inlined: Mapping[Operation, Operation],
        function: _FunctionCopy,
        constants: list[Node] | None,
    ) -> None:
        self.inlined = inlined
        self.function = function
        self.is_isolated = constants is None
        self.constants = [] if constants is None else constants
        self.block = Block()
        self.blocks = [self.block]

    def region(self, region: ir.Region) -> Region:
        def leave(op: Operation, operands: list[Value]) -> None:
            self.block.nodes.append(Node(class_of(op), op, operands))

        entry = self.block
        arguments = [entry.add_argument(argument.type) for argument in region.blocks[0].args]
        self.splice(region, arguments, leave)
        if self.is_isolated:
            entry.nodes[:0] = self.constants
        return self.blocks

    def splice(self, region: ir.Region, arguments: Sequence[Value], leave: _Exit) -> None:
        """Inline a region into the control-flow graph, starting in the current block.

        `arguments` replace the arguments of its entry block. `leave` is called for each terminator
        that exits the region.
        """
        entry, *others = region.blocks
        copies = {block: self.block_for(block.args) for block in others}
        self.bind(entry.args, arguments)
        for block in (entry, *others):
            if block is not entry:
                self.start(copies[block])
                self.bind(block.args, self.block.arguments)
            op = block.first_op
            while op is not None and op.next_op is not None:
                self.lower(op)
                op = op.next_op
            if op is not None:
                self.terminate(op, copies, leave)

    def lower(self, op: Operation) -> None:
        lowering = _LOWERINGS.get(class_of(op))
        if lowering is None:
            self.copy(op)
        elif not op.regions:
            lowering(self, op)
        else:
            is_marked = is_stage(op) or is_pipelined_loop(op)
            if is_marked:
                self.block.nodes.append(Node(MarkerBefore, op, [], has_effect=True))
            if not self.function.is_dead(op):
                lowering(self, op)
            if is_marked:
                self.block.nodes.append(Node(MarkerAfter, op, [], has_effect=True))

    def terminate(self, op: Operation, copies: dict[ir.Block, Block], leave: _Exit) -> None:
        if op.regions:
            self.copy(op)
            return
        if not op.successors:
            leave(op, self.read(op.operands))
            return
        targets = [(copies[target], self.read(passed)) for target, passed in flow.edges(op)]
        selector = None if isinstance(op, cf.BranchOp) else self.read(op.operands)[0]
        self.block.branch(
            op, targets, selector, cases_of(op) if isinstance(op, cf.SwitchOp) else None
        )

    def copy(self, op: Operation) -> None:
        node = Node(class_of(op), op, self.read(op.operands), must_be_kept(op))
        if op.regions:
            constants = None if is_a(op, IsolatedFromAbove) else self.constants
            node.regions = [
                _Flattener(self.inlined, self.function, constants).region(region)
                for region in op.regions
                if region.first_block
            ]
        if op.results:
            node.results = [Value(result.type, node) for result in op.results]
            self.bind(op.results, node.results)
        self.block.nodes.append(node)

    def constant(self, op: arith.ConstantOp) -> None:
        """Copy a constant to the entry block, where Triton gathers them."""
        self.copy(op)
        node = self.block.nodes.pop()
        self.constants.append(node)
        bits = integers.width(op.result.type)
        if bits and len(numbers_of(op)) == 1:
            node.results[0].constant = integers.unsigned(int(numbers_of(op)[0]), bits)

    def for_loop(self, op: Operation) -> None:
        lower, upper, step, *initial = self.read(op.operands)
        header, body, after = self.block_for(op.regions[0].blocks[0].args), Block(), Block()
        counter, *carried = header.arguments
        self.block.branch(op, [(header, [lower, *initial])])
        self.start(header)
        test = Node(LoopTest, op, [counter, upper])
        header.nodes.append(test)
        header.branch(op, [(body, ()), (after, ())], test.add_result(i1))

        def repeat(last: Operation, yielded: list[Value]) -> None:
            advance = Node(LoopStep, last, [counter, step])
            self.block.nodes.append(advance)
            self.block.branch(last, [(header, [advance.add_result(counter.type), *yielded])])

        self.start(body)
        self.splice(op.regions[0], header.arguments, repeat)
        self.start(after)
        self.bind(op.results, carried)

    def while_loop(self, op: Operation) -> None:
        header = self.block_for(op.operands)
        body, after = self.block_for(op.results), Block()

        def test(last: Operation, operands: list[Value]) -> None:
            self.block.branch(last, [(body, operands[1:]), (after, ())], operands[0])
            self.bind(op.results, operands[1:])

        self.block.branch(op, [(header, self.read(op.operands))])
        self.start(header)
        self.splice(op.regions[0], header.arguments, test)
        self.start(body)
        self.splice(op.regions[1], body.arguments, self.jump_to(header))
        self.start(after)

    def conditional(self, op: Operation) -> None:
        (condition,) = self.read(op.operands)
        regions = [region for region in op.regions if region.first_block]
        while len(regions) == 2 and (negated := _negated(condition)):
            condition, regions = negated, regions[::-1]
        arms, after = [Block() for _ in regions], self.block_for(op.results)
        self.block.branch(op, [(block, ()) for block in (*arms, after)[:2]], condition)
        self.join(op, zip(arms, regions), after)

    def switch(self, op: scf.IndexSwitchOp) -> None:
        arms, after = [(Block(), region) for region in op.regions], self.block_for(op.results)
        (selector,) = self.read(op.operands)
        self.block.branch(op, [(arm, ()) for arm, _ in arms], selector, op.cases.get_values())
        self.join(op, arms[1:] + arms[:1], after)  # The default region is laid out last.

    def execute_region(self, op: Operation) -> None:
        self.bind(op.results, self.inline(op, op.regions[0], []))

    def call(self, op: Operation) -> None:
        if op not in self.inlined:
            self.copy(op)
            return
        arguments, outer = self.read(op.operands), self.function
        self.function = _FunctionCopy(self.inlined[op])
        results = self.inline(op, self.inlined[op].regions[0], arguments)
        self.function = outer
        self.bind(op.results, results)

    def inline(self, op: Operation, region: ir.Region, arguments: list[Value]) -> list[Value]:
        """Copy a region into the current block, and return the values that it yields."""
        if region.first_block is region.last_block:
            results: list[Value] = []
            self.splice(region, arguments, lambda _, yielded: results.extend(yielded))
            return results
        after = self.block_for(op.results)
        self.splice(region, arguments, self.jump_to(after))
        self.start(after)
        return after.arguments

    def join(self, op: Operation, arms: Iterable[tuple[Block, ir.Region]], after: Block) -> None:
        for block, region in arms:
            self.start(block)
            self.splice(region, (), self.jump_to(after))
        self.start(after)
        self.bind(op.results, after.arguments)

    def jump_to(self, target: Block) -> _Exit:
        return lambda op, operands: self.block.branch(op, [(target, operands)])

    def start(self, block: Block) -> None:
        self.blocks.append(block)
        self.block = block

    @staticmethod
    def block_for(values: Iterable[SSAValue]) -> Block:
        block = Block()
        block.arguments = [Value(value.type, block) for value in values]
        return block

    def read(self, operands: Iterable[SSAValue]) -> list[Value]:
        values = self.function.values
        return [values.get(id(operand)) or self.placeholder(operand) for operand in operands]

    def placeholder(self, operand: SSAValue) -> Value:
        """Return a stand-in for a value whose definition comes later in the text."""
        value = self.function.values[id(operand)] = Value(operand.type)
        return value

    def bind(self, originals: Iterable[SSAValue], copies: Iterable[Value]) -> None:
        for original, copy in zip(originals, copies):
            earlier = self.function.values.setdefault(id(original), copy)
            if earlier is not copy.resolved() and earlier is not copy:
                earlier.replacement = copy


def _negated(condition: Value) -> Value | None:
    """Return `x` if the condition is `x xor true`, and otherwise None.

    Triton rewrites an `if` on such a condition to test `x`, with its arms swapped.
    """
    if node := condition.defined_by(arith.XOrIOp):
        for one, other in (node.operands, node.operands[::-1]):
            if one.constant == 1:
                return other
    return None


_LOWERINGS: dict[type[Operation], Callable[[_Flattener, Any], None]] = {
    arith.ConstantOp: _Flattener.constant,
    scf.ForOp: _Flattener.for_loop,
    scf.WhileOp: _Flattener.while_loop,
    scf.IfOp: _Flattener.conditional,
    scf.IndexSwitchOp: _Flattener.switch,
    scf.ExecuteRegionOp: _Flattener.execute_region,
    tt.CallOp: _Flattener.call,
}
