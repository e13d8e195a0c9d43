"""Words the `lds-overflow` error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gfxlds.allocation import Buffer, live_peak, lower_bound_bytes
from gfxlds.analysis.findings.overflow.fixes import Variant, Variants, new_size
from gfxlds.analysis.findings.overflow.tiles import Axis, shape_of
from gfxlds.analysis.ir.call_graph import function_name
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import buffer_text
from gfxlds.analysis.triton.frames.buffers import OwnedBuffer
from gfxlds.analysis.triton.frames.placement import PlacedFrame
from gfxlds.dialects.common import position_of, source_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted, shape_text
from gfxlds.support.structs import replace

_MAX_BUFFERS_LISTED = 20


def overflow_errors(kernel: LdsKernel, frames: Sequence[PlacedFrame]) -> Iterator[Diagnostic]:
    """Yield an error for each kernel function that needs more LDS than a workgroup can have."""
    callees = {owned.callee for placed in frames for owned in placed.frame.buffers}
    for placed in frames:
        if placed.size_bytes > kernel.target.lds_bytes and placed.frame.function not in callees:
            yield _overflow_error(kernel, placed)


def _overflow_error(kernel: LdsKernel, placed: PlacedFrame) -> Diagnostic:
    frame, problem, limit = placed.frame, placed.problem, kernel.target.lds_bytes
    peak = live_peak(problem)
    live = [(frame.buffers[index], problem.buffers[index]) for index in peak.buffers]
    live.sort(key=lambda pair: -pair[1].size_bytes * pair[1].siblings)
    notes = [f"at the peak, {peak.size_bytes} B are live:"]
    notes += [_describe(*pair) for pair in live[:_MAX_BUFFERS_LISTED]]
    if len(live) > _MAX_BUFFERS_LISTED:
        notes.append(f"and {len(live) - _MAX_BUFFERS_LISTED} smaller buffers")
    variants = Variants(kernel)
    fixes = list(_fixes(variants))
    if peak.size_bytes > limit:
        general = (
            f"free at least {peak.size_bytes - limit} B at the peak: use smaller tiles, "
            "or finish with one buffer before allocating the next"
        )
        fixes = fixes or [general]
    elif lower_bound_bytes(problem) > limit:
        fixes.append("each partition of a buffer needs a 64 KiB partition to itself: use fewer")
    elif not (fixes and variants.is_jit):
        fixes.append(
            "the live bytes would fit, and the rest is lost between buffers: allocate related "
            "buffers as one, or use fewer partitions; optimize mode shows what a tighter "
            "placement takes"
        )
    message = (
        f"@{function_name(frame.function)} needs {placed.size_bytes} B of LDS, "
        f"{placed.size_bytes - limit} B more than the {limit} B that a workgroup can have"
    )
    first, *others = fixes
    fix = ". ".join([first, *(other[0].upper() + other[1:] for other in others)])
    return Diagnostic("error", "lds-overflow", message, position_of(live[0][0].op), fix, (*notes,))


def _describe(owned: OwnedBuffer, buffer: Buffer) -> str:
    size = f"{buffer.size_bytes} B"
    if buffer.siblings > 1:
        size = f"{buffer.siblings} x {size}"
    variable = source_of(owned.op).variable
    return f"{size}: {buffer.name}" + (f" ({variable})" if variable else "")


def _fixes(variants: Variants) -> Iterator[str]:
    """Yield a sentence for each way in which the kernel would fit, the simplest first."""
    depth = variants.depth
    shallower = variants.deepest(Variant(depth - 1))
    if shallower:
        yield f"{_depth_text(variants, shallower.depth)} fits, {_in_bytes(variants, shallower)}"

    if any(ring.filled_by is Mechanism.ASYNC for ring in variants.rings.values()):
        through_registers = Variant(depth, has_async_copies=False)
        if variants.fits(through_registers):
            yield (
                f"async copies take one more slot for each tile: with TRITON_HIP_USE_ASYNC_COPY=0, "
                f"{_depth_text(variants, depth)} fits, {_in_bytes(variants, through_registers)}"
            )
            return
    if shallower and shallower.depth > 1:
        return

    # One stage prefetches nothing, so smaller tiles are worth naming even if it fits.
    smaller = variants.with_smaller_tiles(min(depth, 2))
    if shallower:
        if smaller:
            yield f"to keep prefetching, {_tiles_text(variants, smaller)}"
        return
    unit = "stages" if variants.is_jit else "slots"
    least = variants.with_smaller_tiles(1)
    if least is None:
        return
    largest = variants.holder_of(least.halved[0])
    shape = shape_text(shape_of(largest.op.results[0]))
    cause = f"the {shape} tile of {buffer_text(largest.op)} must shrink"
    yield f"fewer {unit} will not help: {cause}" if variants.is_jit or depth > 1 else cause
    yield _tiles_text(variants, variants.deepest(replace(least, depth=depth)) or least)


def _depth_text(variants: Variants, depth: int) -> str:
    if not variants.is_jit:
        return f"a ring of {counted(depth, 'slot')} in place of {variants.depth}"
    # The option cannot have made these rings, so the loop has a `num_stages` of its own.
    is_own = variants.settings.num_stages not in (None, variants.depth)
    return f"tl.range(..., num_stages={depth})" if is_own else f"num_stages={depth}"


def _in_bytes(variants: Variants, variant: Variant) -> str:
    about = "" if variants.is_exact(variant) else "about "
    return f"in {about}{variants.lds_bytes(variant):,} B"


def _tiles_text(variants: Variants, variant: Variant) -> str:
    axes = {id(axis): axis for axis in variant.halved}.values()
    changes = " and ".join(dict.fromkeys(_size_text(variants, axis, variant) for axis in axes))
    if variant.depth < variants.depth or (variants.is_jit and variants.depth > 1):
        changes += f" with {_depth_text(variants, variant.depth)}"
    return f"use {changes}, which fits {_in_bytes(variants, variant)}"


def _size_text(variants: Variants, axis: Axis, variant: Variant) -> str:
    size = new_size(axis, variant)
    if axis.name:
        return f"{axis.name}={size}"
    holder = variants.holder_of(axis).op
    dim = axis.dimensions[holder.results[0]][0]
    noun = {-1: "columns", -2: "rows"}.get(dim, "batches")
    noun = noun if len(shape_of(holder.results[0])) > 1 else "elements"
    return f"{size} {noun} in place of {axis.size} for {buffer_text(holder)}"
