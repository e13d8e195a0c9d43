"""Writes encodings as the Gluon expressions that make them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from gfxlds.dialects.syntax.rewrites import wmma_counts
from gfxlds.layout import tiling
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Mfma, RegisterEncoding, Slice, Wmma
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, SharedLinear, Swizzled
from gfxlds.target.releases import NEWEST, Release

IMPORT = "from triton.experimental.gluon import language as gl"
"""The only import statement that the generated Gluon layout expressions need."""


_WIDTH = 88

Extents = Sequence[tuple[int, str | None]]
"""The size of each of a tile's last dimensions, with the kernel's expression for that size."""


def gluon_of(
    encoding: RegisterEncoding | SharedEncoding,
    release: Release = NEWEST,
    extents: Extents = (),
    alias: str = "gl",
) -> str:
    """Return an encoding as one line of Gluon. Raises LayoutError if Gluon has no such layout."""
    return _expression(encoding, release, extents).line(alias)


def definition(
    name: str, encoding: RegisterEncoding | SharedEncoding, release: Release = NEWEST
) -> str:
    """Return a Python statement that assigns a Gluon layout to the global `name`.

    The layout is wrapped in `gl.constexpr`, which makes it part of Triton's cache key.
    """
    return _expression(encoding, release).wrapped(f"{name} = gl.constexpr(") + ")"


class _Call(Struct, frozen=True):
    name: str
    arguments: Sequence[tuple[str, object]]
    """A (prefix, value) pair for each argument. The prefix is `keyword=` or is empty."""

    @staticmethod
    def to(name: str, *arguments: object, **keywords: object) -> _Call:
        """Return a call with these arguments, leaving out each keyword whose value is ()."""
        named = [(f"{key}=", value) for key, value in keywords.items() if value != ()]
        return _Call(name, [*(("", value) for value in arguments), *named])

    def line(self, alias: str) -> str:
        texts = (
            k + (v.line(alias) if isinstance(v, _Call) else _text(v)) for k, v in self.arguments
        )
        return f"{alias}.{self.name}({', '.join(texts)})"

    def wrapped(self, lead: str, indent: str = "") -> str:
        if len(line := f"{indent}{lead}{self.line('gl')}") <= _WIDTH:
            return line
        inner = indent + "    "
        lines = (
            v.wrapped(key, inner) if isinstance(v, _Call) else inner + key + _text(v)
            for key, v in self.arguments
        )
        head = f"{indent}{lead}gl.{self.name}(\n"
        return "".join([head, *(f"{x},\n" for x in lines), f"{indent})"])


def _expression(
    encoding: RegisterEncoding | SharedEncoding, release: Release, extents: Extents = ()
) -> _Call:
    match encoding:
        case Blocked():
            return _Call.to(
                "BlockedLayout", *encoding.levels, encoding.order, cga_layout=encoding.cga
            )
        case Slice():
            return _Call.to("SliceLayout", encoding.dim, _expression(encoding.parent, release))
        case Linear():
            bases = encoding.bases.values()
            shape = tiling.extents(sum(bases, ()), encoding.rank)
            return _Call.to("DistributedLinearLayout", *bases, shape)
        case Wmma() if not release.has_cta_layouts:
            return _counted_wmma(encoding, release)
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
            parent = _expression(encoding.parent, release)
            return _Call.to("DotOperandLayout", encoding.operand, parent, encoding.k_width)
        case Swizzled(rotating=True):
            raise LayoutError("Gluon has no layout for amd_rotating_shared")
        case Swizzled():
            phases = encoding.vec, encoding.per_phase, encoding.max_phase
            return _Call.to(
                "SwizzledSharedLayout", *phases, encoding.order, cga_layout=encoding.cga
            )
        case Padded() if encoding.is_in_order and not encoding.block:
            identity = *_named_padding_and_shape(encoding, extents), encoding.order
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
                partition_layout=_expression(encoding.piece, release, extents),
            )


def _counted_wmma(wmma: Wmma, release: Release) -> _Call:
    """Return a WMMA layout for a release that takes counts of warps and tiles, not bases."""
    if not (counts := wmma_counts(wmma.register, wmma.warp, wmma.rank)):
        raise LayoutError(f"{release} has no WMMA layout with this ctaLayout")
    warps, tiles = map(tuple, counts)
    return _Call.to(
        "amd.AMDWMMALayout",
        version=wmma.version,
        transposed=wmma.transposed,
        warps_per_cta=warps,
        instr_shape=wmma.instr_shape,
        tiles_per_warp=tiles if wmma.register else (),
        cga_layout=wmma.cga,
    )


def _text(value: object) -> str:
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, tuple) else str(value)


def _named_padding_and_shape(encoding: Padded, extents: Extents) -> tuple[object, object]:
    """Return an encoding's padding and shape, with sizes written as in the kernel's source.

    A size becomes an expression such as `BLOCK_K` if `extents` gives one, and otherwise stays a
    number.
    """
    known = [*[(0, None)] * encoding.rank, *extents][-encoding.rank :]
    shape: list[object] = []
    for size, (whole, name) in zip(encoding.shape, known):
        if name and whole > size and whole % size == 0:
            name = f"({name}) // {whole // size}" if " " in name else f"{name} // {whole // size}"
        shape.append(name if name and whole % size == 0 else size)
    row = encoding.order[0]
    padding = ((shape[row] if n == encoding.shape[row] else n, pad) for n, pad in encoding.padding)
    return tuple(padding), tuple(shape)
