"""Which of a kernel's pointer arguments each op reads or writes through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.global_accesses import (
    is_copy_from_lds,
    is_copy_to_lds,
    is_plain_load,
    is_plain_store,
)
from gfxlds.dialects import amdg, tt
from gfxlds.dialects.traits import GlobalAccess, is_a, must_be_kept
from gfxlds.dialects.types import PointerType, element_of

_ONLY_READ = (tt.LoadOp, amdg.BufferLoadOp, amdg.TDMPrefetchOp, tt.PrintOp)


def on_written_memory(ops: Iterable[Operation]) -> set[Operation]:
    """Return the global accesses among `ops` that may touch an array that one of them writes.

    An address that is itself loaded from memory may point into any array.
    """
    accesses = list(filter(accesses_global, ops))
    derived: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    values = _address_slice(accesses)
    for value in values:
        for origin in _computed_from(value):
            derived[origin].append(value)

    def made_from(origins: Iterable[SSAValue]) -> set[SSAValue]:
        return set(flow.backward_slice(filter(is_address, origins), derived.__getitem__))

    in_arrays = made_from(filter(_is_parameter, values))
    unknown = [value for value in values if is_address(value) and value not in in_arrays]
    written = _address_slice(filter(may_write_global, accesses))
    if not set(written).isdisjoint(unknown):
        return set(accesses)
    shared = made_from([*filter(_is_parameter, written), *(unknown if written else ())])
    return {op for op in accesses if not shared.isdisjoint(op.operands)}


def accesses_global(op: Operation) -> bool:
    return is_a(op, GlobalAccess) or is_copy_to_lds(op) or may_write_global(op)


def may_write_global(op: Operation) -> bool:
    if isinstance(op, _ONLY_READ) or not any(map(is_address, op.operands)):
        return False
    return must_be_kept(op) and not flow.only_carries(op) and not is_copy_to_lds(op)


def read_back_arrays(ops: Sequence[Operation]) -> dict[Operation, set[SSAValue]]:
    """Return the loads and stores of the arrays that are both loaded and stored, with those arrays.

    An array is a kernel argument, or a pointer that the kernel loads or makes from an integer.
    Copies count, but atomics and volatile loads do not. An array that has both copies from LDS and
    plain stores is included too.
    """
    stores, copies = list(filter(is_plain_store, ops)), list(filter(is_copy_from_lds, ops))
    loads = [op for op in ops if is_plain_load(op) or is_copy_to_lds(op)]
    stored, copied = address_roots(stores), address_roots(copies)
    both = (stored | copied) & address_roots(loads) | stored & copied
    accesses = (*stores, *copies, *loads) if both else ()
    return {op: arrays for op in accesses if (arrays := address_roots([op]) & both)}


def address_roots(ops: Iterable[Operation]) -> set[SSAValue]:
    """Return the pointers and descriptors from which the global addresses of `ops` are computed.

    A root is a kernel argument, or else the result of an op that makes a pointer from something
    else, such as a load from a table of pointers. The latter may point into any array.
    """
    addresses = filter(is_address, _address_slice(ops))
    return {address for address in addresses if not any(map(is_address, _computed_from(address)))}


def is_address(value: SSAValue) -> bool:
    """Return whether a value is a pointer, a tensor of pointers or a tensor descriptor."""
    is_pointer = isinstance(element_of(value.type), PointerType)
    return is_pointer or isinstance(value.type, tt.TensorDescType)


def _address_slice(ops: Iterable[Operation]) -> list[SSAValue]:
    """Return the addresses that some ops use, and all the values that they are computed from."""
    addresses = (value for op in ops for value in op.operands if is_address(value))
    return flow.backward_slice(addresses, _computed_from)


def _is_parameter(value: SSAValue) -> bool:
    return flow.is_function_argument(value) and not flow.sources(value)


def _computed_from(value: SSAValue) -> Sequence[SSAValue]:
    """Return the values that an address is computed from, even if it was cast to an integer."""
    owner = value.owner
    if not isinstance(owner, Operation) or is_a(owner, GlobalAccess):
        return flow.sources(value)
    if is_address(value) and not isinstance(owner, tt.IntToPtrOp):
        return flow.sources(value) or list(filter(is_address, owner.operands))
    return flow.sources(value) or owner.operands
