"""Writes a trial's choices into a copy of the kernel, value by value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gfxlds.analysis import offsets
from gfxlds.analysis.traversal import ops_in
from gfxlds.dialects import arith, tt, ttg
from gfxlds.dialects.attributes import DenseAttr
from gfxlds.dialects.encodings import register_encoding_attr, shared_encoding_attr
from gfxlds.dialects.types import MemDescType, TensorDescType, tensor_type
from gfxlds.layout.shared import SharedEncoding
from gfxlds.syntax import parse_module, print_module
from gfxlds.syntax.retyping import retype
from gfxlds.tuning.groups import Group
from gfxlds.tuning.kernel import Kernel
from gfxlds.tuning.trials import Trial
from gfxlds.tuning.webs import values_in

_OUR_ATTRIBUTES = ("gfx1250.", "allocation.", offsets.TOTAL)


@dataclass(frozen=True)
class Rewritten:
    ttgir: str
    origins: Sequence[Operation]
    """For each op of the text in turn, the op of the input that it stands for."""


def without_decisions(module: ModuleOp) -> str:
    """Take off what any earlier run of the passes left on the module, and print it."""
    for op in (module, *ops_in(module)):
        for name in [name for name in op.attributes if name.startswith(_OUR_ATTRIBUTES)]:
            del op.attributes[name]
    return print_module(module)


def rewrite(kernel: Kernel, text: str, trial: Trial) -> Rewritten:
    """`text` is the kernel as `without_decisions` prints it."""
    module = parse_module(text)
    ops = ops_in(module)
    origins = dict(zip(ops, kernel.ops, strict=True))
    twins = dict(zip(values_in(kernel.ops), values_in(ops), strict=True))
    splits = list(split_allocs(trial))
    for value, type in _new_types(kernel, trial, splits).items():
        retype(twins[value], type)
    for alloc in splits:
        origins |= dict.fromkeys(_split(twins[alloc.result].owner), alloc)
    for op in ops:
        restate_types(op)
    return Rewritten(print_module(module), [origins[op] for op in ops_in(module)])


def split_allocs(trial: Trial) -> Iterator[ttg.LocalAllocOp]:
    """`local_alloc` refuses a source with swizzled warps, which `local_store` accepts."""
    for family, tiling in trial.registers.tilings.items():
        if tiling.cta.is_swizzled and not tiling.is_original:
            yield from (op for op in family.web.ops if isinstance(op, ttg.LocalAllocOp))


def _new_types(
    kernel: Kernel, trial: Trial, splits: Sequence[Operation]
) -> Mapping[SSAValue, Attribute]:
    types: dict[SSAValue, Attribute] = {}
    for family, tiling in trial.registers.tilings.items():
        if not tiling.is_original:
            attributes = {e: register_encoding_attr(e) for e in tiling.encodings.values()}
            for value in family.web.leaders:
                old, encoding = cast(TensorType, value.type), attributes[tiling.encoding(value)]
                types[value] = tensor_type(old.get_shape(), old.element_type, encoding)
    for group in kernel.groups:
        types |= _buffer_types(group, trial, any(alloc in splits for alloc in group.allocs))
    return types


def _buffer_types(group: Group, trial: Trial, is_written: bool) -> dict[SSAValue, Attribute]:
    retyping = trial.options[group].retyping
    if retyping.is_original and not is_written:
        return {}
    return {
        value: shared_type(
            value.type, None if retyping.is_original else retyping.encoding(value), is_written
        )
        for value in group.web.leaders
    }


def shared_type(old: Attribute, encoding: SharedEncoding | None, is_written: bool) -> Attribute:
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


def restate_types(op: Operation) -> None:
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
