"""Turns the tuner's new layouts into editing notes and, if possible, a source patch."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import Dot, encoding_of
from gfxlds.advice.tuning.editing.counts import CountEdit
from gfxlds.advice.tuning.editing.guard import TunedGuard
from gfxlds.advice.tuning.editing.launch import RecordedLaunch, require_unchanged
from gfxlds.advice.tuning.editing.patch import CannotPatch, Patch
from gfxlds.advice.tuning.editing.replacements import Replacement, ReplacementChooser
from gfxlds.advice.tuning.editing.sites import (
    NEVER_FOLDED,
    Encoding,
    LayoutCall,
    Site,
    encoding_in,
    folded_site,
    layout_calls,
)
from gfxlds.advice.tuning.editing.source import (
    Expression,
    KernelSource,
    is_variable,
    parameters,
)
from gfxlds.advice.tuning.editing.writing import PatchWriter, alias_in
from gfxlds.advice.tuning.legality import pointer_layouts
from gfxlds.advice.tuning.names import place_of, variable_of
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.trials import Trial
from gfxlds.advice.tuning.versions import split_allocs
from gfxlds.dialects import tt, ttg

_MAX_CHARACTERS = 120
_ARITHMETIC = (ast.Name, ast.Attribute, ast.BinOp, ast.Constant, ast.operator, ast.expr_context)


class Variable(NamedTuple):
    """A global or a kernel parameter that holds a layout."""

    name: str
    is_parameter: bool
    """Whether the variable is a parameter of the kernel, as opposed to a global.

    If so, the new layout must be passed at launch: redefining a global has no effect.
    """


class EditPlan:
    """Relates the layouts that a trial changes to the expressions of the kernel's source."""

    def __init__(self, space: SearchSpace, trial: Trial, source: KernelSource) -> None:
        self._space, self._trial, self.source = space, trial, source
        self._retypings = [candidate.retyping for candidate in trial.changed]
        self._new: dict[SSAValue, Encoding] = {}
        for retyping in self._retypings:
            self._new |= {
                value: retyping.encoding(value) for value in retyping.buffers.tied.leaders
            }
            self._new |= retyping.pointers
        for tiling in trial.tensors.changed:
            self._new |= {value: tiling.encoding(value) for value in tiling.dots.tied.leaders}
        self._calls = list(layout_calls(source)) if space.is_gluon else []
        self._sites: dict[Operation, Site] = {}
        for call in self._calls:
            if call.op and (old := encoding_in(call.op.results[0])):
                self._sites[call.op] = Site(call, old, self._new.get(call.op.results[0], old))

    def patch(self, launch: RecordedLaunch, counts: Sequence[CountEdit] = ()) -> Patch:
        """Return one patch that makes all the layout changes and `counts`, or raise CannotPatch.

        A partial patch is never returned, because the tuner checked the changes only together.
        """
        self._require_mechanical(launch)
        sites = list(self._sites.values())
        require_unchanged(self.source, sites, launch)
        for op in self.source.ops:
            is_lost = op.name == "tt.make_range" and op not in self.source.body_of
            is_lost |= op.name in NEVER_FOLDED and op not in self._sites
            if is_lost and self._changes(op.results[0]):
                raise CannotPatch(f"no call that is given a layout was found at {place_of(op)}")

        unknown: list[LayoutCall] = []
        for call in self._calls:
            if not call.may_be_folded:
                continue
            if site := folded_site(call, self.source, self._new):
                sites.append(site)
            elif not call.body.is_skipped(call.node):
                unknown.append(call)
        replacements = ReplacementChooser(self.source, sites, unknown, self._new).choose()
        self._require_complete(sites)

        kernel = self.source.kernel
        assert kernel is not None
        guard = TunedGuard(self.source, sites, launch, alias_in(kernel.file), bool(counts))
        return PatchWriter(kernel, guard, replacements, self._stem_of, counts).write()

    def written(self, op: Operation) -> str | None:
        """Return the Python text that sets an allocation's or a dot's layout before tuning."""
        expression = self._expression_of(op)
        return expression.text[:_MAX_CHARACTERS] if expression else None

    def variable(self, op: Operation) -> Variable | None:
        """Return the global or kernel parameter, if any, that gives the op its layout now."""
        expression = self._expression_of(op)
        if not expression or not isinstance(expression.node, ast.Name):
            return None
        body, name = expression.body, expression.node.id
        is_parameter = body is self.source.kernel and name in parameters(body.function)
        return Variable(name, is_parameter) if is_parameter or expression.is_global else None

    def extents(self, alloc: Operation) -> gluon.Extents:
        """Return each dimension of a buffer's tile as a size and its expression in the source.

        The expressions, such as `BLOCK_M`, come from the call that allocates the buffer or makes
        its tensor descriptor. The result is empty if neither has any.
        """
        for site in self._sites_of_buffer(alloc):
            if any(map(_arithmetic_text, site.call.extents)):
                extents = reversed(site.call.sized_extents)
                return [(size, _arithmetic_text(extent.node)) for size, extent in extents]
        return ()

    def notes(self, op: Operation) -> Iterator[str]:
        """Yield advice on further edits for a user who changes `op`'s layout by hand.

        `op` is an allocation or a dot. One example is to give the new layout to a tensor descriptor
        too.
        """
        for retyping in self._retypings:
            if op in retyping.buffers.allocs:
                for load, layout in pointer_layouts(self._space, retyping).items():
                    pointers = f"the pointers of the load at {place_of(load)}"
                    text = gluon.gluon_of(layout, self._space.target.triton)
                    yield f"Give {pointers} this layout: {text}"
        if not isinstance(op, ttg.LocalAllocOp) or not (site := self._sites.get(op)):
            return
        layout = site.call.layout
        is_borrowed = layout.text.endswith(".layout")
        for other in self._sites_of_buffer(op):
            if isinstance(other.call.op, tt.MakeTensorDescOp):
                advice = "Make the change in" if is_borrowed else "Give the new layout also to"
                yield f"{advice} the tensor descriptor at {place_of(other.call.op)}."
        sharing = [
            variable_of(alloc, "buffer")
            for alloc, other in self._sites.items()
            if isinstance(alloc, ttg.LocalAllocOp) and other.new != site.new
            if other.call.layout.text == layout.text
        ]
        if sharing and is_variable(layout.node) and not is_borrowed:
            listed = ", ".join(dict.fromkeys(sharing))
            yield f"Split {self.written(op)}: it also serves {listed}, whose layout must differ."

    def _changes(self, value: SSAValue) -> bool:
        return value in self._new and self._new[value] != encoding_in(value)

    def _require_mechanical(self, launch: RecordedLaunch) -> None:
        """Raise CannotPatch if replacing layout expressions in the kernel would not be enough.

        Examples are a `triton.jit` kernel, a descriptor made on the host, and a reinterpreted
        buffer.
        """
        if not self._space.is_gluon:
            fix = "call gfxlds.enable(tune=True) before the kernel is compiled"
            raise CannotPatch("a triton.jit kernel cannot set its layouts", fix)
        if launch.has_overrides:
            reason = "the dump's layouts were overridden, so they are not those of the source"
            raise CannotPatch(reason, "make that change in the source, and tune its new dump")
        for retyping in self._retypings:
            name = _name_of(retyping)
            if retyping.buffers.has_host_descriptor:
                raise CannotPatch(f"the host makes the descriptor of {name}")
            if retyping.buffers.tied.first(lambda op: isinstance(op, ttg.MemDescReinterpretOp)):
                raise CannotPatch(f"{name} is reinterpreted under a second layout")
        for op in split_allocs(self._trial.tensors.changed):
            raise CannotPatch(f"the allocation at {place_of(op)} must be split from its store")

    def _require_complete(self, sites: list[Site]) -> None:
        """Raise CannotPatch if the source has nowhere to write some new register layout.

        Each new layout of a dot, or of a direct-to-LDS load's pointers, must be reachable from the
        layout argument of some call.
        """
        named = {step.new for site in sites for step in site.steps}
        for retyping in self._retypings:
            for load, layout in pointer_layouts(self._space, retyping).items():
                if layout not in named:
                    raise CannotPatch(
                        f"no call names the layout of the pointers at {place_of(load)}"
                    )
        for tiling in self._trial.tensors.changed:
            for dot in tiling.dots.dot_ops:
                if tiling.encoding(dot.d) not in named:
                    raise CannotPatch(f"no call names the WMMA layout at {place_of(dot)}")

    def _expression_of(self, op: Operation) -> Expression | None:
        if not isinstance(op, Dot):
            return self._sites[op].call.layout if op in self._sites else None
        tied = self._space.tensor_class_of(op.d)
        sites = [self._sites[maker] for maker in tied.ops if maker in self._sites]
        steps = [step for site in sites for step in site.steps if step.old == encoding_of(op.d)]
        variables = [step.expression for step in steps if is_variable(step.expression.node)]
        # Of a variable that is passed to a helper, the kernel's name is the one to show.
        outer = [
            variable for variable in variables if variable.body is self.source.kernel
        ] or variables
        return outer[0] if len({expression.text for expression in outer}) == 1 else None

    def _sites_of_buffer(self, alloc: Operation) -> list[Site]:
        """Return the source calls that set a buffer's layout, its own allocation first.

        The others make the buffers and tensor descriptors that must change layout with it.
        """
        classes = (buffers for buffers in self._space.buffer_classes if alloc in buffers.allocs)
        tied = [op for buffers in classes for op in (alloc, *buffers.tied.ops)]
        makers = (op for op in tied if isinstance(op, ttg.LocalAllocOp | tt.MakeTensorDescOp))
        return [self._sites[op] for op in dict.fromkeys(makers) if op in self._sites]

    def _stem_of(self, replacement: Replacement) -> str:
        """Return the base of the name for a new variable that holds a tuned layout.

        It is taken from the buffer, dot or tensor that uses the layout.
        """
        op = replacement.site.call.op
        for retyping in self._retypings:
            if replacement.new in pointer_layouts(self._space, retyping).values():
                if not op or op.results[0] in retyping.pointers:
                    return f"{_name_of(retyping)}_load"
            elif op and op.results[0] in retyping.buffers.tied.leaders:
                return _name_of(retyping)
        for tiling in self._trial.tensors.changed:
            for dot in tiling.dots.dot_ops:
                roles = {"": dot.d, "_lhs": dot.a, "_rhs": dot.b}
                for suffix, value in roles.items():
                    if replacement.new == tiling.encoding(value):
                        return variable_of(dot, "dot") + suffix
        return variable_of(op, "tensor") if op else "tensor"


def _name_of(retyping: Retyping) -> str:
    return variable_of(retyping.buffers.allocs[0], "buffer")


def _arithmetic_text(extent: ast.expr) -> str | None:
    """Return the text of an extent that is only arithmetic on names, and so is safe to repeat."""
    is_plain = all(isinstance(node, _ARITHMETIC) for node in ast.walk(extent))
    return ast.unparse(extent) if is_plain and not isinstance(extent, ast.Constant) else None
