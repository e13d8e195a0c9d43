"""Copies a function into a graph: `scf` becomes branches, and chosen calls are inlined."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

from xdsl import ir
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.warp_roles import is_pipelined_loop, is_stage
from gfxlds.analysis.triton.cfg.effects import has_effect
from gfxlds.analysis.triton.cfg.folding import integer_constant
from gfxlds.analysis.triton.cfg.graph import AFTER, BEFORE, Block, Node, Region, Value
from gfxlds.analysis.triton.cfg.idle_loops import IdleOps
from gfxlds.dialects import cf, scf

_Exit = Callable[[Operation, list[Value]], None]
"""Ends the current block, given the op that leaves a region and its operands."""


def flatten(function: Operation, inlined: Mapping[Operation, Operation]) -> Region:
    """The body of a function. `inlined` maps each call to be inlined to its callee."""
    return _Flattener(inlined, _Instance(function), None).region(function.regions[0])


class _Instance:
    """One copy of a function."""

    def __init__(self, function: Operation) -> None:
        self.idle = IdleOps(function)
        self.values: dict[int, Value] = {}  # by id(), since xDSL's own hash is slow


class _Flattener:
    """Fills one region of the graph. Blocks are laid out in the order of the source text."""

    def __init__(
        self,
        inlined: Mapping[Operation, Operation],
        instance: _Instance,
        constants: list[Node] | None,
    ) -> None:
        self.inlined = inlined
        self.instance = instance
        self.is_isolated = constants is None
        self.constants = [] if constants is None else constants
        self.block = Block()
        self.blocks = [self.block]

    def region(self, region: ir.Region) -> Region:
        def leave(op: Operation, operands: list[Value]) -> None:
            self.block.nodes.append(Node(op.name, op, operands))

        entry = self.block
        arguments = [entry.add_argument(argument.type) for argument in region.blocks[0].args]
        self.splice(region, arguments, leave)
        if self.is_isolated:
            entry.nodes[:0] = self.constants
        return self.blocks

    def splice(self, region: ir.Region, arguments: Sequence[Value], leave: _Exit) -> None:
        """Continue the current block with a region's entry, and add its other blocks."""
        entry, *others = region.blocks
        copies = {block: self.block_for(block.args) for block in others}
        self.bind(entry.args, arguments)
        for block in (entry, *others):
            if block is not entry:
                self.start(copies[block])
                self.bind(block.args, self.block.arguments)
            op = block.first_op
            while op is not None and op.next_op is not None:
                is_marked = op.regions and (is_stage(op) or is_pipelined_loop(op))
                if is_marked:
                    self.block.nodes.append(Node(BEFORE, op, [], True))
                if not (op.regions and op.name in _LOWERINGS and op in self.instance.idle):
                    _LOWERINGS.get(op.name, _Flattener.plain)(self, op)
                if is_marked:
                    self.block.nodes.append(Node(AFTER, op, [], True))
                op = op.next_op
            if op is not None:
                self.terminate(op, copies, leave)

    def terminate(self, op: Operation, copies: dict[ir.Block, Block], leave: _Exit) -> None:
        if op.regions:
            self.plain(op)
            return
        if not op.successors:
            leave(op, self.read(op.operands))
            return
        targets = [(copies[target], self.read(passed)) for target, passed in flow.edges(op)]
        selector = None if op.name == "cf.br" else self.read(op.operands)[0]
        self.block.branch(op, targets, selector, op.cases if isinstance(op, cf.SwitchOp) else None)

    def plain(self, op: Operation) -> None:
        node = Node(op.name, op, self.read(op.operands), has_effect(op))
        if op.regions:
            constants = None if op.name == "ttg.warp_specialize.partitions" else self.constants
            node.regions = [
                _Flattener(self.inlined, self.instance, constants).region(region)
                for region in op.regions
                if region.first_block
            ]
        if op.results:
            node.results = [Value(result.type, node) for result in op.results]
            self.bind(op.results, node.results)
        self.block.nodes.append(node)

    def constant(self, op: Operation) -> None:
        """Triton gathers constants at the entry, so they never keep a block from being empty."""
        self.plain(op)
        self.constants.append(self.block.nodes.pop())
        self.constants[-1].results[0].constant = integer_constant(op)

    def for_loop(self, op: Operation) -> None:
        lower, upper, step, *initial = self.read(op.operands)
        header, body, after = self.block_for(op.regions[0].blocks[0].args), Block(), Block()
        counter, *carried = header.arguments
        self.block.branch(op, [(header, [lower, *initial])])
        self.start(header)
        header.nodes.append(test := Node("loop.test", op, [counter, upper]))
        header.branch(op, [(body, ()), (after, ())], test.define(i1))

        def repeat(last: Operation, yielded: list[Value]) -> None:
            self.block.nodes.append(advance := Node("loop.advance", last, [counter, step]))
            self.block.branch(last, [(header, [advance.define(counter.type), *yielded])])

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

    def switch(self, op: Operation) -> None:
        """The default region is the op's first, but is laid out last."""
        arms, after = [(Block(), region) for region in op.regions], self.block_for(op.results)
        (selector,) = self.read(op.operands)
        cases = cast(scf.IndexSwitchOp, op).cases.get_values()
        self.block.branch(op, [(arm, ()) for arm, _ in arms], selector, cases)
        self.join(op, arms[1:] + arms[:1], after)

    def execute_region(self, op: Operation) -> None:
        self.bind(op.results, self.inline(op, op.regions[0], []))

    def call(self, op: Operation) -> None:
        if op not in self.inlined:
            self.plain(op)
            return
        arguments, outer = self.read(op.operands), self.instance
        self.instance = _Instance(self.inlined[op])
        results = self.inline(op, self.inlined[op].regions[0], arguments)
        self.instance = outer
        self.bind(op.results, results)

    def inline(self, op: Operation, region: ir.Region, arguments: list[Value]) -> list[Value]:
        """Run a region here, and give what it yields."""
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
        values = self.instance.values
        return [values.get(id(operand)) or self.promise(operand) for operand in operands]

    def promise(self, operand: SSAValue) -> Value:
        """Stands for a value whose block comes later in the text."""
        value = self.instance.values[id(operand)] = Value(operand.type)
        return value

    def bind(self, originals: Iterable[SSAValue], copies: Iterable[Value]) -> None:
        for original, copy in zip(originals, copies):
            promised = self.instance.values.setdefault(id(original), copy)
            if promised is not copy.resolved() and promised is not copy:
                promised.replacement = copy


def _negated(condition: Value) -> Value | None:
    """`x`, if the condition is `x xor true`. Triton then swaps the arms of an `if`."""
    node = condition.definer
    if isinstance(node, Node) and node.name == "arith.xori":
        for one, other in (node.operands, node.operands[::-1]):
            if one.constant == 1:
                return other
    return None


_LOWERINGS: dict[str, Callable[[_Flattener, Operation], None]] = {
    "arith.constant": _Flattener.constant,
    "scf.for": _Flattener.for_loop,
    "scf.while": _Flattener.while_loop,
    "scf.if": _Flattener.conditional,
    "scf.index_switch": _Flattener.switch,
    "scf.execute_region": _Flattener.execute_region,
    "tt.call": _Flattener.call,
}
