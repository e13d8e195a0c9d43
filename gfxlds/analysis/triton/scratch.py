"""The size and use of the temporary LDS (scratch) that Triton's AMD backend gives ops.

A call takes LDS too, but its size depends on the callee's placement: see `frames`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import FixedBitwidthType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds import scratch
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import error_at, num_ctas, num_warps, target_of, tensor_layout
from gfxlds.dialects.effects import ScratchRule, effects_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import MemDescType, PointerType, TensorDescType, element_bits
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.registers import Blocked, RegisterEncoding, is_generic
from gfxlds.layout.tiling import shape_per_cta
from gfxlds.scratch import (
    BROADCAST,
    ScratchSteps,
    conversion_traffic,
    gather_traffic,
    histogram_traffic,
    reduction_traffic,
    scan_traffic,
)
from gfxlds.support.structs import replace

_POINTER_BYTES = 8
_DWORD_BYTES = 4
# A TDM descriptor has groups of 4 and 8 dwords, and two more groups of 4 above rank 2.
_DESCRIPTOR_DWORDS, _HIGH_RANK_DESCRIPTOR_DWORDS = 12, 20


def scratch_bytes(op: Operation) -> int:
    """Return the bytes of scratch that Triton gives an op, which is 0 for most ops."""
    rule = scratch_rule(type(op))
    return _SCRATCH_USES[rule].size_bytes(op) if rule else 0


@cache
def scratch_rule(kind: type[Operation]) -> ScratchRule | None:
    """Return the rule that sizes the scratch of an op class, or None if it never has any."""
    return next((effect.rule for effect in effects_of(kind) if effect.rule), None)


def scratch_steps(op: Operation) -> ScratchSteps:
    """Return an op's accesses to its scratch and the barriers between them, in order."""
    rule = scratch_rule(type(op))
    return _SCRATCH_USES[rule].steps(op) if rule and scratch_bytes(op) else ()


def scratch_reason(op: Operation) -> str | None:
    """Return a phrase that says what an op's scratch holds, or None if it has no scratch."""
    rule = scratch_rule(type(op))
    if not rule or not scratch_bytes(op):
        return None
    if isinstance(op, ttg.ConvertLayoutOp):
        staging = conversion_of(op).staging
        if staging and staging.rounds > 1:
            return f"1/{staging.rounds} of the tensor at a time, on its way to the new layout"
    return _SCRATCH_USES[rule].contents


def why_triton_refuses(op: tt.ReduceOp | tt.ScanOp) -> str | None:
    """Return why Triton cannot compile a reduction or a scan, or None if it can."""
    layout, axis = _layout(op, op.operands[0]), op.axis.value.data
    if isinstance(op, tt.ScanOp) and not _is_blocked(op.operands[0]):
        return "its encoding is not blocked"
    has_duplicates = not all(_moved_layout(op, op.operands[0]).columns("register"))
    can_scan = target_of(op).triton.scans_duplicate_registers or not has_duplicates
    if isinstance(op, tt.ScanOp) and not can_scan:
        return "its sizePerThread is larger than the tensor"
    if any(basis[axis] for basis in layout.bases("block")):
        return "its axis is split over workgroups"
    if any(column.bit_count() > 1 for column in layout.columns("warp")):
        return "its encoding has a swizzled warp basis"
    return None


def conversion_of(op: Operation) -> scratch.Conversion:
    """Return Triton's plan for moving the data of a `convert_layout`."""
    source, result = op.operands[0], op.results[0]
    arguments = (_layout(op, source), _layout(op, result), element_bits(source.type))
    is_forced = "force_warp_shuffle" in op.properties
    try:
        conversion = scratch.plan_conversion(*arguments, target_of(op), is_forced)
    except LayoutError as error:
        fix = "drop force_warp_shuffle, so that it goes through LDS" if is_forced else None
        raise error_at(op, str(error), fix=fix) from None
    if conversion.path != "lds" or target_of(op).triton.converts_swizzled_warps:
        return conversion
    if any(is_generic(_encoding(tensor)) for tensor in (source, result)):
        return replace(conversion, triton_abort="it cannot move swizzled warp bases through LDS")
    return conversion


def _layout(op: Operation, tensor: SSAValue) -> LinearLayout:
    try:
        return tensor_layout(tensor.type)
    except LayoutError as error:
        raise error_at(op, f"cannot size the scratch of {op.name}: {error}") from None


def _moved_layout(op: Operation, tensor: SSAValue) -> LinearLayout:
    """Return a tensor's layout, with a zero register basis for each repeat that the release moves.

    An older release moves every register, even those of a block that is larger than the tensor.
    """
    layout, encoding = _layout(op, tensor), _encoding(tensor)
    registers = layout.columns("register")
    if target_of(op).triton.drops_duplicate_registers:
        registers = tuple(filter(None, registers))
    elif isinstance(encoding, Blocked):
        share = shape_per_cta(cast(TensorType, tensor.type).get_shape(), encoding.cga)
        held = encoding.size_per_thread
        repeats = prod(max(count // size, 1) for count, size in zip(held, share))
        registers += (0,) * gf2.log2(repeats)
    return LinearLayout(tuple((dict(layout.ins) | {"register": registers}).items()), layout.outs)


def _encoding(tensor: SSAValue) -> RegisterEncoding:
    """Return the encoding of a tensor whose `_layout` is known to exist."""
    return cast(RegisterEncodingAttr, cast(TensorType, tensor.type).encoding).data


def _is_blocked(tensor: SSAValue) -> bool:
    return isinstance(_encoding(tensor), Blocked)


def _conversion_bytes(op: ttg.ConvertLayoutOp) -> int:
    return conversion_of(op).scratch_bytes


def _reduction_bytes(op: tt.ReduceOp) -> int:
    return scratch.reduction_bytes(
        _layout(op, op.operands[0]), op.axis.value.data, _widths(op), target_of(op)
    )


def _scan_bytes(op: tt.ScanOp) -> int:
    layout = _layout(op, op.operands[0])
    if not _is_blocked(op.operands[0]):
        return 0  # Triton scans blocked tensors only, and reserves nothing for others.
    return scratch.scan_bytes(layout, op.axis.value.data, _widths(op))


def _gather_bytes(op: tt.GatherOp) -> int:
    source, indices = _layout(op, op.src), _layout(op, op.indices)
    return scratch.gather_bytes(source, indices, op.axis.value.data, element_bits(op.src.type))


def _histogram_bytes(op: tt.HistogramOp) -> int:
    bins, bits = 1 << _layout(op, op.result).out_bits, element_bits(op.result.type)
    return scratch.histogram_bytes(_layout(op, op.src), bins, bits, target_of(op))


def _atomic_bytes(op: Operation) -> int:
    release = target_of(op).triton
    is_buffer_op = isinstance(op, amdg.BufferAtomicRMWOp | amdg.BufferAtomicCASOp)
    if is_buffer_op and not release.spreads_buffer_atomic_results:
        return 0
    within_warp = () if release.shuffles_atomic_results else ("register", "lane")
    return _result_bytes(op, through_lds=(*within_warp, "warp", "block"))


def _poll_bytes(op: tt.AtomicPollOp) -> int:
    # Without a timeout the result is always true, so there is nothing to spread.
    return 0 if op.timeout is None else _result_bytes(op, through_lds=("lane", "warp", "block"))


def _result_bytes(op: Operation, through_lds: tuple[str, ...]) -> int:
    """Return the scratch bytes needed to broadcast an op's result between threads.

    Of the threads that hold the same element, only one computes it. `through_lds` names the layout
    dimensions, such as "warp", across which the broadcast needs LDS.
    """
    result = op.results[0]
    if result.first_use is None:
        return 0
    if isinstance(result.type, TensorType):
        layout = _moved_layout(op, result)
    else:  # Every lane holds a copy of a scalar.
        counts = {"lane": target_of(op).lanes, "warp": num_warps(op), "block": num_ctas(op)}
        copies = tuple((level, (0,) * (count - 1).bit_length()) for level, count in counts.items())
        layout = LinearLayout(copies)
    return scratch.replicated_result_bytes(layout, element_bits(result.type), through_lds)


def _widths(op: Operation) -> list[int]:
    return [element_bits(operand.type) for operand in op.operands]


def _conversion_steps(op: ttg.ConvertLayoutOp) -> ScratchSteps:
    return conversion_traffic(cast(scratch.Staging, conversion_of(op).staging))


def _reduction_steps(op: tt.ReduceOp) -> ScratchSteps:
    if why_triton_refuses(op):
        return BROADCAST
    layout = _layout(op, op.operands[0])
    return reduction_traffic(layout, op.axis.value.data, _widths(op), target_of(op))


def _scan_steps(op: tt.ScanOp) -> ScratchSteps:
    return scan_traffic(_layout(op, op.operands[0]), op.axis.value.data, _widths(op))


def _gather_steps(op: tt.GatherOp) -> ScratchSteps:
    source, indices = _moved_layout(op, op.src), _moved_layout(op, op.indices)
    return gather_traffic(source, indices, element_bits(op.src.type))


def _histogram_steps(op: tt.HistogramOp) -> ScratchSteps:
    return histogram_traffic(_moved_layout(op, op.result), target_of(op))


class _ScratchUse(NamedTuple):
    size_bytes: Callable[[Any], int]
    contents: str
    steps: Callable[[Any], ScratchSteps] = lambda _: BROADCAST


_SCRATCH_USES: dict[ScratchRule, _ScratchUse] = {
    "conversion": _ScratchUse(
        _conversion_bytes, "the whole tensor, on its way to the new layout", _conversion_steps
    ),
    "reduction": _ScratchUse(
        _reduction_bytes, "the partial results of the warps that share the axis", _reduction_steps
    ),
    "scan": _ScratchUse(_scan_bytes, "the total of each warp's run along the axis", _scan_steps),
    "gather": _ScratchUse(
        _gather_bytes, "the whole source tensor, where any lane can index it", _gather_steps
    ),
    "histogram": _ScratchUse(
        _histogram_bytes, "the bin counters that all warps add to", _histogram_steps
    ),
    "poll": _ScratchUse(_poll_bytes, "whether the poll succeeded, for the lanes that waited"),
    "atomic": _ScratchUse(
        _atomic_bytes, "the atomic's result, for the other warps that hold copies of it"
    ),
}


def capture_bytes(specialize: ttg.WarpSpecializeOp) -> int:
    """Return the bytes through which a `warp_specialize` passes its captures, without padding."""
    captures = specialize.partitions.operands
    return sum(_stored_bytes(specialize, value.type) for value in captures)


def worker_warps(specialize: ttg.WarpSpecializeOp) -> int:
    """Return the number of warps in all the worker partitions of a `warp_specialize`."""
    return sum(specialize.partitionNumWarps.get_values())


def _stored_bytes(specialize: Operation, type: Attribute) -> int:
    match type:
        case MemDescType():
            return _POINTER_BYTES + _DWORD_BYTES * len(type.shape)
        case TensorDescType():
            is_high_rank = len(type.shape) > 2
            return _DWORD_BYTES * (
                _HIGH_RANK_DESCRIPTOR_DWORDS if is_high_rank else _DESCRIPTOR_DWORDS
            )
        case PointerType():
            return _POINTER_BYTES
        case FixedBitwidthType():
            return (type.bitwidth + 7) // 8
        case _:
            raise error_at(
                specialize,
                f"a worker partition cannot capture a value of type {type}",
                code="bad-capture",
                fix="capture scalars, pointers and descriptors; pass a tensor in a buffer",
            )
