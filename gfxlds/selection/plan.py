"""The outcome of selection: an instruction, and the address that each lane gives it."""

from __future__ import annotations

from dataclasses import dataclass

from gfxlds.layout import gf2
from gfxlds.layout.linear import DivisionFailure, LinearLayout
from gfxlds.layout.view import View
from gfxlds.selection.access import Access
from gfxlds.target import Instruction


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why an instruction was not used."""

    mnemonic: str
    reason: str
    basis: DivisionFailure | None = None
    """The basis of `cvt` at fault, where a division failed."""


@dataclass(frozen=True, slots=True)
class Derivation:
    """The layouts that lead from `cvt` to the addresses."""

    tile: LinearLayout
    quotient: LinearLayout
    reps: LinearLayout
    """`cvt` with the tile zeroed: where each position's contiguous run starts."""
    full_tile: LinearLayout | None
    """The exchange of a transposed load."""
    addr_layout: LinearLayout
    """(issue, lane, warp, block) -> the place that the lane addresses in that instruction."""


def thread_bits(addr_layout: LinearLayout) -> int:
    """The bits of a place that some lane, warp or workgroup sets."""
    return gf2.support(c for name, columns in addr_layout.ins if name != "issue" for c in columns)


@dataclass(frozen=True)
class Plan:
    """How to carry out an access."""

    access: Access
    instruction: Instruction
    registers: tuple[int, ...]
    """Element number -> tensor register, over the instructions' data laid end to end."""
    derivation: Derivation
    rejections: tuple[Rejection, ...] = ()

    @property
    def addr_layout(self) -> LinearLayout:
        return self.derivation.addr_layout

    @property
    def count(self) -> int:
        """The instructions that one warp issues."""
        return self.addr_layout.in_size("issue") // self.instruction.addresses

    @property
    def elements(self) -> int:
        """What one lane moves in one instruction."""
        return (1 << len(self.registers)) // self.count

    @property
    def data_vgprs(self) -> int:
        return self.count * self.instruction.addresses * self.instruction.dwords

    def sources(self) -> tuple[int, ...]:
        """Tensor register -> element number: `registers` inverted, with copies filled in."""
        columns = self.access.cvt.columns("register")
        by_register = gf2.Span(self.registers)
        by_place = gf2.Span(gf2.apply(columns, register) for register in self.registers)
        return tuple(
            by_register.solve(1 << bit) or by_place.solve(place) or 0
            for bit, place in enumerate(columns)
        )

    def is_legal(self, view: View) -> bool:
        """Whether it is aligned enough to work, however slowly."""
        exchange = self.instruction.exchange
        if exchange is None and self.instruction.addresses == 1:
            return True
        return self.is_aligned(view, exchange.alignment_bytes if exchange else None)

    def is_aligned(self, view: View, to_bytes: int | None = None) -> bool:
        """Whether every address is a multiple of `to_bytes`, or else of the instruction's width."""
        access = self.access
        moved, _ = access.split(gf2.support(self.addr_layout.matrix))
        origin, _ = access.split(view.origin)
        start = access.byte_offset(origin & ~moved)
        # Padding is a sum over the bits of an offset, so each bit can be judged alone.
        steps = [access.byte_offset(bit) for bit in gf2.units(access.offset_bits) if bit & moved]
        addresses = [*steps, *(base + start for base in view.bases_bytes)]
        return all(address % (to_bytes or self.instruction.bytes) == 0 for address in addresses)
