"""The kernel's Python files, with what their variables stand for."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.dialects.common import Source, own_frames
from gfxlds.support.source_files import find_python

_MOST_BYTES = 1 << 20

Scope = ast.FunctionDef | ast.Module


class File:
    def __init__(self, path: Path) -> None:
        self.path, self.source = path, path.read_bytes()
        self.tree = ast.parse(self.source.decode("utf-8"))
        self.nodes = list(ast.walk(self.tree))
        self._parents = {child: n for n in self.nodes for child in ast.iter_child_nodes(n)}

    @cached_property
    def gluon_alias(self) -> str | None:
        """What it calls Gluon's `language` module."""
        for node in self.tree.body:
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for each in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if prefix + each.name == "triton.experimental.gluon.language":
                    return each.asname or each.name
        return None

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Itself first."""
        yield node
        while node in self._parents:
            yield (node := self._parents[node])

    def scope_of(self, node: ast.AST) -> Scope:
        return next(each for each in self.around(node) if isinstance(each, Scope))

    def scope_at(self, line: int) -> Scope:
        functions = (n for n in self.nodes if isinstance(n, ast.FunctionDef) and spans(n, line))
        return max(functions, key=lambda function: function.lineno, default=self.tree)

    def home_of(self, name: ast.Name) -> Scope:
        """The scope that binds it."""
        scope = self.scope_of(name)
        is_local = name.id in parameters(scope) or uses(scope, name.id, ast.Store)
        return scope if is_local else self.tree

    def definition(self, name: ast.Name) -> ast.expr | None:
        """Its value, if that is given once. A `constexpr(...)` around it is passed over."""
        home = self.home_of(name)
        stores = [each for each in uses(home, name.id, ast.Store) if self.scope_of(each) is home]
        if len(stores) != 1 or name.id in parameters(home):
            return None
        match self._parents[stores[0]]:
            case ast.Assign(targets=[_], value=value) | ast.AnnAssign(value=ast.expr() as value):
                if isinstance(value, ast.Call) and callee(value) == "constexpr" and value.args:
                    return value.args[0]
                return value
            case _:
                return None

    def knows(self, expression: ast.expr, at: ast.AST, line: int) -> bool:
        """Whether its names are bound before that line of the scope that `at` is in."""
        scope = self.scope_of(at)

        def is_bound(name: str) -> bool:
            stores = [s for s in uses(scope, name, ast.Store) if self.scope_of(s) is scope]
            if stores or scope is self.tree:
                return bool(stores) and all(each.lineno < line for each in stores)
            return True  # a parameter or a global

        return all(is_bound(n.id) for n in ast.walk(expression) if isinstance(n, ast.Name))


class Call(NamedTuple):
    file: File
    node: ast.Call
    callers: tuple[Source, ...]
    """The calls that led to it, innermost first."""


class Sources:
    def __init__(self, dump: str) -> None:
        self._dump = dump
        self._files: dict[str, File | None] = {}

    def file(self, name: str | None) -> File | None:
        """None if it is not at hand, or is no Python."""
        if name and name not in self._files:
            self._files[name] = None
            with suppress(OSError, ValueError, SyntaxError, RecursionError, MemoryError):
                if path := find_python(name, self._dump, _MOST_BYTES):
                    self._files[name] = File(path)
        return self._files.get(name or "")

    def call_of(self, op: Operation, function: str) -> Call | None:
        return self.call_at(tuple(own_frames(op)), function)

    def call_at(self, frames: tuple[Source, ...], function: str) -> Call | None:
        """The one call of this function at the first frame."""
        if not frames or not (file := self.file(frames[0].file)):
            return None
        line, column = frames[0].line or 0, frames[0].column or 0
        found = [call for call in calls(file.tree, function) if spans(call, line)]
        if len(found) > 1:
            found = [call for call in found if (call.lineno, call.col_offset + 1) == (line, column)]
        return Call(file, found[0], frames[1:]) if len(found) == 1 else None

    def bindings(self, function: Scope, callers: tuple[Source, ...]) -> Bindings | None:
        """The call that led into a helper, and its argument for each parameter."""
        call = (
            self.call_at(callers, function.name) if isinstance(function, ast.FunctionDef) else None
        )
        if not call or any(isinstance(each, ast.Starred) for each in call.node.args):
            return None
        names = [name for name in parameters(function) if name not in ("self", "cls")]
        given = ((name, argument(call.node, index, name)) for index, name in enumerate(names))
        return Bindings(call, {name: value for name, value in given if value})


class Bindings(NamedTuple):
    call: Call
    arguments: dict[str, ast.expr]


def callee(call: ast.Call) -> str | None:
    match call.func:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
        case _:
            return None


def calls(scope: ast.AST, function: str) -> list[ast.Call]:
    return [n for n in ast.walk(scope) if isinstance(n, ast.Call) and callee(n) == function]


def argument(call: ast.Call, index: int, keyword: str) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg == keyword)
    return call.args[index] if index < len(call.args) else next(named, None)


def parameters(scope: Scope) -> list[str]:
    if isinstance(scope, ast.Module):
        return []
    return [
        each.arg for each in (*scope.args.posonlyargs, *scope.args.args, *scope.args.kwonlyargs)
    ]


def uses(scope: ast.AST, name: str, kind: type[ast.expr_context] = ast.Load) -> list[ast.Name]:
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name))
    return [each for each in names if each.id == name and isinstance(each.ctx, kind)]


def spans(node: ast.expr | ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)
