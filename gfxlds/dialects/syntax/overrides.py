"""Parsing a module with new values for some aliases, such as another layout for `#shared`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from gfxlds.dialects.common import position_of
from gfxlds.dialects.encodings import SharedEncodingAttr, shared_encoding_attr
from gfxlds.dialects.syntax.aliases import aliases_of
from gfxlds.dialects.syntax.reading import parse_attribute, parse_module
from gfxlds.dialects.ttg import MemDescReinterpretOp, ViewOp
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.shared import Partitioned, SharedEncoding
from gfxlds.support.diagnostics import InputError
from gfxlds.support.structs import replace


def parse_with_overrides(
    text: str, filename: str, overrides: Mapping[str, str], triton: str | None = None
) -> ModuleOp:
    """Parse a module, giving the aliases named in `overrides` new values.

    If the module is then invalid, the aliases that depend on those are updated too, such as the
    encoding of a transposed view of a changed buffer.
    """
    try:
        return parse_module(text, filename, overrides, triton)
    except InputError as error:
        is_final = error.diagnostic.code in ("unknown-alias", "input-limit")
        if is_final or error.diagnostic.position.file != filename:
            raise
    original = parse_module(text, filename)
    try:
        dependent = _dependent_aliases(original, overrides)
        return parse_module(text, filename, {**dependent, **overrides}, triton)
    except InputError as error:
        note = f"this is with {', '.join(overrides)} replaced, wherever the file uses it"
        fix = error.diagnostic.fix or _other_alias(original, error.line, overrides)
        notes = (*error.diagnostic.notes, note)
        raise InputError(replace(error.diagnostic, notes=notes, fix=fix)) from None


def _dependent_aliases(module: ModuleOp, overrides: Mapping[str, str]) -> dict[str, Attribute]:
    """Return new values for the shared encodings that must change along with `overrides`.

    A change is propagated through each view op, from source to result and from result to source.
    """
    aliases = aliases_of(module)
    names = {
        alias.data: name for name, alias in aliases.items() if isinstance(alias, SharedEncodingAttr)
    }
    new: dict[SharedEncoding, SharedEncoding] = {}
    for old, name in names.items():
        value = parse_attribute(overrides[name], aliases) if name in overrides else None
        if isinstance(value, SharedEncodingAttr):
            new[old] = value.data
    for old in names:
        if isinstance(old, Partitioned) and old not in new and (piece := new.get(old.piece)):
            with suppress(LayoutError):
                new[old] = replace(old, piece=piece)
    links = list(_links(module))
    pending = list(new)
    for changed in pending:
        for op, backwards, start, end in links:
            # The user chose a reinterpreted view's layout, so it does not follow.
            if start == changed and end not in new and not isinstance(op, MemDescReinterpretOp):
                with suppress(LayoutError):
                    new[end] = op.infer_encoding(new[start], backwards)
                    pending.append(end)
    return {names[old]: shared_encoding_attr(new[old]) for old in new if old in names}


def _links(module: ModuleOp) -> Iterator[tuple[ViewOp, bool, SharedEncoding, SharedEncoding]]:
    for op in module.walk():
        if isinstance(op, ViewOp):
            source, result = op.src.type.encoding.data, op.result.type.encoding.data
            yield op, False, source, result
            yield op, True, result, source


def _other_alias(module: ModuleOp, line: int, overrides: Mapping[str, str]) -> str | None:
    ends = [start for op, _, start, _ in _links(module) if position_of(op).line == line]
    for name, value in aliases_of(module).items():
        if isinstance(value, SharedEncodingAttr) and value.data in ends and name not in overrides:
            return f"set {name} too, so that both sides of this view agree"
    return None
