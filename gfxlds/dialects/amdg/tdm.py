"""Ops that copy tiles with the Tensor Data Mover (TDM).

Whether TDM can serve a layout is not checked here: lowering reports that, with a fix.
"""

from __future__ import annotations

from math import prod
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import opt_prop_def, opt_result_def, prop_def, result_def, var_operand_def

from gfxlds.dialects.amdg.synchronization import BARRIER
from gfxlds.dialects.constraints import (
    ANY_TENSOR,
    BOOL,
    CACHE,
    DESCRIPTOR,
    I1,
    I32,
    INT,
    INTS,
    MEMDESC,
    ROW_TENSOR,
    TOKEN,
    UNIT_FLAG,
    same_as,
)
from gfxlds.dialects.definition import (
    EQUAL_SEGMENTS,
    PURE,
    SEGMENTED,
    Op,
    define,
    operand,
    opt_operand,
    require,
)
from gfxlds.dialects.effects import LdsEffects, Mechanism, on_mbarrier, reads, waits_for, writes
from gfxlds.dialects.encodings import SharedEncodingAttr
from gfxlds.dialects.tt.memory import require_per_dimension
from gfxlds.dialects.tt.shapes import require_shape
from gfxlds.dialects.ttg.memory import WaitOp, require_tile
from gfxlds.dialects.types import MemDescType, PointerType, TensorDescType, element_bits
from gfxlds.layout import gf2
from gfxlds.layout.shared import Partitioned
from gfxlds.layout.tiling import Shape
from gfxlds.support.phrases import shape_text

_NO_CACHE = CACHE.attributes["none"]
_NO_POINTERS = "Triton 3.9.0 aborts on a TDM copy of pointers: copy them as i64"

_SIGNALS = on_mbarrier("signal", "barrier", "tensor")


def _require_tdm_descriptor(descriptor: TensorDescType) -> None:
    """Refuse descriptors that pass Triton's verifier, but almost always abort its lowering."""
    block, encoding = descriptor.get_shape(), descriptor.encoding
    require(not isinstance(descriptor.element_type, PointerType), _NO_POINTERS)
    require(
        all(map(gf2.is_power_of_two, block)),
        "each dimension of the block must be a power of two, or Triton 3.9.0 may abort",
    )
    if isinstance(encoding, SharedEncodingAttr):
        require(
            encoding.data.rank == len(block),
            f"the descriptor's layout must have its rank, {len(block)}, or Triton 3.9.0 may abort",
        )


def _require_fit(descriptor: TensorDescType, moved: Shape, memdesc: MemDescType) -> None:
    """Require that a copied block of shape `moved` fills all of the memdesc or its first rows."""
    require_tile(memdesc)
    require(
        element_bits(descriptor) == element_bits(memdesc),
        "the descriptor's elements must be as wide as the memdesc's",
    )
    tile, encoding = memdesc.get_shape(), memdesc.encoding.data
    if prod(moved) != prod(tile):
        require(
            moved[1:] == tile[1:] and moved[0] < tile[0],
            lambda: (
                f"a {shape_text(moved)} block does not fill a {shape_text(tile)} memdesc, "
                "nor its first rows"
            ),
        )
        require(
            not isinstance(encoding, Partitioned) and not any(map(any, encoding.cga)),
            "a block must fill a buffer that is split over partitions or workgroups",
        )
    require(not isinstance(memdesc.element_type, PointerType), _NO_POINTERS)
    _require_tdm_descriptor(descriptor)


def _require_block(descriptor: TensorDescType, memdesc: MemDescType) -> None:
    _require_fit(descriptor, descriptor.get_shape(), memdesc)


def _require_rows(descriptor: TensorDescType, rows: TensorType, memdesc: MemDescType) -> None:
    require(
        len(descriptor.shape) == 2 and len(rows.shape) == 1,
        "rows are picked from a descriptor of rank 2 by indices of rank 1",
    )
    (count,), width = rows.get_shape(), descriptor.get_shape()[1]
    require_shape("the memdesc", memdesc, (max(count, memdesc.get_shape()[0]), width))
    _require_fit(descriptor, (count, width), memdesc)


@define("amdg.update_tensor_descriptor", PURE)
class UpdateTensorDescriptorOp(Op):
    desc = operand(DESCRIPTOR)
    add_offsets = var_operand_def(I32)
    set_bounds = var_operand_def(I32)
    pred = opt_operand(I32)
    result = result_def(same_as("desc"))
    clamp_bounds = opt_prop_def(UNIT_FLAG)
    irdl_options = SEGMENTED

    assembly_format = (
        "$desc (`add_offsets` `=` `[` $add_offsets^ `]`)? "
        "(`set_bounds` `=` `[` $set_bounds^ `]`)? (`pred` `=` $pred^)? attr-dict `:` type($desc)"
    )

    def check(self) -> None:
        offsets, bounds = self.add_offsets, self.set_bounds
        for what, values in (("offset", offsets), ("bound", bounds)):
            if values:
                require_per_dimension(what, len(values), self.desc.type)
        require(offsets or bounds or self.pred, "give add_offsets, set_bounds or pred")
        require(
            not self.clamp_bounds or (offsets and not bounds),
            "clamp_bounds needs add_offsets, and excludes set_bounds",
        )


@define(
    "amdg.async_tdm_copy_global_to_local",
    LdsEffects.of(writes("result", by=Mechanism.TDM), _SIGNALS),
)
class AsyncTDMCopyGlobalToLocalOp(Op):
    """A TDM load. As in Triton, `result` names the operand that the copy writes."""

    desc = operand(DESCRIPTOR)
    result = operand(MEMDESC)
    barrier = opt_operand(BARRIER)
    token = result_def(TOKEN)
    cache = opt_prop_def(CACHE, _NO_CACHE)
    warp_used_hint = opt_prop_def(INT)

    assembly_format = (
        "$desc `into` $result (`,` `barrier` `=` $barrier^)? attr-dict "
        "`:` type($desc) (`,` type($barrier)^)? `->` type($result)"
    )

    def check(self) -> None:
        _require_block(self.desc.type, self.result.type)


@define(
    "amdg.async_tdm_fused_copy_global_to_local", LdsEffects.of(writes("dests", by=Mechanism.TDM))
)
class AsyncTDMFusedCopyGlobalToLocalOp(Op):
    descs = var_operand_def(DESCRIPTOR)
    dests = var_operand_def(MEMDESC)
    token = result_def(TOKEN)
    cache = opt_prop_def(CACHE, _NO_CACHE)
    warp_used_hints = prop_def(INTS)
    irdl_options = EQUAL_SEGMENTS

    assembly_format = "$descs `into` $dests attr-dict `:` type($descs) `->` type($dests)"

    @property
    def members(self) -> list[tuple[SSAValue[TensorDescType], SSAValue[MemDescType], int]]:
        """The descriptor, destination and warp mask of each of the fused copies."""
        members = list(zip(self.descs, self.dests, self.warp_used_hints.get_values()))
        return cast(list[tuple[SSAValue[TensorDescType], SSAValue[MemDescType], int]], members)

    def check(self) -> None:
        require(
            len(self.descs) == len(self.warp_used_hints) > 0,
            "each copy must have one entry in warp_used_hints",
        )
        for desc, dest, _ in self.members:
            _require_block(desc.type, dest.type)


@define(
    "amdg.async_tdm_copy_local_to_global", LdsEffects.of(reads("src", by=Mechanism.TDM), _SIGNALS)
)
class AsyncTDMCopyLocalToGlobalOp(Op):
    desc = operand(DESCRIPTOR)
    src = operand(MEMDESC)
    barrier = opt_operand(BARRIER)
    token = result_def(TOKEN)
    cache = opt_prop_def(CACHE, _NO_CACHE)

    assembly_format = (
        "$desc `from` $src (`,` `barrier` `=` $barrier^)? attr-dict "
        "`:` type($src) (`,` type($barrier)^)? `->` type($desc)"
    )

    def check(self) -> None:
        _require_block(self.desc.type, self.src.type)


@define("amdg.async_tdm_gather", LdsEffects.of(writes("dst", by=Mechanism.TDM), _SIGNALS))
class AsyncTDMGatherOp(Op):
    desc = operand(DESCRIPTOR)
    src_row_indices = operand(ROW_TENSOR)
    dst = operand(MEMDESC)
    barrier = opt_operand(BARRIER)
    token = result_def(TOKEN)

    assembly_format = (
        "$desc `[` $src_row_indices `]` `to` $dst (`,` `barrier` `=` $barrier^)? attr-dict "
        "`:` type($src_row_indices) `,` type($dst) (`,` type($barrier)^)? `->` type($desc)"
    )

    def check(self) -> None:
        _require_rows(self.desc.type, self.src_row_indices.type, self.dst.type)


@define("amdg.async_tdm_scatter", LdsEffects.of(reads("src", by=Mechanism.TDM), _SIGNALS))
class AsyncTDMScatterOp(Op):
    desc = operand(DESCRIPTOR)
    dst_row_indices = operand(ROW_TENSOR)
    src = operand(MEMDESC)
    barrier = opt_operand(BARRIER)
    token = result_def(TOKEN)

    assembly_format = (
        "$desc `[` $dst_row_indices `]` `from` $src (`,` `barrier` `=` $barrier^)? attr-dict "
        "`:` type($dst_row_indices) `,` type($src) (`,` type($barrier)^)? `->` type($desc)"
    )

    def check(self) -> None:
        _require_rows(self.desc.type, self.dst_row_indices.type, self.src.type)


@define("amdg.async_tdm_wait", LdsEffects.of(waits_for("tensor")))
class AsyncTDMWaitOp(WaitOp):
    """A wait until at most `num` TDM ops are outstanding."""

    num = prop_def(INT)

    # The space is printed even if there is no token, as in Triton.
    assembly_format = "` ` `` $asyncToken attr-dict"


@define("amdg.async_tdm_intrinsic_wait", LdsEffects.of(waits_for("tensor")))
class AsyncTDMIntrinsicWaitOp(WaitOp):
    """A wait until at most `count` TDM instructions are outstanding."""

    count = prop_def(INT)

    assembly_format = "($asyncToken^)? attr-dict"


@define("amdg.tdm_prefetch")
class TDMPrefetchOp(Op):
    desc = operand(DESCRIPTOR)
    indices = var_operand_def(I32)
    pred = operand(I1)
    maybeOffsets = opt_result_def(ANY_TENSOR)
    returnOffsets = opt_prop_def(UNIT_FLAG)
    speculative = prop_def(BOOL)

    assembly_format = (
        "$desc `[` $indices `]` `,` $pred `,` `speculative` `=` $speculative "
        "(`returnOffsets` $returnOffsets^)? attr-dict `:` type($desc) "
        "(`->` type($maybeOffsets)^)?"
    )

    def check(self) -> None:
        _require_tdm_descriptor(self.desc.type)
