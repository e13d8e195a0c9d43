"""Which allocations a memdesc may point into."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.calls import callee_name
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.attributes import UnknownType
from gfxlds.dialects.ttg import MemDescType, ViewOp


def is_view(op: Operation) -> bool:
    """Whether the op makes a memdesc of the same bytes as its first operand."""
    return isinstance(op, ViewOp)


def origins(memdesc: SSAValue) -> tuple[SSAValue, ...]:
    """Where a memdesc may come from, through views, control flow and calls.

    Each origin is the result of a `local_alloc`, an argument of a function that nothing calls, or
    the result of an op that says no more, such as `ub.poison`. That of a loop's first iteration
    comes first.
    """
    tracer = Tracer()
    found: dict[SSAValue, None] = {}
    pending, seen = [memdesc], {memdesc}
    while pending:
        for origin in tracer.local_origins(pending.pop()):
            passed = flow.sources(origin) if flow.is_function_argument(origin) else ()
            if not passed:
                found[origin] = None
            pending += [value for value in reversed(passed) if value not in seen]
            seen.update(passed)
    return tuple(found)


def allocations(memdesc: SSAValue) -> tuple[Operation, ...]:
    """The `local_alloc` ops among a memdesc's origins."""
    owners = (origin.owner for origin in origins(memdesc))
    return tuple(op for op in owners if isinstance(op, ttg.LocalAllocOp))


class Tracer:
    """Follows memdescs backwards, and remembers what each function returns."""

    def __init__(self) -> None:
        self._returned: dict[tuple[str, int], list[SSAValue]] = {}

    def local_origins(self, memdesc: SSAValue) -> Iterator[SSAValue]:
        """As `origins`, but stopping at the arguments of the function that holds the memdesc."""
        pending, seen = [memdesc], set[SSAValue]()
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            if earlier := self._earlier(value):
                pending += reversed(earlier)
            else:
                yield value

    def returned_arguments(self, result: OpResult) -> list[int]:
        """Which operands of a call this result of it may alias."""
        return [
            each.index for each in self._callee_origins(result) if flow.is_function_argument(each)
        ]

    def returned_results(self, result: OpResult) -> list[OpResult]:
        """The origins within the callee that this result of a call may alias."""
        return [each for each in self._callee_origins(result) if isinstance(each, OpResult)]

    def _callee_origins(self, result: OpResult) -> list[SSAValue]:
        key = callee_name(result.op), result.index
        if key not in self._returned:
            self._returned[key] = []  # ends a recursion
            found = (origin for each in flow.sources(result) for origin in self.local_origins(each))
            self._returned[key] = list(dict.fromkeys(found))
        return self._returned[key]

    def _earlier(self, value: SSAValue) -> list[SSAValue]:
        if not isinstance(value, OpResult):
            return [] if flow.is_function_argument(value) else list(flow.sources(value))
        if isinstance(value.op, tt.CallOp):
            passed = [value.op.operands[index] for index in self.returned_arguments(value)]
            return [*passed, *self.returned_results(value)]
        # Views, and unknown ops, which may hand on any memdesc that they are given.
        given = [
            each for each in value.op.operands if isinstance(each.type, MemDescType | UnknownType)
        ]
        return list(flow.sources(value)) or given
