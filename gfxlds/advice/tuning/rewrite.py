"""Writes some choices into a copy of the kernel, value by value."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import Tiling
from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.traversal import ops_in
from gfxlds.dialects import arith, tt, ttg
from gfxlds.dialects.attributes import DenseAttr
from gfxlds.dialects.encodings import register_encoding_attr, shared_encoding_attr
from gfxlds.dialects.syntax.copying import clone_module
from gfxlds.dialects.syntax.retyping import retype
from gfxlds.dialects.types import MemDescType, TensorDescType, tensor_type
from gfxlds.layout.shared import SharedEncoding

_OUR_ATTRIBUTES = ("gfx1250.", "allocation.", offsets.TOTAL)


def rewrite(
    module: ModuleOp, retypings: Iterable[Retyping] = (), tilings: Iterable[Tiling] = ()
) -> tuple[ModuleOp, dict[Operation, Operation]]:
    """A copy with these choices and no pass's decisions, and the op that each of its ops was."""
    copies: dict[SSAValue, SSAValue] = {}
    clone, tilings = clone_module(module, copies), list(tilings)
    retypings = list(retypings)
    origins = dict(zip(ops_in(clone), ops_in(module), strict=True))
    splits = list(split_allocs(tilings))
    for value, type in (
        _tensor_types(tilings, retypings) | _buffer_types(retypings, splits)
    ).items():
        retype(copies[value], type)
    for alloc in splits:
        origins |= dict.fromkeys(_split(copies[alloc.result].owner), alloc)
    for op in (clone, *origins):
        for name in [name for name in op.attributes if name.startswith(_OUR_ATTRIBUTES)]:
            del op.attributes[name]
        _restate_types(op)
    return clone, origins


def split_allocs(tilings: Iterable[Tiling]) -> Iterator[ttg.LocalAllocOp]:
    """`local_alloc` refuses a source with swizzled warps, which `local_store` accepts."""
    for tiling in tilings:
        if tiling.cta.is_swizzled and not tiling.is_original:
            yield from (op for op in tiling.dots.tied.ops if isinstance(op, ttg.LocalAllocOp))


def _tensor_types(
    tilings: Iterable[Tiling], retypings: Iterable[Retyping]
) -> dict[SSAValue, Attribute]:
    encodings = {value: new for each in retypings for value, new in each.pointers.items()}
    for tiling in (each for each in tilings if not each.is_original):
        encodings |= {value: tiling.encoding(value) for value in tiling.dots.tied.leaders}
    attributes = {each: register_encoding_attr(each) for each in set(encodings.values())}
    return {
        value: tensor_type(old.get_shape(), old.element_type, attributes[encoding])
        for value, encoding in encodings.items()
        for old in [cast(TensorType, value.type)]
    }


def _buffer_types(
    retypings: Iterable[Retyping], splits: Sequence[Operation]
) -> dict[SSAValue, Attribute]:
    types: dict[SSAValue, Attribute] = {}
    for retyping in retypings:
        is_written = any(alloc in splits for alloc in retyping.buffers.allocs)
        for value in (
            retyping.buffers.tied.leaders if is_written or not retyping.is_original else ()
        ):
            encoding = None if retyping.is_original else retyping.encoding(value)
            types[value] = _shared_type(value.type, encoding, is_written)
    return types


def _shared_type(old: Attribute, encoding: SharedEncoding | None, is_written: bool) -> Attribute:
    if isinstance(old, TensorDescType):
        attribute = shared_encoding_attr(encoding) if encoding else old.encoding
        return TensorDescType(old.shape, old.element_type, attribute)
    assert isinstance(old, MemDescType)
    attribute = shared_encoding_attr(encoding) if encoding else old.encoding
    mutable, whole = old.mutable or is_written, old.memdesc.alloc_shape
    return MemDescType.of(old.get_shape(), old.element_type, attribute, mutable, whole)


def _split(alloc: object) -> list[Operation]:
    assert isinstance(alloc, ttg.LocalAllocOp) and alloc.src is not None
    store = ttg.LocalStoreOp.create(operands=[alloc.src, alloc.result])
    store.location, alloc.operands = alloc.location, []
    Rewriter.insert_op(store, InsertPoint.after(alloc))
    return [store]


def _restate_types(op: Operation) -> None:
    """Constants and functions say their types twice."""
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, DenseAttr):
        op.value = DenseAttr(cast(TensorType, op.result.type), op.value.elements)
    elif isinstance(op, tt.FuncOp) and (entry := op.body.first_block):
        exits = (block.last_op for block in op.body.blocks)
        returned = next(
            (each.operand_types for each in exits if isinstance(each, tt.ReturnOp)), None
        )
        outputs = op.function_type.outputs.data if returned is None else returned
        op.function_type = FunctionType.from_lists(entry.arg_types, outputs)
