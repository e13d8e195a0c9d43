"""What the user calls a buffer, a dot's result and their layouts."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.support.source_files import base_name, read_python

_MAX_SOURCE_BYTES = 1 << 20
_MAX_NAME = 48


def variable_of(op: Operation, fallback: str) -> str:
    """An ASCII identifier, whatever the dump says."""
    given = source_of(op).variable or op.results[0].name_hint or ""
    name = re.sub(r"[^0-9A-Za-z]+", "_", given).strip("_")[:_MAX_NAME]
    if not name:
        return f"{fallback}_{position_of(op).line}"
    return f"{fallback}_{name}" if name[0].isdigit() else name


def mention(op: Operation) -> str:
    return f"{name_of(op)} on line {position_of(op).line}"


def place_of(op: Operation) -> str:
    """Safe to put in a comment."""
    source = source_of(op)
    if not source.file or not source.line:
        return f"line {position_of(op).line} of the dump"
    return f"{re.sub(r'[^ -~]', '?', base_name(source.file))[:_MAX_NAME]}:{source.line}"


class Variable(NamedTuple):
    name: str
    is_parameter: bool
    """If so, a definition in the module does not reach the kernel."""


class Sources:
    """The kernel's Python, where the dump's locations lead to it. It is parsed, never run."""

    def __init__(self) -> None:
        self._trees: dict[str, ast.Module] = {}

    def buffer_layout(self, alloc: Operation) -> Variable | None:
        """The variable that is passed to this `allocate_shared_memory`."""
        tree, line = self._tree(alloc), source_of(alloc).line or 0
        calls = (call for call in _calls(tree, "allocate_shared_memory") if _spans(call, line))
        return _only_variable((_argument(call, 2, "layout") for call in calls), tree, line)

    def wmma_layout(self, dot: Operation) -> Variable | None:
        """The parent of the dot operand layouts: of those in the dot's function, else the file."""
        tree, line = self._tree(dot), source_of(dot).line or 0
        scopes = _functions_around(tree, line)
        for scope in [*scopes, tree] if scopes else ():
            if calls := list(_calls(scope, "DotOperandLayout")):
                return _only_variable((_argument(call, 1, "parent") for call in calls), tree, line)
        return None

    def _tree(self, op: Operation) -> ast.Module:
        file = source_of(op).file or ""
        if file not in self._trees:
            self._trees[file] = _parsed(read_python(file, position_of(op).file, _MAX_SOURCE_BYTES))
        return self._trees[file]


def _parsed(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return ast.Module([], [])  # the names are a courtesy


def _calls(scope: ast.AST, function: str) -> Iterator[ast.Call]:
    for node in ast.walk(scope):
        match node:
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if name == function:
                yield node
            case _:
                pass


def _spans(node: ast.Call | ast.FunctionDef, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _argument(call: ast.Call, index: int, keyword: str) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg == keyword)
    return call.args[index] if index < len(call.args) else next(named, None)


def _functions_around(tree: ast.Module, line: int) -> list[ast.FunctionDef]:
    return [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and _spans(n, line)]


def _only_variable(
    arguments: Iterator[ast.expr | None], tree: ast.Module, line: int
) -> Variable | None:
    names = {each.id if isinstance(each, ast.Name) else None for each in arguments}
    if len(names) != 1 or (name := names.pop()) is None:
        return None
    signatures = (function.args for function in _functions_around(tree, line))
    return Variable(name, any(a.arg == name for s in signatures for a in (*s.args, *s.kwonlyargs)))
