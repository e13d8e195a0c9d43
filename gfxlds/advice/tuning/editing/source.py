"""The kernel's Python source as syntax trees, matched with the dump's ops by their locations."""

from __future__ import annotations

import ast
import io
import tokenize
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple, TypeGuard

from msgspec import Struct, field
from xdsl.dialects.builtin import ModuleOp, NameLoc
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.call_graph import callee_name, function_name
from gfxlds.dialects import tt
from gfxlds.dialects.common import Source, own_frames, position_of
from gfxlds.support.source_files import find_python

_MAX_FILE_BYTES = 1 << 20

_UNREADABLE = (OSError, LookupError, ValueError, SyntaxError, RecursionError, MemoryError)
_GLUON_LANGUAGE = "triton.experimental.gluon.language"


class PythonFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = path.read_bytes()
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
        """The names that appear outside functions, and those of top-level functions and classes."""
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
        around = (node for node in self.functions if node.lineno <= line <= last_line(node))
        return max(around, key=lambda function: function.lineno, default=None)

    def definition(self, scope: ast.FunctionDef | ast.Module, name: str) -> ast.expr | None:
        """Return the value of a variable that the scope assigns exactly once."""
        stores = writes(scope, name)
        if isinstance(scope, ast.Module):
            stores = [store for store in stores if not self.function_at(store.lineno)]
        elif name in parameters(scope):
            return None
        if len(stores) != 1:
            return None
        assignment = self.parents[stores[0]]
        return assignment.value if isinstance(assignment, ast.Assign | ast.AnnAssign) else None

    def has_one_meaning(self, name: str) -> bool:
        """Return whether a global is never assigned, and is defined or imported at most once."""
        bindings = 0
        for node in self.nodes:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                bindings += node.name == name and not isinstance(self.parents[node], ast.ClassDef)
            elif isinstance(node, ast.alias):
                bindings += name in identifiers(node)
        stores = writes(self.tree, name)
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


class Body(Struct, eq=False, dict=True):
    """A Python function as it was compiled: the kernel, or one inlined call of a helper.

    A helper that is called twice has two `Body` objects.
    """

    file: PythonFile
    function: ast.FunctionDef
    caller: Body | None = None
    call: ast.Call | None = None
    """The call in `caller` that was inlined."""
    is_located_by_operand: bool = False
    """Whether the dump locates each op at its last operand, as Triton 3.7 and older do."""
    ops: dict[tuple[int, int], list[Operation]] = field(default_factory=lambda: defaultdict(list))
    """The ops compiled from this function's own code, by source line and column.

    Ops that came from a helper which it calls are not included.
    """
    lines: set[int] = field(default_factory=set[int])
    """The numbers of this Python function's source lines that generated a TTGIR op.

    A line that calls a helper counts if the helper generated one.
    """

    @cached_property
    def calls(self) -> dict[tuple[int, int], list[ast.Call]]:
        """The calls in the function, by the line and column at which the dump locates them."""
        calls = defaultdict[tuple[int, int], list[ast.Call]](list)
        for node in body_nodes(self.function):
            if isinstance(node, ast.Call):
                calls[self._location_of(node)].append(node)
        return dict(sorted(calls.items()))

    def ops_at(self, node: ast.expr) -> list[Operation]:
        return self.ops.get(self._location_of(node), [])

    def _location_of(self, node: ast.expr) -> tuple[int, int]:
        located = _last_operand(node) if self.is_located_by_operand else node
        return located.lineno, located.col_offset

    def with_callers(self) -> Iterator[Body]:
        """Yield this inlined function, then each of its callers in turn, up to the kernel."""
        yield self
        if self.caller:
            yield from self.caller.with_callers()

    @cached_property
    def arguments(self) -> dict[str, ast.expr]:
        """The caller's expression for each parameter, where the source shows it."""
        names = list(parameters(self.function))
        if not self.call:
            return {}
        if callee(self.call) != self.function.name:
            return dict(zip(names, _partition_arguments(self.call, self.function.name)))
        if names[:1] in (["self"], ["cls"]):
            names = names[1:]
        passed = {name: argument(self.call, index, name) for index, name in enumerate(names)}
        return {name: value for name, value in passed.items() if value}

    @property
    def is_called_by_name(self) -> bool:
        """Whether the inlined call names this function directly, whatever the constexprs are.

        That is not so for `loader.start()`, where a constexpr may choose the class of `loader`.
        """
        if not (self.caller and self.call and callee(self.call) == self.function.name):
            return False
        root = self.call.func
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name):  # a local variable may be just another name for a global
            root = self.caller.file.definition(self.caller.function, root.id) or root
        name = Expression(self.caller, root)
        return name.is_global and self.caller.file.has_one_meaning(name.text)

    @property
    def can_take_flag(self) -> bool:
        """Whether this helper and its call can get one more argument, such as `TUNED`."""
        return self.is_called_by_name and not self.function.args.vararg

    def is_skipped(self, node: ast.AST) -> bool:
        """Return whether the node is in an arm of an `if` from which no op came."""
        child = node
        for parent in self.file.ancestors(node):
            if isinstance(parent, ast.If) and child is not parent.test:
                arm = parent.body if child in parent.body else parent.orelse
                if self.lines.isdisjoint(range(arm[0].lineno, last_line(arm[-1]) + 1)):
                    return True
            child = parent
        return False


class Expression(NamedTuple):
    """A Python expression, with the kernel or inlined helper call that evaluates it."""

    body: Body
    node: ast.expr

    @property
    def text(self) -> str:
        return ast.unparse(self.node)

    @property
    def parent(self) -> ast.AST:
        return self.body.file.parents[self.node]

    @property
    def place(self) -> str:
        return self.body.file.place(self.node)

    def resolved(self) -> Expression | None:
        """Return the expression that this variable gets its value from, or None if unknown.

        For a local variable, that is its only definition. For a helper's parameter, it is the
        caller's argument.
        """
        body, node = self
        if not isinstance(node, ast.Name):
            return None
        if value := body.file.definition(body.function, node.id):
            return Expression(body, value) if value.lineno < node.lineno else None
        if body.caller and node.id in body.arguments and not writes(body.function, node.id):
            return Expression(body.caller, body.arguments[node.id])
        return None

    def origin(self) -> Expression:
        """Follow definitions and arguments to the expression that the value first comes from."""
        value = self.resolved()
        return value.origin() if value else self

    @property
    def is_global(self) -> bool:
        """Whether the expression is a name that its function does not bind."""
        function, node = self.body.function, self.node
        if not isinstance(node, ast.Name):
            return False
        return node.id not in parameters(function) and not writes(function, node.id)

    def global_value_or_node(self) -> ast.expr:
        """Return the AST of this global's definition, or else this expression's own AST.

        A `constexpr(...)` around the definition is removed.
        """
        if not (self.is_global and isinstance(self.node, ast.Name)):
            return self.node
        value = self.body.file.definition(self.body.file.tree, self.node.id)
        if is_call_to(value, ["constexpr"]):
            value = argument(value, 0, "value")
        return value or self.node


class KernelSource:
    """The kernel's source and its inlined helpers. `kernel` is None if it was not found."""

    def __init__(self, module: ModuleOp, ops: Sequence[Operation]) -> None:
        self.module, self.ops = module, ops
        functions = [op for op in module.ops if isinstance(op, tt.FuncOp)]
        called = {callee_name(op) for op in ops if isinstance(op, tt.CallOp)}
        self.entry = next((op for op in functions if function_name(op) not in called), None)
        self.entry_frame = next(own_frames(self.entry), None) if self.entry else None
        self._files: dict[str, PythonFile | None] = {}
        self.kernel = self._find_kernel()
        self._bodies: dict[tuple[Body, ast.Call, ast.FunctionDef], Body] = {}
        self.body_of: dict[Operation, Body] = {}
        for op in ops:
            self._match(op)

    @property
    def bodies(self) -> list[Body]:
        return [self.kernel, *self._bodies.values()] if self.kernel else []

    @cached_property
    def arguments(self) -> dict[str, SSAValue]:
        """The kernel's arguments by their names in the dump, such as `a` or `desc.shape.0`."""
        values = self.entry.body.blocks[0].args if self.entry else ()
        parts = defaultdict[str, list[SSAValue]](list)
        for value in values:
            if isinstance(value.location, NameLoc):
                parts[value.location.desc.data].append(value)
        named: dict[str, SSAValue] = {}
        for name, members in parts.items():
            # Triton 3.7 and older name each part of a tuple or a descriptor after the whole.
            if self._is_tuple(name, members):
                named |= {f"{name}.{index}": member for index, member in enumerate(members)}
            else:
                named[name] = members[0]
        return named

    def _is_tuple(self, name: str, members: Sequence[SSAValue]) -> bool:
        if "." in name or not self.kernel:
            return False
        for use in reads(self.kernel.function, name):
            match self.kernel.file.parents[use]:
                case ast.Subscript(slice=ast.Constant(value=int())):
                    return True
                case _:
                    pass
        return len(members) > 1 and not isinstance(members[0].type, tt.TensorDescType)

    def bodies_called_at(self, call: Expression) -> list[Body]:
        return [body for body in self.bodies if (body.caller, body.call) == call]

    @property
    def files(self) -> list[PythonFile]:
        """The files that have been read so far."""
        return [file for file in self._files.values() if file]

    def file(self, name: str | None) -> PythonFile | None:
        """Return a file that the dump names, or None if it cannot be read as Python."""
        if name and name not in self._files:
            self._files[name] = None
            with suppress(*_UNREADABLE):
                if path := find_python(name, position_of(self.module).file, _MAX_FILE_BYTES):
                    self._files[name] = PythonFile(path)
        return self._files.get(name or "")

    def position(self, frame: Source) -> tuple[int, int]:
        """Return a source location's line and column as Python's `ast` module counts them."""
        assert self.entry_frame is not None
        line, column = frame.line or 0, frame.column or 0
        if self.entry_frame.column:
            return line, column - 1
        # Triton 3.7 and older count from 0, and from the indentation of the function's `def`.
        function = self._function_at(frame)
        return line, column + (function.col_offset if function else 0)

    def _find_kernel(self) -> Body | None:
        frame = self.entry_frame
        if frame and (file := self.file(frame.file)):
            function = file.function_at(frame.line or 0)
            if function and function.lineno == frame.line:
                return Body(file, function, is_located_by_operand=not frame.column)
        return None

    def _match(self, op: Operation) -> None:
        """Record which function, line and column of the Python source made `op`.

        The op's call-site locations are followed from the kernel down to the innermost inlined
        helper.
        """
        if not self.kernel or not (frames := list(own_frames(op))[::-1]):
            return
        body = self.kernel
        if self._function_at(frames[0]) is not body.function:
            body = self._inlined(body, None, frames[0])
        for frame, inner in pairwise(frames):
            if body:
                body.lines.add(frame.line or 0)
                body = self._inlined(body, frame, inner)
        if body:
            body.lines.add(frames[-1].line or 0)
            body.ops[self.position(frames[-1])].append(op)
            self.body_of[op] = body

    def _inlined(self, caller: Body, call_frame: Source | None, inner: Source) -> Body | None:
        """Return the inlined helper that `caller` calls at the location `call_frame`.

        `inner` is a location inside that helper. Return None if the helper or the call cannot be
        found in the source.
        """
        file, function = self.file(inner.file), self._function_at(inner)
        if not (file and function):
            return None
        if call_frame and (calls := caller.calls.get(self.position(call_frame))):
            # In `helper(x).to(t)`, both calls start at the same column.
            call = next((call for call in calls if callee(call) == function.name), calls[-1])
        else:
            # Triton does not locate the call of a partition, so it is found by its name.
            nodes = body_nodes(caller.function)
            calls = [node for node in nodes if is_call_to(node, ["warp_specialize"])]
            calls = [call for call in calls if _partition_arguments(call, function.name)]
            if len(calls) != 1:
                return None
            call = calls[0]
            caller.lines.add(call.lineno)
        body = Body(file, function, caller, call, caller.is_located_by_operand)
        return self._bodies.setdefault((caller, call, function), body)

    def _function_at(self, frame: Source) -> ast.FunctionDef | None:
        file = self.file(frame.file)
        return file.function_at(frame.line or 0) if file else None


def _last_operand(node: ast.expr) -> ast.expr | ast.keyword:
    """Return the part of an expression that Triton evaluates last before it makes the op."""
    match node:
        case ast.Call(args=[*_, ast.Starred(value=last)]) | ast.Call(args=[*_, last]):
            return last
        case ast.Call(keywords=[*_, keyword]):  # keywords are evaluated first
            return keyword
        case (
            ast.Call(func=last)
            | ast.BinOp(right=last)
            | ast.Compare(comparators=[*_, last])
            | ast.UnaryOp(operand=last)
            | ast.Subscript(slice=last)
        ):
            return last
        case _:
            return node


def _partition_arguments(call: ast.Call, function: str) -> list[ast.expr]:
    """Return the arguments that a `warp_specialize` call passes to the named function.

    The call has the form `warp_specialize([(function, arguments), ...], ...)`. The result is empty
    unless the source lists the arguments unambiguously.
    """
    matches: list[list[ast.expr]] = []
    for node in ast.walk(call):
        if isinstance(node, ast.Tuple) and len(node.elts) == 2:
            name, arguments = node.elts
            if ast.unparse(name) == function and isinstance(arguments, ast.Tuple | ast.List):
                matches.append(arguments.elts)
    if len(matches) != 1 or any(isinstance(node, ast.Starred) for node in matches[0]):
        return []
    return matches[0]


def split_lines(text: str) -> list[str]:
    """Split the text where Python's parser does, and keep the line endings."""
    return io.StringIO(text, newline="").readlines()


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def last_name(node: ast.AST) -> str | None:
    """Return the last part of a dotted name: `shared` for both `shared` and `cfg.shared`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def callee(node: ast.AST) -> str | None:
    """Return the last name of the function that is called: `load` for `tile.load(...)`."""
    return last_name(node.func) if isinstance(node, ast.Call) else None


def is_call_to(node: ast.AST | None, names: Container[str | None]) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and callee(node) in names


def argument(call: ast.Call, index: int, keyword: str) -> ast.expr | None:
    """Return the argument at this position or with this keyword, if the call shows it."""
    if any(isinstance(passed, ast.Starred) for passed in call.args[: index + 1]):
        return None
    named = (passed.value for passed in call.keywords if passed.arg == keyword)
    return call.args[index] if index < len(call.args) else next(named, None)


def parameters(function: ast.FunctionDef) -> dict[str, ast.arg]:
    signature = function.args
    return {
        node.arg: node for node in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)
    }


def body_nodes(function: ast.FunctionDef) -> Iterator[ast.AST]:
    """Yield every node of the function except those of its signature and decorators."""
    return (node for statement in function.body for node in ast.walk(statement))


def reads(scope: ast.FunctionDef, name: str) -> list[ast.Name]:
    return [node for node in _mentions(scope, name) if isinstance(node.ctx, ast.Load)]


def writes(scope: ast.FunctionDef | ast.Module, name: str) -> list[ast.Name]:
    return [node for node in _mentions(scope, name) if isinstance(node.ctx, ast.Store)]


def _mentions(scope: ast.FunctionDef | ast.Module, name: str) -> list[ast.Name]:
    """Return the uses of a variable, in the order of the text."""
    return [node for node in _names_in(scope) if node.id == name]


@lru_cache(maxsize=64)  # each step of an unrolled loop asks about the same function
def _names_in(scope: ast.FunctionDef | ast.Module) -> list[ast.Name]:
    nodes = body_nodes(scope) if isinstance(scope, ast.FunctionDef) else ast.walk(scope)
    names = (node for node in nodes if isinstance(node, ast.Name))
    return sorted(names, key=lambda node: (node.lineno, node.col_offset))


def identifiers(scope: ast.AST) -> set[str]:
    """Return the names of all the variables, parameters and imports under a node."""
    nodes = list(ast.walk(scope))
    imports = (node for node in nodes if isinstance(node, ast.alias))
    names = {node.asname or node.name.partition(".")[0] for node in imports}
    names |= {node.id for node in nodes if isinstance(node, ast.Name)}
    return names | {node.arg for node in nodes if isinstance(node, ast.arg)}


def is_variable(node: ast.AST) -> bool:
    """Return whether the node is a name or a part of one, such as `cfg.shared` or `LAYOUTS[0]`."""
    match node:
        case ast.Attribute(value=whole) | ast.Subscript(value=whole, slice=ast.Constant()):
            return is_variable(whole)
        case _:
            return isinstance(node, ast.Name)


def last_line(node: ast.expr | ast.stmt) -> int:
    return node.end_lineno or node.lineno
