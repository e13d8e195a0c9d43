"""One run of an access's lowered code, in one case."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.calls import enclosing_function
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.dialects.common import name_of, num_warps
from gfxlds.dialects.gfx1250.alu import FrameBaseOp
from gfxlds.execution.proof.cases import Case
from gfxlds.execution.proof.tags import TagMachine
from gfxlds.execution.proof.verdict import Refuted
from gfxlds.execution.simulator.dispatch import execute, handler_of
from gfxlds.passes.lowering import Lowered


class Trial:
    """Runs the ops that replaced a source op, and whatever computes their operands."""

    def __init__(
        self, source: Operation, case: Case, lowered: Lowered, machine: TagMachine
    ) -> None:
        machine.reset()
        self.ops = lowered.ops_of[source]
        self.machine = machine
        self.places = [lineage.places() for lineage in case.lineages]
        """Of each memdesc that the source op touches, in the order of its operands."""
        self._lowered, self._frames = lowered, case.choices.frames
        frame_base = self._frames.get(enclosing_function(self.ops[0]), 0)
        self.warps = machine.warps(num_warps(self.ops[0]), frame_base)
        self._values: dict[SSAValue, Any] = {}
        for value, number in case.choices.numbers.items():
            self.pin(value, number)
        for lineage in case.lineages:
            self._follow(lineage.merges)
        for places in self.places:
            places.require_inside()

    def counterpart(self, value: SSAValue) -> SSAValue:
        """What a value of the source became."""
        if value in self._lowered.renamed:
            return self._lowered.renamed[value]
        ops = self._lowered.ops_of.get(value.op, ()) if isinstance(value, OpResult) else ()
        results = (each for op in reversed(ops) for each in op.results if each.type == value.type)
        return next(results, value)

    def pin(self, value: SSAValue, to: Any) -> None:
        """Give a value of the source, such as the tensor to be stored."""
        self._values[self.counterpart(value)] = to

    def result(self, value: SSAValue) -> Any:
        """A result of the source op, once the trial has run."""
        return self._value(self.counterpart(value))

    def run(self) -> None:
        for op in self.ops:
            if handler_of(type(op)):
                self._execute(op, [self._value(operand) for operand in op.operands])

    def _execute(self, op: Operation, operands: Sequence[Any]) -> None:
        if isinstance(op, FrameBaseOp):
            results = [self._frames.get(enclosing_function(op), 0)]
        else:
            results = execute(self.machine, op, operands, self.warps)
        self._values.update(zip(op.results, results))

    def _follow(self, merges: Sequence[tuple[SSAValue, int]]) -> None:
        """Hand a memdesc along the edges of the lowered control flow."""
        for value, choice in merges:
            merged = self.counterpart(value)
            arriving = self._value(flow.sources(merged)[choice])
            if merged in self._values:  # the loop goes round, so what it computed is stale
                self._values = {k: v for k, v in self._values.items() if not _is_computed(k)}
            self._values[merged] = arriving

    def _value(self, wanted: SSAValue) -> Any:
        values, pending = self._values, [wanted]
        while wanted not in values:
            value = pending[-1]
            if not (isinstance(value, OpResult) and _is_computed(value)):
                values[pending.pop()] = _given(value)
            elif missing := [each for each in value.op.operands if each not in values]:
                pending.append(missing[0])
            else:
                self._execute(value.op, [values[each] for each in value.op.operands])
                pending.pop()
        return values[wanted]


def _is_computed(value: SSAValue) -> bool:
    return isinstance(value, OpResult) and handler_of(type(value.op)) is not None


def _given(value: SSAValue) -> int | None:
    """Only a constant or a token can come from the rest of the kernel without being pinned."""
    constant = constant_of(value)
    if constant is None and value.type.name != "ttg.async.token":
        what = f"a result of {name_of(value.op)}" if isinstance(value, OpResult) else "an argument"
        message = f"the lowered code depends on {what} that the source op does not depend on"
        raise Refuted("verify-wrong-operand", message)
    return constant
