"""Views move a reference, and emit nothing but the arithmetic for that."""

from __future__ import annotations

from xdsl.ir import Operation

from gfxlds.analysis.ir.points_to import memdesc_of, subslice_start
from gfxlds.passes.lowering.context import Lowering


def lower_index(lowering: Lowering, op: Operation) -> None:
    ring, slot = op.operands
    moved = lowering.reference(ring).advanced(lowering.alu, memdesc_of(ring), lowering.word(slot))
    lowering.references[op.results[0]] = moved


def lower_subslice(lowering: Lowering, op: Operation) -> None:
    source, (slots, place) = op.operands[0], subslice_start(op)
    moved = lowering.reference(source).advanced(lowering.alu, memdesc_of(source), slots)
    lowering.references[op.results[0]] = moved.sliced(lowering.alu, place)


def lower_renaming(lowering: Lowering, op: Operation) -> None:
    """The result's encoding already says where each element of the view lies."""
    lowering.references[op.results[0]] = lowering.reference(op.operands[0])


def lower_reinterpret(lowering: Lowering, op: Operation) -> None:
    source = op.operands[0]
    rebased = lowering.reference(source).rebased(lowering.alu, memdesc_of(source))
    lowering.references[op.results[0]] = rebased


def lower_dealloc(lowering: Lowering, op: Operation) -> None:
    """It only lengthened a lifetime, which allocation has used."""
