"""Cuts each access out of the lowered module, with the arithmetic that it needs, and prints it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult

from gfxlds.analysis.ir.decisions import recorded_size_bytes, why_not_analysed
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import (
    OpaqueOp,
    error_at,
    name_of,
    origin_of,
    position_of,
    source_of,
    target_of,
)
from gfxlds.dialects.gfx1250.bridge import CastOp
from gfxlds.dialects.gfx1250.ds import DsOp
from gfxlds.dialects.ttg import MemDescType
from gfxlds.execution.assembly.instructions import Formatter, Line, Operand, formatter_of
from gfxlds.execution.assembly.registers import Register, RegisterAllocator
from gfxlds.passes.lowering import lower_module
from gfxlds.support.escapes import one_line
from gfxlds.support.plain import NOT_IN_JSON, plain
from gfxlds.target import DEFAULT_TARGET, Target
from gfxlds.target.prediction import Prediction

_MAX_HOISTED_ADDRESSES = 256
"""The most address registers that a listing computes before its first DS instruction.

If an access needs more, each address is computed just before its use.
"""
_PREAMBLE = """\
The LDS accesses of a {target} kernel, as gfxlds lowers them. Each block stands alone: it
repeats set-up that the kernel does once, and numbers its registers from 0. The text
assembles, but it is not a kernel. The rules are those of {triton}."""


@dataclass(frozen=True, slots=True)
class AccessListing:
    """The assembly that one TTGIR op is lowered to."""

    line: int
    op: str
    data_vgprs: int
    """The number of VGPRs that hold what the op loads or stores."""
    address_vgprs: int
    """The number of VGPRs from which the op's DS instructions take addresses."""
    text: str


@dataclass(frozen=True, slots=True)
class Listing:
    """The assembly of a kernel's LDS accesses, in line order."""

    accesses: tuple[AccessListing, ...]
    omitted: tuple[tuple[int, str, str], ...]
    """The ops that use LDS but are not listed, each as (line, op name, reason)."""
    target: str = DEFAULT_TARGET.name
    triton: Prediction = field(default=Prediction(), metadata=NOT_IN_JSON)

    def to_dict(self) -> dict[str, Any]:
        return self.triton.to_dict() | plain(self)

    def __str__(self) -> str:
        omitted = [f"not listed: line {line}: {op}: {why}" for line, op, why in self.omitted]
        preamble = _PREAMBLE.format(target=self.target, triton=self.triton).splitlines()
        head = "\n".join(map(_comment, (*preamble, *omitted)))
        return "\n\n".join([head, *(access.text for access in self.accesses)]) + "\n"


def listing(module: ModuleOp) -> Listing:
    """Lower a module in place, after allocation and selection, and list the code that results."""
    blocks = [
        _block(source, instructions)
        for source, ops in lower_module(module).ops_of.items()
        if (instructions := [op for op in ops if formatter_of(type(op))])
    ]
    omitted = [
        (position_of(op).line, name_of(op), reason)
        for op in module.walk()
        if (reason := _why_omitted(op))
    ]
    blocks.sort(key=lambda block: block.line)
    return Listing(tuple(blocks), tuple(omitted), target_of(module).name, origin_of(module).triton)


def _why_omitted(op: Operation) -> str | None:
    if reason := why_not_analysed(op):
        return reason
    if recorded_size_bytes(op) and not isinstance(op, tt.CallOp | ttg.WarpSpecializeOp):
        return "its traffic through scratch is not lowered"
    if isinstance(op, OpaqueOp) and op.may_use_lds:
        return "gfxlds does not know this op"
    if any(isinstance(operand.type, MemDescType) for operand in op.operands):
        return None if isinstance(op, CastOp) else "it is not lowered"
    return None


def _block(source: Operation, instructions: Sequence[Operation]) -> AccessListing:
    addresses = list(dict.fromkeys(op.address for op in instructions if isinstance(op, DsOp)))
    hoisted = addresses if len(addresses) <= _MAX_HOISTED_ADDRESSES else []
    set_up = [address.op for address in hoisted if isinstance(address, OpResult)]
    target = target_of(instructions[0])
    registers = RegisterAllocator(target)
    lines = _format(_with_dependencies([*set_up, *instructions]), registers)
    scalars, vectors, data = (pool.size for pool in registers.pools.values())
    printer = _Printer.after(vectors, target)
    if scalars > target.isa.sgprs or printer.room <= 0:
        message = f"its addresses take {scalars} SGPRs and {vectors} VGPRs, more than a wave has"
        fix = "load or store the tensor in smaller slices"
        raise error_at(instructions[0], message, code="limit-exceeded", fix=fix)

    line, name = position_of(instructions[0]).line, name_of(source)
    notes = [
        f"line {line}: {name}{_source_note(source)}",
        f"data VGPRs: {data}, address VGPRs: {len(addresses)}",
        *(f"{printer.name(register)} = {meaning}" for register, meaning in registers.inputs),
    ]
    if data > printer.room:
        notes.append(
            f"the data does not fit in a wave's {printer.vgprs} VGPRs, so the numbers wrap "
            "round; a real build must pack it, or keep some elsewhere"
        )
    text = "\n".join([*map(_comment, notes), *printer.render(lines)])
    return AccessListing(line, name, data, len(addresses), text)


def _with_dependencies(ops: Iterable[Operation]) -> dict[Operation, Formatter]:
    """Return `ops` and the instructions that they need, in order, each with its formatter."""
    ordered: dict[Operation, Formatter] = {}
    pending = list(ops)[::-1]
    while pending:
        op = pending[-1]
        owners = (operand.op for operand in op.operands if isinstance(operand, OpResult))
        needed = [owner for owner in owners if owner not in ordered and formatter_of(type(owner))]
        if needed:
            pending += reversed(needed)
        elif formatter := formatter_of(type(pending.pop())):
            ordered[op] = formatter
    return ordered


def _format(ops: dict[Operation, Formatter], registers: RegisterAllocator) -> list[Line]:
    last_users = {operand: op for op in ops for operand in op.operands}
    lines: list[Line] = []
    for op, formatter in ops.items():
        # Every op reads its operands before it writes, so its result may take their place.
        for operand in op.operands:
            if last_users[operand] is op:
                registers.release(operand)
        lines += formatter(op, registers)
    return lines


def _source_note(op: Operation) -> str:
    source = source_of(op)
    parts = [source.variable, f"{source.file}:{source.line}" if source.file else None]
    return f" ({', '.join(filter(None, parts))})" if any(parts) else ""


_BANK_VGPRS = 256
"""The number of VGPRs that an instruction's 8-bit register field can name.

`s_set_vgpr_msb` supplies two more bits, to reach the higher ones.
"""
_RESULT_SLOT = 3
_INLINE_CONSTANTS = range(-16, 65)
_COMMENT_COLUMN = 44


def _comment(text: str) -> str:
    return f"; {one_line(text)}"


class _Printer(Struct, frozen=True):
    """A printer of assembly lines that gives each register its final number.

    It inserts `s_set_vgpr_msb` to reach VGPRs above 255. VGPRs for tensor data are numbered after
    those for addresses, and wrap round if they do not fit in the register file.
    """

    first_data: int
    vgprs: int

    @staticmethod
    def after(address_vgprs: int, target: Target) -> _Printer:
        return _Printer(address_vgprs + -address_vgprs % 4, target.isa.vgprs)

    @property
    def room(self) -> int:
        return self.vgprs - self.first_data

    def name(self, register: Register) -> str:
        """Return a register's name with its full number, such as `v300`, for use in comments.

        An instruction's operand holds only the low eight bits of that number.
        """
        return _span("s" if register.pool == "scalar" else "v", self._first(register), register)

    def render(self, lines: Iterable[Line]) -> Iterator[str]:
        mode = 0
        for line in lines:
            if (wanted := self._mode(line, mode)) != mode:
                yield f"  s_set_vgpr_msb {wanted:#x}"
                mode = wanted
            operands = [line.result, *line.sources] if line.result else line.sources
            parts = line.mnemonic, ", ".join(map(self._operand, operands)), line.modifiers
            text = "  " + " ".join(filter(None, parts))
            yield f"{text:{_COMMENT_COLUMN}} {_comment(line.comment)}" if line.comment else text
        if mode:
            yield "  s_set_vgpr_msb 0x0"

    def _first(self, register: Register) -> int:
        if register.pool == "data":
            return self.first_data + register.index % self.room
        return register.index

    def _mode(self, line: Line, mode: int) -> int:
        """Return the operand of `s_set_vgpr_msb` that `line` needs, given the current `mode`.

        It holds the two high bits of each VGPR's number: first for the three sources, then for the
        result.
        """
        for slot, operand in (*enumerate(line.sources), (_RESULT_SLOT, line.result)):
            if isinstance(operand, Register) and operand.pool != "scalar":
                mode = mode & ~(3 << 2 * slot) | self._first(operand) // _BANK_VGPRS << 2 * slot
        return mode

    def _operand(self, operand: Operand) -> str:
        if isinstance(operand, int):
            return str(operand) if operand in _INLINE_CONSTANTS else hex(operand % 2**32)
        if isinstance(operand, str):
            return operand
        if (first := self._first(operand)) < _BANK_VGPRS:
            return self.name(operand)
        return f"{_span('v', first % _BANK_VGPRS, operand)} /*{self.name(operand)}*/"


def _span(file: str, first: int, register: Register) -> str:
    last = first + register.dwords - 1
    return f"{file}{first}" if first == last else f"{file}[{first}:{last}]"
