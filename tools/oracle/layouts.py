"""Triton's own linear layouts for Gluon layout expressions. Only the worker imports this."""

from __future__ import annotations

from triton._C.libtriton import amd, gluon_ir, ir
from triton.experimental.gluon import language as gl


def register_bases(questions: list[tuple[str, list[int]]]) -> list[list[list[list[int]]]]:
    """The register, lane, warp and block bases of each expression at its shape."""
    context = ir.context()
    ir.load_dialects(context)
    amd.load_dialects(context)
    builder = gluon_ir.GluonOpBuilder(context, "gfx1250")
    layouts = [
        builder.to_linear_layout(eval(expression, {"gl": gl})._to_ir(builder), shape)
        for expression, shape in questions
    ]
    return [
        [each.reg_bases, each.lane_bases, each.warp_bases, each.block_bases] for each in layouts
    ]
