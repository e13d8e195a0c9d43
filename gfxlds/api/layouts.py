"""`layout_of`, which turns any of Triton's encodings into a `LinearLayout`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gfxlds.advice.what_if import read_aliases, read_encoding, read_shape
from gfxlds.layout import tiling
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import RegisterEncoding, register_layout
from gfxlds.layout.shared import SharedEncoding
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.structs import replace


def layout_of(
    encoding: Any, shape: Sequence[int], *, aliases: Mapping[str, str] | None = None
) -> LinearLayout:
    """Return the linear layout that an encoding gives to a tensor of `shape`.

    `encoding` is TTGIR text, a Gluon layout object, or an attribute of a parsed module. The text
    may use `aliases`, such as `{"#mma": "..."}`.

    A register encoding maps (register, lane, warp, block) to (dim0, dim1, ...). A shared encoding
    maps (offset, block), and `partition` if it is partitioned. Padding is not linear, so, as in
    Triton, an offset counts elements before the pads are added.
    """
    fix = "give a register or shared encoding, as TTGIR text or as a Gluon layout object"
    try:
        record = read_encoding(encoding, "encoding", read_aliases(aliases or {}))
        fix = _shape_fix(record)
        sizes = read_shape(shape)
        tiling.require_rank(record.rank, sizes)
        tiling.require_powers_of_two("each dimension of the shape", sizes)
        if isinstance(record, SharedEncoding):
            fix = "give the shape that the encoding was written for"
            return MemDesc(sizes, 8, record).layout  # which is the same for every element type
        return register_layout(record, sizes)
    except InputError as error:  # from the parser
        fix = 'write it as in a dump, and pass any encoding that it names: aliases={"#name": ...}'
        raise InputError(replace(error.diagnostic, fix=error.diagnostic.fix or fix)) from None
    except LayoutError as error:
        position = Position("<encoding>")
        raise InputError(
            Diagnostic("error", "invalid-encoding", str(error), position, fix)
        ) from None


def _shape_fix(encoding: RegisterEncoding | SharedEncoding) -> str:
    fix = f"give the shape as powers of two, such as {(32,) * encoding.rank}"
    if isinstance(encoding, SharedEncoding):
        return f"{fix}; for a ring of buffers, give the shape of one slot"
    return fix
