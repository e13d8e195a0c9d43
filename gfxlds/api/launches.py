"""Finds the launch for which a kernel is analysed: the user's, or else the captured one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from xdsl.dialects.builtin import FixedBitwidthType, IntegerType, ModuleOp
from xdsl.ir import Attribute

from gfxlds.analysis.ir.call_graph import function_name, is_private
from gfxlds.api.binding import checked_grid, with_arguments
from gfxlds.api.sources import Dump, Source
from gfxlds.dialects import tt
from gfxlds.dialects.common import parameter_name, position_of
from gfxlds.dialects.parameters import host_arguments
from gfxlds.support.captures import (
    compiled_constants,
    read_beside,
    read_description,
    recorded_constant,
)
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.launches import LARGEST_GRID, Launch, Parameter, Signature, work_order
from gfxlds.support.structs import replace

Grid = int | Sequence[int]
Arguments = Sequence[Any] | Mapping[str, Any]
_POINTER_BITS = 64
_S = TypeVar("_S", bound=Source)
_SHAPE = re.compile(r"tensor<((?:\d+x)+)")


def launch_of(
    signature: Signature, known: Launch | None, grid: Grid | None, args: Arguments | None
) -> Launch:
    """Return the launch that `grid` and `args` describe, or raise `InputError`.

    If only one of them is given, the rest comes from the launch that is already `known`.
    """
    if grid is not None:
        sizes = checked_grid(signature, grid)
        known = replace(known, grid=sizes, count=1) if known and args is None else Launch(sizes)
    if known is None:
        raise _no_grid(signature)
    return known if args is None else with_arguments(known, signature, args)


def find_launch(
    source: Source, signature: Signature, grid: Grid | None = None, args: Arguments | None = None
) -> Launch | None:
    """Return the launch that was given or else captured for a source, or None if there is none."""
    known = _captured_launch(source, signature) if grid is None or args is None else None
    if known is None and grid is None and args is None:
        return None
    launch = launch_of(signature, known, grid, args)
    samples = source.samples if isinstance(source, Dump) else {}
    names = (parameter.name for parameter in signature.parameters)
    scalars = {name: samples[name] for name in names if name in samples}
    return replace(launch, args={**scalars, **launch.args})


def signature_of(source: Source | None, module: ModuleOp) -> Signature:
    """Return a kernel's parameters, with the constants that its source or its capture records."""
    functions = [op for op in module.ops if isinstance(op, tt.FuncOp) and op.body.blocks]
    kernel = next((function for function in functions if not is_private(function)), None)
    if kernel is None:
        return Signature("", position_of(module), ())
    signature = Signature(function_name(kernel), position_of(kernel), tuple(_parameters(kernel)))
    compiled: Any = getattr(source, "src", None)
    if hasattr(compiled, "fn"):
        constants = compiled_constants(compiled)
        recorded = {name: recorded_constant(value) for name, value in constants.items()}
        return replace(signature, constants=recorded, python_names=tuple(compiled.signature))
    file = _file_of(source)
    description = read_description(file) if file else {}
    if _describes(description, signature) and isinstance(description.get("constants"), dict):
        return replace(signature, constants=description["constants"])
    is_strict = isinstance(source, Dump) and not source.allows_unknown_constants
    return replace(signature, constants={}) if is_strict else signature


def sharing_launch(source: _S, original: Source) -> _S:
    """Return `source` so that, if it has no launch of its own, it may take that of `original`.

    It does so only if its tensors have the same shapes, since other tiles need another grid.
    """
    if not (isinstance(source, Dump) and isinstance(original, Dump)):
        return source
    has_other_tiles = set(_SHAPE.findall(source.text)) != set(_SHAPE.findall(original.text))
    if has_other_tiles or read_description(Path(source.filename)).get("launches"):
        return source
    return replace(source, captured_as=original.filename)


def _parameters(kernel: tt.FuncOp) -> Iterator[Parameter]:
    for value, _, flat_rank, bounds in host_arguments(kernel):
        name, kind = parameter_name(value), value.type
        bound_names = tuple(map(parameter_name, bounds))
        if isinstance(kind, tt.TensorDescType):
            yield Parameter(name, "array", _bits(kind.element_type), len(kind.shape), bound_names)
        elif isinstance(kind, tt.PointerType):
            yield Parameter(name, "array", _bits(kind.pointee_type), flat_rank, bound_names)
        elif isinstance(kind, IntegerType):
            yield Parameter(name, "integer", kind.bitwidth)
        else:
            yield Parameter(name, "float" if isinstance(kind, FixedBitwidthType) else "other")
        for bound_name, bound in zip(bound_names, bounds):
            yield Parameter(bound_name, "integer", _bits(bound.type))


def _bits(kind: Attribute) -> int:
    return kind.bitwidth if isinstance(kind, FixedBitwidthType) else _POINTER_BITS


def _no_grid(signature: Signature) -> InputError:
    fix = "give one, with --grid X,Y or grid=(X, Y)"
    return signature.error("the launch has no grid, and no launch of this kernel was captured", fix)


def _file_of(source: object) -> Path | None:
    """Return the dump beside which a source's NAME.json would lie."""
    if isinstance(source, Dump):
        return Path(source.captured_as or source.filename)
    if isinstance(source, ModuleOp):
        return Path(position_of(source).file)
    return Path(source) if isinstance(source, PathLike) else None


def _describes(description: Mapping[str, Any], signature: Signature) -> bool:
    """Return whether NAME.json is for a kernel with this name and these parameters."""
    names = [parameter.name for parameter in signature.parameters]
    name = description.get("function", description.get("name"))
    return name == signature.name and description.get("parameters", names) == names


def _captured_launch(source: object, signature: Signature) -> Launch | None:
    """Return the captured launch that does the most work, or None if none applies."""
    if isinstance(source, Dump) and source.launch:
        return source.launch
    if not (file := _file_of(source)):
        return None
    if not (description := read_description(file)):
        _refuse_broken_json(file)
    if "launches" not in description or not _describes(description, signature):
        return None
    entries = description["launches"]
    if not isinstance(entries, list):
        raise _bad_launches(file, '"launches" must be a list')
    launches: list[Launch] = []
    for number, entry in enumerate(entries, 1):
        if problem := next(_problems(entry, signature), None):
            raise _bad_launches(file, f'in entry {number} of "launches", {problem}')
        launches.append(Launch.from_dict({"count": 1, "args": {}, "array_bytes": {}, **entry}))
    return max(launches, key=work_order, default=None)


def _refuse_broken_json(dump: Path) -> None:
    """Raise `InputError` if NAME.json has launches, but an edit has broken its syntax."""
    if '"launches"' in (text := read_beside(dump, ".json")):
        try:
            json.loads(text)
        except (ValueError, RecursionError) as error:
            place = getattr(error, "lineno", 1), getattr(error, "colno", 1)
            cause = getattr(error, "msg", "a value is too large")
            raise _bad_launches(dump, f"this is not valid JSON: {cause}", *place) from None


def _problems(entry: Any, signature: Signature) -> Iterator[str]:
    """Describe what is wrong with one of the `launches` in NAME.json."""
    if not isinstance(entry, dict):
        yield "there must be an object"
        return
    for field in entry.keys() - {"grid", "count", "args", "array_bytes"}:
        yield f"the field {field[:40]!r} is unknown"
    grid = entry.get("grid")
    sizes: list[Any] = grid if isinstance(grid, list) else []
    if len(sizes) != 3 or not all(_is_within(size, 1, LARGEST_GRID) for size in sizes):
        yield '"grid" must be three sizes from 1 to 2**31 - 1'
    if not _is_within(entry.get("count", 1), 1):
        yield '"count" must be a positive integer'
    kinds = {parameter.name: parameter.kind for parameter in signature.parameters}
    scalars, arrays = entry.get("args", {}), entry.get("array_bytes", {})
    if not (isinstance(scalars, dict) and isinstance(arrays, dict)):
        yield '"args" and "array_bytes" must be objects'
        return
    for name, value in scalars.items():
        is_real = kinds.get(name) == "float" and type(value) is float and isfinite(value)
        if kinds.get(name) not in ("integer", "float"):
            yield f"{name[:40]!r} is not a scalar parameter of @{signature.name}"
        elif not (is_real or _is_within(value, -(1 << 63))):
            yield f"{name} must be {'an integer' if kinds[name] == 'integer' else 'a number'}"
    for name, size in arrays.items():
        if kinds.get(name) != "array":
            yield f"{name[:40]!r} is not an array parameter of @{signature.name}"
        elif not _is_within(size, 0):
            yield f"{name} must be a number of bytes"


def _is_within(value: object, least: int, most: int = (1 << 64) - 1) -> bool:
    return type(value) is int and least <= value <= most


def _bad_launches(dump: Path, message: str, line: int = 1, column: int = 1) -> InputError:
    position = Position(str(dump.with_suffix(".json")), line, column)
    fix = "correct it, capture the kernel again, or give both --grid and --arg"
    return InputError(Diagnostic("error", "bad-launch", message, position, fix))
