"""Cuts each access out of the lowered module, with all the arithmetic that it depends on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult

from gfxlds.analysis.ir.choices import why_not_analysed
from gfxlds.analysis.ir.offsets import recorded_size_bytes
from gfxlds.dialects.common import OpaqueOp, error_at, name_of, position_of, source_of, target_of
from gfxlds.dialects.gfx1250.bridge import CastOp
from gfxlds.dialects.gfx1250.ds import DsOp
from gfxlds.dialects.ttg import MemDescType
from gfxlds.execution.assembly import copies, spelling
from gfxlds.execution.assembly.registers import Registers
from gfxlds.execution.assembly.spelling import Line, Spellings
from gfxlds.execution.assembly.text import Numbering, comment
from gfxlds.passes.lowering import lower_module
from gfxlds.target import DEFAULT_TARGET

_SPELLINGS: Spellings = spelling.SPELLINGS | copies.SPELLINGS
_MAX_HOISTED_ADDRESSES = 256
"""With more address VGPRs than this, each is computed just before its first use."""
_PREAMBLE = (
    "The LDS accesses of a {} kernel, as gfxlds lowers them. Each block stands alone: it",
    "repeats set-up that the kernel does once, and numbers its registers from 0. The text",
    "assembles, but it is not a kernel.",
)


@dataclass(frozen=True, slots=True)
class AccessListing:
    """The block of one op."""

    line: int
    op: str
    data_vgprs: int
    """Those that hold what the op loads or stores."""
    address_vgprs: int
    """Those that its DS instructions take addresses from."""
    text: str


@dataclass(frozen=True, slots=True)
class Listing:
    accesses: tuple[AccessListing, ...]
    """In line order."""
    omitted: tuple[tuple[int, str, str], ...]
    """The line, name and reason of each op that uses LDS and is not lowered."""
    target: str = DEFAULT_TARGET.name

    def __str__(self) -> str:
        omitted = [f"not listed: line {line}: {op}: {why}" for line, op, why in self.omitted]
        head = "\n".join(map(comment, (_PREAMBLE[0].format(self.target), *_PREAMBLE[1:], *omitted)))
        return "\n\n".join([head, *(each.text for each in self.accesses)]) + "\n"


def listing(module: ModuleOp) -> Listing:
    """Lower a module in place, after allocation and selection, and list the code that results."""
    blocks = [
        _block(source, instructions)
        for source, ops in lower_module(module).ops_of.items()
        if (instructions := [op for op in ops if _spelling_of(type(op))])
    ]
    omitted = [
        (position_of(op).line, name_of(op), reason)
        for op in module.walk()
        if (reason := _why_omitted(op))
    ]
    blocks.sort(key=lambda block: block.line)
    return Listing(tuple(blocks), tuple(omitted), target_of(module).name)


@cache
def _spelling_of(kind: type[Operation]) -> Any:
    return next((_SPELLINGS[base] for base in kind.__mro__ if base in _SPELLINGS), None)


def _why_omitted(op: Operation) -> str | None:
    if reason := why_not_analysed(op):
        return reason
    if recorded_size_bytes(op) and op.name not in ("tt.call", "ttg.warp_specialize"):
        return "its traffic through scratch is not lowered"
    if isinstance(op, OpaqueOp) and op.may_use_lds:
        return "gfxlds does not know this op"
    if any(isinstance(operand.type, MemDescType) for operand in op.operands):
        return None if isinstance(op, CastOp) else "it is not lowered"
    return None


def _block(source: Operation, instructions: Sequence[Operation]) -> AccessListing:
    addresses = list(dict.fromkeys(op.address for op in instructions if isinstance(op, DsOp)))
    hoisted = addresses if len(addresses) <= _MAX_HOISTED_ADDRESSES else []
    set_up = [each.op for each in hoisted if isinstance(each, OpResult)]
    registers = Registers(target := target_of(instructions[0]))
    lines = _allocate(_with_dependencies([*set_up, *instructions]), registers)
    scalars, vectors, data = (pool.size for pool in registers.pools.values())
    numbering = Numbering.after(vectors, target)
    if scalars > target.isa.sgprs or numbering.room <= 0:
        message = f"its addresses take {scalars} SGPRs and {vectors} VGPRs, more than a wave has"
        fix = "load or store the tensor in smaller slices"
        raise error_at(instructions[0], message, code="limit-exceeded", fix=fix)

    line, name = position_of(instructions[0]).line, name_of(source)
    notes = [
        f"line {line}: {name}{_whence(source)}",
        f"data VGPRs: {data}, address VGPRs: {len(addresses)}",
        *(f"{numbering.name(register)} = {meaning}" for register, meaning in registers.inputs),
    ]
    if data > numbering.room:
        notes.append(
            f"the data does not fit in a wave's {numbering.vgprs} VGPRs, so the numbers wrap "
            "round; a real build must pack it, or keep some elsewhere"
        )
    text = "\n".join([*map(comment, notes), *numbering.render(lines)])
    return AccessListing(line, name, data, len(addresses), text)


def _with_dependencies(ops: Iterable[Operation]) -> list[Operation]:
    """Each instruction once, after those that define its operands."""
    ordered: dict[Operation, None] = {}
    pending = list(ops)[::-1]
    while pending:
        op = pending[-1]
        owners = (operand.owner for operand in op.operands)
        needed = [each for each in owners if isinstance(each, Operation) and each not in ordered]
        if needed := [each for each in needed if _spelling_of(type(each))]:
            pending += reversed(needed)
        elif _spelling_of(type(pending.pop())):
            ordered.setdefault(op)
    return list(ordered)


def _allocate(ops: Sequence[Operation], registers: Registers) -> list[Line]:
    last_users = {operand: op for op in ops for operand in op.operands}
    lines: list[Line] = []
    for op in ops:
        # Every op reads its operands before it writes, so its result may take their place.
        for operand in op.operands:
            if last_users[operand] is op:
                registers.release(operand)
        lines += _spelling_of(type(op))(op, registers)
    return lines


def _whence(op: Operation) -> str:
    source = source_of(op)
    parts = [source.variable, source.file and f"{source.file}:{source.line}"]
    return f" ({', '.join(filter(None, parts))})" if any(parts) else ""
