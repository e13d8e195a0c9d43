"""Writes the new layouts as Gluon to paste, with a comment on where each one goes."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, count

from msgspec import Struct

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import Tiling, encoding_of, wmma_in
from gfxlds.advice.tuning.editing.plan import EditPlan, Variable
from gfxlds.advice.tuning.legality import pointer_layouts
from gfxlds.advice.tuning.names import place_of, variable_of
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.trials import Trial
from gfxlds.advice.tuning.versions import split_allocs
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.layout.registers import RegisterEncoding
from gfxlds.layout.shared import SharedEncoding

_WIDTH = 88
_TAKE_A_LAYOUT = (ttg.LocalLoadOp, ttg.ConvertLayoutOp, tt.LoadOp, amdg.BufferLoadOp)


class _Layout(Struct, frozen=True):
    stem: str
    encoding: RegisterEncoding | SharedEncoding
    use: str
    variable: Variable | None = None
    """What the user's source calls the layout that this one replaces."""


def paste(space: SearchSpace, trial: Trial, plan: EditPlan) -> str:
    layouts: list[_Layout] = []
    for tiling in trial.tensors.changed:
        layouts += _of_tiling(space, tiling, plan)
    for candidate in trial.changed:
        layouts += _of_buffers(space, candidate.retyping, plan)
    if not layouts:
        return "# No layout changes.\n"
    named = _named(layouts)
    redefinable = _redefinable(named, set(_kept_variables(trial, plan)))
    blocks = [f"{_comment(_heading(space, redefinable))}\n{gluon.IMPORT}"]
    for name, layout in named.items():
        definition = gluon.definition(name, layout.encoding, space.target.triton)
        blocks.append(f"{_comment(layout.use)}\n{definition}")
    redefined = {v.name: name for v, name in redefinable.items() if not v.is_parameter}
    if aliases := [f"{old} = {new}" for old, new in redefined.items() if old != new]:
        blocks.append("\n".join(aliases))
    blocks += [_comment(_split_advice(alloc)) for alloc in split_allocs(trial.tensors.changed)]
    return "\n\n".join(blocks) + "\n"


def _heading(space: SearchSpace, redefinable: Mapping[Variable, str]) -> str:
    defined = ", ".join(v.name for v in redefinable if not v.is_parameter)
    passed = ", ".join(f"{v.name}={name}" for v, name in redefinable.items() if v.is_parameter)
    if redefinable:
        replacing = f", in place of the definitions of {defined}" if defined else ""
        passing = f", and launch the kernel with {passed}" if passed else ""
        warning = " Any other kernel that uses those gets them too, unchecked." if defined else ""
        return f"Paste this at module level{replacing}{passing}.{warning}"
    if space.is_gluon:
        return "These layouts were chosen together: use all of them, or none."
    return (
        "A triton.jit kernel cannot set its layouts: call gfxlds.enable(tune=True) before it is "
        "compiled. These are for a port to Gluon."
    )


def _of_buffers(space: SearchSpace, retyping: Retyping, plan: EditPlan) -> Iterator[_Layout]:
    buffers = retyping.buffers
    for alloc in buffers.allocs:
        name = variable_of(alloc, "buffer")
        use = f"The layout of {name} ({place_of(alloc)})"
        if buffers.has_host_descriptor:
            use += ". Its .value goes to the TensorDescriptor that the host passes"
        elif buffers.tdm:
            use += ", and of its tensor descriptor"
        yield _Layout(name, retyping.encoding(alloc.result), f"{use}.", plan.variable(alloc))
    for load, layout in pointer_layouts(space, retyping).items():
        name = variable_of(buffers.allocs[0], "buffer")
        use = f"The layout of the pointers that are loaded into {name} ({place_of(load)})."
        yield _Layout(f"{name}_pointers", layout, use)


def _of_tiling(space: SearchSpace, tiling: Tiling, plan: EditPlan) -> Iterator[_Layout]:
    dot = tiling.dots.dot_ops[0]
    name, result = variable_of(dot, "dot"), tiling.encoding(dot.d)
    parents = map(wmma_in, tiling.encodings.values())
    others = [wmma for wmma in dict.fromkeys(parents) if wmma and wmma != result]
    use = f"The layout of {name} ({place_of(dot)}), and the parent of its operands and slices."
    yield _Layout(name, result, use, None if others else plan.variable(dot))
    for wmma in others:
        use = f"In place of the WMMA layout that has instr_shape {list(wmma.instr_shape)}."
        yield _Layout(f"{name}_k{wmma.instr_shape[2]}", wmma, use)
    if space.is_gluon:
        yield from _explicit_layouts(tiling)


def _explicit_layouts(tiling: Tiling) -> Iterator[_Layout]:
    """Yield the layouts that Gluon cannot infer: those that feed a transpose or a reshape."""
    for op in tiling.dots.tied.ops:
        value = op.results[0] if isinstance(op, _TAKE_A_LAYOUT) else None
        if value and value in tiling.dots.tied.leaders and not wmma_in(encoding_of(value)):
            name = variable_of(op, "tensor")
            use = f"The layout of {name} ({place_of(op)}), unless the kernel derives it."
            yield _Layout(name, tiling.encoding(value), use)


def _named(layouts: list[_Layout]) -> dict[str, _Layout]:
    """Give each distinct layout a unique name. An unrolled loop repeats one layout many times."""
    named: dict[str, _Layout] = {}
    for layout in dict.fromkeys(layouts):
        numbered = (f"{layout.stem}_layout_{number}" for number in count(2))
        name = next(n for n in chain([f"{layout.stem}_layout"], numbered) if n not in named)
        named[name] = layout
    return named


def _redefinable(named: Mapping[str, _Layout], kept: set[Variable | None]) -> dict[Variable, str]:
    """Map each user variable that can simply be redefined to the name of its new layout.

    That is possible if all its uses need the same new layout. The variables in `kept` also serve a
    layout that does not change, and are left out.
    """
    uses: dict[Variable, dict[object, str]] = defaultdict(dict)
    for name, layout in named.items():
        if layout.variable and layout.variable not in kept and layout.variable.name != "gl":
            uses[layout.variable].setdefault(layout.encoding, name)
    return {
        variable: name
        for variable, wanted in uses.items()
        for name in wanted.values()
        if len(wanted) == 1 and variable.name not in named.keys() - {name}
    }


def _kept_variables(trial: Trial, plan: EditPlan) -> Iterator[Variable | None]:
    for buffers, candidate in trial.candidates.items():
        if candidate.retyping.is_original:
            yield from map(plan.variable, buffers.allocs)
    for dots, tiling in trial.tensors.tilings.items():
        if tiling.is_original:
            yield plan.variable(dots.dot_ops[0])


def _split_advice(alloc: ttg.LocalAllocOp) -> str:
    name = variable_of(alloc, "buffer")
    return (
        f"Allocate {name} ({place_of(alloc)}) without a value, then call {name}.store(value): "
        "Triton refuses swizzled warp bases in allocate_shared_memory."
    )


def _comment(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent="# ", subsequent_indent="# ")
