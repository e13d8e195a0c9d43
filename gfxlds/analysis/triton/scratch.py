"""Which ops borrow LDS while they run, how much, and what for.

Calls and warp_specialize take LDS too, but by rules that need more than the op: see `frames`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds import scratch
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import error_at, num_ctas, num_warps, target_of, tensor_layout
from gfxlds.dialects.effects import ScratchRule, effects_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import element_bits
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.registers import Blocked
from gfxlds.scratch import (
    BROADCAST,
    ScratchSteps,
    conversion_traffic,
    gather_traffic,
    histogram_traffic,
    reduction_traffic,
    scan_traffic,
)


def scratch_bytes(op: Operation) -> int:
    """The scratch that Triton 3.9.0 gives an op: 0 for most."""
    rule = scratch_rule(type(op))
    return _USERS[rule].size_bytes(op) if rule else 0


@cache
def scratch_rule(kind: type[Operation]) -> ScratchRule | None:
    return next((effect.rule for effect in effects_of(kind) if effect.rule), None)


def scratch_steps(op: Operation) -> ScratchSteps:
    """What an op does with its scratch; nothing if it has none."""
    rule = scratch_rule(type(op))
    return _USERS[rule].steps(op) if rule and scratch_bytes(op) else ()


def scratch_reason(op: Operation) -> str | None:
    """What an op's scratch holds, in a phrase; None if it has none."""
    if not (rule := scratch_rule(type(op))) or not scratch_bytes(op):
        return None
    if isinstance(op, ttg.ConvertLayoutOp):
        staging = conversion_of(op).staging
        if staging and staging.rounds > 1:
            return f"1/{staging.rounds} of the tensor at a time, on its way to the new layout"
    return _USERS[rule].contents


def why_triton_refuses(op: tt.ReduceOp | tt.ScanOp) -> str | None:
    """What keeps Triton 3.9.0 from compiling a reduction or a scan, if anything does."""
    layout, axis = _layout(op, op.operands[0]), op.axis.value.data
    if isinstance(op, tt.ScanOp) and not _is_blocked(op.operands[0]):
        return "its encoding is not blocked"
    if any(basis[axis] for basis in layout.bases("block")):
        return "its axis is split over workgroups"
    if any(column.bit_count() > 1 for column in layout.columns("warp")):
        return "its encoding has a swizzled warp basis"
    return None


def conversion_of(op: Operation) -> scratch.Conversion:
    """How a convert_layout moves its data."""
    source, result = op.operands[0], op.results[0]
    question = (_layout(op, source), _layout(op, result), element_bits(source.type))
    is_forced = "force_warp_shuffle" in op.properties
    try:
        return scratch.plan_conversion(*question, target_of(op), is_forced)
    except LayoutError as error:
        fix = "drop force_warp_shuffle, so that it goes through LDS" if is_forced else None
        raise error_at(op, str(error), fix=fix) from None


def _layout(op: Operation, tensor: SSAValue) -> LinearLayout:
    try:
        return tensor_layout(tensor.type)
    except LayoutError as error:
        raise error_at(op, f"cannot size the scratch of {op.name}: {error}") from None


def _is_blocked(tensor: SSAValue) -> bool:
    encoding = tensor.type.encoding if isinstance(tensor.type, TensorType) else None
    return isinstance(encoding, RegisterEncodingAttr) and isinstance(encoding.data, Blocked)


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
    """Within a warp, a shuffle spreads the result."""
    return _result_bytes(op, through_lds=("warp", "block"))


def _poll_bytes(op: tt.AtomicPollOp) -> int:
    """Without a timeout the result is always true, so there is nothing to spread."""
    return 0 if op.timeout is None else _result_bytes(op, through_lds=("lane", "warp", "block"))


def _result_bytes(op: Operation, through_lds: tuple[str, ...]) -> int:
    result = op.results[0]
    if result.first_use is None:
        return 0
    if isinstance(result.type, TensorType):
        layout = _layout(op, result)
    else:  # Everyone holds a copy of a scalar.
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
    source, indices = _layout(op, op.src), _layout(op, op.indices)
    return gather_traffic(source, indices, element_bits(op.src.type))


def _histogram_steps(op: tt.HistogramOp) -> ScratchSteps:
    return histogram_traffic(_layout(op, op.result))


class _User(NamedTuple):
    size_bytes: Callable[[Any], int]
    contents: str
    steps: Callable[[Any], ScratchSteps] = lambda _: BROADCAST


_USERS: dict[ScratchRule, _User] = {
    "conversion": _User(
        _conversion_bytes, "the whole tensor, on its way to the new layout", _conversion_steps
    ),
    "reduction": _User(
        _reduction_bytes, "the partial results of the warps that share the axis", _reduction_steps
    ),
    "scan": _User(_scan_bytes, "the total of each warp's run along the axis", _scan_steps),
    "gather": _User(
        _gather_bytes, "the whole source tensor, where any lane can index it", _gather_steps
    ),
    "histogram": _User(
        _histogram_bytes, "the bin counters that all warps add to", _histogram_steps
    ),
    "poll": _User(_poll_bytes, "whether the poll succeeded, for the lanes that waited"),
    "atomic": _User(
        _atomic_bytes, "the atomic's result, for the other warps that hold copies of it"
    ),
}
