"""Writes each new layout into the kernel's source as `NEW if TUNED else OLD`.

It also defines `TUNED`, a constexpr that is true only for the launch configuration that was tuned.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, pairwise

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.editing.counts import CountEdit
from gfxlds.advice.tuning.editing.guard import TunedGuard
from gfxlds.advice.tuning.editing.patch import INDENT, PASS_THE_LAYOUT, CannotPatch, Patch, width_of
from gfxlds.advice.tuning.editing.replacements import Replacement
from gfxlds.advice.tuning.editing.source import (
    Body,
    Expression,
    PythonFile,
    identifiers,
    indent_of,
    last_line,
    last_name,
    parameters,
    writes,
)
from gfxlds.layout.registers import RegisterEncoding, Wmma, root_of

_TARGET_INFO = "triton.language.target_info"
_COMMENT = "# The tuned {} were checked for this configuration only."


def alias_in(file: PythonFile) -> str:
    """Return the file's name for Gluon's language module, or the name to import it under."""
    return file.gluon_alias or _first_free(["gl", "ttgl", "gluon_language"], identifiers(file.tree))


class PatchWriter:
    """Builds the source patch that defines the `TUNED` flag and applies the new layouts and counts.

    `stem_of` returns the word from which to name the variable for a new layout.
    """

    def __init__(
        self,
        kernel: Body,
        guard: TunedGuard,
        replacements: Sequence[Replacement],
        stem_of: Callable[[Replacement], str],
        counts: Sequence[CountEdit] = (),
    ) -> None:
        self._kernel, self._guard, self._stem_of = kernel, guard, stem_of
        self._counts = counts
        # Two bodies of one helper share its text.
        self._replacements = list({item.expression.node: item for item in replacements}.values())
        edited = [item.expression.body for item in replacements]
        edited += (body for edit in counts for body in edit.bodies)
        bodies = [outer for body in edited for outer in body.with_callers()]
        self._bodies = list(dict.fromkeys(bodies))
        self._taken = {
            body.function: identifiers(body.function) | body.file.global_names for body in bodies
        }
        sizes = "x".join(map(str, list(guard.sizes.values())[:3]))
        everywhere = {name for names in self._taken.values() for name in names}
        self._flag = _first_free(["TUNED", f"TUNED_{sizes or 'TOO'}"], everywhere)
        self._patch = Patch()

    def write(self) -> Patch:
        self._add_imports()
        self._add_guard()
        self._pass_guard_to_helpers()
        groups = defaultdict[object, list[Replacement]](list)
        for replacement in sorted(
            self._replacements, key=lambda replacement: replacement.expression.node.lineno
        ):
            groups[
                replacement.expression.body.function, replacement.expression.text, replacement.new
            ].append(replacement)
        for group in groups.values():
            if all(
                isinstance(replacement.expression.parent, ast.AnnAssign) for replacement in group
            ):
                for replacement in group:
                    self._change_definition(replacement)
            else:
                self._add_variable(group)
        for edit in self._counts:
            edit.write(self._patch, self._flag)
        return self._patch

    def _add_imports(self) -> None:
        for file in dict.fromkeys(body.file for body in self._bodies):
            lines: list[str] = []
            if not file.gluon_alias:
                lines.append(f"from triton.experimental.gluon import language as {alias_in(file)}")
            test = self._guard.chip_test
            if file is self._kernel.file and test and test not in _imported_chip_tests(file):
                if test in file.global_names:
                    raise CannotPatch(f"{file.path.name} has an {test} of its own")
                lines.append(f"from {_TARGET_INFO} import {test}")
            for line in lines:
                self._patch.insert(file, file.offset(_line_after_imports(file)), f"{line}\n")

    def _add_guard(self) -> None:
        file, function = self._kernel.file, self._kernel.function
        first = function.body[0 if ast.get_docstring(function) is None else 1]
        if not _starts_line(file, first):
            raise CannotPatch(
                f"the kernel's first statement, at {file.place(first)}, shares a line"
            )
        indent = indent_of(file.lines[first.lineno - 1])
        terms = self._guard.conditions()
        head = f"{indent}{self._flag}: {alias_in(file)}.constexpr = "
        lines = [head + " and ".join(terms)]
        if len(lines[0]) > width_of(file):
            lines = [f"{head}(", *_join_terms(terms, indent + INDENT, width_of(file)), f"{indent})"]
        edits = {"layouts": self._replacements, "waits": self._counts}
        comment = _COMMENT.format(" and ".join(kind for kind in edits if edits[kind]))
        self._insert_before(file, first, [indent + comment, *lines, ""])

    def _pass_guard_to_helpers(self) -> None:
        """Pass `TUNED` to each edited helper, as a last parameter that defaults to False."""
        helpers = [body for body in self._bodies if body.caller]
        for body in {body.call: body for body in helpers}.values():
            assert body.caller and body.call
            name = body.function.name
            if not body.can_take_flag:
                raise CannotPatch(
                    f"the call at {body.caller.file.place(body.call)} cannot tell {name} "
                    "which configuration it is in",
                    PASS_THE_LAYOUT.format(helper=name),
                )
            existing = [*body.call.args, *body.call.keywords]
            self._append(body.caller.file, body.call.func, existing, f"{self._flag}={self._flag}")
        for body in {body.function: body for body in helpers}.values():
            signature = body.function.args
            defaults = [*signature.defaults, *filter(None, signature.kw_defaults)]
            existing = [*parameters(body.function).values(), *defaults]
            parameter = f"{self._flag}: {alias_in(body.file)}.constexpr = False"
            self._append(body.file, body.function, existing, parameter)

    def _append(
        self,
        file: PythonFile,
        owner: ast.expr | ast.stmt,
        items: Sequence[ast.expr | ast.arg | ast.keyword],
        text: str,
    ) -> None:
        """Add an argument to the call of `owner`, or a parameter to its definition."""
        if not items:
            after = file.start(owner) if isinstance(owner, ast.stmt) else file.end(owner)
            self._patch.insert(file, file.text.index("(", after) + 1, text)
            return
        last = max(items, key=file.end)
        line = file.lines[last.lineno - 1]
        has_own_line = len(indent_of(line)) == last.col_offset
        separator = f",\n{indent_of(line)}" if has_own_line else ", "
        self._patch.insert(file, file.end(last), separator + text)

    def _change_definition(self, replacement: Replacement) -> None:
        """Turn `name: constexpr = OLD` into `name: constexpr = NEW if TUNED else OLD`."""
        body, node = replacement.expression
        file, definition = body.file, replacement.expression.parent
        assert isinstance(definition, ast.AnnAssign)
        line = file.lines[node.lineno - 1]
        indent = indent_of(line)
        new = self._new_layout(replacement)
        before = file.text[file.end(definition.annotation) : file.start(node)]
        inline = f"{new} if {self._flag} else "
        if node.lineno == node.end_lineno and len(line.rstrip() + inline) <= width_of(file):
            self._patch.insert(file, file.start(node), inline)
        elif "(" in before and node.lineno > definition.lineno:
            self._patch.insert(file, file.start(node), self._choice(new, indent).lstrip())
        else:
            opening = f"(\n{self._choice(new, indent + INDENT)}"
            self._patch.insert(file, file.start(node), opening)
            self._move_continuation_lines(file, node, len(f"{indent}{INDENT}else "))
            self._patch.insert(file, file.end(node), f"\n{indent})")

    def _move_continuation_lines(self, file: PythonFile, node: ast.expr, column: int) -> None:
        """Indent the later lines of an expression that now starts at this column."""
        is_hanging = file.lines[node.lineno - 1].partition("#")[0].rstrip().endswith(("(", "["))
        shift = len(INDENT) if is_hanging else column - node.col_offset
        for number in range(node.lineno + 1, last_line(node) + 1):
            line = file.lines[number - 1]
            if line.strip():
                end = file.offset(number) + len(indent_of(line))
                start = max(end + min(shift, 0), file.offset(number))
                self._patch.replace(file, start, end, " " * shift)

    def _add_variable(self, group: Sequence[Replacement]) -> None:
        """Define one variable for a new layout, and use it at each expression in `group`.

        The variable holds `NEW if TUNED else OLD`. If `OLD` cannot be evaluated that early, the
        variable holds only `NEW`, and the conditional is written at each use.
        """
        first = group[0].expression
        file, function = first.body.file, first.body.function
        new, old = self._new_layout(group[0]), first.text
        if first.node.lineno == first.node.end_lineno:
            old = file.text[file.start(first.node) : file.end(first.node)]
        statement = _statement_before([item.expression for item in group])
        is_choice = _can_evaluate_before(first, statement)
        name = self._new_name(group[0], is_choice)
        self._taken[function].add(name)

        indent = indent_of(file.lines[statement.lineno - 1])
        head = f"{indent}{name}: {alias_in(file)}.constexpr = "
        text = f"{head}{new} if {self._flag} else {old}" if is_choice else head + new
        if is_choice and len(text) > width_of(file):
            text = f"{head}(\n{self._choice(new, indent + INDENT)}{old}\n{indent})"
        self._insert_before(file, statement, [text])
        for (_, node), _, _ in group:
            if is_choice:
                self._patch.replace(file, file.start(node), file.end(node), name)
            else:
                self._patch.insert(file, file.start(node), f"{name} if {self._flag} else ")

    def _choice(self, new: str, indent: str) -> str:
        """Return `NEW if TUNED else ` on three lines, to be followed by the old layout."""
        return f"{indent}{new}\n{indent}if {self._flag}\n{indent}else "

    def _new_layout(self, replacement: Replacement) -> str:
        """Return the new layout as a Gluon expression.

        Where possible, its shape uses the kernel's constexpr names, such as `BLOCK_M`, instead of
        numbers.
        """
        extents: list[tuple[int, str | None]] = []
        if replacement.expression.body is self._kernel:
            for size, extent in reversed(replacement.site.call.sized_extents):
                origin = extent.origin()
                is_named = origin.body is self._kernel and origin.text in self._guard.sizes
                extents.append((size, origin.text if is_named else None))
        alias = alias_in(replacement.expression.body.file)
        return gluon.gluon_of(replacement.new, self._guard.target.triton, extents, alias)

    def _new_name(self, replacement: Replacement, is_choice: bool) -> str:
        """Return an unused name for a variable that holds a replacement's layout.

        `is_choice` says that the variable holds `NEW if TUNED else OLD`, and not just the new
        layout.
        """
        stem = self._stem_of(replacement)
        old = replacement.expression
        names = [f"{stem}_layout", f"tuned_{stem}_layout", f"{stem}_layout_{self._flag.lower()}"]
        if not is_choice:
            del names[0]
        old_name = last_name(old.node) or ""
        is_wmma = isinstance(replacement.new, RegisterEncoding) and isinstance(
            root_of(replacement.new), Wmma
        )
        if old_name and is_wmma:  # it may serve several dots
            names.insert(0, f"tuned_{old_name}")
        if old_name.isupper():
            names = [name.upper() for name in names]
        return _first_free(names, self._taken[old.body.function])

    def _insert_before(self, file: PythonFile, statement: ast.stmt, lines: Iterable[str]) -> None:
        """Insert lines before a statement, and before any comment that stands above it."""
        number = statement.lineno
        while file.lines[number - 2].lstrip().startswith("#"):
            number -= 1
        self._patch.insert(file, file.offset(number), "".join(f"{line}\n" for line in lines))


def _first_free(names: Sequence[str], taken: set[str]) -> str:
    numbered = (f"{names[-1]}_{number}" for number in count(2))
    return next(name for name in chain(names, numbered) if name not in taken)


def _join_terms(terms: Sequence[str], indent: str, width: int) -> Iterator[str]:
    """Yield source lines that join the conditions `terms` with `and`, within `width`.

    A condition that mentions a layout gets a line to itself.
    """
    line = indent + terms[0]
    for previous, term in pairwise(terms):
        is_apart = "Layout" in previous or "Layout" in term
        if is_apart or len(f"{line} and {term}") > width:
            yield line
            line = f"{indent}and {term}"
        else:
            line += f" and {term}"
    yield line


def _starts_line(file: PythonFile, statement: ast.stmt) -> bool:
    line = file.lines[statement.lineno - 1]
    return len(indent_of(line)) == statement.col_offset and not line.lstrip().startswith("elif")


def _statement_before(expressions: Sequence[Expression]) -> ast.stmt:
    """Return the last statement before which a variable can be defined for all the expressions.

    That is never inside a loop, since an unrolled loop may not define a constexpr twice.
    """
    body, first = expressions[0]
    file = body.file
    last_use = max(node.lineno for _, node in expressions)
    for statement in file.ancestors(first):
        if not isinstance(statement, ast.stmt) or not _starts_line(file, statement):
            continue
        parent = file.parents[statement]
        if parent is body.function:
            return statement
        if isinstance(parent, ast.If):
            arm = parent.body if statement in parent.body else parent.orelse
            around = file.ancestors(statement)
            is_in_loop = any(isinstance(node, ast.For | ast.While) for node in around)
            if not is_in_loop and last_use <= last_line(arm[-1]):
                return statement
    raise CannotPatch(f"the statement at {file.place(first)} shares its line with another")


def _can_evaluate_before(expression: Expression, statement: ast.stmt) -> bool:
    """Return whether the expression can safely be hoisted to just before `statement`.

    That must hold for all constexpr values, including those that take other arms of an `if`.
    """
    body, node = expression
    stores = [store for name in identifiers(node) for store in writes(body.function, name)]
    if any(store.lineno >= statement.lineno for store in stores):
        return False
    if isinstance(node, ast.Name) and not stores:
        return True
    for parent in body.file.ancestors(node):
        if isinstance(parent, ast.If | ast.IfExp):
            # The statement must not be more widely reached than the definition of a variable.
            is_defined = all(body.file.parents[store] in body.function.body for store in stores)
            return isinstance(node, ast.Name) and is_defined
        if parent is statement:
            break
    return True


def _imported_chip_tests(file: PythonFile) -> set[str]:
    imports = (node for node in file.tree.body if isinstance(node, ast.ImportFrom))
    return {name for node in imports if node.module == _TARGET_INFO for name in identifiers(node)}


def _line_after_imports(file: PythonFile) -> int:
    """Return the line after the last import from Triton, or else after the last import."""
    first_function = min(function.lineno for function in file.functions)
    imports = [
        node
        for node in file.tree.body
        if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno < first_function
    ]
    if not imports:
        raise CannotPatch(f"{file.path.name} has no imports to add one to")
    from_triton = [node for node in imports if ast.unparse(node).split()[1].startswith("triton")]
    last = (from_triton or imports)[-1]
    return last_line(last) + 1
