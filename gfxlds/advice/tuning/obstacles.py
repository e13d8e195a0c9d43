"""Explains why some accesses are still slow after tuning, and what the author can do about it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.dot_classes import DotClass
from gfxlds.advice.tuning.names import mention
from gfxlds.advice.tuning.records import Obstacle
from gfxlds.advice.tuning.search_space import Choice, SearchSpace, TensorTransfer
from gfxlds.advice.tuning.versions import Version
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.scratch import scratch_rule
from gfxlds.dialects import ttg
from gfxlds.dialects.common import num_warps, position_of, source_of
from gfxlds.report.findings import weighted_loss
from gfxlds.report.records import AccessRow

_NOTABLE_SHARE = 0.02
"""The threshold for reporting a slow access that is outside the hot loop.

Its cycles above the ideal must exceed this fraction of the kernel's LDS cycles, with both weighted
by trip counts.
"""


class _Cause(NamedTuple):
    code: str
    reason: str
    in_gluon: str | None = None
    in_jit: str | None = None


def obstacles(
    space: SearchSpace,
    result: Version,
    limit: str,
    passed_over: Sequence[Version],
    choices: Collection[Choice],
) -> list[Obstacle]:
    """Return the reasons why accesses are slower than ideal, the most expensive first.

    `limit` describes the LDS size limit in words, and `choices` holds the buffers and dots that the
    tuner was allowed to change. `passed_over` holds faster versions of the kernel that were
    rejected for their regressions. If one of them speeds up an access, that rejection is given as
    the reason.
    """
    rows, hot = result.rows, result.report.hot_loop
    notable = _NOTABLE_SHARE * result.report.weighted_cycles
    transfers = {
        transfer.op: (buffers, transfer)
        for buffers, of_class in space.transfers.items()
        for transfer in of_class
    }
    losses: dict[tuple[_Cause, object], dict[Operation, int]] = defaultdict(dict)
    for op, row in rows.items():
        loss = weighted_loss(row)
        is_hot = hot is not None and row.loop_line == hot.line
        if loss <= (0 if is_hot else notable):
            continue
        if any(
            op in r.rows and r.rows[op].weighted_cycles < row.weighted_cycles for r in passed_over
        ):
            losses[_PASSED_OVER, None][op] = loss
        elif op in transfers and transfers[op][0] not in choices and space.is_gluon:
            losses[_NOT_CHOSEN, (row.name, row.source_file, row.source_line)][op] = loss
        else:
            causes = (
                _causes(space, result, *transfers[op], limit)
                if op in transfers
                else _causes_without_buffer(op)
            )
            for cause in causes:
                losses[cause, (row.name, row.source_file, row.source_line)][op] = loss
    ranked = sorted(losses.items(), key=lambda item: -sum(item[1].values()))
    return [_obstacle(space, cause, list(ops)) for (cause, _), ops in ranked]


def nothing_to_gain(space: SearchSpace, result: Version) -> Obstacle:
    """Return the reason why a kernel that has no slow access is left unchanged."""
    ops = list(result.rows)
    if any(row.cycles for row in result.rows.values()):
        cause = _Cause("at-the-limit", "The accesses already keep LDS as busy as it can be.")
    elif ops or result.report.lds_bytes:
        cause = _Cause(
            "nothing-priced",
            "LDS serves only ops whose traffic has no price, such as TDM copies.",
        )
    else:
        cause = _Cause("no-lds", "The kernel does not use LDS.")
    return _obstacle(space, cause, ops or [space.kernel.module])


def _obstacle(space: SearchSpace, cause: _Cause, ops: list[Operation]) -> Obstacle:
    source = source_of(ops[0])
    return Obstacle(
        code=cause.code,
        lines=tuple(sorted({position_of(op).line for op in ops})),
        name=source.variable,
        source_file=source.file,
        source_line=source.line,
        reason=cause.reason,
        advice=cause.in_gluon if space.is_gluon else cause.in_jit,
    )


def _causes(
    space: SearchSpace, result: Version, buffers: BufferClass, transfer: TensorTransfer, limit: str
) -> Iterator[_Cause]:
    row = result.rows[transfer.op]
    is_shared = any(slot.partition_conflict for slot in row.slots)
    if is_shared and not any(result.trial.tensors.layout(transfer.tensor).columns("warp")[:1]):
        yield _same_bytes(space.dot_class_of(transfer.tensor))
    elif is_shared and not buffers.why_fixed:
        yield _same_partition(space, buffers, limit)
    if buffers.why_fixed:
        yield _Cause("layout-fixed", f"The buffer's layout must stay: {buffers.why_fixed}.")
    elif row.bank_conflict:
        yield _bank_conflict(space, buffers, limit)
    elif _is_narrow(row, transfer):
        yield _NARROW


def _causes_without_buffer(op: Operation) -> Iterator[_Cause]:
    """Yield the reason why an op is slow, when it accesses no buffer that can be tuned.

    Such an op uses scratch, or a buffer that no `local_alloc` here makes. Nothing is yielded for an
    mbarrier op.
    """
    if isinstance(op, ttg.ConvertLayoutOp):
        yield _SCRATCH
    elif scratch_rule(type(op)):
        yield _COLLECTIVE
    elif not isinstance(op, copies.BarrierOp):
        yield _Cause("layout-fixed", "The buffer's layout must stay: no local_alloc here makes it.")


def _is_narrow(row: AccessRow, transfer: TensorTransfer) -> bool:
    """Return whether an access is slower than ideal even without partition conflicts.

    That is so if its bank cycles, spread over all the LDS ports that its warps can use, exceed its
    ideal cycles.
    """
    return (row.bank_cycles or 0) > min(num_warps(transfer.op), transfer.event.target.ports) * (
        row.ideal_cycles or 0
    )


def _same_bytes(dots: DotClass | None) -> _Cause:
    fact = "Both SIMD pairs want the same bytes, so no placement can separate them."
    if dots is None:
        return _Cause(
            "same-bytes",
            f"{fact} Warps 0 and 1 hold copies of this tensor.",
            "give the tensor a layout whose first warp basis is not zero",
            "use a smaller num_warps, so that warps hold no copies",
        )
    if dots.why_fixed:
        return _Cause("cta-layout-fixed", f"{fact} The ctaLayout must stay: {dots.why_fixed}.")
    if refuser := dots.refuses_swizzle:
        return _Cause(
            "swizzle-refused",
            f"{fact} Only swizzled warp bases separate them on both operands of a dot, and "
            f"{refuser} refuses those.",
            "give each warp more rows, so that fewer warps read each byte",
            "use a smaller num_warps, so that fewer warps read each byte",
        )
    return _Cause(
        "same-bytes",
        f"{fact} No ctaLayout that separates them here is faster overall: the result has too few "
        "tiles to swizzle, or the buffer cannot be partitioned to match.",
        "give each warp more tiles of the result, if registers allow",
        "use a smaller num_warps, if registers allow",
    )


def _same_partition(space: SearchSpace, buffers: BufferClass, limit: str) -> _Cause:
    fact = "The SIMD pairs read different bytes, but in the same partition."
    if not space.target.triton.has_partitioned_layouts:
        advice = "use a newer Triton"
        reason = f"{fact} {space.target.triton} has no partitioned layouts."
        return _Cause("partitions-refused", reason, advice, advice)
    if copy := buffers.reshaping_copy:
        advice = "give the descriptor the buffer's rank: add the batch's offset to its base pointer"
        return _Cause(
            "partitions-refused",
            f"{fact} Triton cannot partition the buffer, because the descriptor of {mention(copy)} "
            "has another shape.",
            advice,
            advice,
        )
    if blocker := buffers.refuses_partitions:
        # No advice: TDM would separate them, but can bring a bank conflict, which costs more.
        return _Cause(
            "partitions-refused",
            f"{fact} The buffer cannot be partitioned, because {mention(blocker)} refuses that.",
        )
    is_hinted = any(member.copy.warp_hint for _, member in buffers.tdm)
    if is_hinted or (buffers.tdm and (space.has_tdm_barriers or space.counts_tdm_instructions)):
        return _Cause(
            "tdm-split-fixed",
            f"{fact} The partitioning that separates them would split the TDM load differently, "
            "and a warp hint, an mbarrier or a wait's count depends on the present split.",
            "let the reader's first warp basis make a larger step, so that fewer pieces will do",
        )
    return _Cause(
        "same-partition",
        f"{fact} No partitioning that separates them is faster overall within {limit}: either "
        "there is no room, or the buffer's other accesses split it among the warps differently.",
        "use layouts in which warp 1 starts at the same element in every access of the buffer",
    )


def _bank_conflict(space: SearchSpace, buffers: BufferClass, limit: str) -> _Cause:
    if buffers.has_host_descriptor and not space.is_gluon:
        return _Cause(
            "host-padding",
            "A bank conflict remains. The launcher encodes the padding of a descriptor that it "
            "passes, so an override cannot change it.",
            None,
            "make the descriptor inside the kernel, with tl.make_tensor_descriptor",
        )
    if op := buffers.fixes_order:
        return _Cause(
            "order-fixed",
            f"A bank conflict remains. Since {mention(op)} depends on the order of the bytes, "
            "only padding can change, and none suits all these lanes.",
            "give the other reading of the bytes a buffer of its own",
        )
    if space.direct_loads[buffers]:
        return _Cause(
            "direct-load",
            "A bank conflict remains. Direct-to-LDS loads allow only a plain swizzle, or pads "
            "between their stretches, with the rows and the pointers permuted to match.",
            "compute the load's pointers from ranges that nothing else uses, so that they can move",
        )
    if buffers.tdm:
        return _Cause(
            "tdm-padding",
            "A bank conflict remains. TDM takes no swizzle and only one pad rule, and none "
            f"within {limit} suits all these lanes.",
            "fill the buffer with async_copy, which can swizzle, or try another k_width",
            "load through pointers rather than a descriptor",
        )
    return _Cause(
        "bank-conflict",
        "A bank conflict remains: the buffer's accesses and slices want different swizzles.",
        "make the lanes of its writers and readers run along the same dimension",
    )


_SCRATCH = _Cause(
    "scratch",
    "Triton lays out a conversion's scratch itself.",
    "go through a buffer of your own, with store() and load(), which can be tuned",
    "avoid the change of layout: keep the innermost dimension the same in loads and stores",
)

_COLLECTIVE = _Cause(
    "scratch",
    "Triton lays out the scratch of a reduction, scan or gather itself.",
    "lay the warps across the axis, so that the op stays within each warp",
    "use a smaller num_warps, so that more of the op stays within each warp",
)
_PASSED_OVER = _Cause("too-dear", "Faster layouts exist, but each causes a regression.")
_NOT_CHOSEN = _Cause("layout-fixed", "This buffer was not among those that could change.")
_NARROW = _Cause(
    "narrow",
    "Each lane moves too few bytes at a time. A wider run would slow the buffer's other accesses, "
    "or its writer fixes the order, and no transposed load fits.",
    "give each lane 16 bytes along the dimension that the buffer's other accesses run along",
    "keep the same dimension contiguous in what is loaded and in what is stored",
)
