"""Questions that passes ask about any op: its position and source line, its warps, its target."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, cast

from msgspec import Struct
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
from xdsl.ir import Attribute, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, var_operand_def, var_result_def

from gfxlds.dialects.attributes import OpaqueAttr
from gfxlds.dialects.constraints import ANY, STRING, Integers, instance
from gfxlds.dialects.definition import STOCK_OPS, Op, define
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.launches import distinct_name
from gfxlds.target import DEFAULT_TARGET, TARGETS, Target, find_target
from gfxlds.target.prediction import Prediction
from gfxlds.target.releases import NEWEST, Release, series_of

_IR_SUFFIXES = (".mlir", ".ttir", ".ttgir", ".glir", ".source")
"""MLIR's tools give an op that has no location its place in the IR file that they read."""

DEFAULT_WARPS = 4
"""Triton's default warp count, used if neither the module nor an encoding gives one."""


@define("unknown.op")
class OpaqueOp(Op):
    """An op that gfxlds does not know, with real operands and results but no meaning.

    If it is written in custom syntax or has regions, `text` holds its text. Otherwise `inherent`
    holds its properties.
    """

    inputs = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    op_name = prop_def(STRING)
    text = opt_prop_def(instance(OpaqueAttr, "text"))
    inherent = opt_prop_def(instance(DictionaryAttr, "a dictionary"))
    has_regions = opt_prop_def(instance(UnitAttr, "a flag"))

    @property
    def may_use_lds(self) -> bool:
        """Whether the op may access LDS: it takes or returns a memdesc, or it has regions.

        An unknown op's regions are not parsed, so they could contain anything.
        """
        values = (*self.operands, *self.results)
        return self.has_regions is not None or any(v.type.name == "ttg.memdesc" for v in values)


def name_of(op: Operation) -> str:
    """Return an op's name as the input gives it, even for an unknown op."""
    return op.op_name.data if isinstance(op, OpaqueOp) else op.name


def tensor_layout(type: Attribute) -> LinearLayout:
    """Return a tensor type's layout, from (register, lane, warp, block) to (dim0, dim1, ...)."""
    if not isinstance(type, TensorType) or not isinstance(type.encoding, RegisterEncodingAttr):
        raise LayoutError(f"{type} has no register encoding")
    return type.encoding.layout(type.get_shape())


def set_position(op: Operation, position: Position) -> None:
    cast(Any, op).input_position = position
    if type(op) in STOCK_OPS:
        # `Op` overrides this method. xDSL's classes are not ours to change, so the instance does.
        cast(Any, op).clone_without_regions = partial(_clone_with_position, op)


def _clone_with_position(op: Operation, *args: Any, **kwargs: Any) -> Operation:
    clone = type(op).clone_without_regions(op, *args, **kwargs)
    set_position(clone, position_of(op))
    return clone


def position_of(op: Operation) -> Position:
    """Return where `op` starts in the input file.

    An op that a pass made has its parent's position.
    """
    place: Operation | None = op
    while place is not None:
        if position := getattr(place, "input_position", None):
            return position
        place = place.parent_op()
    return Position()


def position_on_line(module: ModuleOp, line: int) -> Position:
    """Return the start of a line of the input, with the Python source of the first op on it."""
    sources = (place.source for place in map(position_of, module.walk()) if place.line == line)
    return Position(position_of(module).file, line, 1, next(sources, None))


def set_input_name(value: SSAValue, name: str | None) -> None:
    cast(Any, value).input_name = name


def input_name_of(value: SSAValue) -> str | None:
    """Return a value's name in the input, with the trailing numbers that `name_hint` drops."""
    return getattr(value, "input_name", None)


def parameter_name(parameter: BlockArgument) -> str:
    """Return the name that a kernel's parameter has in the Python source, or else in the IR."""
    if isinstance(location := parameter.location, NameLoc):
        earlier = (other.location for other in parameter.block.args[: parameter.index])
        names = (other.desc.data for other in earlier if isinstance(other, NameLoc))
        return distinct_name(location.desc.data, names)
    return parameter.name_hint or f"arg{parameter.index}"


def error_at(
    op: Operation, message: str, code: str = "invalid-ir", fix: str | None = None
) -> InputError:
    """Return an InputError at the position of `op`, for the caller to raise."""
    return InputError(Diagnostic("error", code, message, position_of(op), fix))


class Source(Struct, frozen=True):
    """A place in the kernel's Python source, taken from an op's location.

    Any part may be unknown.
    """

    file: str | None = None
    line: int | None = None
    column: int | None = None
    variable: str | None = None


def source_of(op: Operation) -> Source:
    """Return the position in the Python source that `op` came from.

    This is the innermost frame of its location, preferring the user's code to Triton's library.
    """
    return next(own_frames(op), None) or next(_frames(op.location, None, set()), Source())


def own_frames(op: Operation) -> Iterator[Source]:
    """Yield the Python source position of `op`, then those of the calls that led to it.

    Frames in Triton's own library are skipped.
    """
    frames = _frames(op.location, None, set())
    return (frame for frame in frames if frame.file and not _is_library(frame.file))


def attach_python_positions(module: ModuleOp) -> None:
    """Set `Position.source` for each op whose location names the user's Python code.

    This is done once the module is verified, so that errors in the dump itself point at the dump.
    """
    # Triton 3.7 and older count columns from 0, which shows in a function's own location.
    frames = (next(own_frames(function), None) for function in module.ops)
    shift = 1 if any(frame and frame.column == 0 for frame in frames) else 0
    sources: dict[int, Position | None] = {}  # many ops share a location
    for op in module.walk():
        if (key := id(op.location)) not in sources:
            sources[key] = _python_position(op, shift)
        if source := sources[key]:
            position = position_of(op)
            set_position(op, Position(position.file, position.line, position.column, source))


def _python_position(op: Operation, column_shift: int) -> Position | None:
    frame = next(own_frames(op), None)
    if not frame or not frame.file or not frame.line or frame.file.endswith(_IR_SUFFIXES):
        return None
    return Position(frame.file, frame.line, max((frame.column or 0) + column_shift, 1))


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
    """Return whether a Python file is part of Triton's own library.

    `standard.py` with no directory counts, since that is Triton's file for functions such as
    `tl.sum`.
    """
    path = "/" + file.replace("\\", "/")
    return "/triton/language/" in path or "/triton/experimental/" in path or path == "/standard.py"


def num_warps(op: Operation) -> int:
    """Return how many warps execute `op`: those of its partition, function or module."""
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
    """Return the number of workgroups in a cluster."""
    return _integer_attribute(cast(Operation, op.get_toplevel_object()), "ttg.num-ctas", 1)


def target_of(op: Operation) -> Target:
    """Return the chip that the module's `ttg.target` names, under the module's Triton release."""
    module = cast(Operation, op.get_toplevel_object())
    named = module.attributes.get("ttg.target")
    target = find_target(named.data) if isinstance(named, StringAttr) else None
    return (target or DEFAULT_TARGET).under(origin_of(module).triton.release)


def _integer_attribute(op: Operation, name: str, default: int) -> int:
    value = op.attributes.get(name)
    return value.value.data if isinstance(value, IntegerAttr) else default


VERSION_ATTRIBUTE = "gfxlds.triton"
"""The module's attribute for the version of Triton that it is meant for, if that is known."""


class Origin(NamedTuple):
    """What is known of the Triton that printed a dump, and of the pass at which it did."""

    triton: Prediction = Prediction()
    syntax: Release = NEWEST
    """The release in whose syntax the text was, and in which the module is printed."""
    banner: tuple[str, str] | None = None
    """The dump's `// IR Dump Before/After PASS` comment, if it has one.

    It is held as the word "Before" or "After", and the name of the pass.
    """


_UNKNOWN_ORIGIN = Origin()


def origin_of(module: Operation) -> Origin:
    if origin := vars(module).get("origin"):
        return origin
    # xDSL has cloned the module, or read it with its own parser.
    version = module.attributes.get(VERSION_ATTRIBUTE)
    if isinstance(version, StringAttr) and series_of(version.data):
        triton = Prediction.of_version(version.data)
        return Origin(triton, triton.release)
    return _UNKNOWN_ORIGIN


def set_origin(module: ModuleOp, origin: Origin) -> None:
    vars(module)["origin"] = origin
    if origin.triton.version:
        module.attributes[VERSION_ATTRIBUTE] = StringAttr(origin.triton.version)


def set_triton_version(module: ModuleOp, version: str) -> None:
    set_origin(module, origin_of(module)._replace(triton=Prediction.of_version(version)))


ISA = "gfx1250"
"""The name of the pseudo-ISA's dialect in memory. In text it has the name of the module's chip."""


def canonical_name(name: str) -> str:
    """Return the in-memory name of a pseudo-ISA op or type, given its printed name.

    In memory the dialect is `gfx1250` for every chip, so `gfx950.vgpr` gives `gfx1250.vgpr`. Other
    names are unchanged.
    """
    chip, dot, rest = name.partition(".")
    return f"{ISA}.{rest}" if dot and chip in TARGETS else name


def name_for_target(target: Target, name: str) -> str:
    """Return the printed name of a pseudo-ISA op or type, given its in-memory name.

    In text the dialect is named after the chip, so on gfx950 `gfx1250.vgpr` gives `gfx950.vgpr`.
    Other names are unchanged.
    """
    dialect, dot, rest = name.partition(".")
    return f"{target.name}.{rest}" if dot and dialect == ISA else name
