"""Finds the block sizes of a kernel: the dimensions of its buffers that must have one size."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from gfxlds.analysis.ir import flow
from gfxlds.analysis.performance.matrix import Dot
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.traits import GlobalAccess, is_a
from gfxlds.dialects.types import MemDescType

_Dimension = tuple[SSAValue, int]
"""A value's dimension, counted from the end so that a ring and its slots agree."""
_BLOCK_SIZE = re.compile(r"(?i)block|tile|^b[a-z]$")
_PROBLEM_SIZE = re.compile(r"(?i)head|model|group|(^b|_)d[a-z]{0,2}$|_d_")
"""Names such as BLOCK_DMODEL, whose values the problem sets and the author cannot choose."""


class Axis(Struct, frozen=True):
    """Dimensions that change size together, such as the K of both operands of a dot."""

    size: int
    name: str | None
    """The constexpr that sets the size, if that is known."""
    dimensions: Mapping[SSAValue, Sequence[int]]
    may_shrink: bool
    """Whether the size seems to be the author's choice, and not the problem's."""


def axes_of(ops: Sequence[Operation], constants: Mapping[str, object]) -> list[Axis]:
    """Return the axes of a kernel's tensors and buffers, named after its constexprs."""
    ties = [tie for op in ops for tie in _ties(op)]
    dimensions = dict.fromkeys(dimension for tie in ties for dimension in tie)
    classes = DisjointSet(list(dimensions))
    for first, second in ties:
        classes.union(first, second)
    members: dict[_Dimension, dict[SSAValue, list[int]]] = {}
    for value, dim in dimensions:
        members.setdefault(classes.find((value, dim)), {}).setdefault(value, []).append(dim)
    roles: dict[_Dimension, str] = {}
    for dot in (op for op in ops if isinstance(op, Dot)):
        for role, dimension in zip("MNK", ((dot.d, -2), (dot.d, -1), (dot.a, -1))):
            if dimension in dimensions:
                roles.setdefault(classes.find(dimension), role)
    # A dot that accumulates nothing must take the whole of K, as for the head of an attention.
    fresh = (op for op in ops if isinstance(op, Dot) and isinstance(op.c.owner, arith.ConstantOp))
    whole = {classes.find((dot.a, -1)) for dot in fresh}
    sizes = {root: shape_of(root[0])[root[1]] for root in members}
    axes: list[Axis] = []
    for root, size in sizes.items():
        is_shared = any(sizes[other] == size for other in roles if other != root)
        name = _name(size, roles.get(root), is_shared, constants)
        may_shrink = root not in whole and (name is None or _is_block_size(name))
        axes.append(Axis(size, name, members[root], may_shrink))
    return axes


def shape_of(value: SSAValue) -> Sequence[int]:
    """Return the shape of a tensor, or of one slot of a buffer. A scalar has no dimensions."""
    if isinstance(value.type, MemDescType):
        memdesc = value.type.memdesc
        return memdesc.shape[-memdesc.encoding.rank :]
    return value.type.get_shape() if isinstance(value.type, TensorType) else ()


def _is_block_size(name: str) -> bool:
    return bool(_BLOCK_SIZE.search(name)) and not _PROBLEM_SIZE.search(name)


def _name(
    size: int, role: str | None, is_shared: bool, constants: Mapping[str, object]
) -> str | None:
    """Return the constexpr that sets an axis, if only one can.

    `role` is M, N or K in the first dot that has the axis. It decides if other constexprs have the
    same value, or if other axes do (`is_shared`).
    """
    names = [name for name, value in constants.items() if type(value) is int and value == size]
    blocks = list(filter(_is_block_size, names))
    if len(names) == 1 and not is_shared:
        return names[0]
    in_role = [name for name in blocks if name[-1].upper() == role]
    if len(in_role) == 1:
        return in_role[0]
    # What no block size claims is a size of the problem, such as a head's.
    others = [name for name in names if name not in blocks]
    return others[0] if others and all(name[-1].upper() in "MNK" for name in blocks) else None


def _ties(op: Operation) -> Iterator[tuple[_Dimension, _Dimension]]:
    """Yield the pairs of dimensions that an op requires to be equal.

    Only data is followed. Triton merges equal constants and indices, whatever they stand for.
    """
    if isinstance(op, ttg.LocalAllocOp):
        yield from _alike(op.result, op.result)
    if isinstance(op, Dot):
        yield from _alike(op.c, op.d)
        yield from (((op.a, -2), (op.d, -2)), ((op.b, -1), (op.d, -1)))
        yield (op.a, -1), (op.b, -2)
    elif isinstance(op, tt.TransOp | ttg.MemDescTransOp):
        order = op.order.get_values()
        for dim, source in enumerate(order):
            yield (op.results[0], dim - len(order)), (op.operands[0], source - len(order))
    elif isinstance(op, ttg.LocalStoreOp):
        yield from _alike(*op.operands[:2])
    elif op.regions or op.successors:
        blocks = (block for region in op.regions for block in region.blocks)
        for value in (*op.results, *(argument for block in blocks for argument in block.args)):
            yield from (tie for source in flow.sources(value) for tie in _alike(source, value))
    elif not is_a(op, GlobalAccess) and mechanism_of(op) is not Mechanism.ASYNC:
        for result in op.results:
            yield from (tie for operand in op.operands for tie in _alike(operand, result))


def _alike(source: SSAValue, result: SSAValue) -> Iterator[tuple[_Dimension, _Dimension]]:
    shape = shape_of(result)
    is_shared = isinstance(source.owner, arith.ConstantOp | tt.SplatOp | tt.BroadcastOp)
    if shape_of(source) == shape and not is_shared:
        yield from (((source, dim), (result, dim)) for dim in range(-len(shape), 0))
