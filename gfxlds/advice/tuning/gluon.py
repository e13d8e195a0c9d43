"""Encodings as the Gluon expressions that make them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gfxlds.layout import tiling
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Mfma, RegisterEncoding, Slice, Wmma
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, SharedLinear, Swizzled

IMPORT = "from triton.experimental.gluon import language as gl"
"""All that the expressions need."""


_WIDTH = 88


def gluon_of(encoding: RegisterEncoding | SharedEncoding) -> str:
    """One line of Python. Raises LayoutError for the rotating swizzle, which Gluon lacks."""
    return str(_expression(encoding))


def definition(name: str, encoding: RegisterEncoding | SharedEncoding) -> str:
    """A module's statement. Triton's cache overlooks a change to a global that is no constexpr."""
    return _expression(encoding).wrapped(f"{name} = gl.constexpr(") + ")"


@dataclass(frozen=True)
class _Call:
    name: str
    arguments: Sequence[tuple[str, object]]
    """Each after its `keyword=`, if it has one."""

    @staticmethod
    def to(name: str, *arguments: object, **keywords: object) -> _Call:
        """A keyword whose value is () is left to its default."""
        named = [(f"{key}=", value) for key, value in keywords.items() if value != ()]
        return _Call(f"gl.{name}", [*(("", value) for value in arguments), *named])

    def __str__(self) -> str:
        return f"{self.name}({', '.join(key + _text(value) for key, value in self.arguments)})"

    def wrapped(self, lead: str, indent: str = "") -> str:
        if len(line := f"{indent}{lead}{self}") <= _WIDTH:
            return line
        inner = indent + "    "
        lines = (
            value.wrapped(key, inner) if isinstance(value, _Call) else inner + key + _text(value)
            for key, value in self.arguments
        )
        return "".join([f"{indent}{lead}{self.name}(\n", *(f"{x},\n" for x in lines), f"{indent})"])


def _expression(encoding: RegisterEncoding | SharedEncoding) -> _Call:
    match encoding:
        case Blocked():
            return _Call.to(
                "BlockedLayout", *encoding.levels, encoding.order, cga_layout=encoding.cga
            )
        case Slice():
            return _Call.to("SliceLayout", encoding.dim, _expression(encoding.parent))
        case Linear():
            bases = encoding.bases.values()
            shape = tiling.extents(sum(bases, ()), encoding.rank)
            return _Call.to("DistributedLinearLayout", *bases, shape)
        case Wmma():
            return _Call.to(
                "amd.AMDWMMALayout",
                version=encoding.version,
                transposed=encoding.transposed,
                warp_bases=_text(encoding.warp),
                reg_bases=encoding.register,
                instr_shape=encoding.instr_shape,
                cga_layout=encoding.cga,
                rank=encoding.rank if encoding.rank != 2 else (),
            )
        case Mfma():
            return _Call.to(
                "amd.AMDMFMALayout",
                version=encoding.version,
                instr_shape=encoding.instr_shape,
                transposed=encoding.transposed,
                warps_per_cta=encoding.warps_per_cta,
                element_bitwidth=encoding.element_bits if encoding.element_bits != 32 else (),
                tiles_per_warp=encoding.tiles_per_warp if max(encoding.tiles_per_warp) > 1 else (),
                cga_layout=encoding.cga,
            )
        case DotOperand():
            parent = _expression(encoding.parent)
            return _Call.to("DotOperandLayout", encoding.operand, parent, encoding.k_width)
        case Swizzled(rotating=True):
            raise LayoutError("Gluon has no layout for amd_rotating_shared")
        case Swizzled():
            phases = encoding.vec, encoding.per_phase, encoding.max_phase
            return _Call.to(
                "SwizzledSharedLayout", *phases, encoding.order, cga_layout=encoding.cga
            )
        case Padded() if encoding.is_in_order and not encoding.block:
            identity = encoding.padding, encoding.shape, encoding.order
            return _Call.to("PaddedSharedLayout.with_identity_for", *identity)
        case Padded():
            bases = encoding.offset, encoding.cga
            return _Call.to("PaddedSharedLayout", encoding.padding, *bases, encoding.shape)
        case SharedLinear():
            alignment = encoding.alignment if encoding.alignment != 16 else ()
            return _Call.to(
                "SharedLinearLayout",
                encoding.offset,
                block_bases=encoding.block,
                alignment=alignment,
            )
        case Partitioned():
            return _Call.to(
                "amd.gfx1250.PartitionedSharedLayout",
                num_partitions=encoding.partitions,
                num_groups=encoding.groups,
                partition_dim=encoding.dim,
                partition_layout=_expression(encoding.piece),
            )


def _text(value: object) -> str:
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, tuple) else str(value)
