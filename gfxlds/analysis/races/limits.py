"""What a trace of LDS cannot show."""

from __future__ import annotations

import re
from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import OpaqueOp, position_of
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.tt.memory import OrderedOp
from gfxlds.dialects.types import PointerType, element_of

_ORDERING = re.compile(r"wait|barrier|fence|sync")


def unknown_orderers(kernel: LdsKernel) -> list[Operation]:
    """The ops that gfxlds cannot read, and that may wait or use LDS."""
    return [*kernel.unknown_users, *(op for op in kernel.ops if _may_order(op))]


def global_hazards(kernel: LdsKernel) -> dict[Operation, str]:
    """The reads of an array that a copy also writes. Whether they meet depends on addresses."""
    stores = {array: op for op in copy_stores(kernel) for array in arrays_of(op)}
    found: dict[Operation, str] = {}
    for op in filter(_reads_global_memory, kernel.ops) if stores else ():
        for store in (stores[array] for array in arrays_of(op) if array in stores):
            found[op] = (
                f"it reads an array that the copy of line {position_of(store).line} writes; "
                "only `run` can tell whether that is finished first"
            )
    return found


def copy_stores(kernel: LdsKernel) -> list[Operation]:
    return [each.op for each in kernel.events if each.counter and each.kind == "read"]


def _may_order(op: Operation) -> bool:
    if isinstance(op, tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp):
        return bool(_ORDERING.search(op.asm_string.data))
    return type(op) is OpaqueOp and bool(_ORDERING.search(f"{op.op_name.data} {_text_of(op)}"))


def _text_of(op: OpaqueOp) -> str:
    return " ".join(each for each in op.text.pieces if isinstance(each, str)) if op.text else ""


def _reads_global_memory(op: Operation) -> bool:
    main = next(iter(effects_of(type(op))), None)
    is_copy_in = main is not None and main.kind == "write" and main.counter is not None
    return is_copy_in or isinstance(op, tt.LoadOp | amdg.BufferLoadOp | OrderedOp)


def arrays_of(op: Operation) -> Iterator[SSAValue]:
    """The arguments that its addresses come from."""
    values = list(filter(_is_address, op.operands))
    seen = set(values)
    for value in values:
        owner = value.owner
        earlier = flow.sources(value) or (owner.operands if isinstance(owner, Operation) else ())
        if not earlier:
            yield value
        values += (fresh := [each for each in earlier if _is_address(each) and each not in seen])
        seen.update(fresh)


def _is_address(value: SSAValue) -> bool:
    return isinstance(value.type, tt.TensorDescType) or isinstance(
        element_of(value.type), PointerType
    )
