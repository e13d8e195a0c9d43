"""Chooses the source expressions to replace so that each call gets its tuned layout.

A call with a layout argument is called a site. A layout is replaced as close to its origin as all
its uses allow: at a variable's definition rather than at each use, and at a helper's argument
rather than inside the helper. Nothing outside the kernel and its helpers is replaced, since
globals, defaults and constexpr functions may serve other kernels.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gfxlds.advice.tuning.editing.patch import PASS_THE_LAYOUT, CannotPatch
from gfxlds.advice.tuning.editing.sites import (
    Encoding,
    LayoutCall,
    NewEncodings,
    Site,
    TraceStep,
    encoding_in,
    trace,
)
from gfxlds.advice.tuning.editing.source import (
    Body,
    Expression,
    KernelSource,
    body_nodes,
    callee,
    is_call_to,
    is_variable,
    last_name,
    writes,
)
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import source_of
from gfxlds.layout.registers import Blocked, Mfma, RegisterEncoding, Wmma, root_of

_Variable = tuple[Body, str]

_SCALE_LAYOUTS = ("get_wmma_scale_layout", "get_mfma_scale_layout")
_NOT_LAYOUTS = ("shape", "block_shape", "dtype", "element_ty")
_KINDS: dict[str | None, type] = {
    "BlockedLayout": Blocked,
    "AMDWMMALayout": Wmma,
    "AMDMFMALayout": Mfma,
}


class Replacement(NamedTuple):
    """An expression of the source that must evaluate to a new layout."""

    expression: Expression
    new: Encoding
    site: Site
    """The first call whose layout argument needs this replacement."""


class ReplacementChooser:
    def __init__(
        self,
        source: KernelSource,
        sites: Sequence[Site],
        unknown: Sequence[LayoutCall],
        new: NewEncodings,
    ) -> None:
        """Record which tuned encodings each layout expression in the source must provide.

        `sites` are the calls that take a layout argument. `unknown` holds the calls for which the
        TTGIR does not show the result's layout.
        """
        self._source, self._sites, self._unknown = source, sites, unknown
        self._values = {
            (source_of(op).variable, old, new.get(value, old))
            for op in source.ops
            for value in op.results
            if (old := encoding_in(value))
        }
        """The variable name, the old encoding and the tuned encoding of each value in the dump."""
        self._wanted = defaultdict[Expression, set[Encoding]](set)
        """For each source expression, the tuned encodings that the calls using it need."""
        self._wanted_of_variable = defaultdict[_Variable, set[Encoding]](set)
        self._inputs: set[Expression] = set()
        """The reads of source variables that help to compute a layout which tuning keeps."""
        for site in sites:
            for expression, _, wanted in site.steps:
                self._wanted[expression].add(wanted)
                self._wanted_of_variable[_variable(expression)].add(wanted)
            last = site.steps[-1]
            is_derived = callee(last.expression.node) in _SCALE_LAYOUTS
            if last.old == last.new and not is_derived and not _layout_owner(last.expression):
                self._inputs |= set(_inputs_of(last.expression, set())) - {last.expression}

    def choose(self) -> list[Replacement]:
        """Return the expressions to replace, each with its new layout.

        Raises CannotPatch if some call could be left with a wrong layout.
        """
        chosen: dict[Expression, Replacement] = {}
        # A scale's layout may follow from a replacement, so those sites come last.
        for site in sorted(self._sites, key=lambda site: bool(_scaled_operand(site))):
            operand = _scaled_operand(site)
            follows_operand = operand is not None and any(step in chosen for step in trace(operand))
            if self._needs_replacing(site) and not follows_operand:
                step = self._outermost(site)
                for expression in self._uses_to_replace(step):
                    chosen.setdefault(expression, Replacement(expression, step.new, site))
        replacements = list(chosen.values())
        self._check_unknown_calls(replacements)
        self._check_unseen_helpers(replacements)
        self._check_shared_helpers(replacements)
        return replacements

    def _needs_replacing(self, site: Site) -> bool:
        """Return whether a call's layout argument must be edited to get its tuned layout.

        An argument such as `x.layout` needs no edit if tuning already gives `x` the right layout.
        """
        last = site.steps[-1]
        owner = _layout_owner(last.expression)
        if not owner:
            return last.old != last.new
        # The layout is read off another value, which the tuning may already give the right one.
        while (passed := owner.resolved()) and isinstance(passed.node, ast.Name):
            owner = passed
        alike = [(name, new) for name, old, new in self._values if old == last.old]
        if outcomes := {new for name, new in alike if name == owner.text}:
            return outcomes != {last.new}
        if self._reads_own_descriptor(site):
            return False
        outcomes = {new for _, new in alike}
        if not last.expression.text.endswith(".type.layout"):
            outcomes.add(last.old)  # `config.layout` may be a field, which stays
        return outcomes != {last.new}

    def _reads_own_descriptor(self, site: Site) -> bool:
        """Return whether a buffer's layout, written `x.layout`, is its tensor descriptor's.

        If so, the buffer needs no edit: it gets the new layout when the call that makes the
        descriptor is edited. The answer is False if that is uncertain.
        """
        if not isinstance(site.call.op, ttg.LocalAllocOp):
            return False
        text = site.steps[-1].expression.text
        has_descriptor = False
        for other in self._sites:
            is_descriptor = isinstance(other.call.op, tt.MakeTensorDescOp)
            is_alike = (other.old, other.new) == (site.old, site.new)
            if other.steps[-1].expression.text == text and (is_descriptor or not is_alike):
                return False
            has_descriptor |= is_descriptor and is_alike
        return has_descriptor

    def _outermost(self, site: Site) -> TraceStep:
        """Return the expression at which to replace the layout argument of a call.

        The argument is followed back through definitions and callers, and the farthest expression
        that can change without affecting another use is chosen.
        """
        first = site.steps[0].expression
        if len(self._wanted[first]) > 1:
            raise CannotPatch(f"the call at {first.place} runs more than once, for other layouts")
        for step, outer in pairwise(site.steps):
            is_kept = is_variable(step.expression.node) and not self._can_change(step.expression)
            if is_kept or len(self._wanted[outer.expression]) > 1:
                return step
        return site.steps[-1]

    def _can_change(self, variable: Expression) -> bool:
        """Return whether every use of the variable can take the new layout."""
        if len(self._wanted_of_variable[_variable(variable)]) > 1:
            return False
        return not any(map(self._needs_old_value, _occurrences(variable)))

    def _needs_old_value(self, use: Expression) -> bool:
        return use in self._inputs or isinstance(use.parent, ast.Attribute | ast.Compare)

    def _uses_to_replace(self, step: TraceStep) -> list[Expression]:
        expression = step.expression
        if not is_variable(expression.node):
            return [expression]
        if self._can_change(expression):
            return _occurrences(expression)
        # The variable is split. A buffer that the dump lacks was not compiled, but a tensor may be.
        if not isinstance(step.new, RegisterEncoding):
            return [expression]
        for use in _occurrences(expression):
            is_settled = use in self._wanted or self._needs_old_value(use)
            if not is_settled and not use.body.is_skipped(use.node):
                raise CannotPatch(
                    f"{use.text} must be split in two, and the dump does not tell which layout "
                    f"its use at {use.place} needs"
                )
        return [expression]

    def _check_unknown_calls(self, replacements: Sequence[Replacement]) -> None:
        """Raise CannotPatch if it is unclear whether some Gluon call needs a new layout.

        That can happen when the TTGIR does not show the layout of the call's result, and a layout
        of the same kind is being replaced.
        """
        replaced = [replacement.site.steps[-1].old for replacement in replacements]
        replaced = [old for old in replaced if isinstance(old, RegisterEncoding)]
        for call in self._unknown:
            steps = list(trace(call.layout))
            last = steps[-1]
            if any(_variable(step) in self._wanted_of_variable for step in steps):
                continue
            kind = _KINDS.get(callee(last.global_value_or_node()), object)
            is_borrowed = last.text.endswith(".type.layout")
            if not is_borrowed and any(isinstance(root_of(old), kind) for old in replaced):
                place = call.body.file.place(call.node)
                raise CannotPatch(f"the dump does not tell whether {last.text} at {place} changes")

    def _check_unseen_helpers(self, replacements: Sequence[Replacement]) -> None:
        """Raise CannotPatch if a helper that the dump does not show reads a replaced layout.

        The patch cannot edit such a helper, so it would still read the old layout from a global or
        an attribute.
        """
        replaced = {
            last_name(old.node)
            for old, new, _ in replacements
            if isinstance(new, RegisterEncoding)
            if old.is_global or isinstance(old.node, ast.Attribute)
        }
        for call, helper in self._unseen_helpers() if replaced else ():
            if read := replaced & {last_name(node) for node in body_nodes(helper)} - {None}:
                raise CannotPatch(
                    f"{helper.name}, called at {call.place}, reads {read.pop()} itself",
                    PASS_THE_LAYOUT.format(helper=helper.name),
                )

    def _unseen_helpers(self) -> Iterator[tuple[Expression, ast.FunctionDef]]:
        """Yield each call, with its callee, of a JIT helper that no location in the dump names.

        That happens when the helper makes only constants, which lose their locations.
        """
        helpers = [
            function
            for file in self._source.files
            for function in file.functions
            if any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)
        ]
        for body in self._source.bodies:
            for node in body_nodes(body.function):
                named = [helper for helper in helpers if helper.name == callee(node)]
                if not named or not isinstance(node, ast.Call) or body.is_skipped(node):
                    continue
                if not self._source.bodies_called_at(call := Expression(body, node)):
                    yield from ((call, helper) for helper in named)

    def _check_shared_helpers(self, replacements: Sequence[Replacement]) -> None:
        """Raise CannotPatch if two calls of an edited helper need different layouts in it.

        Only the calls to which the patch passes the `TUNED` flag count, since the others keep the
        old layout.
        """
        passing = {body.call for old, _, _ in replacements for body in old.body.with_callers()}
        for body in self._source.bodies:
            if not all(outer.call in passing for outer in body.with_callers()):
                continue
            for (edited, node), new, _ in replacements:
                wanted = self._wanted.get(Expression(body, node), {new})
                if edited.function is body.function and wanted != {new}:
                    name = body.function.name
                    raise CannotPatch(
                        f"the calls of {name} need different layouts at {body.file.place(node)}",
                        PASS_THE_LAYOUT.format(helper=name),
                    )


def _variable(expression: Expression) -> _Variable:
    """Return a key shared by all uses of a variable in the kernel or in one inlined call."""
    return expression.body, expression.text


def _layout_owner(layout: Expression) -> Expression | None:
    """Return `value` if the expression is `value.layout` or `value.type.layout`."""
    match layout.node:
        case ast.Attribute(attr="layout", value=ast.Attribute(attr="type", value=value) | value):
            return Expression(layout.body, value)
        case _:
            return None


def _occurrences(variable: Expression) -> list[Expression]:
    """Return every read of the variable in the function that contains it."""
    body, text = _variable(variable)
    return [
        Expression(body, node)
        for node in body_nodes(body.function)
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if isinstance(node.ctx, ast.Load) and ast.unparse(node) == text
    ]


def _inputs_of(expression: Expression, seen: set[Expression]) -> Iterator[Expression]:
    """Yield each use of a variable that the expression's value is computed from."""
    body, node = expression
    if expression in seen or last_name(node) in _NOT_LAYOUTS:
        return
    seen.add(expression)
    if is_variable(node):
        yield expression
    children = ast.iter_child_nodes(node)
    parts = [child.value if isinstance(child, ast.keyword) else child for child in children]
    sources = [Expression(body, part) for part in parts if isinstance(part, ast.expr)]
    if isinstance(node, ast.Name):
        sources += _values_of(body, node.id)
    for source in sources:
        yield from _inputs_of(source, seen)


def _values_of(body: Body, name: str) -> Iterator[Expression]:
    """Yield each expression assigned to the variable `name` in a Python function.

    If it is a parameter of a helper, the caller's argument is yielded too.
    """
    if body.caller and name in body.arguments:
        yield Expression(body.caller, body.arguments[name])
    for store in writes(body.function, name):
        statement = next(node for node in body.file.ancestors(store) if isinstance(node, ast.stmt))
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            yield Expression(body, statement.value)


def _scaled_operand(site: Site) -> Expression | None:
    """Return `operand` if a call's layout comes from `get_wmma_scale_layout(operand, ...)`.

    The same goes for `get_mfma_scale_layout`. Otherwise return None.
    """
    body, node = site.steps[-1].expression
    if is_call_to(node, _SCALE_LAYOUTS) and node.args:
        return Expression(body, node.args[0])
    return None
