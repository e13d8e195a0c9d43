"""What selection has to say about an op: where Triton's choice is unsafe, slow or wasteful."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.points_to import allocated_bytes, memdesc_of
from gfxlds.analysis.triton.scratch import conversion_of, scratch_rule, why_triton_refuses
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import num_ctas, position_of, tensor_layout
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.shared import Partitioned
from gfxlds.selection.plan import Plan
from gfxlds.support.diagnostics import Diagnostic


def of_plan(op: Operation, plan: Plan, views: Sequence[View]) -> Iterator[Diagnostic]:
    instruction, position = plan.instruction, position_of(op)
    if not all(map(plan.is_aligned, views)):
        name, width = instruction.mnemonic, instruction.bytes
        fix = _alignment_fix(plan)
        if instruction.exchange and not all(map(plan.is_legal, views)):
            message = (
                f"Triton 3.9.0 emits a misaligned {name} here: not every address is a multiple "
                f"of {width} bytes, so its data may come back untransposed"
            )
            yield Diagnostic("warning", "misaligned-transposed-load", message, position, fix)
        else:
            outcome = (
                "which is legal, but serves half as many lanes at a time"
                if instruction.exchange
                else "so it needs the hardware's unaligned mode and touches more banks"
            )
            message = f"not every address of this {name} is a multiple of {width} bytes, {outcome}"
            yield Diagnostic("warning", "misaligned-access", message, position, fix)


def of_op(op: Operation) -> Iterable[Diagnostic]:
    """What does not depend on a plan."""
    if type(op) is ttg.MemDescIndexOp:
        return _of_slot(op)
    if not effects_of(type(op)):
        return ()
    if isinstance(op, tt.ReduceOp | tt.ScanOp):
        return _of_collective(op)
    if scratch_rule(type(op)) == "atomic":
        return _of_atomic(op)
    is_transfer = mechanism_of(op) is Mechanism.DS or isinstance(op, ttg.ConvertLayoutOp)
    return _of_transfer(op) if is_transfer else ()


def _of_transfer(op: Operation) -> Iterator[Diagnostic]:
    position = position_of(op)
    if isinstance(op, ttg.LocalAllocOp):
        yield from _of_buffer(op, memdesc_of(op.results[0]))
    if offsets.is_dropped(op):
        message = f"nothing needs this {op.name}, so Triton removes it before it allocates LDS"
        yield Diagnostic("remark", "dead-code", message, position)
    elif isinstance(op, ttg.ConvertLayoutOp) and (why := conversion_of(op).triton_abort):
        message = f"Triton 3.9.0 aborts on this convert_layout: {why}"
        fix = "go through a buffer of your own, with local_store and local_load"
        yield Diagnostic("error", "conversion-aborts-triton", message, position, fix)


def _of_collective(op: tt.ReduceOp | tt.ScanOp) -> Iterator[Diagnostic]:
    if not offsets.is_dropped(op) and (why := why_triton_refuses(op)):
        message = f"Triton 3.9.0 cannot compile this {op.name}: {why}"
        fix = "give the operand a blocked layout in which each workgroup holds the whole axis"
        yield Diagnostic("error", "collective-aborts-triton", message, position_of(op), fix)


def _of_atomic(op: Operation) -> Iterator[Diagnostic]:
    """One holder of an element performs the atomic, and Triton would pass on the result via LDS."""
    result = op.results[0]
    if not offsets.recorded_size_bytes(op) or num_ctas(op) == 1:
        return
    if not isinstance(result.type, TensorType) or not all(
        tensor_layout(result.type).columns("block")
    ):
        message = (
            f"Triton 3.9.0 aborts on this {op.name}: several workgroups hold each element of its "
            "result, and they share no LDS"
        )
        fix = "split the tensor over the workgroups, leave the result unused, or set num_ctas=1"
        yield Diagnostic("error", "atomic-aborts-triton", message, position_of(op), fix)


def _of_slot(op: Operation) -> Iterator[Diagnostic]:
    slot, slots = constant_of(op.operands[1]), memdesc_of(op.operands[0]).shape[0]
    if slot is not None and not 0 <= slot < slots:
        message = f"slot {slot} is outside this ring of {slots}, so the view names other bytes"
        fix = f"use an index from 0 to {slots - 1}, or allocate more slots"
        yield Diagnostic("warning", "slot-out-of-range", message, position_of(op), fix)


def unreachable(op: Operation, error: LayoutError) -> Diagnostic:
    fix = "give both layouts the same CGALayout"
    return Diagnostic("error", "unreachable-elements", str(error), position_of(op), fix)


def _of_buffer(op: Operation, memdesc: MemDesc) -> Iterator[Diagnostic]:
    encoding = memdesc.encoding
    if not isinstance(encoding, Partitioned):
        return
    if (given := allocated_bytes(op)) < memdesc.needed_bytes:
        message = (
            f"Triton 3.9.0 gives each partition of this buffer {given} bytes, but its elements "
            f"take {memdesc.needed_bytes}, so the last may overlap the next buffer"
        )
        fix = f"pad by a multiple of {encoding.pieces} bytes, or use fewer groups"
        yield Diagnostic("warning", "buffer-too-small", message, position_of(op), fix)
    if memdesc.layout_shape != memdesc.tile_shape:
        piece = list(encoding.piece_shape(memdesc.tile_shape))
        factor = (1 << memdesc.layout.out_bits) // prod(memdesc.tile_shape)
        message = (
            f"partitionLayout is shaped larger than one piece, {piece}, "
            f"so this buffer takes {factor} times the LDS that it needs"
        )
        fix = f"give partitionLayout the shape {piece}"
        yield Diagnostic("warning", "partition-layout-shape", message, position_of(op), fix)


def _alignment_fix(plan: Plan) -> str:
    width = plan.instruction.bytes
    elements = plan.instruction.run_elements(plan.access.element_bits)
    for interval, pad in plan.access.padding:
        if pad % elements:
            return f"pad by a multiple of {elements} elements: [{interval}:+{elements}]"
    return f"make the buffer, and each of its slots, start at a multiple of {width} bytes"
