"""The price of one load or store, with no kernel around it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from operator import index
from typing import Any

from xdsl.ir import Attribute

from gfxlds.advice.gluon_layouts import encoding_of
from gfxlds.cost.model import BankConflict, PartitionConflict, price
from gfxlds.dialects.chips import CLUSTERS, lacking_for_encoding
from gfxlds.dialects.encodings import EncodingAttr
from gfxlds.dialects.launch import launch_of
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax import parse_attribute
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.registers import RegisterEncoding, register_layout
from gfxlds.layout.shared import SharedEncoding
from gfxlds.report.records import MODEL, Rejected
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.optimize import select_best
from gfxlds.selection.plan import Plan
from gfxlds.selection.triton import select
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.plain import plain
from gfxlds.target import DEFAULT_TARGET, Target, target_named
from gfxlds.target.record import Direction

_ELEMENT = re.compile(r"(?:\w+\.)*(?:[su]?i|u|u?int|b?f|fp|b?float)(8|16|32|64)(?:_?[eE]\w+)?")
_ALIAS_NAME = re.compile(r"\s*#\w+\s*=")


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """The fields mean what they do in a report's access."""

    instructions: Mapping[str, int]
    bank_cycles: int
    cycles: int
    ideal_cycles: int
    bank_conflict: BankConflict | None
    partition_conflict: PartitionConflict | None
    aligned: bool
    """Whether each address is a multiple of the width. If not, a transposed load is unsafe."""
    rejected: tuple[Rejected, ...]
    data_vgprs: int
    buffer_bytes: int
    """Over all the buffer's partitions."""
    assumptions: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"model": MODEL, **plain(self)}


def price_access(
    shape: Sequence[int],
    element_type: Any,
    registers: Any,
    shared: Any,
    direction: Direction = "load",
    *,
    optimize: bool = False,
    transposed_loads: bool = True,
    aliases: Mapping[str, str] | None = None,
    target: str = DEFAULT_TARGET.name,
) -> Price:
    """Price a load or store of a whole buffer that starts at offset 0.

    `element_type` is a name, such as `"f16"`, or a dtype of Triton, numpy or torch. Each layout is
    TTGIR text or a Gluon layout object. The text may use `aliases`, such as `{"#mma": "..."}`.
    """
    chip = target_named(target)
    known: dict[str, Attribute] = {}
    for name, text in (aliases or {}).items():
        known[name] = parse_attribute(text, known, f"<{name}>")
    try:
        held, stored = _encoding(registers, "registers", known), _encoding(shared, "shared", known)
        if isinstance(held, SharedEncoding) or not isinstance(stored, SharedEncoding):
            raise LayoutError("the register layout must come first, and the shared layout second")
        memdesc = MemDesc(_shape(shape), _element_bits(element_type), stored)
        access = _access(direction, held, memdesc, chip)
    except LayoutError as error:
        diagnostic = Diagnostic("error", "invalid-encoding", str(error), Position("<access>"))
        raise InputError(diagnostic) from None
    # The allocator starts each further partition of a lone buffer at the next 64 KiB boundary.
    view = View.apart(memdesc.partitions, memdesc.buffer_bytes, chip.partition_bytes)
    if optimize:
        return _price(select_best(access, [view], chip, transposed_loads), view, memdesc, chip)
    return _price(select(access, chip, transposed_loads), view, memdesc, chip)


def _price(plan: Plan, view: View, memdesc: MemDesc, target: Target) -> Price:
    cost = price(traffic_of(plan, view), target)
    return Price(
        instructions={plan.instruction.mnemonic: plan.count},
        bank_cycles=cost.bank_cycles,
        cycles=cost.cycles,
        ideal_cycles=cost.ideal_cycles,
        bank_conflict=cost.bank_conflict,
        partition_conflict=cost.partition_conflict,
        aligned=plan.is_aligned(view),
        rejected=tuple(Rejected(each.mnemonic, each.reason) for each in plan.rejections),
        data_vgprs=plan.data_vgprs,
        buffer_bytes=memdesc.buffer_bytes * memdesc.partitions,
        assumptions=tuple(cost.assumptions),
    )


def _encoding(
    layout: Any, role: str, aliases: Mapping[str, Attribute]
) -> RegisterEncoding | SharedEncoding:
    if not isinstance(layout, str):
        return encoding_of(layout)
    if definition := _ALIAS_NAME.match(layout):  # a line copied from the top of a dump
        layout = " " * definition.end() + layout[definition.end() :]
    attribute = parse_attribute(layout, aliases, f"<{role}>")
    if not isinstance(attribute, EncodingAttr):
        raise LayoutError(f"{layout.strip()[:40]} is not an encoding that gfxlds knows")
    return attribute.data


def _shape(shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(index, shape))
    except TypeError:
        raise LayoutError("the shape must be a sequence of whole numbers") from None
    if prod(sizes) > Limit.TENSOR_ELEMENTS.most:
        raise LayoutError(Limit.TENSOR_ELEMENTS.refusal)
    return sizes


def _element_bits(element_type: Any) -> int:
    name = str(getattr(element_type, "__name__", element_type))
    if not (found := _ELEMENT.fullmatch(name)):
        raise LayoutError(f"{name[:40]} is not an element type, such as f16, bf16, f32 or i8")
    return int(found[1])


def _access(
    direction: Direction, registers: RegisterEncoding, memdesc: MemDesc, target: Target
) -> Access:
    if direction not in ("load", "store"):
        raise LayoutError('the direction must be "load" or "store"')
    for encoding in (registers, memdesc.encoding):
        if lack := lacking_for_encoding(encoding, target):
            raise LayoutError(lack[0])
    launch, workgroups = launch_of(registers), memdesc.layout.in_size("block")
    if launch.lanes != target.lanes:
        raise LayoutError(
            f"a warp has {target.lanes} lanes, but the layout has {launch.lanes}: "
            f"the target is {target.name}"
        )
    if launch.ctas > 1 and not target.has_clusters:
        raise LayoutError(CLUSTERS.refusal("this layout", target)[0])
    for count, limit in ((launch.warps, Limit.WARPS), (launch.ctas, Limit.CTAS)):
        if count > limit.most:
            raise LayoutError(limit.refusal)
    if launch.warps > (most := target.max_workgroup_warps):
        raise LayoutError(f"a workgroup on {target.name} has at most {most} warps")
    if launch.ctas != workgroups:
        raise LayoutError(f"one layout is for {launch.ctas} workgroups, the other for {workgroups}")
    if len(memdesc.shape) != memdesc.encoding.rank:
        raise LayoutError(f"the shape must have the shared layout's rank, {memdesc.encoding.rank}")
    layout = register_layout(registers, memdesc.shape)
    if layout.in_size("register") > Limit.TENSOR_ELEMENTS.most:
        raise LayoutError(Limit.TENSOR_ELEMENTS.refusal)
    return Access.between(direction, layout, memdesc)
