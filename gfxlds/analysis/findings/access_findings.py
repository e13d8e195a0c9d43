"""The diagnostics about a single op: where it is unsafe, slow or wasteful, or aborts Triton."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import prod

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from gfxlds.analysis.ir.decisions import is_dropped, recorded_size_bytes
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.memdesc import allocated_bytes, memdesc_of
from gfxlds.analysis.triton.pricing import PricedOp, SlotCost, in_ring_order
from gfxlds.analysis.triton.scratch import conversion_of, scratch_rule, why_triton_refuses
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import num_ctas, position_of, tensor_layout
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.shared import Partitioned
from gfxlds.selection.addressing import is_misaddressed
from gfxlds.selection.plan import Plan
from gfxlds.support.diagnostics import Diagnostic, Severity
from gfxlds.target import Target

ASSUMES = "assumes that "
"""The start of every note that states an assumption of the cost model."""
_TUNE = "`gfxlds tune` searches for such layouts"


def check_alignment(op: Operation, plan: Plan, views: Sequence[View]) -> Iterator[Diagnostic]:
    """Warn if some address of a plan is not a multiple of its instruction's width."""
    if all(map(plan.is_aligned, views)):
        return
    name, width = plan.instruction.mnemonic, plan.instruction.bytes
    code = "misaligned-access"
    message = f"not every address of this {name} is a multiple of {width} bytes, "
    if not plan.instruction.exchange:
        message += "so it needs the hardware's unaligned mode and touches more banks"
    elif all(map(plan.is_legal, views)):
        message += "which is legal, but serves half as many lanes at a time"
    else:
        code = "misaligned-transposed-load"
        message = (
            f"Triton emits a misaligned {name} here: not every address is a multiple "
            f"of {width} bytes, so its data may come back untransposed"
        )
    yield Diagnostic("warning", code, message, position_of(op), _alignment_fix(plan))


def check_addresses(op: Operation, plan: Plan, target: Target) -> Iterator[Diagnostic]:
    """Warn if Triton's own code for a plan computes wrong addresses."""
    if is_misaddressed(plan, target):
        message = (
            f"{target.triton} computes wrong addresses for this {op.name}: it adds the offsets of "
            "two registers, which the swizzle needs it to XOR"
        )
        fix = f"XOR only one bit into each basis of the buffer's layout, or pad it; {_TUNE}"
        yield Diagnostic("warning", "misaddressed-access", message, position_of(op), fix)


def check_op(op: Operation) -> Iterable[Diagnostic]:
    """Return the diagnostics of an op that do not depend on its selected instruction."""
    if type(op) is ttg.MemDescIndexOp:
        return _check_slot_index(op)
    if not effects_of(type(op)):
        return ()
    if isinstance(op, tt.ReduceOp | tt.ScanOp):
        return _check_collective(op)
    if scratch_rule(type(op)) == "atomic":
        return _check_atomic(op)
    is_transfer = mechanism_of(op) is Mechanism.DS or isinstance(op, ttg.ConvertLayoutOp)
    return _check_transfer(op) if is_transfer else ()


def _check_transfer(op: Operation) -> Iterator[Diagnostic]:
    position = position_of(op)
    if isinstance(op, ttg.LocalAllocOp):
        yield from _check_buffer(op, memdesc_of(op.results[0]))
    if is_dropped(op):
        message = f"nothing needs this {op.name}, so Triton removes it before it allocates LDS"
        yield Diagnostic("remark", "dead-code", message, position)
    elif isinstance(op, ttg.ConvertLayoutOp) and (why := conversion_of(op).triton_abort):
        message = f"Triton aborts on this convert_layout: {why}"
        fix = "go through a buffer of your own, with local_store and local_load"
        yield Diagnostic("error", "conversion-aborts-triton", message, position, fix)


def _check_collective(op: tt.ReduceOp | tt.ScanOp) -> Iterator[Diagnostic]:
    if not is_dropped(op) and (why := why_triton_refuses(op)):
        message = f"Triton cannot compile this {op.name}: {why}"
        fix = "give the operand a blocked layout in which each workgroup holds the whole axis"
        yield Diagnostic("error", "collective-aborts-triton", message, position_of(op), fix)


def _check_atomic(op: Operation) -> Iterator[Diagnostic]:
    """Report an atomic whose result Triton would have to pass between workgroups through LDS."""
    result = op.results[0]
    if not recorded_size_bytes(op) or num_ctas(op) == 1:
        return
    if not isinstance(result.type, TensorType) or not all(
        tensor_layout(result.type).columns("block")
    ):
        message = (
            f"Triton aborts on this {op.name}: several workgroups hold each element of its "
            "result, and they share no LDS"
        )
        fix = "split the tensor over the workgroups, leave the result unused, or set num_ctas=1"
        yield Diagnostic("error", "atomic-aborts-triton", message, position_of(op), fix)


def _check_slot_index(op: Operation) -> Iterator[Diagnostic]:
    slot, slots = constant_of(op.operands[1]), memdesc_of(op.operands[0]).shape[0]
    if slot is not None and not 0 <= slot < slots:
        message = f"slot {slot} is outside this ring of {slots}, so the view names other bytes"
        fix = f"use an index from 0 to {slots - 1}, or allocate more slots"
        yield Diagnostic("warning", "slot-out-of-range", message, position_of(op), fix)


def unreachable_elements(op: Operation, error: LayoutError) -> Diagnostic:
    fix = "give both layouts the same CGALayout"
    return Diagnostic("error", "unreachable-elements", str(error), position_of(op), fix)


def _check_buffer(op: Operation, memdesc: MemDesc) -> Iterator[Diagnostic]:
    encoding = memdesc.encoding
    if not isinstance(encoding, Partitioned):
        return
    if (allocated := allocated_bytes(op)) < memdesc.needed_bytes:
        message = (
            f"Triton gives each partition of this buffer {allocated} bytes, but its elements "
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


def check_cost(priced: PricedOp, is_lds_bound: bool, kpack_helps: bool) -> Iterator[Diagnostic]:
    """Yield diagnostics for an access's bank and partition conflicts and narrow instructions.

    A partition conflict is a warning only if `is_lds_bound`, which says that LDS is the bottleneck
    of the access's loop. Otherwise it is a remark.
    """
    position = position_of(priced.op)
    # Triton lays out a conversion's scratch itself, so users have nothing to fix there.
    is_scratch = priced.events[0].mechanism is Mechanism.SCRATCH
    severity: Severity = "remark" if is_scratch else "warning"
    notes = tuple(ASSUMES + assumption for assumption in priced.assumptions)

    if bank := priced.bank_conflict:
        least = priced.conflict_free_bank_cycles
        most = max(slot.bank_cycles for slot in priced.slots)
        message = (
            f"{bank.degree}-way bank conflict: lanes {_format_numbers(bank.lanes)} of warp "
            f"{bank.warp} {'both' if len(bank.lanes) == 2 else 'all'} hit bank {bank.bank}, "
            f"so this takes {most} modelled bank cycles, not {least}"
        )
        fix = None if is_scratch else f"pad or swizzle the buffer's layout; {_TUNE}"
        if kpack_helps:
            fix = "launch with kpack=2, whose wider swizzle has no conflict here"
        yield Diagnostic(severity, "bank-conflict", message, position, fix, notes)

    if clashing := [slot for slot in in_ring_order(priced.slots) if slot.partition_conflict]:
        message, fix = _describe_partition_conflict(clashing, len(priced.slots))
        if not (release := priced.events[0].target.triton).has_partitioned_layouts:
            fix = f"{release} has no partitioned layouts, but a large pad may do; {_TUNE}"
        fix = None if is_scratch else fix
        severity = severity if is_lds_bound else "remark"
        yield Diagnostic(severity, "partition-conflict", message, position, fix, notes)

    plan = priced.events[0].plan
    width = plan.instruction.bytes
    # Narrow means under a dword at a time, though each lane moves at least two dwords.
    if not is_scratch and width < 4 and plan.count * width >= 8:
        message = (
            f"each warp issues {plan.count} {plan.instruction.mnemonic}, "
            "because no wider instruction suits these layouts"
        )
        fix = f"run `gfxlds explain` on the same input with `--line {position.line}` for a fix"
        # Say why the first choice was rejected, and why the next wider instruction was.
        rejections = dict.fromkeys((*plan.rejections[:1], *plan.rejections[-1:]))
        why = tuple(f"not {rejection.mnemonic}: {rejection.reason}" for rejection in rejections)
        code = "narrow-load" if plan.access.direction == "load" else "narrow-store"
        yield Diagnostic("warning", code, message, position, fix, why)


def _describe_partition_conflict(clashing: Sequence[SlotCost], slots: int) -> tuple[str, str]:
    conflict = clashing[0].partition_conflict
    assert conflict is not None
    message = (
        f"partition conflict: warps {conflict.warps[0]} and {conflict.warps[1]}, on different SIMD "
        f"pairs, both use physical partition {conflict.partition}"
    )
    if slots > 1:
        numbers = sorted({slot.slot for slot in clashing if slot.slot is not None})
        if len(clashing) == slots:
            message += ", in every slot of the buffer"
        elif len(numbers) == len(clashing):
            noun = "slot" if len(numbers) == 1 else "slots"
            message += f", in {noun} {_format_numbers(numbers)} of the buffer's {slots}"
        else:
            message += f", in {len(clashing)} of the {slots} places that it may access"
    if conflict.cause == "ctaLayout":
        return (
            f"{message}. The ctaLayout is at fault: both pairs use the same bytes, "
            "so moving the buffer cannot help",
            f"give even and odd warps different elements, then partition the buffer; {_TUNE}",
        )
    return (
        f"{message}. The placement is at fault: they use different bytes, "
        "which could be in different partitions",
        "give the buffer a partitioned layout that separates even and odd warps, "
        f"if its copies allow one; {_TUNE}",
    )


def _format_numbers(numbers: Sequence[int]) -> str:
    """Return text such as `0, 2, 4`, or `0, 2, ..., 30` for a long, evenly spaced run."""
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) > 4 and len(steps) == 1:
        return f"{numbers[0]}, {numbers[1]}, ..., {numbers[-1]}"
    return ", ".join(map(str, numbers))
