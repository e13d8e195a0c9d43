"""The kernel's source, matched with the ops of its dump by their locations."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, NameLoc
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.editing.sources import (
    File,
    argument,
    body_nodes,
    callee,
    parameters,
    uses,
)
from gfxlds.analysis.ir.calls import callee_name, function_name
from gfxlds.dialects import tt
from gfxlds.dialects.common import Source, own_frames, position_of
from gfxlds.support.source_files import find_python

_MOST_BYTES = 1 << 20


@dataclass(eq=False)
class Body:
    """The kernel, or one inlined call of a helper. A helper that is called twice has two."""

    file: File
    function: ast.FunctionDef
    caller: Body | None = None
    call: ast.Call | None = None
    """The call in `caller` that led here."""
    ops: dict[tuple[int, int], list[Operation]] = field(default_factory=lambda: defaultdict(list))
    """The ops that it made itself, by the line and column of their expression."""
    lines: set[int] = field(default_factory=set[int])
    """The lines that made an op, here or in a helper."""

    @cached_property
    def calls(self) -> dict[tuple[int, int], list[ast.Call]]:
        """Its calls, by the line and column at which they start."""
        found = defaultdict[tuple[int, int], list[ast.Call]](list)
        for node in body_nodes(self.function):
            if isinstance(node, ast.Call):
                found[node.lineno, node.col_offset].append(node)
        return dict(sorted(found.items()))

    def ops_at(self, node: ast.expr) -> list[Operation]:
        return self.ops.get((node.lineno, node.col_offset), [])

    def with_callers(self) -> Iterator[Body]:
        """Yield this body, then its caller, up to the kernel."""
        yield self
        if self.caller:
            yield from self.caller.with_callers()

    @cached_property
    def arguments(self) -> dict[str, ast.expr]:
        """The caller's expression for each parameter, as far as that can be told."""
        names = list(parameters(self.function))
        if not self.call:
            return {}
        if callee(self.call) != self.function.name:
            return dict(zip(names, _partition_arguments(self.call, self.function.name)))
        if names[:1] in (["self"], ["cls"]):
            names = names[1:]
        given = {name: argument(self.call, index, name) for index, name in enumerate(names)}
        return {name: value for name, value in given.items() if value}

    @property
    def is_called_by_name(self) -> bool:
        """Whether its call reaches this function in every configuration.

        That is not so for `loader.start()`, where a constexpr may choose the class of `loader`.
        """
        if not (self.caller and self.call and callee(self.call) == self.function.name):
            return False
        root = self.call.func
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name):  # a local variable may be just another name for a global
            root = self.caller.file.definition(self.caller.function, root.id) or root
        if not isinstance(root, ast.Name) or not Expression(self.caller, root).is_global:
            return False
        return self.caller.file.has_one_meaning(root.id)

    def is_skipped(self, node: ast.AST) -> bool:
        """Whether the node is in an arm of an `if` from which no op came."""
        child = node
        for parent in self.file.ancestors(node):
            if isinstance(parent, ast.If) and child is not parent.test:
                arm = parent.body if child in parent.body else parent.orelse
                first, last = arm[0].lineno, arm[-1].end_lineno or arm[-1].lineno
                if not any(first <= line <= last for line in self.lines):
                    return True
            child = parent
        return False


class Expression(NamedTuple):
    """An expression, as one body evaluates it."""

    body: Body
    node: ast.expr

    @property
    def text(self) -> str:
        return ast.unparse(self.node)

    @property
    def place(self) -> str:
        return self.body.file.place(self.node)

    def resolved(self) -> Expression | None:
        """Return a local variable's one definition, or the argument for a helper's parameter."""
        body, node = self
        if not isinstance(node, ast.Name):
            return None
        if value := body.file.definition(body.function, node.id):
            return Expression(body, value) if value.lineno < node.lineno else None
        is_reassigned = bool(uses(body.function, node.id, ast.Store))
        if body.caller and node.id in body.arguments and not is_reassigned:
            return Expression(body.caller, body.arguments[node.id])
        return None

    def origin(self) -> Expression:
        """Resolve it for as long as that is possible."""
        value = self.resolved()
        return value.origin() if value else self

    @property
    def is_global(self) -> bool:
        """Whether it is a name that its function does not bind."""
        function, node = self.body.function, self.node
        if not isinstance(node, ast.Name):
            return False
        return node.id not in parameters(function) and not uses(function, node.id, ast.Store)

    def global_value(self) -> ast.expr | None:
        """Return what the module assigns to this global, without `constexpr(...)` around it."""
        if not (self.is_global and isinstance(self.node, ast.Name)):
            return None
        value = self.body.file.definition(self.body.file.tree, self.node.id)
        if isinstance(value, ast.Call) and callee(value) == "constexpr":
            return argument(value, 0, "value")
        return value


class Program:
    def __init__(self, module: ModuleOp, ops: Sequence[Operation]) -> None:
        self.module, self.ops = module, ops
        functions = [op for op in module.ops if isinstance(op, tt.FuncOp)]
        called = {callee_name(op) for op in ops if isinstance(op, tt.CallOp)}
        self.entry = next((op for op in functions if function_name(op) not in called), None)
        self.entry_frame = next(own_frames(self.entry), None) if self.entry else None
        self.files: dict[str, File | None] = {}
        """Each file that the dump names. None if it is not at hand, or is not Python."""
        self.kernel = self._find_kernel()
        self._bodies: dict[tuple[Body, ast.Call, ast.FunctionDef], Body] = {}
        self.body_of: dict[Operation, Body] = {}
        for op in ops if self.kernel else ():
            self._match(op)

    @property
    def bodies(self) -> list[Body]:
        return [self.kernel, *self._bodies.values()] if self.kernel else []

    @cached_property
    def arguments(self) -> dict[str, SSAValue]:
        """The kernel's arguments by their names in the dump, such as `a` or `desc.shape.0`."""
        values = self.entry.body.blocks[0].args if self.entry else ()
        return {
            value.location.desc.data: value
            for value in values
            if isinstance(value.location, NameLoc)
        }

    def bodies_called_at(self, call: Expression) -> list[Body]:
        return [body for body in self.bodies if (body.caller, body.call) == call]

    def file(self, name: str | None) -> File | None:
        if name and name not in self.files:
            self.files[name] = None
            with suppress(
                OSError, LookupError, ValueError, SyntaxError, RecursionError, MemoryError
            ):
                if path := find_python(name, position_of(self.module).file, _MOST_BYTES):
                    self.files[name] = File(path)
        return self.files.get(name or "")

    def position(self, frame: Source) -> tuple[int, int]:
        """Return the frame's line and column as Python's parser counts them."""
        assert self.entry_frame is not None
        # Triton's releases count columns from 0 or from 1. The kernel's `def` tells which.
        first_column = min(self.entry_frame.column or 0, 1)
        return frame.line or 0, (frame.column or 0) - first_column

    def _find_kernel(self) -> Body | None:
        frame = self.entry_frame
        if frame and (file := self.file(frame.file)):
            function = file.function_at(frame.line or 0)
            if function and function.lineno == frame.line:
                return Body(file, function)
        return None

    def _match(self, op: Operation) -> None:
        """Follow the op's frames from the kernel inwards, and note the op in the last body."""
        frames = list(own_frames(op))[::-1]
        if not frames or not self.kernel:
            return
        body = self.kernel
        if self._function_at(frames[0]) is not body.function:
            body = self._partition(body, frames[0])
        for frame, inner in pairwise(frames):
            if body:
                body.lines.add(frame.line or 0)
                body = self._called(body, frame, inner) or self._partition(body, inner)
        if body:
            body.lines.add(frames[-1].line or 0)
            body.ops[self.position(frames[-1])].append(op)
            self.body_of[op] = body

    def _called(self, caller: Body, frame: Source, inner: Source) -> Body | None:
        function = self._function_at(inner)
        calls = caller.calls.get(self.position(frame))
        if not (function and calls):
            return None
        # In `helper(x).to(t)`, both calls start at the same column.
        call = next((call for call in calls if callee(call) == function.name), calls[-1])
        return self._body(caller, call, inner)

    def _partition(self, caller: Body, inner: Source) -> Body | None:
        """Find a function of `warp_specialize` by its name, since Triton does not locate it."""
        function = self._function_at(inner)
        calls = [
            call
            for alike in caller.calls.values()
            for call in alike
            if function and callee(call) == "warp_specialize"
            if _partition_arguments(call, function.name)
        ]
        if len(calls) != 1:
            return None
        caller.lines.add(calls[0].lineno)
        return self._body(caller, calls[0], inner)

    def _body(self, caller: Body, call: ast.Call, inner: Source) -> Body:
        file, function = self.file(inner.file), self._function_at(inner)
        assert file and function
        if (key := (caller, call, function)) not in self._bodies:
            self._bodies[key] = Body(file, function, caller, call)
        return self._bodies[key]

    def _function_at(self, frame: Source) -> ast.FunctionDef | None:
        file = self.file(frame.file)
        return file.function_at(frame.line or 0) if file else None


def _partition_arguments(call: ast.Call, function: str) -> list[ast.expr]:
    """Return the arguments in `warp_specialize([(function, arguments), ...], ...)`."""
    found: list[list[ast.expr]] = []
    for node in ast.walk(call):
        match node:
            case ast.Tuple(elts=[ast.Name(id=name), ast.Tuple(elts=given) | ast.List(elts=given)]):
                if name == function:
                    found.append(given)
            case _:
                pass
    if len(found) != 1 or any(isinstance(given, ast.Starred) for given in found[0]):
        return []
    return found[0]
