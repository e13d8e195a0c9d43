"""The cost of a single load or store, given only its shape and layouts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from operator import index
from typing import Any

from xdsl.ir import Attribute

from gfxlds.cost.model import BankConflict, PartitionConflict, price
from gfxlds.dialects.encodings import EncodingAttr
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax import parse_attribute
from gfxlds.dialects.syntax.rewrites import wmma_bases
from gfxlds.dialects.target_checks import CLUSTERS, launch_of, unsupported_encoding
from gfxlds.layout import tiling
from gfxlds.layout.linear import Bases, LayoutError
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.registers import (
    Blocked,
    DotOperand,
    Linear,
    Mfma,
    RegisterEncoding,
    Slice,
    Wmma,
    register_layout,
)
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, SharedLinear, Swizzled
from gfxlds.report.records import MODEL, Rejected
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.optimize import select_best
from gfxlds.selection.triton import select
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.plain import plain
from gfxlds.target import DEFAULT_TARGET, Target, target_named
from gfxlds.target.prediction import Prediction
from gfxlds.target.record import Direction
from gfxlds.target.releases import NEWEST

_ELEMENT = re.compile(r"(?:\w+\.)*(?:[su]?i|u|u?int|b?f|fp|b?float)(8|16|32|64)(?:_?[eE]\w+)?")
_ALIAS_NAME = re.compile(r"\s*#\w+\s*=")


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """The instructions and modelled cycles of one load or store.

    The fields have the same meaning as those of an access in a report.
    """

    instructions: Mapping[str, int]
    bank_cycles: int
    cycles: int
    ideal_cycles: int
    bank_conflict: BankConflict | None
    partition_conflict: PartitionConflict | None
    aligned: bool
    """Whether every address is a multiple of the access width, as transposed loads require."""
    rejected: tuple[Rejected, ...]
    data_vgprs: int
    buffer_bytes: int
    """The size of the buffer, summed over its partitions."""
    assumptions: tuple[str, ...]
    predicts: str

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
    triton: str | None = None,
) -> Price:
    """Price a load or store of a whole buffer that starts at offset 0.

    `element_type` is a name, such as `"f16"`, or a dtype of Triton, numpy or torch. Each layout is
    TTGIR text or a Gluon layout object. The text may use `aliases`, such as `{"#mma": "..."}`.
    `triton` is the version to predict, which is the newest by default.
    """
    release = NEWEST if triton is None else Prediction.chosen(triton).release
    chip = target_named(target).under(release)
    known: dict[str, Attribute] = {}
    for name, text in (aliases or {}).items():
        known[name] = parse_attribute(text, known, f"<{name}>")
    try:
        in_registers = read_encoding(registers, "registers", known)
        in_lds = read_encoding(shared, "shared", known)
        if isinstance(in_registers, SharedEncoding) or not isinstance(in_lds, SharedEncoding):
            raise LayoutError("the register layout must come first, and the shared layout second")
        memdesc = MemDesc(_shape(shape), _element_bits(element_type), in_lds)
        access = _checked_access(direction, in_registers, memdesc, chip)
    except LayoutError as error:
        diagnostic = Diagnostic("error", "invalid-encoding", str(error), Position("<access>"))
        raise InputError(diagnostic) from None
    # The allocator starts each further partition of a lone buffer at the next 64 KiB boundary.
    view = View.apart(memdesc.partitions, memdesc.buffer_bytes, chip.partition_bytes)
    if optimize:
        plan = select_best(access, [view], chip, transposed_loads)
    else:
        plan = select(access, chip, transposed_loads)
    cost = price(traffic_of(plan, view), chip)
    return Price(
        instructions={plan.instruction.mnemonic: plan.count},
        bank_cycles=cost.bank_cycles,
        cycles=cost.cycles,
        ideal_cycles=cost.ideal_cycles,
        bank_conflict=cost.bank_conflict,
        partition_conflict=cost.partition_conflict,
        aligned=plan.is_aligned(view),
        rejected=tuple(
            Rejected(rejection.mnemonic, rejection.reason) for rejection in plan.rejections
        ),
        data_vgprs=plan.data_vgprs,
        buffer_bytes=memdesc.buffer_bytes * memdesc.partitions,
        assumptions=tuple(cost.assumptions),
        predicts=str(release),
    )


def read_encoding(
    layout: Any, role: str, aliases: Mapping[str, Attribute]
) -> RegisterEncoding | SharedEncoding:
    """Return the encoding of `layout`, which is TTGIR text or a Gluon layout object.

    Error messages show `<role>` in place of a file name.
    """
    if not isinstance(layout, str):
        return encoding_from_gluon(layout)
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
    if prod(sizes) > Limit.TENSOR_ELEMENTS.maximum:
        raise LayoutError(Limit.TENSOR_ELEMENTS.message)
    return sizes


def _element_bits(element_type: Any) -> int:
    name = str(getattr(element_type, "__name__", element_type))
    if not (match := _ELEMENT.fullmatch(name)):
        raise LayoutError(f"{name[:40]} is not an element type, such as f16, bf16, f32 or i8")
    return int(match[1])


def _checked_access(
    direction: Direction, registers: RegisterEncoding, memdesc: MemDesc, target: Target
) -> Access:
    """Return the access, or raise LayoutError if the target cannot run it."""
    if direction not in ("load", "store"):
        raise LayoutError('the direction must be "load" or "store"')
    for encoding in (registers, memdesc.encoding):
        if lack := unsupported_encoding(encoding, target):
            raise LayoutError(lack[0])
    launch = launch_of(registers)
    if launch.lanes != target.lanes:
        raise LayoutError(
            f"a warp has {target.lanes} lanes, but the layout has {launch.lanes}: "
            f"the target is {target.name}"
        )
    if launch.ctas > 1 and not target.has_clusters:
        raise LayoutError(CLUSTERS.error_for("this layout", target)[0])
    for count, limit in ((launch.warps, Limit.WARPS), (launch.ctas, Limit.CTAS)):
        if count > limit.maximum:
            raise LayoutError(limit.message)
    if launch.warps > (most := target.max_workgroup_warps):
        raise LayoutError(f"a workgroup on {target.name} has at most {most} warps")
    workgroups = memdesc.layout.in_size("block")
    if launch.ctas != workgroups:
        raise LayoutError(f"one layout is for {launch.ctas} workgroups, the other for {workgroups}")
    if len(memdesc.shape) != memdesc.encoding.rank:
        raise LayoutError(f"the shape must have the shared layout's rank, {memdesc.encoding.rank}")
    layout = register_layout(registers, memdesc.shape)
    if layout.in_size("register") > Limit.TENSOR_ELEMENTS.maximum:
        raise LayoutError(Limit.TENSOR_ELEMENTS.message)
    return Access.between(direction, layout, memdesc)


def encoding_from_gluon(layout: Any) -> RegisterEncoding | SharedEncoding:
    """Convert a Gluon layout object, or raise LayoutError if it is not legal on an AMD GPU.

    The kind of layout is recognised by its fields, so Triton need not be installed.
    """
    layout = getattr(layout, "value", layout)  # a gl.constexpr
    try:
        if encoding := _register_encoding(layout) or _shared_encoding(layout):
            return encoding
    except (AttributeError, TypeError) as error:
        raise LayoutError(f"this {type(layout).__name__} cannot be read: {error}") from None
    raise LayoutError(f"this {type(layout).__name__} is neither TTGIR nor a layout for an AMD GPU")


def _register_encoding(layout: Any) -> RegisterEncoding | None:
    if hasattr(layout, "size_per_thread"):
        levels = layout.size_per_thread, layout.threads_per_warp, layout.warps_per_cta
        return Blocked(*map(_numbers, (*levels, layout.order)), cga=_cga(layout))
    if hasattr(layout, "operand_index"):
        return DotOperand(index(layout.operand_index), _parent(layout), index(layout.k_width))
    if hasattr(layout, "parent"):
        return Slice(index(layout.dim), _parent(layout))
    if hasattr(layout, "lane_bases"):
        bases = layout.reg_bases, layout.lane_bases, layout.warp_bases, layout.block_bases
        return Linear(*map(_bases, bases), generic=True)
    if hasattr(layout, "tiles_per_warp") and not hasattr(layout, "element_bitwidth"):
        warps = _numbers(layout.warps_per_cta)  # a WMMA layout from before the ctaLayout
        bases = wmma_bases(warps, _numbers(layout.tiles_per_warp or (1,) * len(warps)))
        head = index(layout.version), bool(layout.transposed)
        return Wmma(*head, *bases, _numbers(layout.instr_shape), _cga(layout), len(warps))
    if hasattr(layout, "tiles_per_warp"):
        warps = _numbers(layout.warps_per_cta)
        return Mfma(
            index(layout.version),
            warps,
            _numbers(layout.instr_shape),
            bool(layout.transposed),
            _numbers(layout.tiles_per_warp or (1,) * len(warps)),
            index(layout.element_bitwidth or 32),
            _cga(layout),
        )
    if hasattr(layout, "warp_bases"):
        return Wmma(
            index(layout.version),
            bool(layout.transposed),
            _bases(layout.reg_bases),
            _bases(layout.warp_bases),
            _numbers(layout.instr_shape),
            _cga(layout),
            index(getattr(layout, "rank", None) or 2),
        )
    return None


def _shared_encoding(layout: Any) -> SharedEncoding | None:
    if hasattr(layout, "max_phase"):
        vec, per_phase, max_phase = _numbers((layout.vec, layout.per_phase, layout.max_phase))
        return Swizzled(vec, per_phase, max_phase, _numbers(layout.order), _cga(layout))
    if hasattr(layout, "interval_padding_pairs"):
        padding = tuple((index(at), index(pad)) for at, pad in layout.interval_padding_pairs)
        offset = _bases(layout.offset_bases)
        rank = len(layout.shape)
        tiling.require_bases("offset_bases", offset, rank)
        # Gluon counts a workgroup's start in shares of the tile, and TTGIR in elements.
        share = tiling.extents(offset, rank)
        block = tuple(tuple(map(int.__mul__, basis, share)) for basis in _cga(layout))
        return Padded(padding, offset, block, rank)
    if hasattr(layout, "offset_bases"):
        bases = _bases(layout.offset_bases), _bases(layout.block_bases)
        return SharedLinear(*bases, index(layout.alignment))
    if hasattr(layout, "partition_layout"):
        piece = encoding_from_gluon(layout.partition_layout)
        if not isinstance(piece, Swizzled | Padded | SharedLinear):
            raise LayoutError("partition_layout must be a shared layout that is not partitioned")
        partitions, groups = index(layout.num_partitions), index(layout.num_groups)
        return Partitioned(partitions, groups, index(layout.partition_dim), piece)
    return None


def _parent(layout: Any) -> RegisterEncoding:
    if isinstance(parent := encoding_from_gluon(layout.parent), SharedEncoding):
        raise LayoutError("the parent of a register layout cannot be a shared layout")
    return parent


def _cga(layout: Any) -> Bases:
    return _bases(getattr(layout, "cga_layout", ()))


def _numbers(values: Any) -> tuple[int, ...]:
    return tuple(map(index, values))


def _bases(rows: Any) -> Bases:
    return tuple(map(_numbers, rows or ()))
