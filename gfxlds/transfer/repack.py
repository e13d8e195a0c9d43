"""The 4-bit transposed load, which pairs along K the numbers that LDS pairs along M or N."""

from __future__ import annotations

from dataclasses import replace

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Basis, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.selection.access import Access
from gfxlds.selection.divide import plan_with
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.target import Target


def plan_repack(registers: LinearLayout, memdesc: MemDesc, target: Target) -> Plan | Rejection:
    """Divide in nibbles, then give the plan in bytes, which is what addresses and tensors count.

    Raises LayoutError where a workgroup needs another's LDS.
    """
    rank = len(memdesc.shape)
    grows_rows = registers.out_size(f"dim{rank - 2}") > memdesc.shape[-2]
    stored, loaded = (rank - 2, rank - 1) if grows_rows else (rank - 1, rank - 2)

    def in_nibbles(basis: Basis) -> Basis:
        return tuple([step << (dim == loaded) for dim, step in enumerate(basis)])

    def byte_of(basis: Basis) -> Basis:
        return tuple([step >> (dim == stored) for dim, step in enumerate(basis)])

    bases = {name: list(map(in_nibbles, registers.bases(name))) for name in registers.in_dims}
    bases["register"].insert(0, tuple(int(dim == loaded) for dim in range(rank)))
    holders = tiling.onto_shape({n: map(byte_of, each) for n, each in bases.items()}, memdesc.shape)
    in_bytes = Access.between("load", holders, memdesc)

    (_, offset_bits), *partition = in_bytes.cvt.outs
    ins = tuple(
        (name, tuple([place << 1 | basis[stored] & 1 for place, basis in zip(places, bases[name])]))
        for name, places in in_bytes.cvt.ins
    )
    cvt = LinearLayout(ins, (("offset", offset_bits + 1), *partition))
    padding = tuple((2 * interval, 2 * pad) for interval, pad in memdesc.padding)
    instruction = target.transposed(4)
    if instruction is None:
        return Rejection("a 4-bit transposed load", f"{target.name} has none")
    count = len(bases["register"])
    access = Access("load", cvt, 4, padding, in_bytes.origin_mask << 1)
    plan = plan_with(access, instruction, gf2.units(count))
    if isinstance(plan, Rejection):
        return plan

    halved = tuple((name, tuple([p >> 1 for p in places])) for name, places in plan.addr_layout.ins)
    derivation = replace(plan.derivation, addr_layout=LinearLayout(halved, in_bytes.cvt.outs))
    whole = tuple(
        (name, places[1:] if name == "register" else places) for name, places in in_bytes.cvt.ins
    )
    in_bytes = replace(in_bytes, cvt=LinearLayout(whole, in_bytes.cvt.outs))
    return Plan(in_bytes, instruction, gf2.units(count - 1), derivation)
