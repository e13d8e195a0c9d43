"""The few ops of MLIR's gpu, llvm, rocdl and ub dialects that turn up in TTGIR."""

from __future__ import annotations

import re

from xdsl.ir import Attribute
from xdsl.irdl import opt_prop_def, prop_def, result_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gfxlds.dialects.attributes import i32_array, verbatim
from gfxlds.dialects.constraints import ANY, I1, I32, INT, INT16, INTS, PropertySyntax
from gfxlds.dialects.definition import PURE, Op, define, operand
from gfxlds.dialects.effects import BARRIER_EFFECT
from gfxlds.dialects.traits import AnyWarpLayout, SharesRegisters


@define("gpu.barrier", BARRIER_EFFECT)
class GpuBarrierOp(Op):
    """The barrier that Triton used before it had `ttg.barrier`."""

    scope = opt_prop_def(ANY, verbatim("#gpu.barrier_scope<workgroup>"))

    assembly_format = "attr-dict"


@define("llvm.intr.assume")
class AssumeOp(Op):
    """A promise that a condition holds, which `tl.assume` makes."""

    condition = operand(I1)
    op_bundle_sizes = prop_def(INTS, i32_array(()))

    assembly_format = "$condition attr-dict `:` type($condition)"


@define("ub.poison", PURE, SharesRegisters(), AnyWarpLayout())
class PoisonOp(Op):
    value = opt_prop_def(ANY, verbatim("#ub.poison"))
    result = result_def(ANY)

    assembly_format = "attr-dict `:` type($result)"


_MASK = re.compile(r"#rocdl<sched_group_mask ([a-z_]+(?:\|[a-z_]+)*)>|([0-9]+) : i32")
"""The pattern of a scheduling barrier's mask: the kinds of instruction that may cross it.

Triton 3.9 prints the mask as names, and older versions as a number.
"""


def _is_mask(mask: Attribute) -> bool:
    return _MASK.fullmatch(str(mask)) is not None


def _parse_mask(parser: AttrParser) -> Attribute:
    if (number := INT.parse(parser)) is not None:
        return number
    names = parser.parse_list(parser.Delimiter.NONE, parser.parse_identifier, "|")
    return verbatim(f"#rocdl<sched_group_mask {'|'.join(names)}>")


def _print_mask(printer: Printer, mask: Attribute) -> None:
    printer.print_string(_MASK.sub(r"\1\2", str(mask)))


MASK = PropertySyntax("a mask", _is_mask, _parse_mask, _print_mask)


@define("rocdl.s.barrier", BARRIER_EFFECT)
class SBarrierOp(Op):
    assembly_format = "attr-dict"


@define("rocdl.s.setprio")
class SetPrioOp(Op):
    priority = prop_def(INT16)

    assembly_format = "$priority attr-dict"


@define("rocdl.sched.barrier")
class SchedBarrierOp(Op):
    mask = prop_def(MASK)

    assembly_format = "$mask attr-dict"


@define("rocdl.sched.group.barrier")
class SchedGroupBarrierOp(Op):
    mask = prop_def(MASK)
    size = prop_def(INT)
    groupId = prop_def(INT)

    assembly_format = "$mask `,` $size `,` $groupId attr-dict"


@define("rocdl.workitem.id.x", PURE)
class WorkitemIdOp(Op):
    result = result_def(I32)

    assembly_format = "attr-dict `:` type($result)"
