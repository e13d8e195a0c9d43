"""Runs a program on a witness, to see where two accesses touch memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.races.global_memory.accesses import Access
from gfxlds.analysis.races.global_memory.loops import Loops
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import (
    Assign,
    Assume,
    Block,
    Execute,
    Havoc,
    Program,
    Spawn,
    Statement,
)
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term
from gfxlds.support.witnesses import Witness

_MAX_BLOCKS = 40_000
_ARRAY_BITS = 96
"""Each array is given addresses of its own, which are this wide."""


class CannotRun(Exception):
    """Raised when a run needs a tensor that has no formula, or breaks an `assume`."""


class Touch(NamedTuple):
    """An element that one execution of an op touches. The executions are numbered from 0."""

    execution: int
    address: int
    warp: int


class Interpreter:
    """Runs a program, and records the address of one element of each of two `accesses`.

    A scalar that has no formula is taken to be `guess`.
    """

    def __init__(
        self,
        program: Program,
        loops: Loops,
        witness: Witness,
        accesses: Mapping[Execute, Access],
        guess: int,
    ) -> None:
        self._program = program
        self._loops = loops
        self._witness = witness
        self._accesses = accesses
        self._guess = guess
        self._values: dict[Term, int] = {}
        self._added = Counter[tuple[Symbol, int]]()
        """What the kernel's atomics have added to each element of an array."""
        self._executions = Counter[Operation]()
        self._touches: dict[Execute, list[Touch]] = {statement: [] for statement in accesses}
        self.arrays_read: dict[str, None] = {}

    def common_touches(self) -> list[list[Touch]]:
        """Return, for each access, its touches of the addresses that the other also touches."""
        self._run(self._program.entry)
        sides = self._touches.values()
        ours, theirs = ({touch.address for touch in side} for side in sides)
        common = ours & theirs
        return [[touch for touch in side if touch.address in common] for side in sides]

    def _run(self, block: Block) -> None:
        for _ in range(_MAX_BLOCKS):
            for statement in block.statements:
                self._execute(statement)
            if not block.successors:
                return
            is_second = block.condition is not None and not self._value(block.condition)
            before, block = block, block.successors[is_second]
            if loop := self._loops.by_header.get(block):
                is_again = before in loop.latches
                self._values[loop.iteration] = self._values[loop.iteration] + 1 if is_again else 0

    def _execute(self, statement: Statement) -> None:
        match statement:
            case Assume(condition) if not self._value(condition):
                raise CannotRun
            case Assign(integers=integers):
                self._values |= {variable: self._value(term) for variable, term in integers.items()}
            case Havoc(symbol, example, increment):
                self._values[symbol] = self._value(example) if example else self._guess
                if example and increment:
                    element = example.data, self._value(example.operands[0])
                    self._added[element] += self._value(increment)
            case Spawn(_, workers):
                for worker in workers:
                    self._run(worker)
            case Execute(op):
                access = self._accesses.get(statement)
                if access and self._value(access.mask):
                    self._record(statement, access)
                self._executions[op] += 1
            case _:
                pass

    def _record(self, statement: Execute, access: Access) -> None:
        widest = max(other.width_bytes for other in self._accesses.values())
        address, warp = self._value(access.address) // widest, self._value(access.warp)
        self._touches[statement].append(Touch(self._executions[access.op], address, warp))

    def _value(self, term: Term) -> int:
        return terms.evaluate(term, {}, self._read)

    def _read(self, term: Term, *operands: int) -> int:
        if term in self._values:
            return self._values[term]
        if term.operator is terms.LOAD:
            self.arrays_read[term.data.name] = None
            held = self._program.inputs.read(self._witness, term, *operands)
            return held + self._added[term.data, operands[0]]
        if not isinstance(term, Symbol) or term.role in (Role.UNKNOWN, Role.VARIABLE):
            raise CannotRun
        if term.role is Role.ARRAY:
            return term.data.index + 1 << _ARRAY_BITS
        return self._program.inputs.read(self._witness, term)
