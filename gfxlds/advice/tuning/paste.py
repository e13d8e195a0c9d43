"""The new layouts as a piece of Gluon, with a comment on where each goes."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import Tiling, encoding_of, wmma_in
from gfxlds.advice.tuning.editing.plan import EditPlan, Variable
from gfxlds.advice.tuning.names import place_of, variable_of
from gfxlds.advice.tuning.pointers import pointer_layouts
from gfxlds.advice.tuning.rewrite import split_allocs
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.trials import Trial
from gfxlds.dialects import ttg
from gfxlds.layout.registers import RegisterEncoding
from gfxlds.layout.shared import SharedEncoding

_WIDTH = 88
_NAME_THEIR_LAYOUT = ("ttg.local_load", "ttg.convert_layout", "tt.load", "amdg.buffer_load")


@dataclass(frozen=True)
class _Layout:
    stem: str
    encoding: RegisterEncoding | SharedEncoding
    use: str
    variable: Variable | None = None
    """What the user's source calls the layout that this one replaces."""


def paste(space: SearchSpace, trial: Trial, plan: EditPlan) -> str:
    layouts = [
        *(x for t in trial.tensors.tilings.values() for x in _of_tiling(space, t, plan)),
        *(x for o in trial.candidates.values() for x in _of_buffers(space, o.retyping, plan)),
    ]
    if not layouts:
        return "# No layout changes.\n"
    named = _named(layouts)
    taken_over = _taken_over(named, set(_kept_variables(trial, plan)))
    blocks = [f"{_comment(_heading(space, taken_over))}\n{gluon.IMPORT}"]
    blocks += [f"{_comment(x.use)}\n{gluon.definition(n, x.encoding)}" for n, x in named.items()]
    redefined = {v.name: name for v, name in taken_over.items() if not v.is_parameter}
    if aliases := [f"{old} = {new}" for old, new in redefined.items() if old != new]:
        blocks.append("\n".join(aliases))
    blocks += [
        _comment(_split_advice(alloc)) for alloc in split_allocs(trial.tensors.tilings.values())
    ]
    return "\n\n".join(blocks) + "\n"


def _heading(space: SearchSpace, taken_over: Mapping[Variable, str]) -> str:
    defined = ", ".join(v.name for v in taken_over if not v.is_parameter)
    passed = ", ".join(f"{v.name}={name}" for v, name in taken_over.items() if v.is_parameter)
    if taken_over:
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
    for alloc in () if retyping.is_original else buffers.allocs:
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
    if tiling.is_original:
        return
    dot = tiling.dots.dot_ops[0]
    name, result = variable_of(dot, "dot"), tiling.encoding(dot.d)
    parents = map(wmma_in, tiling.encodings.values())
    others = [each for each in dict.fromkeys(parents) if each and each != result]
    use = f"The layout of {name} ({place_of(dot)}), and the parent of its operands and slices."
    yield _Layout(name, result, use, None if others else plan.variable(dot))
    for wmma in others:
        use = f"In place of the WMMA layout that has instr_shape {list(wmma.instr_shape)}."
        yield _Layout(f"{name}_k{wmma.instr_shape[2]}", wmma, use)
    if space.is_gluon:
        yield from _written_out(tiling)


def _written_out(tiling: Tiling) -> Iterator[_Layout]:
    """Gluon infers the layouts of transposes and reshapes, but not those that feed them."""
    for op in tiling.dots.tied.ops:
        value = op.results[0] if op.name in _NAME_THEIR_LAYOUT else None
        if value and value in tiling.dots.tied.leaders and not wmma_in(encoding_of(value)):
            name = variable_of(op, "tensor")
            use = f"The layout of {name} ({place_of(op)}), unless the kernel derives it."
            yield _Layout(name, tiling.encoding(value), use)


def _named(layouts: list[_Layout]) -> dict[str, _Layout]:
    """An unrolled loop repeats a layout under one name; other namesakes are numbered."""
    named: dict[str, _Layout] = {}
    for layout in dict.fromkeys(layouts):
        name, count = f"{layout.stem}_layout", 1
        while name in named:
            name = f"{layout.stem}_layout_{(count := count + 1)}"
        named[name] = layout
    return named


def _taken_over(named: Mapping[str, _Layout], kept: set[Variable | None]) -> dict[Variable, str]:
    """The user's variables that can simply be redefined: all their uses want one new layout."""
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
    dot_classes = [f for f, t in trial.tensors.tilings.items() if t.is_original]
    yield from (plan.variable(dots.dot_ops[0]) for dots in dot_classes)


def _split_advice(alloc: ttg.LocalAllocOp) -> str:
    name = variable_of(alloc, "buffer")
    return (
        f"Allocate {name} ({place_of(alloc)}) without a value, then call {name}.store(value): "
        "Triton refuses swizzled warp bases in allocate_shared_memory."
    )


def _comment(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent="# ", subsequent_indent="# ")
