"""A Python file as text and as a syntax tree, and small questions about such trees."""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path

_GLUON_LANGUAGE = "triton.experimental.gluon.language"


class File:
    def __init__(self, path: Path) -> None:
        self.path, self.content = path, path.read_bytes()
        self.encoding, _ = tokenize.detect_encoding(io.BytesIO(self.content).readline)
        self.text = self.content.decode(self.encoding)
        self.lines = split_lines(self.text)
        self.tree = ast.parse(self.text)
        self.nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.functions = [node for node in self.nodes if isinstance(node, ast.FunctionDef)]
        self._line_starts = list(accumulate(map(len, self.lines), initial=0))

    @cached_property
    def gluon_alias(self) -> str | None:
        """The file's name for Gluon's `language` module, if it has one."""
        for node in self.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for imported in node.names:
                    if prefix + imported.name == _GLUON_LANGUAGE:
                        return imported.asname or imported.name
        # The name may have come with `from kernels import *`.
        for node in self.nodes:
            if isinstance(node, ast.Attribute) and node.attr == "allocate_shared_memory":
                return ast.unparse(node.value)
        return None

    @cached_property
    def global_names(self) -> set[str]:
        """The names that appear outside functions, with those of imports and definitions."""
        names: set[str] = set()
        for statement in self.tree.body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                names.add(statement.name)
            else:
                names |= identifiers(statement)
        return names

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the node's parent, then that one's parent, up to the module."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def function_at(self, line: int) -> ast.FunctionDef | None:
        """Return the innermost function that holds the line."""
        around = (function for function in self.functions if spans(function, line))
        return max(around, key=lambda function: function.lineno, default=None)

    def definition(self, scope: ast.FunctionDef | ast.Module, name: str) -> ast.expr | None:
        """Return the value of a variable that the scope assigns exactly once."""
        stores = uses(scope, name, ast.Store)
        if isinstance(scope, ast.Module):
            stores = [store for store in stores if not self.function_at(store.lineno)]
        elif name in parameters(scope):
            return None
        if len(stores) != 1:
            return None
        assignment = self.parents[stores[0]]
        return assignment.value if isinstance(assignment, ast.Assign | ast.AnnAssign) else None

    def has_one_meaning(self, name: str) -> bool:
        """Whether the module never assigns the name, and defines or imports it at most once."""
        bindings = 0
        for node in self.nodes:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                bindings += node.name == name and not isinstance(self.parents[node], ast.ClassDef)
            elif isinstance(node, ast.alias):
                bindings += name in identifiers(node)
        stores = uses(self.tree, name, ast.Store)
        return bindings <= 1 and all(self.function_at(store.lineno) for store in stores)

    def offset(self, line: int, column_bytes: int = 0) -> int:
        """Return the index in `text` of a position. Python counts columns in UTF-8 bytes."""
        head = self.lines[line - 1].encode()[:column_bytes].decode()
        return self._line_starts[line - 1] + len(head)

    def start(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> int:
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> int:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return self.offset(node.end_lineno, node.end_col_offset)

    def place(self, node: ast.expr | ast.stmt) -> str:
        return f"{self.path.name}:{node.lineno}"


def split_lines(text: str) -> list[str]:
    """Split where Python's parser does, and keep the line endings."""
    return io.StringIO(text, newline="").readlines()


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def last_name(node: ast.AST) -> str | None:
    """Return `shared` for both `shared` and `cfg.shared`."""
    match node:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
        case _:
            return None


def callee(node: ast.AST) -> str | None:
    """Return the last name of the function that is called: `load` for `tile.load(...)`."""
    return last_name(node.func) if isinstance(node, ast.Call) else None


def argument(call: ast.Call, index: int, keyword: str) -> ast.expr | None:
    if any(isinstance(given, ast.Starred) for given in call.args[: index + 1]):
        return None
    named = (given.value for given in call.keywords if given.arg == keyword)
    return call.args[index] if index < len(call.args) else next(named, None)


def parameters(function: ast.FunctionDef) -> dict[str, ast.arg]:
    given = function.args
    return {node.arg: node for node in (*given.posonlyargs, *given.args, *given.kwonlyargs)}


def default_of(function: ast.FunctionDef, name: str) -> ast.expr | None:
    given = function.args
    positional = zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults))
    pairs = (*positional, *zip(given.kwonlyargs, given.kw_defaults))
    return next((default for parameter, default in pairs if parameter.arg == name), None)


def body_nodes(function: ast.FunctionDef) -> Iterator[ast.AST]:
    """Yield every node of the function but those of its signature and decorators."""
    for statement in function.body:
        yield from ast.walk(statement)


def uses(
    scope: ast.FunctionDef | ast.Module, name: str, kind: type[ast.expr_context] = ast.Load
) -> list[ast.Name]:
    """Return the reads of a variable, or its writes, in the order of the text."""
    nodes = body_nodes(scope) if isinstance(scope, ast.FunctionDef) else ast.walk(scope)
    names = (node for node in nodes if isinstance(node, ast.Name))
    found = [node for node in names if node.id == name and isinstance(node.ctx, kind)]
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def identifiers(scope: ast.AST) -> set[str]:
    """Return the names of all the variables, parameters and imports in it."""
    names: set[str] = set()
    for node in ast.walk(scope):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


def is_variable(node: ast.AST) -> bool:
    """Whether it is a name or a part of one, such as `cfg.shared` or `LAYOUTS[0]`."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return is_variable(node.value)
    return is_variable(node.value) if isinstance(node, ast.Attribute) else type(node) is ast.Name


def spans(node: ast.expr | ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)
