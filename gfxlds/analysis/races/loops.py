"""The loops of a `Program`: their blocks, what they change, and their counters."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import cast

from msgspec import Struct, field

from gfxlds.analysis.symbolic.program import Assign, Block, Program, defined_by
from gfxlds.analysis.symbolic.ranges import NATURAL
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term


class Loop(Struct, eq=False, dict=True):
    """A loop, which control enters from the block `entry`. Each iteration starts at `header`."""

    header: Block
    entry: Block
    latches: list[Block] = field(default_factory=list[Block])
    """The blocks that go back to the header."""
    iteration: Symbol = field(default_factory=lambda: Symbol(Role.VARIABLE, "iteration", NATURAL))
    """The number of the current iteration, from 0."""
    symbols: set[Symbol] = field(default_factory=set[Symbol])
    """The symbols that may change from one iteration to the next, `iteration` among them."""

    @property
    def first(self) -> Mapping[Symbol, Term]:
        """The first value of each integer or pointer that the loop carries."""
        return _passed_to_header(self.entry)

    @cached_property
    def following(self) -> dict[Symbol, Term]:
        """The next value of each of those, if every latch gives it the same."""
        passed = list(map(_passed_to_header, self.latches))
        values = {variable: {latch[variable] for latch in passed} for variable in self.first}
        return {variable: found.pop() for variable, found in values.items() if len(found) == 1}

    def counter_value(self, variable: Symbol) -> Term | None:
        """Return `first + step * iteration` for a variable that moves by a fixed step."""
        step = self.following[variable] - variable
        if self.symbols.isdisjoint(step.symbols):
            return self.first[variable] + step * self.iteration
        return None


class LoopNest:
    """The loops of a program."""

    def __init__(self, program: Program) -> None:
        self.by_header: dict[Block, Loop] = {}
        """Every loop, each after those around it."""
        self.around: dict[Block, tuple[Loop, ...]] = {program.entry: ()}
        """The loops around each block, outermost first."""
        for block in program.blocks:
            self._visit(block)

    def _visit(self, block: Block) -> None:
        around = self.around[block]
        defined = [symbol for statement in block.statements for symbol in defined_by(statement)]
        for loop in around:
            loop.symbols.update(defined)
        for follower in block.followers:
            if follower in self.by_header:
                self.by_header[follower].latches.append(block)
            elif follower.is_header:
                loop = self.by_header[follower] = Loop(follower, entry=block)
                self.around[follower] = (*around, loop)
                for outer in self.around[follower]:
                    outer.symbols.update([loop.iteration, *defined_by(block.statements[-1])])
            else:
                self.around[follower] = around[: len(follower.loops)]


def _passed_to_header(block: Block) -> Mapping[Symbol, Term]:
    return cast(Assign, block.statements[-1]).integers
