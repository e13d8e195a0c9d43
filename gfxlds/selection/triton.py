"""Triton's selection: a transposed load if one fits, else the widest plain instruction."""

from __future__ import annotations

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Basis, LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.selection.access import Access
from gfxlds.selection.plan import Plan, Rejection, distinct_registers, plan_with
from gfxlds.support.structs import replace
from gfxlds.target import Instruction, Target


def select(access: Access, target: Target, transposed_loads: bool = True) -> Plan:
    """Return the plan that Triton chooses, with the reasons against the instructions it skips."""
    instruction = target.transposed(access.element_bits)
    if instruction is None or access.direction != "load":
        return select_plain(access, target)
    if not transposed_loads:
        outcome = Rejection(instruction.mnemonic, "transposed loads are turned off")
    elif access.padding and access.origin_mask and not target.triton.transposes_padded_subslices:
        reason = f"{target.triton} does not use it on a subslice of a padded buffer"
        outcome = Rejection(instruction.mnemonic, reason)
    else:
        outcome = _plan_transposed(access, instruction)
    if isinstance(outcome, Plan):
        return outcome
    return select_plain(access, target, (outcome,))


def select_plain(access: Access, target: Target, rejections: tuple[Rejection, ...] = ()) -> Plan:
    """Return the plan with the widest usable instruction that is not a transposed load.

    Triton uses only these instructions for the scratch of a layout conversion.
    """
    for instruction in target.plain(access.direction):
        outcome = _plan_plain(access, instruction)
        if isinstance(outcome, Plan):
            return replace(outcome, rejections=rejections)
        rejections += (outcome,)
    raise LayoutError(f"no DS instruction moves {access.element_bits}-bit elements")


def _plan_transposed(access: Access, instruction: Instruction) -> Plan | Rejection:
    """Plan a transposed load as Triton does, or return the reason that it cannot be used.

    The registers stay in the tensor's order, and broadcast registers are loaded again.
    """
    columns = access.cvt.columns("register")
    plan = plan_with(access, instruction, gf2.units(len(columns)))
    if isinstance(plan, Rejection):
        return plan
    if any(access.cvt.columns("block")):
        return Rejection(instruction.mnemonic, "the cluster's workgroups read different offsets")
    for bit, place in enumerate(columns[: gf2.log2(plan.elements)]):
        if place >> access.offset_bits:
            reason = f"register={1 << bit} picks the partition, so one load would span two buffers"
            return Rejection(instruction.mnemonic, reason)
    return plan


def _plan_plain(access: Access, instruction: Instruction) -> Plan | Rejection:
    """Plan a plain load or store as Triton does, moving contiguous registers to the front."""
    run = instruction.run_elements(access.element_bits)
    registers = distinct_registers(access)
    reordered = _contiguous_first(access, registers, run)
    plan = plan_with(access, instruction, reordered)
    if access.padding and reordered != registers and isinstance(plan, Plan):
        reason = "its registers are out of order, and Triton does not reorder them under padding"
        return Rejection(instruction.mnemonic, reason)
    return plan


def _contiguous_first(access: Access, registers: tuple[int, ...], run: int) -> tuple[int, ...]:
    """Reorder `registers` so that those which form a contiguous vector in LDS come first.

    These map to the offsets 1, 2, 4, ... below `run`, the vector's length in elements.
    """
    columns = access.cvt.columns("register")
    by_offset = {gf2.apply(columns, register): register for register in reversed(registers)}
    front: list[int] = []
    while 1 << len(front) < run and (register := by_offset.get(1 << len(front))):
        front.append(register)
    return (*front, *(register for register in registers if register not in front))


def plan_repack(registers: LinearLayout, memdesc: MemDesc, target: Target) -> Plan | Rejection:
    """Plan a 4-bit transposed load, which repacks pairs of 4-bit values from M or N to K.

    The tensor and the buffer both count in bytes, but pack their nibbles along different
    dimensions. So the division is done in nibbles, and the plan is converted back to bytes.
    Raises LayoutError if a workgroup needs another workgroup's LDS.
    """
    rank = len(memdesc.shape)
    grows_rows = registers.out_size(f"dim{rank - 2}") > memdesc.shape[-2]
    lds_packed_dim = rank - 2 if grows_rows else rank - 1
    tensor_packed_dim = rank - 1 if grows_rows else rank - 2

    def to_nibble(basis: Basis) -> Basis:
        return tuple([2 * c if dim == tensor_packed_dim else c for dim, c in enumerate(basis)])

    def to_lds_byte(basis: Basis) -> Basis:
        return tuple([c // 2 if dim == lds_packed_dim else c for dim, c in enumerate(basis)])

    # A new lowest register bit selects the nibble within each byte of the tensor.
    nibbles = {name: list(map(to_nibble, registers.bases(name))) for name in registers.in_dims}
    nibbles["register"].insert(0, tuple(int(dim == tensor_packed_dim) for dim in range(rank)))
    lds_bytes = {name: map(to_lds_byte, bases) for name, bases in nibbles.items()}
    in_bytes = Access.between("load", tiling.onto_shape(lds_bytes, memdesc.shape), memdesc)
    instruction = target.transposed(4)
    if instruction is None:
        return Rejection("a 4-bit transposed load", f"{target.name} has none")

    # A new lowest offset bit selects the nibble within each byte of LDS.
    ins: list[tuple[str, tuple[int, ...]]] = []
    for name, places in in_bytes.cvt.ins:
        halves = [basis[lds_packed_dim] % 2 for basis in nibbles[name]]
        ins.append((name, tuple([2 * place + half for place, half in zip(places, halves)])))
    outs = (("offset", in_bytes.offset_bits + 1), *in_bytes.cvt.outs[1:])
    padding = tuple((2 * interval, 2 * pad) for interval, pad in memdesc.padding)
    access = Access("load", LinearLayout(tuple(ins), outs), 4, padding, in_bytes.origin_mask << 1)
    register_bits = len(nibbles["register"])
    plan = plan_with(access, instruction, gf2.units(register_bits))
    if isinstance(plan, Rejection):
        return plan

    # Remove both new bits again.
    halved = tuple((name, tuple([p // 2 for p in places])) for name, places in plan.addr_layout.ins)
    derivation = replace(plan.derivation, addr_layout=LinearLayout(halved, in_bytes.cvt.outs))
    byte_ins = dict(in_bytes.cvt.ins)
    byte_ins["register"] = byte_ins["register"][1:]
    in_bytes = replace(in_bytes, cvt=LinearLayout(tuple(byte_ins.items()), in_bytes.cvt.outs))
    return Plan(in_bytes, instruction, gf2.units(register_bits - 1), derivation)
