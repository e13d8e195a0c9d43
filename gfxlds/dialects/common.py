"""What passes ask of any op or type: its place in the input, its warps, its layout."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    DictionaryAttr,
    FileLineColLoc,
    FusedLoc,
    IntegerAttr,
    ModuleOp,
    NameLoc,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, var_operand_def, var_result_def

from gfxlds.dialects.attributes import OpaqueAttr
from gfxlds.dialects.constraints import ANY, STRING, Integers, instance
from gfxlds.dialects.definition import Op, define
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import DEFAULT_TARGET, TARGETS, Target, find_target

DEFAULT_WARPS = 4
"""Triton's default, for a module that neither states a count nor has an encoding to tell it."""


@define("unknown.op")
class OpaqueOp(Op):
    """An op that gfxlds does not know, with real operands and results but no meaning.

    In its own syntax or with regions, it keeps its `text`; otherwise its `inherent` properties.
    """

    inputs = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    op_name = prop_def(STRING)
    text = opt_prop_def(instance(OpaqueAttr, "text"))
    inherent = opt_prop_def(instance(DictionaryAttr, "a dictionary"))
    has_regions = opt_prop_def(instance(UnitAttr, "a flag"))

    @property
    def may_use_lds(self) -> bool:
        """Regions are not looked into, so they may hold any use of LDS."""
        values = (*self.operands, *self.results)
        return self.has_regions is not None or any(v.type.name == "ttg.memdesc" for v in values)


def name_of(op: Operation) -> str:
    """The op's name as the input spells it, for an unknown op too."""
    return op.op_name.data if isinstance(op, OpaqueOp) else op.name


def tensor_layout(type: Attribute) -> LinearLayout:
    """(register, lane, warp, block) -> (dim0, dim1, ...) for a tensor type."""
    if not isinstance(type, TensorType) or not isinstance(type.encoding, RegisterEncodingAttr):
        raise LayoutError(f"{type} has no register encoding")
    return type.encoding.layout(type.get_shape())


def set_position(op: Operation, position: Position) -> None:
    cast(Any, op).input_position = position


def position_of(op: Operation) -> Position:
    """Where the op starts in the input file; for an op made later, where its parent does."""
    place: Operation | None = op
    while place is not None:
        if position := getattr(place, "input_position", None):
            return position
        place = place.parent_op()
    return Position()


def set_input_name(value: SSAValue, name: str | None) -> None:
    cast(Any, value).input_name = name


def input_name_of(value: SSAValue) -> str | None:
    """Return a value's name in the input, with the trailing numbers that `name_hint` drops."""
    return getattr(value, "input_name", None)


def error_at(
    op: Operation, message: str, code: str = "invalid-ir", fix: str | None = None
) -> InputError:
    return InputError(Diagnostic("error", code, message, position_of(op), fix))


@dataclass(frozen=True, slots=True)
class Source:
    """What an op's location tells of the user's kernel. Any part may be unknown."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    variable: str | None = None


def source_of(op: Operation) -> Source:
    """The innermost place in the user's own code: frames in Triton's library are passed over."""
    return next(own_frames(op), None) or next(_frames(op.location, None, set()), Source())


def own_frames(op: Operation) -> Iterator[Source]:
    """The op's place in the user's code, then each call that led to it."""
    frames = _frames(op.location, None, set())
    return (frame for frame in frames if frame.file and not _is_library(frame.file))


def _frames(location: Attribute, variable: str | None, seen: set[int]) -> Iterator[Source]:
    if id(location) in seen:
        return
    match location:
        case FileLineColLoc():
            yield Source(location.filename.data, location.line.data, location.column.data, variable)
        case NameLoc():
            variable = variable or location.desc.data
            yield from _frames(location.location, variable, seen)
            yield Source(variable=variable)
        case CallSiteLoc():
            yield from _frames(location.callee, variable, seen)
            yield from _frames(location.caller, variable, seen)
        case FusedLoc():
            for part in cast(ArrayAttr, location.locations).data:
                yield from _frames(part, variable, seen)
        case _:
            pass
    seen.add(id(location))


def _is_library(file: str) -> bool:
    """Where a dump's paths have lost their folders, `tl.sum` and its kin still show by name."""
    path = "/" + file.replace("\\", "/")
    return "/triton/language/" in path or "/triton/experimental/" in path or path == "/standard.py"


def num_warps(op: Operation) -> int:
    """The warps that execute an op: its partition's, its function's or the module's."""
    while (parent := op.parent_op()) is not None:
        if parent.name == "ttg.warp_specialize.partitions":
            owner = cast(Operation, parent.parent_op())
            counts = cast(Integers, owner.properties["partitionNumWarps"]).get_values()
            return counts[parent.regions.index(cast(Region, op.parent_region()))]
        if op.name == "tt.func" and "ttg.num-warps" in op.attributes:
            break
        op = parent
    return _integer_attribute(op, "ttg.num-warps", DEFAULT_WARPS)


def num_ctas(op: Operation) -> int:
    """The workgroups in a cluster."""
    return _integer_attribute(cast(Operation, op.get_toplevel_object()), "ttg.num-ctas", 1)


def target_of(op: Operation) -> Target:
    """The chip that the module's `ttg.target` names, as in "hip:gfx1250"."""
    named = cast(Operation, op.get_toplevel_object()).attributes.get("ttg.target")
    return (isinstance(named, StringAttr) and find_target(named.data)) or DEFAULT_TARGET


def _integer_attribute(op: Operation, name: str, default: int) -> int:
    value = op.attributes.get(name)
    return value.value.data if isinstance(value, IntegerAttr) else default


class Origin(NamedTuple):
    is_older: bool = False
    """It has spellings from before Triton 3.9."""
    banner: tuple[str, str] | None = None
    """From MLIR's `IR Dump` comment: "Before" or "After", and the name of a pass."""


def origin_of(module: ModuleOp) -> Origin:
    return vars(module).get("origin", Origin())


def set_origin(module: ModuleOp, origin: Origin) -> None:
    vars(module)["origin"] = origin


ISA = "gfx1250"
"""Its name in memory, and in IR for the first chip that it served."""


def canonical_name(name: str) -> str:
    """`gfx950.vgpr` -> `gfx1250.vgpr`. Names of other dialects stay."""
    chip, dot, rest = name.partition(".")
    return f"{ISA}.{rest}" if dot and chip in TARGETS else name


def name_for_target(target: Target, name: str) -> str:
    """The inverse of `canonical`."""
    dialect, dot, rest = name.partition(".")
    return f"{target.name}.{rest}" if dot and dialect == ISA else name
