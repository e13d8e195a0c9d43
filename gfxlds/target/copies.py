"""The instructions of asynchronous copies and of atomic updates."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from itertools import product

from gfxlds.target.isa import Isa
from gfxlds.target.record import Instruction, Target

MAX_ARRIVALS = 1 << 16
"""What one mbarrier can count."""
LOAD_BYTES = (16, 8, 4)
STORE_BYTES = (16, 8, 4, 1)

_ATOMICS = {
    "add": "add_u", "and": "and_b", "or": "or_b", "xor": "xor_b", "fadd": "add_f",
    "max": "max_i", "min": "min_i", "umax": "max_u", "umin": "min_u", "exch": "{}_b",
}  # fmt: skip


def atomic_mnemonic(operation: str, element_bits: int, returns: bool, isa: Isa) -> str:
    if element_bits < 32:
        return isa.compare_and_swap
    verb, kind = _ATOMICS[operation].format(isa.exchange_verb).split("_")
    return f"ds_{verb}{'_rtn' * (returns or operation == 'exch')}_{kind}{element_bits}"


def atomic_mnemonics(isa: Isa) -> list[str]:
    every = product(_ATOMICS, (16, 32, 64), (False, True))
    return list(dict.fromkeys(atomic_mnemonic(*each, isa) for each in every))


def async_instructions(target: Target) -> list[Instruction]:
    if target.async_copy == "none":
        return []
    if target.async_copy == "direct":
        likes = [target.plain_of("store", size) for size in target.direct_load_bytes]
        return [direct_instruction(each, kind) for each in likes for kind in (False, True)]
    loads = [each for each in target.plain("store") if each.bytes in LOAD_BYTES]
    stores = [each for each in target.plain("load") if each.bytes in STORE_BYTES]
    return [async_instruction(each, False) for each in loads + stores] + [
        async_instruction(each, True) for each in loads
    ]


@cache
def direct_instruction(like: Instruction, is_buffer: bool) -> Instruction:
    """A direct-to-LDS load as wide as this store. The assembler spells `_lds` as a modifier."""
    width = "dword" if like.dwords == 1 else f"dwordx{like.dwords}"
    mnemonic = f"buffer_load_{width}_lds" if is_buffer else f"global_load_lds_{width}"
    return replace(async_instruction(like, False), mnemonic=mnemonic)


@cache
def async_instruction(like: Instruction, is_multicast: bool) -> Instruction:
    """Its LDS side is taken to be that of the DS instruction of the same width.

    Its offset field would move the global address too, so it goes unused.
    """
    bits = 8 * like.bytes
    if like.direction == "store":
        mnemonic = f"{'cluster' if is_multicast else 'global'}_load_async_to_lds_b{bits}"
    else:
        mnemonic = f"global_store_async_from_lds_b{bits if like.bytes in STORE_BYTES else 8}"
    banking = replace(like.banking, evidence="assumed")
    return replace(like, mnemonic=mnemonic, banking=banking, max_offset=0)
