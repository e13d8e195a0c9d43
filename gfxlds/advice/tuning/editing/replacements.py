"""Chooses the expressions to replace, so that every site gets its tuned layout.

A layout is replaced as far out as all its uses agree: at a variable's definition rather than at
each use, and at a helper's argument rather than inside the helper. The choice never leaves the
kernel and its helpers, since globals, defaults and constexpr functions may serve other kernels.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gfxlds.advice.tuning.editing.borrowing import Borrowing
from gfxlds.advice.tuning.editing.program import Body, Expression, Program
from gfxlds.advice.tuning.editing.refusal import CannotPatch
from gfxlds.advice.tuning.editing.sites import (
    Encoding,
    LayoutCall,
    Link,
    NewEncodings,
    Site,
    root_of,
    trace,
)
from gfxlds.advice.tuning.editing.sources import body_nodes, callee, is_variable, last_name, uses
from gfxlds.layout.registers import Blocked, Mfma, RegisterEncoding, Wmma

_Variable = tuple[Body, str]

_SCALE_LAYOUTS = ("get_wmma_scale_layout", "get_mfma_scale_layout")
_NOT_LAYOUTS = ("shape", "block_shape", "dtype", "element_ty")
_KINDS: dict[str | None, type] = {
    "BlockedLayout": Blocked,
    "AMDWMMALayout": Wmma,
    "AMDMFMALayout": Mfma,
}


class Replacement(NamedTuple):
    expression: Expression
    new: Encoding
    site: Site
    """The first site that needs it."""


class Replacements:
    def __init__(
        self,
        program: Program,
        sites: Sequence[Site],
        unknown: Sequence[LayoutCall],
        new: NewEncodings,
    ) -> None:
        """`unknown` holds the calls that make a tensor whose layout the dump does not tell."""
        self._program, self._sites, self._unknown = program, sites, unknown
        self._borrowing = Borrowing(program, sites, new)
        self._wanted = defaultdict[Expression, set[Encoding]](set)
        self._wanted_of_variable = defaultdict[_Variable, set[Encoding]](set)
        self._inputs: set[Expression] = set()
        """The variables from which a layout that stays is computed."""
        for site in sites:
            for expression, _, wanted in site.links:
                self._wanted[expression].add(wanted)
                self._wanted_of_variable[_variable(expression)].add(wanted)
            last = site.links[-1]
            is_derived = callee(last.expression.node) in _SCALE_LAYOUTS
            if last.old == last.new and not is_derived and not self._borrowing.lender(last):
                self._inputs |= set(_inputs_of(last.expression, set())) - {last.expression}

    def choose(self) -> list[Replacement]:
        """Raises CannotPatch if some site would be left with a wrong layout."""
        chosen: dict[Expression, Replacement] = {}
        # A scale's layout may follow from a replacement, so those sites come last.
        for site in sorted(self._sites, key=lambda site: bool(_scaled_operand(site))):
            operand = _scaled_operand(site)
            follows_operand = operand and any(step in chosen for step in trace(operand))
            if self._needs_replacing(site) and not follows_operand:
                link = self._outermost(site)
                for expression in self._uses_to_replace(link):
                    chosen.setdefault(expression, Replacement(expression, link.new, site))
        replacements = list(chosen.values())
        self._check_unknown_calls(replacements)
        self._check_unseen_helpers(replacements)
        self._check_shared_helpers(replacements)
        return replacements

    def _needs_replacing(self, site: Site) -> bool:
        last = site.links[-1]
        if self._borrowing.lender(last):
            return not self._borrowing.follows(site)
        return last.old != last.new

    def _outermost(self, site: Site) -> Link:
        first = site.links[0].expression
        if len(self._wanted[first]) > 1:
            raise CannotPatch(f"the call at {first.place} runs more than once, for other layouts")
        for link, outer in pairwise(site.links):
            is_kept = is_variable(link.expression.node) and not self._can_change(link.expression)
            if is_kept or len(self._wanted[outer.expression]) > 1:
                return link
        return site.links[-1]

    def _can_change(self, variable: Expression) -> bool:
        """Whether every use of the variable can take the new layout."""
        if len(self._wanted_of_variable[_variable(variable)]) > 1:
            return False
        return not any(map(self._needs_old_value, _occurrences(variable)))

    def _needs_old_value(self, use: Expression) -> bool:
        parent = use.body.file.parents[use.node]
        return use in self._inputs or isinstance(parent, ast.Attribute | ast.Compare)

    def _uses_to_replace(self, link: Link) -> list[Expression]:
        expression = link.expression
        if not is_variable(expression.node):
            return [expression]
        if self._can_change(expression):
            return _occurrences(expression)
        # The variable is split. A buffer that the dump lacks was not compiled, but a tensor may be.
        for use in _occurrences(expression) if isinstance(link.new, RegisterEncoding) else ():
            is_settled = use in self._wanted or self._needs_old_value(use)
            if not is_settled and not use.body.is_skipped(use.node):
                raise CannotPatch(
                    f"{use.text} must be split in two, and the dump does not tell which layout "
                    f"its use at {use.place} needs"
                )
        return [expression]

    def _check_unknown_calls(self, replacements: Sequence[Replacement]) -> None:
        """Each must take its layout from a known variable, or plainly have another layout."""
        replaced = [item.site.links[-1].old for item in replacements]
        replaced = [old for old in replaced if isinstance(old, RegisterEncoding)]
        for call in self._unknown if replaced else ():
            steps = list(trace(call.layout))
            last = steps[-1]
            if any(_variable(step) in self._wanted_of_variable for step in steps):
                continue
            kind = _KINDS.get(callee(last.global_value() or last.node), object)
            is_borrowed = last.text.endswith(".type.layout")
            if not is_borrowed and any(isinstance(root_of(old), kind) for old in replaced):
                place = call.body.file.place(call.node)
                raise CannotPatch(f"the dump does not tell whether {last.text} at {place} changes")

    def _check_unseen_helpers(self, replacements: Sequence[Replacement]) -> None:
        """A helper that makes only constants leaves no location, yet may read a shared layout."""
        shared = {
            last_name(item.expression.node)
            for item in replacements
            if isinstance(item.new, RegisterEncoding)
            if item.expression.is_global or isinstance(item.expression.node, ast.Attribute)
        }
        for call, helper in self._unseen_helpers() if shared else ():
            if read := shared & {last_name(node) for node in body_nodes(helper)} - {None}:
                raise CannotPatch(
                    f"{helper.name}, called at {call.place}, reads {read.pop()} itself",
                    f"pass the layout to {helper.name} as an argument, and tune again",
                )

    def _unseen_helpers(self) -> Iterator[tuple[Expression, ast.FunctionDef]]:
        files = [file for file in self._program.files.values() if file]
        helpers = [
            function
            for file in files
            for function in file.functions
            if any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)
        ]
        for body in self._program.bodies:
            for node in body_nodes(body.function):
                named = [helper for helper in helpers if helper.name == callee(node)]
                if not named or not isinstance(node, ast.Call) or body.is_skipped(node):
                    continue
                if not self._program.bodies_called_at(call := Expression(body, node)):
                    yield from ((call, helper) for helper in named)

    def _check_shared_helpers(self, replacements: Sequence[Replacement]) -> None:
        """An edit inside a helper acts on each of its calls that is passed the guard."""
        passing = {
            body.call for item in replacements for body in item.expression.body.with_callers()
        }
        for body in self._program.bodies:
            if not all(outer.call in passing for outer in body.with_callers()):
                continue
            for (edited, node), new, _ in replacements:
                wanted = self._wanted.get(Expression(body, node), {new})
                if edited.function is body.function and wanted != {new}:
                    name = body.function.name
                    raise CannotPatch(
                        f"the calls of {name} need different layouts at {body.file.place(node)}",
                        f"pass the layout to {name} as an argument, and tune again",
                    )


def _variable(expression: Expression) -> _Variable:
    """Return a key that is equal for all the uses of one variable in one body."""
    return expression.body, expression.text


def _occurrences(variable: Expression) -> list[Expression]:
    body, text = _variable(variable)
    nodes = [
        node
        for node in body_nodes(body.function)
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if type(node) is type(variable.node) and isinstance(node.ctx, ast.Load)
    ]
    return [Expression(body, node) for node in nodes if ast.unparse(node) == text]


def _inputs_of(expression: Expression, seen: set[Expression]) -> Iterator[Expression]:
    """Yield each use of a variable that the expression's value is computed from."""
    body, node = expression
    if expression in seen or last_name(node) in _NOT_LAYOUTS:
        return
    seen.add(expression)
    if is_variable(node):
        yield expression
    children = (child for child in ast.iter_child_nodes(node))
    parts = [child.value if isinstance(child, ast.keyword) else child for child in children]
    sources = [Expression(body, part) for part in parts if isinstance(part, ast.expr)]
    if isinstance(node, ast.Name):
        sources += _values_of(body, node.id)
    for source in sources:
        yield from _inputs_of(source, seen)


def _values_of(body: Body, name: str) -> Iterator[Expression]:
    """Yield everything that is assigned or passed to the variable."""
    if body.caller and name in body.arguments:
        yield Expression(body.caller, body.arguments[name])
    for store in uses(body.function, name, ast.Store):
        statement = next(node for node in body.file.ancestors(store) if isinstance(node, ast.stmt))
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            yield Expression(body, statement.value)


def _scaled_operand(site: Site) -> Expression | None:
    """Return the operand's layout, if the site's is `get_wmma_scale_layout(operand, ...)`."""
    body, node = site.links[-1].expression
    if isinstance(node, ast.Call) and callee(node) in _SCALE_LAYOUTS and node.args:
        return Expression(body, node.args[0])
    return None
