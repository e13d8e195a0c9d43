"""Writes instructions out, with the mode changes that VGPRs above 255 need."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gfxlds.execution.assembly.registers import Register
from gfxlds.execution.assembly.spelling import Line, Operand
from gfxlds.support.escapes import one_line
from gfxlds.target import Target

_BANK_VGPRS = 256
"""An instruction names a VGPR in eight bits; `s_set_vgpr_msb` supplies two more per operand."""
_RESULT_SLOT = 3
_INLINE_CONSTANTS = range(-16, 65)
_COMMENT_COLUMN = 44


def comment(text: str) -> str:
    """One line, whatever `text` holds."""
    return f"; {one_line(text)}"


@dataclass(frozen=True, slots=True)
class Numbering:
    """Data VGPRs follow the others. Where they outnumber the register file, they wrap round."""

    first_data: int
    vgprs: int

    @staticmethod
    def after(address_vgprs: int, target: Target) -> Numbering:
        return Numbering(address_vgprs + -address_vgprs % 4, target.isa.vgprs)

    @property
    def room(self) -> int:
        return self.vgprs - self.first_data

    def name(self, register: Register) -> str:
        """In full, as a comment gives it."""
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
            yield f"{text:{_COMMENT_COLUMN}} {comment(line.comment)}" if line.comment else text
        if mode:
            yield "  s_set_vgpr_msb 0x0"

    def _first(self, register: Register) -> int:
        if register.pool == "data":
            return self.first_data + register.index % self.room
        return register.index

    def _mode(self, line: Line, mode: int) -> int:
        """Two bits for each of three sources, then two for the result. Unused ones stay."""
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
