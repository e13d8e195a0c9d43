"""The few ops of the ub, llvm, rocdl and gpu dialects that turn up in TTGIR."""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.irdl import opt_prop_def, prop_def, result_def

from gfxlds.dialects.definition import PURE, Op, define, defined_in, operand
from gfxlds.dialects.kinds import ANY, I1, I32
from gfxlds.dialects.properties import INT16


@define("ub.poison", "attr-dict : type($result)", PURE)
class PoisonOp(Op):
    value = opt_prop_def(ANY)
    result = result_def(ANY)


@define("llvm.intr.assume", "$condition attr-dict : type($condition)")
class AssumeOp(Op):
    condition = operand(I1)


@define("gpu.barrier", "attr-dict")
class GpuBarrierOp(Op):
    pass


@define("rocdl.s.barrier", "attr-dict")
class SBarrierOp(Op):
    pass


@define("rocdl.s.setprio", "$priority attr-dict")
class SetPrioOp(Op):
    priority = prop_def(INT16)


@define("rocdl.workitem.id.x", "attr-dict : type($result)", PURE)
class WorkitemIdOp(Op):
    result = result_def(I32)


UB = Dialect("ub", defined_in(globals(), "ub"))
LLVM = Dialect("llvm", defined_in(globals(), "llvm"))
GPU = Dialect("gpu", defined_in(globals(), "gpu"))
ROCDL = Dialect("rocdl", defined_in(globals(), "rocdl"))
