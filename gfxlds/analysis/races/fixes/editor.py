"""A copy of a module, with the few changes to IR that edits are made of."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gfxlds.analysis.races.fixes import formulas
from gfxlds.analysis.races.fixes.formulas import Formula
from gfxlds.dialects.common import position_of, set_position
from gfxlds.dialects.syntax.copying import clone_module
from gfxlds.dialects.types import MemDescType

_Op = TypeVar("_Op", bound=Operation)


class Editor:
    """A copy of a module, which edits change."""

    def __init__(self, module: ModuleOp) -> None:
        self._values: dict[SSAValue, SSAValue] = {}
        self.module = clone_module(module, self._values)
        self._copies = dict(zip(module.walk(), self.module.walk()))
        self.originals = {copy: op for op, copy in self._copies.items()}
        """For each op of the copy, the op that it is a copy of, or that it was added beside."""
        self.added_by: dict[Operation, object] = {}
        """The edit that added each wait."""
        self.moves_buffers = False
        """Whether the buffers must be placed again."""
        self._built: dict[Formula, SSAValue] = {}

    def copy_of(self, op: _Op) -> _Op:
        return cast(_Op, self._copies[op])

    def add(self, new: _Op, beside: Operation, is_after: bool = False) -> _Op:
        """Insert an op before or after the copy of the op `beside`."""
        anchor = self.copy_of(beside)
        new.location = beside.location
        set_position(new, position_of(beside))
        self.originals[new] = beside
        Rewriter.insert_op(new, (InsertPoint.after if is_after else InsertPoint.before)(anchor))
        return new

    def build(self, formula: Formula, before: Operation) -> SSAValue:
        """Return a formula's value at an op. Equal formulas share ops, as they would in Triton."""
        if isinstance(formula, SSAValue):
            return self._values[formula]
        known = self._built.get(formula)
        if known and is_defined_at(known, self.copy_of(before)):
            return known
        if isinstance(formula, int):
            op = arith.ConstantOp(IntegerAttr(formula, i32))
        else:
            operands = self.build(formula.left, before), self.build(formula.right, before)
            op = cast(Any, formulas.OPERATORS[formula.symbol])(*operands)
        self._built[formula] = self.add(op, before).results[0]
        return self._built[formula]

    def retype(self, value: SSAValue, kind: MemDescType) -> None:
        self._values[value] = Rewriter.replace_value_with_new_type(self._values[value], kind)

    def move(self, op: Operation, point: InsertPoint) -> None:
        op.detach()
        Rewriter.insert_op(op, point)
        self.moves_buffers = True


def is_defined_at(value: SSAValue, op: Operation) -> bool:
    """Return whether a value is defined before an op, in its block or in one around it."""
    owner = value.owner
    block = owner.parent if isinstance(owner, Operation) else owner
    holder = block and block.find_ancestor_op_in_block(op)
    if holder is None or owner is holder:
        return False
    return not isinstance(owner, Operation) or owner.is_before_in_block(holder)
