"""Plans an access with a given instruction, by left-dividing its layout by a tile.

The tile is the registers or lanes that the instruction needs at consecutive offsets. `plan_with`
does the work.

The order in which a lane moves its registers is written as the bases of a linear map: entry i is
the tensor register of the element moved at position 2**i. So (1, 2, 4) keeps the tensor's order,
and (2, 1, 4) swaps the two lowest bits.
"""

from __future__ import annotations

from msgspec import Struct

from gfxlds.layout import gf2
from gfxlds.layout.linear import DivisionFailure, LinearLayout
from gfxlds.layout.memdesc import View
from gfxlds.layout.shared import shortest_interval
from gfxlds.selection.access import Access
from gfxlds.target import Instruction

_THREAD = ("lane", "warp", "block")


class Rejection(Struct, frozen=True):
    """The reason that an instruction was not used for an access."""

    mnemonic: str
    reason: str
    basis: DivisionFailure | None = None
    """The basis that made the left division fail, if that was the reason."""


class Derivation(Struct, frozen=True):
    """The intermediate layouts computed while selecting an instruction for an access.

    They lead from the access's map of registers to LDS offsets (`cvt`) to the address that each
    lane supplies.
    """

    tile: LinearLayout
    """The divisor in the left division: the layout that one instruction requires.

    It maps the registers or lanes whose elements must be adjacent in LDS to consecutive offsets.
    """
    quotient: LinearLayout
    """The access's register-to-LDS layout, left-divided by the instruction's `tile`."""
    reps: LinearLayout
    """The map from a (register, lane, warp) to the LDS offset at which its tile starts.

    It is the access's `cvt` with the bases of the instruction's tile set to zero.
    """
    full_tile: LinearLayout | None
    """The layout that describes how a transposed load moves elements between lanes.

    It is None for any other instruction.
    """
    addr_layout: LinearLayout
    """The layout (issue, lane, warp, block) -> (offset[, partition]) of the lanes' addresses.

    `issue` numbers the addresses that one lane supplies, in program order.
    """


def thread_bits(addr_layout: LinearLayout) -> int:
    """Return the offset and partition bits that depend on the lane, warp or workgroup id."""
    return gf2.support(c for name, columns in addr_layout.ins if name != "issue" for c in columns)


class Plan(Struct, frozen=True):
    """The instruction chosen for an access, with the address that each lane gives it."""

    access: Access
    instruction: Instruction
    registers: tuple[int, ...]
    """The order in which a lane moves the tensor's registers, as the bases of a linear map.

    Number the elements that one lane moves, through all its instructions in order. Entry i is the
    tensor register of element 2**i.
    """
    derivation: Derivation
    rejections: tuple[Rejection, ...] = ()
    """The other instructions that were considered, each with the reason against it."""

    @property
    def addr_layout(self) -> LinearLayout:
        return self.derivation.addr_layout

    @property
    def count(self) -> int:
        """The number of instructions that one warp issues."""
        return self.addr_layout.in_size("issue") // self.instruction.addresses

    @property
    def elements(self) -> int:
        """The number of elements that one lane moves in one instruction."""
        return (1 << len(self.registers)) // self.count

    @property
    def data_vgprs(self) -> int:
        """The number of VGPRs that hold the data of all the instructions."""
        return self.count * self.instruction.addresses * self.instruction.dwords

    def sources(self) -> tuple[int, ...]:
        """Return the bases of the map from a tensor register to its position in the moved data.

        Positions count the elements that one lane moves, so this inverts `registers`. A broadcast
        register maps to the position of the register that it duplicates.
        """
        columns = self.access.cvt.columns("register")
        by_register = gf2.Span(self.registers)
        by_place = gf2.Span(gf2.apply(columns, register) for register in self.registers)
        return tuple(
            by_register.solve(1 << bit) or by_place.solve(place) or 0
            for bit, place in enumerate(columns)
        )

    def is_legal(self, view: View) -> bool:
        """Return whether the addresses in `view` are aligned enough to give correct results."""
        exchange = self.instruction.exchange
        if exchange is None and self.instruction.addresses == 1:
            return True
        return self.is_aligned(view, exchange.alignment_bytes if exchange else None)

    def is_aligned(self, view: View, to_bytes: int | None = None) -> bool:
        """Return whether every address in `view` is a multiple of `to_bytes`.

        The default for `to_bytes` is the instruction's width.
        """
        access = self.access
        varying, _ = access.split(gf2.support(self.addr_layout.matrix))
        origin, _ = access.split(view.origin)
        start = access.byte_offset(origin & ~varying)
        # Padding is a sum over the bits of an offset, so each bit can be judged alone.
        steps = [access.byte_offset(bit) for bit in gf2.units(access.offset_bits) if bit & varying]
        addresses = [*steps, *(base + start for base in view.bases_bytes)]
        return all(address % (to_bytes or self.instruction.bytes) == 0 for address in addresses)


def plan_with(
    access: Access, instruction: Instruction, registers: tuple[int, ...]
) -> Plan | Rejection:
    """Plan an access with one instruction, or return the reason that it cannot be used.

    `registers` is the order in which the tensor's registers are moved, as in `Plan.registers`.
    """
    exchange = instruction.exchange
    name = instruction.mnemonic
    run = instruction.run_elements(access.element_bits)
    if not run or (exchange and exchange.element_bits != access.element_bits):
        return Rejection(name, f"it does not move {access.element_bits}-bit elements")
    held = 1 << len(registers)
    if held < run * instruction.addresses:
        return Rejection(name, f"it moves {run} elements a lane, but each lane holds only {held}")

    columns = access.cvt.columns("register")
    ordered = tuple([gf2.apply(columns, register) for register in registers])
    threads = tuple((dim, access.cvt.columns(dim)) for dim in _THREAD)
    cvt = LinearLayout((("register", ordered), *threads), access.cvt.outs)
    tile = exchange.tile if exchange else LinearLayout.identity(run, "register", "offset")
    quotient = cvt.divide_left(tile)
    if isinstance(quotient, DivisionFailure):
        along = "lanes" if exchange else "registers"
        reason = f"it needs {run} {along} on consecutive offsets: {quotient}"
        return Rejection(name, reason, quotient)
    interval = shortest_interval(access.padding)
    if interval and interval < run:
        return Rejection(name, f"a pad after every {interval} elements cuts its run of {run}")
    if access.origin_mask & (run - 1):
        return Rejection(name, f"the subslice can start inside its run of {run} elements")

    reps = tile.zeros_like() * quotient
    lanes = reps.columns("lane")
    if exchange:
        # The lane that gives an address is not the one that receives the data.
        lanes = exchange.inverse.compose(reps).columns("addr")
    issues = reps.columns("register")[gf2.log2(run) :]
    addr_layout = LinearLayout((("issue", issues), ("lane", lanes), *threads[1:]), cvt.outs)
    if instruction.addresses == 2 and not _is_pair_step(access, instruction, addr_layout):
        return Rejection(name, "its two addresses are not a small constant apart")
    full_tile = exchange.full_tile if exchange else None
    derivation = Derivation(tile, quotient, reps, full_tile, addr_layout)
    return Plan(access, instruction, registers, derivation)


def _is_pair_step(access: Access, instruction: Instruction, addr_layout: LinearLayout) -> bool:
    """Return whether a lane's addresses can be paired up in a two-address instruction.

    The distance between the two addresses of a pair must be a constant that fits in the
    instruction's offset fields.
    """
    step = addr_layout.columns("issue")[0]
    varying = access.origin_mask | thread_bits(addr_layout)
    if not gf2.is_power_of_two(step) or step & varying or step >> access.offset_bits:
        return False
    return fits_offset(instruction, access.byte_offset(step))


def fits_offset(instruction: Instruction, distance_bytes: int) -> bool:
    """Return whether an instruction's offset field can encode a distance in bytes."""
    units, rest = divmod(distance_bytes, instruction.offset_unit_bytes)
    return not rest and units <= instruction.max_offset


def distinct_registers(access: Access) -> tuple[int, ...]:
    """Return an access's register bits, as 1, 2, 4, ..., without the broadcast ones."""
    return gf2.nonzero_inputs(access.cvt.columns("register"))
