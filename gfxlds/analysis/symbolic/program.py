"""A kernel reduced to a control-flow graph of statements over terms.

Calls are inlined, and only the ops that an analysis watches are left. The graph is in SSA form:
each symbol is set by one `Havoc`, or by the `Assign`s on the edges into one block.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct, field
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term


class Assume(Struct, frozen=True, eq=False):
    """A condition that holds whenever control gets here."""

    condition: Term


class Assign(Struct, frozen=True, eq=False, dict=True):
    """New values for some variables, all set at once."""

    values: Mapping[Symbol, Term]
    is_carried: bool = False
    """Whether the variables belong to a loop. If so, control goes next to the loop's header."""

    @cached_property
    def integers(self) -> Mapping[Symbol, Term]:
        """The new values of the variables that are not memdescs."""
        return {
            symbol: term for symbol, term in self.values.items() if symbol.role is Role.VARIABLE
        }


class Havoc(Struct, frozen=True, eq=False):
    """A new value for an unknown symbol. The other fields are those of `semantics.Unknown`."""

    symbol: Symbol
    example: Term | None = None
    increment: Term | None = None


class Allocate(Struct, frozen=True, eq=False):
    """A new buffer, to which `symbol` points. `origin` is its `local_alloc`'s result, if any."""

    symbol: Symbol
    origin: SSAValue
    frame_bytes: int


class Execute(Struct, frozen=True, eq=False):
    """The start of a watched op."""

    op: Operation
    values: Mapping[SSAValue, Term]
    frame_bytes: int
    """The LDS address at which the buffers of the op's function start."""
    active: Term
    """The condition on a warp's id under which that warp runs the op."""


class Finish(Struct, frozen=True, eq=False):
    """The end of a watched op, after any regions that it has."""

    op: Operation
    active: Term


class Spawn(Struct, frozen=True, eq=False):
    """The start of a `warp_specialize`, with the first block of each worker partition."""

    op: Operation
    workers: tuple[Block, ...]


class Gather(Struct, frozen=True, eq=False):
    """The end of a `warp_specialize`, where the default warps wait for the workers."""

    op: Operation


class Unsupported(Struct, frozen=True, eq=False):
    """A point past which the program does not describe the kernel."""

    op: Operation
    reason: str


Statement = Assume | Assign | Havoc | Allocate | Execute | Finish | Spawn | Gather | Unsupported


class Block(Struct, eq=False):
    """Statements that run in order. Control then goes to a successor, or ends if there is none."""

    loops: tuple[Operation, ...]
    """The loops around the block, outermost first. Each is named by its `Loop.head`."""
    is_header: bool = False
    """Whether each iteration of a loop starts here."""
    statements: list[Statement] = field(default_factory=list)
    condition: Term | None = None
    """If there are two successors, the condition under which the first is taken."""
    successors: list[Block] = field(default_factory=list)

    @property
    def followers(self) -> list[Block]:
        """The successors, and the first blocks of the workers that this block starts."""
        last = self.statements[-1] if self.statements else None
        return [*self.successors, *(last.workers if isinstance(last, Spawn) else ())]


class Program(Struct, eq=False, dict=True):
    """The graph of one kernel. A `Spawn` or a `Gather` is the last statement of its block."""

    entry: Block
    inputs: Inputs

    @cached_property
    def blocks(self) -> list[Block]:
        """The reachable blocks. Each comes before its followers, except along a back edge."""
        finished: list[Block] = []
        seen = {self.entry}
        path = [(self.entry, reversed(self.entry.followers))]
        while path:
            block, followers = path[-1]
            if (follower := next(followers, None)) is None:
                finished.append(block)
                path.pop()
            elif follower not in seen:
                seen.add(follower)
                path.append((follower, reversed(follower.followers)))
        return finished[::-1]

    @property
    def statements(self) -> Iterator[Statement]:
        return (statement for block in self.blocks for statement in block.statements)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """The inputs that the program reads."""
        examples = (s.example for s in self.statements if isinstance(s, Havoc) and s.example)
        return self.live_in[self.entry].union(*(example.symbols for example in examples))

    @cached_property
    def live_in(self) -> dict[Block, frozenset[Symbol]]:
        """For each block, the symbols whose values at its start may still be used."""
        used: dict[Block, frozenset[Symbol]] = {}
        defined: dict[Block, set[Symbol]] = {}
        for block in self.blocks:
            symbols = set(block.condition.symbols if block.condition else ())
            defined[block] = set()
            for statement in reversed(block.statements):
                symbols.difference_update(defined_by(statement))
                defined[block].update(defined_by(statement))
                symbols.update(*(term.symbols for term in used_by(statement)))
            used[block] = frozenset(symbols)
        live = dict(used)
        has_changed = True
        while has_changed:
            has_changed = False
            for block in reversed(self.blocks):
                later = frozenset[Symbol]().union(*(live[after] for after in block.followers))
                now = used[block] | (later - defined[block])
                has_changed |= now != live[block]
                live[block] = now
        return live


def used_by(statement: Statement) -> Iterable[Term]:
    """Return the terms that a statement reads."""
    match statement:
        case Assume():
            return [statement.condition]
        case Assign():
            return statement.values.values()
        case Execute():
            return [*statement.values.values(), statement.active]
        case Finish():
            return [statement.active]
        case _:
            return ()


def defined_by(statement: Statement) -> Iterable[Symbol]:
    """Return the symbols that a statement sets."""
    if isinstance(statement, Assign):
        return statement.values.keys()
    return [statement.symbol] if isinstance(statement, Havoc | Allocate) else ()
