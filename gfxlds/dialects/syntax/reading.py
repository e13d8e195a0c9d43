"""Turns text into a verified module or an attribute, or raises an InputError with a position."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute
from xdsl.utils.exceptions import DiagnosticException, ParseError

from gfxlds.dialects import context
from gfxlds.dialects.common import attach_python_positions, position_of, set_origin
from gfxlds.dialects.constraints import TENSOR
from gfxlds.dialects.definition import DIALECTS
from gfxlds.dialects.syntax.aliases import LOCATIONS, Alias, aliases_of
from gfxlds.dialects.syntax.parser import TtgirParser
from gfxlds.dialects.syntax.source import bare_text, other_ir_error, wrong_file_error
from gfxlds.dialects.syntax.upgrade import upgrade
from gfxlds.dialects.syntax.versions import find_origin, warn_if_too_old
from gfxlds.dialects.target_checks import infer_counts
from gfxlds.dialects.verification import verify_module
from gfxlds.support.diagnostics import Diagnostic, InputError, emit
from gfxlds.support.structs import replace

_T = TypeVar("_T")
_LARGE_CHARACTERS = 1 << 20
_BANNER = re.compile(r"// IR Dump (Before|After) (\w{1,80})")
_BARE_TENSOR = re.compile(r"tensor<[^<>,]*+(?:<[^<>]*+>\s*)?>")


def parse_module(
    text: str,
    filename: str = "<input>",
    overrides: Mapping[str, str | Attribute] | None = None,
    triton: str | None = None,
) -> ModuleOp:
    """Parse and verify TTGIR. `overrides` gives new values to aliases, such as `#shared`.

    `triton` is the version of Triton to predict. By default the text says or suggests which.
    """
    banner = _BANNER.search(text)
    text = bare_text(text, filename)
    if error := other_ir_error(text, filename):
        if "\nimport " in f"\n{text}":  # A Python script may well quote some TTGIR.
            error = wrong_file_error(text, filename) or error
        raise error
    upgraded, old_syntax = upgrade(text)
    origin = find_origin(text, old_syntax, triton)
    warn_if_too_old(text, origin, filename)
    parser = TtgirParser(_new_context(), upgraded, filename)
    parser.overrides = overrides or {}
    try:
        module = _parse_or_locate_error(parser, parser.parse_module)
        _record_aliases(parser, module)
        set_origin(module, origin._replace(banner=(banner[1], banner[2]) if banner else None))
        infer_counts(module)
        verify_module(module)
        attach_python_positions(module)
        if _BARE_TENSOR.search(text):
            _drop_unused_without_layout(module)
    except InputError as error:
        if error.diagnostic.code == "input-limit" and len(text) > _LARGE_CHARACTERS:
            raise  # Asking what else so large a text may be would take seconds.
        raise wrong_file_error(text, filename) or _explain_truncation(error, text) from None
    return module


def parse_attribute(
    text: str, aliases: Mapping[str, Attribute] | None = None, filename: str = "<attribute>"
) -> Attribute:
    """Parse one attribute or type, such as an encoding. The text may use the given aliases."""
    text, _ = upgrade(bare_text(text, filename))
    parser = TtgirParser(_new_context(), text, filename)
    parser.aliases = {name: Alias(value, 0, 0, 0) for name, value in (aliases or {}).items()}
    attribute = _parse_or_locate_error(parser, parser.parse_attribute)
    if parser.peek():
        parser.expected("the end")
    return attribute


def _new_context() -> Context:
    """Return a context with the usual dialects loaded. Cloning one is quicker than loading them."""
    definitions = sum(len(ops) + len(attributes) for ops, attributes in DIALECTS.values())
    return _loaded_context(definitions).clone()


@lru_cache(maxsize=1)
def _loaded_context(definitions: int) -> Context:
    """Return the context to clone until the number of defined ops and attributes changes."""
    ctx = context()
    for name in "arith", "scf", "tt", "ttg", "amdg":
        ctx.load_registered_dialect(name)
    return ctx


def _parse_or_locate_error(parser: TtgirParser, parse: Callable[[], _T]) -> _T:
    """Return what `parse` returns, turning xDSL's exceptions into InputErrors with a position."""
    try:
        return parse()
    except ParseError as error:
        parser.raise_error(error.msg, error.span)
    except (DiagnosticException, ValueError, NotImplementedError) as error:
        parser.raise_error(str(error).strip().partition("\n")[0] or "this cannot be read")
    except RecursionError:
        parser.fail("this is nested too deeply", code="input-limit")


def _record_aliases(parser: TtgirParser, module: ModuleOp) -> None:
    values = {name: parser.aliases[name].value for name in parser.definitions}
    aliases = {name: value for name, value in values.items() if type(value) not in LOCATIONS}
    for name in parser.overrides.keys() - aliases.keys():
        fix = f"the file defines {', '.join(aliases) or 'none'}"
        parser.fail(f"there is no alias {name} to replace", 0, "unknown-alias", fix)
    aliases_of(module).update(aliases)


def _drop_unused_without_layout(module: ModuleOp) -> None:
    """Remove unused loads and conversions that have no layout to analyse, as Triton does."""
    for op in list(module.walk()):
        may_lack_layout = op.name in ("ttg.local_load", "ttg.convert_layout")
        if may_lack_layout and not TENSOR.accepts(op.results[0].type):
            message = f"nothing needs this {op.name}, and it has no layout, so Triton removes it"
            emit(Diagnostic("remark", "dead-code", message, position_of(op)))
            op.detach()
            op.erase()


def _explain_truncation(error: InputError, text: str) -> InputError:
    diagnostic = error.diagnostic
    is_last_line = diagnostic.line > text.rstrip().count("\n")
    if diagnostic.code != "syntax" or not is_last_line or text.count("{") <= text.count("}"):
        return error
    message = f"the file ends too early: {diagnostic.message}"
    return InputError(
        replace(diagnostic, message=message, fix="copy or dump the whole of it again")
    )
