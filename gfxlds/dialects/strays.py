"""The few ops of the ub, llvm, rocdl and gpu dialects that turn up in TTGIR."""

from __future__ import annotations

import re

from xdsl.ir import Attribute, Dialect
from xdsl.irdl import opt_prop_def, prop_def, result_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gfxlds.dialects.attributes import verbatim
from gfxlds.dialects.definition import PURE, Op, define, defined_in, operand
from gfxlds.dialects.kinds import ANY, I1, I32
from gfxlds.dialects.properties import INT, INT16, INTS, Spelt, i32_array

_MASK = re.compile(r"#rocdl<sched_group_mask ([a-z_]+(?:\|[a-z_]+)*)>|([0-9]+) : i32")
"""The kinds of instruction that may cross a scheduling barrier: names, or before 3.9 a number."""


def _is_mask(mask: Attribute) -> bool:
    return _MASK.fullmatch(str(mask)) is not None


def _parse_mask(parser: AttrParser) -> Attribute:
    if (number := INT.parse(parser)) is not None:
        return number
    names = parser.parse_list(parser.Delimiter.NONE, parser.parse_identifier, "|")
    return verbatim(f"#rocdl<sched_group_mask {'|'.join(names)}>")


def _print_mask(printer: Printer, mask: Attribute) -> None:
    printer.print_string(_MASK.sub(r"\1\2", str(mask)))


@define("ub.poison", "attr-dict : type($result)", PURE)
class PoisonOp(Op):
    value = opt_prop_def(ANY, verbatim("#ub.poison"))
    result = result_def(ANY)


@define("llvm.intr.assume", "$condition attr-dict : type($condition)")
class AssumeOp(Op):
    condition = operand(I1)
    op_bundle_sizes = prop_def(INTS, i32_array(()))


@define("gpu.barrier", "attr-dict")
class GpuBarrierOp(Op):
    scope = opt_prop_def(ANY, verbatim("#gpu.barrier_scope<workgroup>"))


@define("rocdl.s.barrier", "attr-dict")
class SBarrierOp(Op):
    pass


@define("rocdl.s.setprio", "$priority attr-dict")
class SetPrioOp(Op):
    priority = prop_def(INT16)


@define("rocdl.sched.barrier", "$mask attr-dict")
class SchedBarrierOp(Op):
    mask = prop_def(Spelt("a mask", _is_mask, _parse_mask, _print_mask))


@define("rocdl.workitem.id.x", "attr-dict : type($result)", PURE)
class WorkitemIdOp(Op):
    result = result_def(I32)


UB = Dialect("ub", defined_in(globals(), "ub"))
LLVM = Dialect("llvm", defined_in(globals(), "llvm"))
GPU = Dialect("gpu", defined_in(globals(), "gpu"))
ROCDL = Dialect("rocdl", defined_in(globals(), "rocdl"))
