"""Checks for the TDM copies that Triton refuses, crashes on, or miscompiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import lt

from gfxlds.layout import gf2, tiling
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import (
    Padded,
    Partitioned,
    SharedEncoding,
    SharedLinear,
    Swizzled,
    shared_layout,
)
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.transfer import Finding, first_error
from gfxlds.transfer.tdm import (
    INTERVAL_BYTES,
    MAX_EXTENT,
    MAX_RANK,
    PAD_BYTES,
    PADDED_ROW_BYTES,
    RowIndices,
    TdmCopy,
    TdmPlan,
    split_as_triton,
    tile_row_bytes,
)

_DWORD_BYTES = 4
_MAX_HINTED_WARPS = 16
_FUSED_MEMBERS = range(2, 4 + 1)
_SWIZZLE_FIX = "use a padded layout, or a swizzled one with max_phase=1"


def tdm_problems(copy: TdmCopy, may_be_offset: bool = True) -> list[Finding]:
    """Return the errors and warnings about a TDM copy.

    Pass `may_be_offset=False` for a subslice that is known to start at its buffer's first element.
    """
    problems = [
        *_block_problems(copy),
        *_encoding_problems(copy),
        *_padding_problems(copy),
        *_hint_problems(copy),
        *_cluster_problems(copy),
    ]
    if copy.rows:
        problems += _row_index_problems(copy, copy.rows)
    if not first_error(problems):
        problems += _order_problems(copy, may_be_offset)
    return problems


def descriptor_problems(described: SharedEncoding | None, copy: TdmCopy) -> Iterator[Finding]:
    """Yield an error if the layout in a descriptor's type does not match the buffer's.

    Triton generates the copy from the descriptor's layout, `described`.
    """
    actual = copy.memdesc.encoding
    if isinstance(described, Padded) and isinstance(actual, Padded):
        agree = described.padding == actual.padding
    elif isinstance(described, Swizzled) and described.rank > actual.rank:
        agree = isinstance(actual, Swizzled) and _drops_unit_dimensions(described, copy)
    else:
        agree = described == actual or (described is None and copy.kind != "load")
    if not agree:
        yield Finding(
            "tdm-layout-mismatch",
            f"the descriptor's layout is {described or 'missing'}, but the buffer's is {actual}",
            "make the descriptor and allocate the buffer with one layout and shape; "
            "the buffer may leave out leading dimensions of 1, unless it is partitioned",
        )
    elif (
        isinstance(described, Padded)
        and not copy.rows
        and any(map(lt, described.shape, copy.block_shape))
    ):
        yield Finding(
            "tdm-layout-mismatch",
            f"Triton aborts on this descriptor: its layout is for a {list(described.shape)} "
            f"tile, but its block is {list(copy.block_shape)}",
            "give the layout the block's shape",
        )


def _drops_unit_dimensions(described: Swizzled, copy: TdmCopy) -> bool:
    """Return whether a buffer's layout matches its TDM descriptor's, apart from rank.

    The buffer may only omit leading dimensions of size 1.
    """
    dropped = described.rank - copy.memdesc.encoding.rank
    same_bases = shared_layout(described, copy.block_shape).ins == copy.memdesc.layout.ins
    return same_bases and copy.block_shape[dropped:] == copy.memdesc.tile_shape


def fusion_problems(copies: Sequence[TdmCopy]) -> Iterator[Finding]:
    """Yield the reasons that these copies cannot be fused into one TDM load."""
    hints = [copy.warp_hint or 0 for copy in copies]
    if len(copies) not in _FUSED_MEMBERS:
        yield Finding("tdm-fusion", f"a fused load takes 2 to 4 copies, not {len(copies)}")
    if len({len(copy.block_shape) for copy in copies}) > 1:
        fix = "issue the copies separately"
        yield Finding("tdm-fusion", "the descriptors of a fused load must have one rank", fix)
    if sum(hints) != gf2.support(hints):
        fix = "make the hints disjoint"
        yield Finding("tdm-fusion", "a warp is named in the hints of two fused copies", fix)


def plan_problems(plan: TdmPlan, signals_barrier: bool, target: Target) -> Iterator[Finding]:
    """Yield warnings and remarks about a TDM plan that is legal but may be unintended."""
    copy = plan.copy
    active = len(plan.active_warps)
    yield from plan.multicast.problems()
    if signals_barrier and active < copy.warps and copy.warp_hint is None:
        yield Finding(
            "tdm-idle-warps",
            f"only {active} of the {copy.warps} warps move a tile, and only they arrive at the "
            "mbarrier",
            f"initialise it for {active} arrivals from this copy",
            "warning",
        )
    whole_bytes = plan.workgroup_shape[-1] * copy.memdesc.element_bytes
    is_cut = isinstance(copy.memdesc.encoding, Partitioned) and plan.row_bytes < whole_bytes
    if is_cut and plan.cache_line_use(target) < 1:
        yield Finding(
            "tdm-narrow-rows",
            f"the buffer's pieces cut TDM's rows to {plan.row_bytes} bytes, which is "
            f"{plan.cache_line_use(target):.0%} of a {target.cache_line_bytes}-byte cache line",
            "use fewer, wider pieces, with a coarser ctaLayout to match",
            "remark",
        )


def _block_problems(copy: TdmCopy) -> Iterator[Finding]:
    shape = copy.block_shape
    if len(shape) > MAX_RANK:
        message = f"TDM moves at most {MAX_RANK} dimensions, but the block has {len(shape)}"
        yield Finding("tdm-block-shape", message, "merge dimensions that are contiguous")
    if max(shape) > MAX_EXTENT:
        message = f"a TDM block is at most {MAX_EXTENT} long, but this one is {list(shape)}"
        yield Finding("tdm-block-shape", message, "give the descriptor one more dimension")
    if not copy.is_load and len(shape) != len(copy.memdesc.shape):
        message = "Triton aborts on a TDM store whose descriptor and buffer differ in rank"
        yield Finding("tdm-block-shape", message, f"reshape the buffer to {list(shape)}")
    elif copy.kind == "store" and shape != copy.memdesc.shape:
        message = (
            f"Triton stores a block of the buffer's shape, {list(copy.memdesc.shape)}, "
            f"though the descriptor's is {list(shape)}"
        )
        yield Finding("tdm-block-shape", message, "give the descriptor and the buffer one shape")


def _encoding_problems(copy: TdmCopy) -> Iterator[Finding]:
    encoding = piece = copy.memdesc.encoding
    if isinstance(encoding, Partitioned):
        piece = encoding.piece
        if copy.kind != "load":
            yield Finding(
                "tdm-partitioned",
                f"a TDM {copy.kind} cannot use a partitioned buffer: only plain TDM loads can",
                "give this buffer the layout of its pieces, with no partitions",
            )
        elif copy.memdesc.shape[encoding.dim - encoding.rank] < encoding.pieces:
            yield Finding(
                "tdm-partitioned",
                f"Triton cuts this subslice into {encoding.pieces} pieces of its own, and it is "
                "too short for that",
                "load the whole buffer",
            )
        elif copy.warps < encoding.partitions:
            yield Finding(
                "tdm-partitioned",
                f"Triton needs a warp for each of the {encoding.partitions} partitions, "
                f"but this load has only {copy.warps}",
                "issue it from more warps",
            )
        elif copy.memdesc.layout_shape != copy.memdesc.tile_shape and not _is_one_dense_instruction(
            copy
        ):
            shape = encoding.piece_shape(copy.memdesc.tile_shape)
            yield Finding(
                "tdm-partitioned",
                "partitionLayout is larger than one piece, so Triton's TDM load misses the pieces",
                f"give partitionLayout the shape {list(shape)}",
            )
    if isinstance(piece, SharedLinear) or (isinstance(piece, Swizzled) and piece.rotating):
        kind = "shared_linear" if isinstance(piece, SharedLinear) else "amd_rotating_shared"
        yield Finding("tdm-swizzle", f"Triton takes no {kind} layout for TDM", _SWIZZLE_FIX)
    elif isinstance(piece, Swizzled) and piece.max_phase > 1:
        message = (
            f"TDM cannot apply an XOR swizzle, but the layout has maxPhase = {piece.max_phase}"
        )
        yield Finding("tdm-swizzle", message, _SWIZZLE_FIX)


def _padding_problems(copy: TdmCopy) -> Iterator[Finding]:
    padding = copy.memdesc.padding
    if len(padding) > 1:
        message = f"TDM has one pad rule, but the layout has {len(padding)}"
        yield Finding("tdm-two-pads", message, "keep one interval:+pad pair")
    if len(padding) != 1:
        return
    ((interval, pad),) = padding
    yield from _pad_range_problems(copy, interval, pad)
    encoding = copy.memdesc.encoding
    row = max(copy.block_shape[-1] // tiling.extents(encoding.cga, encoding.rank)[-1], 1)
    if (interval != row and not copy.is_load) or (interval > row and copy.kind == "gather"):
        yield Finding(
            "tdm-pad-row",
            f"a TDM {copy.kind} needs a pad {'in' if copy.is_load else 'only at the end of'} each "
            f"row, but rows have {row} elements and the pad interval is {interval}",
            f"set the interval to {row}",
        )


def _pad_range_problems(copy: TdmCopy, interval: int, pad: int) -> Iterator[Finding]:
    """Yield findings for padding that a TDM descriptor cannot encode.

    A finding is a warning rather than an error if Triton still compiles the copy and each warp's
    tile ends before the first pad.
    """
    size = copy.memdesc.element_bytes
    interval_bytes, pad_bytes = interval * size, pad * size
    reaches_pad = copy.is_load and 1 << len(split_as_triton(copy).tile) > interval
    # Triton's verifier checks the padding of these copies only.
    is_verified = copy.kind == "load" and isinstance(copy.memdesc.encoding, Padded)
    if interval_bytes not in INTERVAL_BYTES:
        problem = _out_of_range("tdm-pad-interval", "pad interval", interval, INTERVAL_BYTES, size)
        is_long = interval_bytes > INTERVAL_BYTES[-1]
        aborts = pad_bytes >= _DWORD_BYTES if is_long else interval_bytes < _DWORD_BYTES
        if aborts or reaches_pad or (is_verified and not is_long):
            yield problem
        elif copy.is_load:
            yield replace(problem, severity="warning")
    row_bytes = tile_row_bytes(copy, split_as_triton(copy).tile)
    if copy.is_load and row_bytes % PADDED_ROW_BYTES:
        yield Finding(
            "tdm-pad-row",
            f"TDM pads only rows that are a multiple of {PADDED_ROW_BYTES} bytes, but each warp "
            f"moves rows of {row_bytes}",
            "merge the block's last two dimensions, make the last one longer, or drop the padding",
            "error" if reaches_pad else "warning",
        )
    if copy.is_load and pad_bytes not in PAD_BYTES:
        problem = _out_of_range("tdm-pad-amount", "pad", pad, PAD_BYTES, size)
        is_refused = is_verified and pad_bytes < PAD_BYTES[0]
        yield problem if reaches_pad or is_refused else replace(problem, severity="warning")


def _out_of_range(code: str, what: str, elements: int, legal: range, size: int) -> Finding:
    low, high = legal[0], legal[-1]
    message = f"TDM's {what} is from {low} to {high} bytes, but this one is {elements * size}"
    if legal is PAD_BYTES and elements * size > high:
        message += f", which Triton silently encodes as {high}"
    nearest = min(max(elements * size, low), high) // size
    return Finding(code, message, f"set the {what} to {nearest} elements")


def _hint_problems(copy: TdmCopy) -> Iterator[Finding]:
    hint = copy.warp_hint
    if hint is None:
        return
    chosen = [warp for warp in range(copy.warps) if hint >> warp & 1]
    varying = gf2.support(warp ^ chosen[0] for warp in chosen)
    encoding = copy.memdesc.encoding
    if copy.warps > _MAX_HINTED_WARPS:
        cause = f"cannot be used with more than {_MAX_HINTED_WARPS} warps"
        fix = "drop the hint"
    elif not chosen or hint >> copy.warps:
        cause = f"must name some of the {copy.warps} warps, and no others"
        fix = None
    elif len(chosen) != 1 << varying.bit_count():
        cause = "must name all the warps whose ids agree in some bits"
        fix = "use a regular pattern, such as 0b0011, 0b1100 or 0b0101"
    elif isinstance(encoding, Partitioned) and len(chosen) < encoding.pieces:
        cause = f"must name a warp for each of the buffer's {encoding.pieces} pieces"
        fix = "name more warps, or drop the hint"
    elif len(chosen) > (busy := copy.warps >> split_as_triton(copy).idle_bits.bit_count()):
        cause = f"names {len(chosen)} warps, but the block splits over only {busy}"
        fix = f"name {busy} warps"
    else:
        return
    yield Finding("tdm-warp-hint", f"warp_used_hint = {hint:#b} {cause}", fix)


def _cluster_problems(copy: TdmCopy) -> Iterator[Finding]:
    if copy.kind == "scatter" and copy.workgroup_starts:
        message = "Triton cannot compile a TDM scatter in a cluster"
        yield Finding("tdm-cluster", message, "set num_ctas=1, or store from registers")
    encoding = copy.memdesc.encoding
    if isinstance(encoding, Partitioned) and any(basis[encoding.dim] for basis in encoding.cga):
        yield Finding(
            "tdm-cluster",
            f"both the cluster and the partitions split dimension {encoding.dim}, "
            "which Triton cannot compile under TDM",
            "split one of them along another dimension",
        )


def _row_index_problems(copy: TdmCopy, rows: RowIndices) -> Iterator[Finding]:
    if any(rows.layout.columns("lane")):
        yield Finding(
            "tdm-row-indices",
            "a warp's lanes hold different row indices, but TDM reads one set for the warp",
            "give the indices a slice layout whose lanes all lie along the sliced dimension",
        )
    held = tuple(start // copy.block_shape[-1] for start in copy.workgroup_starts)
    if rows.layout.columns("block") != held:
        yield Finding(
            "tdm-row-indices",
            "the workgroups split the row indices and the buffer's rows differently",
            "give both layouts the same cga_layout along the rows",
        )


def _order_problems(copy: TdmCopy, may_be_offset: bool) -> Iterator[Finding]:
    """Yield a finding if the buffer's layout does not store each warp's tile contiguously.

    Triton's TDM code puts each tile at consecutive LDS offsets, whatever the layout says.
    """
    memdesc, encoding = copy.memdesc, copy.memdesc.encoding
    whole = copy
    if memdesc.is_subslice:
        whole = TdmCopy("load", MemDesc(memdesc.tile_shape, memdesc.element_bits, encoding), 1)
    share = tiling.shape_per_cta(memdesc.tile_shape, encoding.cga)
    stated = [dim for dim in encoding.order if share[dim] > 1 or copy.kind == "gather"]
    if stated != sorted(stated, reverse=True) or not (_is_dense(copy) or _is_dense(whole)):
        yield Finding(
            "tdm-not-row-major",
            "TDM lays rows end to end in LDS, but this layout does not: "
            f"its order is {list(encoding.order)}",
            f"use order={list(reversed(range(encoding.rank)))}, and permute the buffer where it "
            "is read",
        )
    elif memdesc.is_subslice and (may_be_offset or not _triton_handles_subslice(copy)):
        yield Finding(
            "tdm-subslice",
            "Triton drops the origin and the pitch of a subslice under TDM, and so uses the "
            "wrong bytes; gfxlds lowers the copy as written",
            "give the buffer a leading dimension, and pick the part with index()",
            "warning",
        )


def _triton_handles_subslice(copy: TdmCopy) -> bool:
    """Return whether Triton's TDM copy is correct for a subslice that starts at offset 0.

    Triton may address the subslice as if it were a whole buffer, which is correct only if both give
    the same addresses.
    """
    memdesc = copy.memdesc
    if isinstance(memdesc.encoding, Partitioned) and split_as_triton(copy).count > 1:
        return False
    if copy.rows:
        return all(bit == place for bit, place in copy.places.items())
    if copy.is_load and not memdesc.padding:
        alone = TdmCopy("load", replace(memdesc, alloc_shape=()), 1)
        return _is_dense(copy) and _partitions_and_offsets(copy) == _partitions_and_offsets(alone)
    return _is_dense(copy)


def _partitions_and_offsets(copy: TdmCopy) -> list[tuple[int, int]]:
    return [divmod(place, copy.memdesc.slot_elements) for place in copy.places.values()]


def _is_one_dense_instruction(copy: TdmCopy) -> bool:
    return split_as_triton(copy).count == 1 and _is_dense(copy)


def _is_dense(copy: TdmCopy) -> bool:
    """Return whether a tile's elements lie at consecutive unpadded offsets, in row-major order."""
    tile = split_as_triton(copy).tile
    return gf2.consecutive_bits([copy.places.get(bit, 0) for bit in tile]) == len(tile)
