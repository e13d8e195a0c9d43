"""Where a kernel's Python gives its dots their WMMA layout."""

from __future__ import annotations

import ast
from typing import NamedTuple

from gfxlds.advice.tuning.dot_classes import DotClass
from gfxlds.advice.tuning.editing.sources import File, Sources, argument, callee, calls, uses
from gfxlds.dialects.common import Source, own_frames
from gfxlds.layout.tiling import bases_text

CONSTRUCTOR = "AMDWMMALayout"


class WmmaSite(NamedTuple):
    file: File
    node: ast.expr
    """The layout's value; or its name, if the launch passes it or the file imports it."""
    variable: str | None

    @property
    def is_constructor(self) -> bool:
        return isinstance(self.node, ast.Call) and callee(self.node) == CONSTRUCTOR

    @property
    def is_imported(self) -> bool:
        return isinstance(self.node, ast.Name) and self.file.home_of(self.node) is self.file.tree


def wmma_sites(dots: DotClass, sources: Sources) -> list[WmmaSite]:
    """Each parent of the dots' operand layouts, traced to its origin. Empty if any is lost."""
    found = [site for dot in dots.dot_ops for site in _parents(tuple(own_frames(dot)), sources)]
    if found and all(found):
        return list(
            {
                (each.file, each.variable, ast.dump(each.node)): each for each in found if each
            }.values()
        )
    return _built_for(dots, sources)


def _built_for(dots: DotClass, sources: Sources) -> list[WmmaSite]:
    """The constructors in a class or helper that the kernel names, or in its launcher."""
    frame = next(reversed([Source(), *own_frames(dots.dot_ops[0])]))
    if not (file := sources.file(frame.file)):
        return []
    kernel, built = file.scope_at(frame.line or 0), calls(file.tree, CONSTRUCTOR)
    if not isinstance(kernel, ast.FunctionDef) or len(set(map(file.scope_of, built))) != 1:
        return []
    owners = [n for n in file.around(built[0]) if isinstance(n, ast.FunctionDef | ast.ClassDef)]
    is_reached = any(n is kernel or uses(kernel, n.name) or uses(n, kernel.name) for n in owners)
    given = (argument(call, 2, "warp_bases") for call in built)
    is_like = all(
        not isinstance(w, ast.List) or ast.unparse(w) == bases_text(dots.wmma.warp) for w in given
    )
    return [WmmaSite(file, each, None) for each in built if is_reached and is_like]


def _parents(frames: tuple[Source, ...], sources: Sources) -> list[WmmaSite | None]:
    """From the innermost function that makes operand layouts, else from the module."""
    for depth, frame in enumerate(frames):
        if not (file := sources.file(frame.file)):
            break
        made = calls(file.scope_at(frame.line or 0), "DotOperandLayout")
        if not made and depth == len(frames) - 1:
            made = [
                c for c in calls(file.tree, "DotOperandLayout") if file.scope_of(c) is file.tree
            ]
        if made:
            parents = (argument(call, 1, "parent") for call in made)
            return [each and _origin(file, each, frames[depth + 1 :], sources) for each in parents]
    return [None]


def _origin(
    file: File, node: ast.expr, callers: tuple[Source, ...], sources: Sources
) -> WmmaSite | None:
    variable, visited = None, set[ast.expr]()
    while isinstance(node, ast.Name) and node not in visited:
        visited.add(node)
        home, variable = file.home_of(node), node.id
        if value := file.definition(node):
            node = value
        elif uses(home, variable, ast.Store):
            return None
        elif home is file.tree or not callers:
            return WmmaSite(file, node, variable)
        elif (bound := sources.bindings(home, callers)) and variable in bound.arguments:
            (file, _, callers), node = bound.call, bound.arguments[variable]
        else:
            return None
    return WmmaSite(file, node, variable) if isinstance(node, ast.Call) else None
