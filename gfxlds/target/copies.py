"""The instructions of asynchronous copies and of atomic updates."""

from __future__ import annotations

from functools import cache
from itertools import product

from gfxlds.support.structs import replace
from gfxlds.target.record import Instruction, Isa, Target

MAX_ARRIVALS = 1 << 16
"""The most arrivals that one phase of an mbarrier can count."""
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
    suffix = "_rtn" if returns or operation == "exch" else ""
    return f"ds_{verb}{suffix}_{kind}{element_bits}"


def atomic_mnemonics(isa: Isa) -> list[str]:
    forms = product(_ATOMICS, (16, 32, 64), (False, True))
    return list(dict.fromkeys(atomic_mnemonic(*form, isa) for form in forms))


def async_instructions(target: Target) -> list[Instruction]:
    """Return all of a chip's instructions that copy between global memory and LDS, except TDM."""
    if target.async_copy == "none":
        return []
    if target.async_copy == "direct":
        stores = [target.plain_of("store", size) for size in target.direct_load_bytes]
        return [direct_instruction(ds, is_buffer) for ds in stores for is_buffer in (False, True)]
    to_lds = [ds for ds in target.plain("store") if ds.bytes in LOAD_BYTES]
    from_lds = [ds for ds in target.plain("load") if ds.bytes in STORE_BYTES]
    multicasts = [async_instruction(ds, True) for ds in to_lds]
    return [async_instruction(ds, False) for ds in to_lds + from_lds] + multicasts


@cache
def direct_instruction(like: Instruction, is_buffer: bool) -> Instruction:
    """Return the direct-to-LDS load that is as wide as the DS store `like`.

    `is_buffer` selects a buffer load. Its mnemonic here ends in `_lds`, which real assembly writes
    as a separate `lds` modifier.
    """
    width = "dword" if like.dwords == 1 else f"dwordx{like.dwords}"
    mnemonic = f"buffer_load_{width}_lds" if is_buffer else f"global_load_lds_{width}"
    return replace(async_instruction(like, False), mnemonic=mnemonic)


@cache
def async_instruction(like: Instruction, is_multicast: bool) -> Instruction:
    """Return the async copy instruction with the same width as the DS instruction `like`.

    Its LDS access is assumed to use the banks as `like` does. It takes no immediate offset, because
    the hardware would add that to the global address too.
    """
    bits = 8 * like.bytes
    if like.direction == "store":
        mnemonic = f"{'cluster' if is_multicast else 'global'}_load_async_to_lds_b{bits}"
    else:
        mnemonic = f"global_store_async_from_lds_b{bits if like.bytes in STORE_BYTES else 8}"
    banking = replace(like.banking, evidence="assumed")
    return replace(like, mnemonic=mnemonic, banking=banking, max_offset=0)
