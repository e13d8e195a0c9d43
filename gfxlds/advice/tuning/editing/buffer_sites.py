"""The expressions that give buffers their layouts, and the best places to change them."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.ir import Operation

from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.editing.sources import File, Sources, argument, calls, parameters, uses
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import Source, source_of
from gfxlds.layout.shared import SharedEncoding
from gfxlds.layout.tiling import Shape

_MAKERS: dict[type[Operation], tuple[str, tuple[int, str], tuple[int, str]]] = {
    ttg.LocalAllocOp: ("allocate_shared_memory", (1, "shape"), (2, "layout")),
    tt.MakeTensorDescOp: ("make_tensor_descriptor", (3, "block_shape"), (4, "layout")),
}
"""Gluon's function for each op that names a shared layout, with its shape and layout arguments."""
_PLAIN = (ast.Name, ast.Attribute, ast.BinOp, ast.Constant, ast.operator, ast.expr_context)


@dataclass(frozen=True)
class Site:
    op: Operation
    retyping: Retyping
    file: File
    node: ast.expr
    callers: tuple[Source, ...]
    extents: tuple[ast.expr | None, ...]
    """The shape, as far as the source spells it in names that hold at `node`."""

    @property
    def wanted(self) -> SharedEncoding | None:
        """None if the layout stays."""
        return None if self.retyping.is_original else self.retyping.encoding(self.op.results[0])

    @property
    def shape(self) -> Shape:
        made = self.op
        assert isinstance(made, ttg.LocalAllocOp | tt.MakeTensorDescOp)
        return made.result.type.get_shape()

    @property
    def lender(self) -> str | None:
        """`desc`, where the layout is given as `desc.layout`."""
        is_borrowed = isinstance(self.node, ast.Attribute) and self.node.attr == "layout"
        return ast.unparse(cast(ast.Attribute, self.node).value) if is_borrowed else None

    def follows_descriptor(self, sites: Sequence[Site]) -> bool:
        """Whether an allocation borrows the layout of what must be its own descriptor."""
        others = (each for each in sites if each.retyping is not self.retyping)
        theirs = {name for each in others for name in (each.lender, source_of(each.op).variable)}
        is_filled = isinstance(self.op, ttg.LocalAllocOp) and bool(self.retyping.buffers.tdm)
        return is_filled and self.lender is not None and self.lender not in theirs


def makers(retyping: Retyping) -> list[Operation]:
    return [op for op in retyping.buffers.tied.ops if type(op) in _MAKERS]


def site_of(op: Operation, retyping: Retyping, sources: Sources) -> Site | None:
    function, shape_at, layout_at = _MAKERS[type(op)]
    call = sources.call_of(op, function)
    if not call or not (node := argument(call.node, *layout_at)):
        return None
    shape = argument(call.node, *shape_at)
    if isinstance(shape, ast.Name) and call.file.home_of(shape) is call.file.scope_of(shape):
        shape = call.file.definition(shape)
    while isinstance(shape, ast.BinOp) and isinstance(shape.op, ast.Add):  # [SLOTS] + [M, K]
        shape = shape.right
    listed = shape.elts if isinstance(shape, ast.List | ast.Tuple) else []
    return Site(op, retyping, call.file, node, call.callers, tuple(map(_if_plain, listed)))


def hoisted(sites: Sequence[Site], sources: Sources) -> list[Site]:
    """A variable whose uses all want one layout gives way to its definition, or to its argument."""
    visited: set[object] = set()
    while True:
        groups = defaultdict[object, list[Site]](list)
        for site in sites:
            groups[_variable(site) or site].append(site)
        lifted = {
            key: list(_lifted(group, sites, sources))
            for key, group in groups.items()
            if key not in visited
        }
        if not any(lifted.values()):
            return list(sites)
        visited |= {key for key, found in lifted.items() if found}
        sites = [each for key, group in groups.items() for each in lifted.get(key) or group]


def _variable(site: Site) -> object:
    if not isinstance(site.node, ast.Name):
        return None
    home = site.file.home_of(site.node)
    return home, site.node.id, () if home is site.file.tree else site.callers


def _lifted(group: Sequence[Site], sites: Sequence[Site], sources: Sources) -> Iterator[Site]:
    file, name = group[0].file, group[0].node
    if not isinstance(name, ast.Name) or len({each.wanted for each in group}) > 1:
        return
    home = file.home_of(name)
    loads = {use for use in uses(home, name.id) if file.home_of(use) is home}
    # A helper may make its buffer in either arm of a constexpr `if`, of which one was compiled.
    given = {argument(c, *at) for maker, _, at in _MAKERS.values() for c in calls(home, maker)}
    unmade = (
        given - {each.node for each in sites} if name.id in parameters(home) else set[ast.expr]()
    )
    if loads - unmade - {each.node for each in group}:
        return
    if value := file.definition(name):
        for site in group:
            is_near = file.scope_of(site.node) is home
            known = (
                e if e and is_near and file.knows(e, value, value.lineno) else None
                for e in site.extents
            )
            yield replace(site, node=value, extents=tuple(known))
    elif not uses(home, name.id, ast.Store) and (bound := sources.bindings(home, group[0].callers)):
        call, arguments = bound
        for site in group if name.id in arguments else ():
            extents = tuple(each and _substituted(each, arguments) for each in site.extents)
            yield Site(site.op, site.retyping, call.file, arguments[name.id], call.callers, extents)


def _substituted(expression: ast.expr, arguments: dict[str, ast.expr]) -> ast.expr | None:
    """In the caller's names, if it uses only parameters."""

    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return arguments[node.id]

    if any(isinstance(n, ast.Name) and n.id not in arguments for n in ast.walk(expression)):
        return None
    return _if_plain(Substitution().visit(copy.deepcopy(expression)))


def _if_plain(expression: ast.expr) -> ast.expr | None:
    """Arithmetic on names, which is safe to write a second time."""
    is_plain = all(isinstance(node, _PLAIN) for node in ast.walk(expression))
    return expression if is_plain and not isinstance(expression, ast.Constant) else None
