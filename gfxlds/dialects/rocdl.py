"""The AMD intrinsics that turn up in TTGIR: barriers, scheduling hints and the thread's id."""

from __future__ import annotations

import re

from xdsl.ir import Attribute, Dialect
from xdsl.irdl import prop_def, result_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gfxlds.dialects.attributes import verbatim
from gfxlds.dialects.definition import PURE, Op, define, defined_in
from gfxlds.dialects.effects import BARRIER_EFFECT
from gfxlds.dialects.kinds import I32
from gfxlds.dialects.properties import INT, INT16, Spelt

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


MASK = Spelt("a mask", _is_mask, _parse_mask, _print_mask)


@define("rocdl.s.barrier", "attr-dict", BARRIER_EFFECT)
class SBarrierOp(Op):
    pass


@define("rocdl.s.setprio", "$priority attr-dict")
class SetPrioOp(Op):
    priority = prop_def(INT16)


@define("rocdl.sched.barrier", "$mask attr-dict")
class SchedBarrierOp(Op):
    mask = prop_def(MASK)


@define("rocdl.sched.group.barrier", "$mask, $size, $groupId attr-dict")
class SchedGroupBarrierOp(Op):
    mask = prop_def(MASK)
    size = prop_def(INT)
    groupId = prop_def(INT)


@define("rocdl.workitem.id.x", "attr-dict : type($result)", PURE)
class WorkitemIdOp(Op):
    result = result_def(I32)


ROCDL = Dialect("rocdl", defined_in(globals(), "rocdl"))
