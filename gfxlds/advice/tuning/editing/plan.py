"""What each change asks of the kernel's source: in words, and where it can, as a patch."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.dot_classes import Tiling, encoding_of, wmma_in
from gfxlds.advice.tuning.editing.buffer_sites import Site, hoisted, makers, site_of
from gfxlds.advice.tuning.editing.patch import Patch, Spelling
from gfxlds.advice.tuning.editing.sources import File, Sources, argument, parameters, uses
from gfxlds.advice.tuning.editing.wmma_sites import WmmaSite, wmma_sites
from gfxlds.advice.tuning.names import place_of, variable_of
from gfxlds.advice.tuning.pointers import pointer_layouts
from gfxlds.advice.tuning.rewrite import split_allocs
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.trials import Trial
from gfxlds.dialects import ttg
from gfxlds.dialects.common import position_of
from gfxlds.layout.tiling import bases_text

_NAME_THEIR_LAYOUT = ("ttg.local_load", "ttg.convert_layout", "tt.load", "amdg.buffer_load")
_MOST_CHARACTERS = 120


class Variable(NamedTuple):
    name: str
    is_parameter: bool
    """If so, a definition in the module does not reach the kernel."""


class EditPlan:
    def __init__(self, space: SearchSpace, trial: Trial) -> None:
        self._space, self._trial = space, trial
        self._sources = Sources(position_of(space.kernel.module).file)
        retypings = (each.retyping for each in trial.candidates.values() if space.is_gluon)
        self._sites = {op: site_of(op, r, self._sources) for r in retypings for op in makers(r)}
        self._wmma: dict[Operation, list[WmmaSite]] = {
            each.dots.dot_ops[0]: wmma_sites(each.dots, self._sources)
            for each in trial.tensors.tilings.values()
            if space.is_gluon
        }

    def written(self, op: Operation) -> str | None:
        """The expression that gives an allocation, or a class's first dot, its layout now."""
        site = self._sites.get(op)
        names = {each.variable for each in self._wmma.get(op, ())}
        text = ast.unparse(site.node) if site else names.pop() if len(names) == 1 else None
        return text and text[:_MOST_CHARACTERS]

    def variable(self, op: Operation) -> Variable | None:
        """That expression, if it is a global or one of the kernel's parameters."""
        site, wmma = self._sites.get(op), self._wmma.get(op, ())
        if site and isinstance(site.node, ast.Name):
            home = site.file.home_of(site.node)
            is_parameter = site.node.id in parameters(home) and not site.callers
            is_global = home is site.file.tree
            return Variable(site.node.id, is_parameter) if is_parameter or is_global else None
        if len(wmma) == 1 and (name := wmma[0].variable):
            file, node, _ = wmma[0]
            if isinstance(node, ast.Name) or file.scope_of(node) is file.tree:
                return Variable(name, isinstance(node, ast.Name) and not wmma[0].is_imported)
        return None

    def extents(self, alloc: Operation) -> gluon.Extents:
        """The tile's shape in the kernel's names: from the allocation, else from its descriptor."""
        if not (site := self._sites.get(alloc)):
            return ()
        return _extents([site, *(s for s in self._found if s.retyping is site.retyping)])

    def notes(self, op: Operation) -> Iterator[str]:
        """What else must be done with this change."""
        for retyping in (
            c.retyping for c in self._trial.changed if op in c.retyping.buffers.allocs
        ):
            for load, layout in pointer_layouts(self._space, retyping).items():
                pointers = f"the pointers of the load at {place_of(load)}"
                yield f"Give {pointers} this layout: {gluon.gluon_of(layout)}"
        if not (site := self._sites.get(op)):
            return
        for each in self._found:
            if each.retyping is site.retyping and not isinstance(each.op, ttg.LocalAllocOp):
                where = (
                    "Make the change in"
                    if site.follows_descriptor(self._found)
                    else "Give it also to"
                )
                yield f"{where} the tensor descriptor at {place_of(each.op)}."
        others = (
            variable_of(each.op, "buffer")
            for each in self._found
            if isinstance(each.op, ttg.LocalAllocOp) and each.wanted != site.wanted
            if _name_of(each) == _name_of(site) is not None
        )
        if listed := ", ".join(dict.fromkeys(others)):
            yield f"Split {self.written(op)}: it also serves {listed}, whose layout must differ."

    @cached_property
    def why_not_mechanical(self) -> str | None:
        return next(self._hindrances(), None)

    def patch(self) -> str | None:
        """All the changes, or none, since they were chosen together."""
        if self.why_not_mechanical:
            return None
        patch = Patch()
        for tiling in self._trial.tensors.changed:
            for site in self._wmma[tiling.dots.dot_ops[0]]:
                _retile(patch, site, tiling)
        groups = defaultdict[object, list[Site]](list)
        for site in (each for each in self._edited if each.wanted):
            statement = _statement_to_precede(site.file, site.node)
            key = (site.file.scope_of(site.node), site.wanted) if statement else site.node
            groups[key].append(site)
        for group in groups.values():
            _retype(patch, group)
        return str(patch)

    @cached_property
    def _found(self) -> list[Site]:
        return [site for site in self._sites.values() if site]

    @cached_property
    def _edited(self) -> list[Site]:
        return hoisted(
            [s for s in self._found if not s.follows_descriptor(self._found)], self._sources
        )

    def _hindrances(self) -> Iterator[str]:
        if not self._space.is_gluon:
            yield "a triton.jit kernel cannot set its layouts"
        for retyping in (each.retyping for each in self._trial.changed):
            name = variable_of(retyping.buffers.allocs[0], "buffer")
            if retyping.pointers:
                yield f"the pointers of the loads into {name} need a new layout too"
            if retyping.buffers.has_host_descriptor:
                yield f"the host makes the descriptor of {name}"
            if retyping.buffers.tied.first(lambda op: isinstance(op, ttg.MemDescReinterpretOp)):
                yield f"{name} is reinterpreted under a second layout"
            for op in (each for each in makers(retyping) if not self._sites.get(each)):
                yield f"the call at {place_of(op)} was not found in the kernel's source"
        for site in (s for s in self._edited if s.lender and not s.wanted and self._trial.changed):
            yield f"the call at {place_of(site.op)} borrows a layout that may change"
        for site in (each for each in self._edited if each.wanted):
            if any(each.node is site.node and each.wanted != site.wanted for each in self._edited):
                yield f"the call at {place_of(site.op)} makes buffers that need different layouts"
            if not site.file.gluon_alias:
                yield f"the file of {place_of(site.op)} does not import Gluon's language module"
        for tiling in self._trial.tensors.changed:
            yield from self._wmma_hindrances(tiling)

    def _wmma_hindrances(self, tiling: Tiling) -> Iterator[str]:
        dot = tiling.dots.dot_ops[0]
        name, sites = variable_of(dot, "dot"), self._wmma[dot]
        kinds = {wmma_in(each) for each in tiling.encodings.values()} - {None}
        is_whole = all(s.file.gluon_alias and not s.is_imported for s in sites) and len(kinds) == 1
        if not sites or not (is_whole or all(each.is_constructor for each in sites)):
            yield f"it cannot be told where the WMMA layout of {name} is built"
        for other in self._trial.tensors.tilings.values():
            theirs = self._wmma[other.dots.dot_ops[0]]
            is_shared = not theirs or {_origin(s) for s in sites} & {_origin(s) for s in theirs}
            if other.cta != tiling.cta and is_shared:
                yield f"the WMMA layout of {name} may also serve dots that need another"
        for op in written_out(tiling):
            yield f"the layout of {variable_of(op, 'tensor')} must follow that of {name}"
        for op in split_allocs([tiling]):
            yield f"the allocation at {place_of(op)} must be split from its store"


def written_out(tiling: Tiling) -> Iterator[Operation]:
    """Gluon infers the layouts of transposes and reshapes, but not those that feed them."""
    for op in tiling.dots.tied.ops:
        value = op.results[0] if op.name in _NAME_THEIR_LAYOUT else None
        if value and value in tiling.dots.tied.leaders and not wmma_in(encoding_of(value)):
            yield op


def _retype(patch: Patch, group: Sequence[Site]) -> None:
    first = min(group, key=lambda site: site.node.lineno)
    file, wanted = first.file, first.wanted
    assert wanted is not None
    if statement := _statement_to_precede(file, first.node):
        known = [
            s
            for s in group
            if all(not e or file.knows(e, statement, statement.lineno) for e in s.extents)
        ]
        stem = f"{variable_of(first.retyping.buffers.allocs[0], 'buffer')}_layout"
        spelling = partial(gluon.spelled, wanted, _extents(known), file.gluon_alias or "")
        patch.define(file, statement, stem, spelling, [each.node for each in group])
    else:
        spelling = partial(gluon.spelled, wanted, _extents(group), file.gluon_alias or "")
        patch.rewrite(file, first.node, spelling)


def _retile(patch: Patch, site: WmmaSite, tiling: Tiling) -> None:
    (file, node, _), dot = site, tiling.dots.dot_ops[0]
    spelling: Spelling = partial(gluon.spelled, tiling.encoding(dot.d), (), file.gluon_alias or "")
    if isinstance(node, ast.Name):
        kernel = file.home_of(node)
        loads, stem = uses(kernel, node.id), f"{variable_of(dot, 'dot')}_layout"
        first = next(each for each in kernel.body if uses(each, node.id))
        patch.define(file, first, stem, spelling, loads)
    elif (
        isinstance(node, ast.Call)
        and site.is_constructor
        and (warps := argument(node, 2, "warp_bases"))
    ):
        registers, text = argument(node, 3, "reg_bases"), bases_text(tiling.cta.warp)
        if registers:
            patch.replace(file, registers, bases_text(tiling.cta.register))
        elif tiling.cta.register:
            text += f", reg_bases={bases_text(tiling.cta.register)}"
        patch.replace(file, warps, text)
    else:
        patch.rewrite(file, node, spelling)


def _statement_to_precede(file: File, node: ast.expr) -> ast.stmt | None:
    """For an argument in a function's own body. Elsewhere the layout is written in its place."""
    scope = file.scope_of(node)
    statement = next(each for each in file.around(node) if isinstance(each, ast.stmt))
    is_argument = getattr(statement, "value", None) is not node
    starts_line = not file.source.splitlines()[statement.lineno - 1][: statement.col_offset].strip()
    is_plain = scope is not file.tree and statement in scope.body and starts_line
    return statement if is_argument and is_plain else None


def _extents(sites: Sequence[Site]) -> gluon.Extents:
    """From the first that has any."""
    for site in (each for each in sites if any(each.extents)):
        pairs = zip(reversed(site.shape), reversed(site.extents))
        return tuple((size, name and ast.unparse(name)) for size, name in pairs)[::-1]
    return ()


def _name_of(site: Site) -> object:
    """Equal for two uses of one variable or field."""
    if isinstance(site.node, ast.Name):
        return site.file.home_of(site.node), site.node.id
    is_field = isinstance(site.node, ast.Attribute) and not site.lender
    return ast.unparse(site.node) if is_field else None


def _origin(site: WmmaSite) -> object:
    return site.variable if isinstance(site.node, ast.Name) else site.node
