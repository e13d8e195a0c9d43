"""The matrix instructions that a dot becomes, and how long they occupy a SIMD."""

from __future__ import annotations

from math import prod

from msgspec import Struct
from xdsl.dialects.builtin import IntegerType

from gfxlds.dialects import tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import element_bits
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.registers import Mfma, Wmma
from gfxlds.support.phrases import shape_text
from gfxlds.target import Target

Dot = tt.DotOp | tt.DotScaledOp
_SCALED_KINDS = {"e2m1": "f4", "e2m3": "f6", "e3m2": "f6", "e4m3": "f8", "e5m2": "f8"}
_BY_WIDTH = ("f4", "f6", "f8", "f16")


class MatrixWork(Struct, frozen=True):
    """The WMMA or MFMA instructions that compute one dot."""

    shape: tuple[int, ...]
    """The instruction's M, N and K."""
    count: int
    """The number of instructions that each warp issues."""
    cycles: int | None
    """The cycles on the busiest SIMD, or None if the instruction's timing is not known."""
    copies: int
    """How many warps compute each element of a dot's result. It is 1 if none repeats work."""


def matrix_work(dot: Dot, target: Target, result: LinearLayout | None = None) -> MatrixWork | None:
    """Return a dot's matrix instructions, or None if it runs on the vector unit.

    Pass `result` to try another layout for the dot's result.
    """
    encoding = dot.d.type.encoding
    if not isinstance(encoding, RegisterEncodingAttr) or not isinstance(encoding.data, Wmma | Mfma):
        return None
    layout = result or tensor_layout(dot.d.type)
    shape = encoding.data.instr_shape
    if isinstance(encoding.data, Mfma):
        shape = (*shape[:2], max(shape[2] // encoding.data.k_steps, 1))
    tiles = max(layout.in_size("register") * target.lanes // prod(shape[:2]), 1)
    count = tiles * max(_k_elements(dot) // shape[2], 1)
    kind = _operand_kind(dot)
    # An f32 dot gets the deeper xf32 shapes only where its precision allows them.
    cycles = target.matrix_cycles(shape, kind) or target.matrix_cycles(shape, f"x{kind}")
    within_warp = layout.columns("register") + layout.columns("lane")
    copies = 1 << gf2.redundant_bits(layout.columns("warp"), within_warp).bit_count()
    waves = target.warps_per_simd(layout.in_size("warp"))
    return MatrixWork(shape, count, cycles * count * waves if cycles else None, copies)


def missing_instruction(dot: Dot, work: MatrixWork, target: Target) -> tuple[str, str] | None:
    """Return an error message and a fix if the target lacks a dot's instruction, else None.

    The check is complete only on MFMA targets, whose records list every matrix instruction. On WMMA
    targets, it catches only the shapes known to be missing.
    """
    if work.shape in target.lacking_wmma_shapes:
        message = f"{target.arch} has no {shape_text(work.shape)} WMMA instruction"
        return message, "convert the operands to f32, and use an instr_shape of [16, 16, 4]"
    if work.cycles or not target.mfma_version:
        return None
    kind = _operand_kind(dot)
    shapes = (mfma.shape for mfma in target.matrix_instructions if kind in mfma.kinds)
    square = " or ".join(str(list(shape)) for shape in shapes if shape[0] == shape[1])
    message = f"{target.name} has no {shape_text(work.shape)} MFMA instruction for {kind}"
    return message, f"use an instr_shape of {square}" if square else "convert the operands first"


def truncates_operands(dot: Dot, target: Target) -> bool:
    """Return whether a dot uses xf32 instructions, which keep 10 bits of each mantissa."""
    work = matrix_work(dot, target)
    if work is None or _operand_kind(dot) != "f32" or target.matrix_cycles(work.shape, "f32"):
        return False
    return target.matrix_cycles(work.shape, "xf32") is not None


def _k_elements(dot: Dot) -> int:
    """Return a dot's K, counting two 4-bit numbers for each byte that is packed along K."""
    is_packed = (
        isinstance(dot, tt.DotScaledOp)
        and dot.keyword("a_elem_type") == "e2m1"
        and dot.lhs_k_pack.value.data
    )
    return dot.a.type.get_shape()[-1] * (2 if is_packed else 1)


def _operand_kind(dot: Dot) -> str:
    if isinstance(dot, tt.DotScaledOp):
        kinds = (_SCALED_KINDS.get(dot.keyword(f"{side}_elem_type"), "f16") for side in "ab")
        return max(kinds, key=_BY_WIDTH.index)
    letter = "i" if isinstance(dot.a.type.element_type, IntegerType) else "f"
    return f"{letter}{element_bits(dot.a.type)}"
