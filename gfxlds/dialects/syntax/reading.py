"""From text to a verified module or an attribute, or else to a located InputError."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute
from xdsl.utils.exceptions import DiagnosticException, ParseError

from gfxlds.dialects import context
from gfxlds.dialects.common import position_of
from gfxlds.dialects.kinds import TENSOR
from gfxlds.dialects.launch import infer_counts
from gfxlds.dialects.origin import Origin, set_origin
from gfxlds.dialects.syntax.aliases import Alias, aliases_of
from gfxlds.dialects.syntax.locations import LOCATIONS
from gfxlds.dialects.syntax.older import upgraded
from gfxlds.dialects.syntax.parser import TtgirParser
from gfxlds.dialects.syntax.source import bare_text
from gfxlds.dialects.syntax.watching import (
    LARGE_CHARACTERS,
    CallDepth,
    Watcher,
    require_small_launch,
)
from gfxlds.dialects.syntax.wrong_file import other_ir_error, wrong_file_error
from gfxlds.dialects.verification import verify_module
from gfxlds.support.diagnostics import Diagnostic, InputError, emit

_T = TypeVar("_T")
_BANNER = re.compile(r"// IR Dump (Before|After) (\w{1,80})")
_BARE_TENSOR = re.compile(r"tensor<[^<>,]*+(?:<[^<>]*+>\s*)?>")


def parse_module(
    text: str,
    filename: str = "<input>",
    overrides: Mapping[str, str | Attribute] | None = None,
    watcher: Watcher | None = None,
) -> ModuleOp:
    """Read and verify TTGIR. `overrides` gives new values to aliases, such as `#shared`.

    `watcher` may refuse a large text before all of it is read.
    """
    banner = _BANNER.search(text)
    text = bare_text(text, filename)
    if error := other_ir_error(text, filename):
        raise _named_better(error, text, filename)
    parser = TtgirParser(context(), upgraded(text, filename), filename)
    parser.overrides = overrides or {}
    if len(text) > LARGE_CHARACTERS:
        require_small_launch(parser)
        parser.watchers = [CallDepth(), *filter(None, [watcher])]
    try:
        module = _guarded(parser, parser.parse_module)
        _record_aliases(parser, module)
        set_origin(module, Origin(parser.text != text, banner and (banner[1], banner[2])))
        infer_counts(module)
        verify_module(module)
        if _BARE_TENSOR.search(text):
            _drop_unused_without_layout(module)
    except InputError as error:
        if parser.watchers and error.diagnostic.code in ("input-limit", "limit-exceeded"):
            raise  # to ask what else the text may be would take seconds
        raise wrong_file_error(text, filename) or _if_truncated(error, text) from None
    return module


def parse_attribute(
    text: str, aliases: Mapping[str, Attribute] | None = None, filename: str = "<attribute>"
) -> Attribute:
    """Read one attribute or type, such as an encoding. It may name the given aliases."""
    text = upgraded(bare_text(text, filename), filename)
    parser = TtgirParser(_with_encodings().clone(), text, filename)
    parser.aliases = {name: Alias(value, 0, 0, 0) for name, value in (aliases or {}).items()}
    attribute = _guarded(parser, parser.parse_attribute)
    if parser.peek():
        parser.expected("the end")
    return attribute


@cache
def _with_encodings() -> Context:
    """Loading a dialect takes as long as reading an encoding, and copying a context does not."""
    ctx = context()
    ctx.load_registered_dialect("ttg")
    return ctx


def _guarded(parser: TtgirParser, parse: Callable[[], _T]) -> _T:
    """xDSL's constructors refuse values with exceptions that know no place in the file."""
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
    """Triton removes them too, and with no layout there is nothing to analyse."""
    for op in list(module.walk()):
        if op.name in ("ttg.local_load", "ttg.convert_layout") and not TENSOR.accepts(
            op.results[0].type
        ):
            message = f"nothing needs this {op.name}, and it has no layout, so Triton removes it"
            emit(Diagnostic("remark", "dead-code", message, position_of(op)))
            op.detach()
            op.erase()


def _named_better(error: InputError, text: str, filename: str) -> InputError:
    """A Python script may well quote some TTGIR."""
    return error if "\nimport " not in f"\n{text}" else wrong_file_error(text, filename) or error


def _if_truncated(error: InputError, text: str) -> InputError:
    diagnostic = error.diagnostic
    is_last_line = diagnostic.line > text.rstrip().count("\n")
    if diagnostic.code != "syntax" or not is_last_line or text.count("{") <= text.count("}"):
        return error
    message = f"the file ends too early: {diagnostic.message}"
    return InputError(
        replace(diagnostic, message=message, fix="copy or dump the whole of it again")
    )
