"""Triton's own linear layouts, and its operations on them. Only the worker imports this."""

from __future__ import annotations

from typing import Any

from triton._C.libtriton import amd, gluon_ir, ir
from triton._C.libtriton.linear_layout import LinearLayout
from triton.experimental.gluon import language as gl


def register_bases(questions: list[tuple[str, list[int]]]) -> list[list[list[list[int]]]]:
    """The register, lane, warp and block bases of each expression at its shape."""
    return [
        [layout.reg_bases, layout.lane_bases, layout.warp_bases, layout.block_bases]
        for layout in _layouts(questions)
    ]


def shared_bases(questions: list[tuple[str, list[int]]]) -> list[list[list[list[int]]]]:
    """The offset and block bases of each expression at its shape."""
    return [[layout.offset_bases, layout.block_bases] for layout in _layouts(questions)]


def operate(questions: list[tuple[str, list[Any], Any]]) -> list[Any]:
    """The result of each method of Triton's LinearLayout, given its layouts and a position.

    A layout is given and returned as its bases and its output sizes, each as a list of pairs.
    """
    answers = []
    for method, operands, position in questions:
        first, *others = [
            LinearLayout.from_bases(bases, [*dict(sizes)], [*dict(sizes).values()], False)
            for bases, sizes in operands
        ]
        result = getattr(first, method)(*others, *([position] if position else []))
        is_layout = isinstance(result, LinearLayout)
        answers.append([result.bases, result.out_dims] if is_layout else result)
    return answers


def _layouts(questions: list[tuple[str, list[int]]]) -> list[Any]:
    context = ir.context()
    ir.load_dialects(context)
    amd.load_dialects(context)
    builder = gluon_ir.GluonOpBuilder(context, "gfx1250")
    return [
        builder.to_linear_layout(eval(expression, {"gl": gl})._to_ir(builder), shape)
        for expression, shape in questions
    ]
