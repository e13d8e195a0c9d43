"""MLIR's branches, which Triton emits for early returns and after lowering scf."""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.irdl import opt_prop_def, prop_def, successor_def, var_operand_def

from gfxlds.dialects.definition import (
    SEGMENTED,
    TERMINATOR,
    Op,
    define,
    defined_in,
    operand,
    require_types,
)
from gfxlds.dialects.kinds import ANY, I1
from gfxlds.dialects.properties import INTS, STRING


@define("cf.br", "$dest{($values : type($values))} attr-dict", TERMINATOR)
class BranchOp(Op):
    values = var_operand_def(ANY)
    dest = successor_def()

    def check(self) -> None:
        require_types("the values passed", self.values, self.dest.arg_types)


@define(
    "cf.cond_br",
    "$condition{ weights([$branch_weights])}, $true_dest{($true_values : type($true_values))}, "
    "$false_dest{($false_values : type($false_values))} attr-dict",
    TERMINATOR,
)
class CondBranchOp(Op):
    condition = operand(I1)
    true_values = var_operand_def(ANY)
    false_values = var_operand_def(ANY)
    branch_weights = opt_prop_def(INTS)
    true_dest = successor_def()
    false_dest = successor_def()
    irdl_options = SEGMENTED

    def check(self) -> None:
        require_types("the values passed if true", self.true_values, self.true_dest.arg_types)
        require_types("the values passed if false", self.false_values, self.false_dest.arg_types)


@define("cf.assert", "$condition, $msg attr-dict")
class AssertOp(Op):
    condition = operand(I1)
    msg = prop_def(STRING)


CF = Dialect("cf", defined_in(globals(), "cf"))
