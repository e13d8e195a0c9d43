"""Tracks the elements loaded from LDS that hold no meaningful data (poison), and faults on a use.

Such an element comes from bytes that were never written, or that a masked copy left as they were.
The load alone is no error: a pipelined loop with fewer iterations than stages discards what it
loads, and a GEMM never stores the rows that it masked.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton import copies
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.gfx1250 import bridge
from gfxlds.dialects.gfx1250.ds import DsLoadOp, DsStoreOp
from gfxlds.dialects.traits import GlobalAccess, is_a
from gfxlds.execution.runtime.poison_rules import Flags, flags_of_results
from gfxlds.execution.simulator.dispatch import execute
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.instructions import DS_OPS, load_with_flags, store_flags
from gfxlds.execution.simulator.lds import POISON_STORED, element_flags
from gfxlds.execution.simulator.machine import Machine, Vgprs, Warps
from gfxlds.passes.lowering import Lowered
from gfxlds.support.diagnostics import KernelFault

POISON_CODES = ("lds-never-written", "masked-copy-keeps-old-data")
"""The codes of the faults that a DS load puts off until its result is used."""
ValueOf = Callable[[SSAValue | None], Any]
"""A function that returns an operand's current value, or None for an absent one."""


class MaskedCopies:
    """The async copies of a kernel that have a mask. Create it before the kernel is lowered."""

    def __init__(self, kernel: LdsKernel) -> None:
        self._copies = [op for op in kernel.ops if isinstance(op, copies.AsyncOp) and op.mask]
        self._keeping = list(filter(_keeps_old_data, self._copies))
        self.keeping: dict[Operation, Operation] = {}
        """Maps the instructions of each copy whose masked lanes write nothing to that copy."""
        self.address_masks: dict[Operation, SSAValue] = {}
        """Maps the op that puts a copy's global addresses in registers to the copy's mask."""

    def note_lowering(self, lowered: Lowered) -> None:
        for copy in self._keeping:
            self.keeping |= dict.fromkeys(lowered.ops_of.get(copy, ()), copy)
        for copy in self._copies:
            # The mask's registers are extracted first, and the addresses' next.
            instructions = lowered.ops_of.get(copy, ())
            extractions = [op for op in instructions if isinstance(op, bridge.FromTensorOp)]
            if extractions:
                self.address_masks[extractions[1]] = extractions[0].tensor


def _keeps_old_data(copy: Operation) -> bool:
    """Return whether a copy leaves some elements of a tile as they were.

    A mask that is one scalar skips the whole copy, as an `if` would, so it does not count.
    """
    if not isinstance(copy, ttg.AsyncCopyGlobalToLocalOp) or copy.mask is None:
        return False
    return copy.other is None and not copies.has_scalar_mask(copy)


class _Poison(NamedTuple):
    fault: KernelFault
    """The fault to raise if a poisoned element is used."""
    flags: Array
    """The flags of the LDS bytes that each element depends on, or 0 where it is sound."""


class PoisonTracker:
    """Follows the poisoned elements of one program's values.

    Values are tracked by the identity of their numpy arrays, so they stay poisoned through loops,
    branches and calls.
    """

    def __init__(self, machine: Machine, address_masks: Mapping[Operation, SSAValue]) -> None:
        self.poisoned: dict[int, _Poison] = {}
        """The poison of each array that has any, by the array's id."""
        self._machine, self._address_masks = machine, address_masks
        self._stored: KernelFault | None = None

    def poisoned_results(
        self, op: Operation, operands: Sequence[Any], fault: KernelFault, warps: Warps
    ) -> list[Any]:
        """Return the results of a DS load of meaningless bytes, with those bytes poisoned.

        `fault` is raised if they are later used. For any other kind of op, it is raised at once.
        """
        if not isinstance(op, DsLoadOp):
            raise self._stored or fault from None
        loaded, flags = load_with_flags(self._machine, op, operands[0], warps)
        if self._stored and (flags & POISON_STORED).any():
            fault = self._stored  # blame the first read
        self.add(loaded, fault, flags)
        return [loaded]

    def fault_of(self, operands: Sequence[Any]) -> KernelFault | None:
        """Return the fault for using one of these values, or None if none is poisoned.

        It is not raised yet, since the poisoned elements may be discarded. If there is one, the
        caller must pass it to `follow` after executing the op.
        """
        for operand in operands:
            if poison := self.poisoned.get(id(_array(operand))):
                return poison.fault
        return None

    def follow(
        self,
        op: Operation,
        function: Callable[..., Any],
        operands: Sequence[Any],
        fault: KernelFault,
        value_of: ValueOf,
        warps: Warps,
    ) -> None:
        """Poison the elements of an op's results that depend on poisoned elements of its operands.

        Raise a fault instead if the op made observable use of one, as by a global memory access.
        `function` is what executed the op, on `operands`.
        """
        results = list(map(value_of, op.results))
        flags = list(map(self._flags, operands))
        if isinstance(op, DsStoreOp):
            store_flags(self._machine, op, operands, flags, warps)
            self._stored = fault
            return
        if op in self._address_masks:
            self._require_masked(operands[0], value_of(self._address_masks[op]))
            return
        if is_a(op, GlobalAccess) or isinstance(op, tt.OrderedOp):
            result_flags = [self._follow_global_access(op, value_of)]
        elif not _is_contained(op, results):
            raise fault
        elif isinstance(op, bridge.FromTensorOp | bridge.ToTensorOp):
            result_flags = self._regrouped(op, operands, flags, warps)
        else:
            result_flags = flags_of_results(op, function, operands, flags, [*map(_array, results)])
        for result, poisoned in zip(results, result_flags):
            if poisoned is not None and not any(result is operand for operand in operands):
                self.add(result, fault, poisoned)

    def _follow_global_access(self, op: Operation, value_of: ValueOf) -> Flags:
        """Fault if an unmasked element is poisoned. Return the flags of a load's result."""
        mask, other = (value_of(getattr(op, name, None)) for name in ("mask", "other"))
        if fault := self.fault_of([mask]):
            raise fault
        for operand in op.operands:
            if operand is not getattr(op, "other", None):
                self._require_masked(value_of(operand), True if mask is None else mask)
        flags = self._flags(other)
        return None if flags is None or mask is None else flags * ~mask

    def _require_masked(self, value: Any, mask: Any) -> None:
        if (poison := self.poisoned.get(id(value))) and (poison.flags * mask).any():
            raise poison.fault

    def _regrouped(
        self, op: Operation, operands: Sequence[Any], flags: Sequence[Flags], warps: Warps
    ) -> list[Flags]:
        """Move flags between a tensor and its registers, by running `op` on them as on data."""
        if isinstance(op, bridge.FromTensorOp):
            spread = self._machine.spread(op.tensor)
            by_byte = np.repeat(cast(Array, flags[0]), spread.element_bytes, axis=-1)
            tensor = np.ascontiguousarray(by_byte).view(spread.dtype)
            return [vgprs.cells for vgprs in execute(self._machine, op, [tensor], warps)]
        tuples = [
            Vgprs(np.zeros_like(self._machine.cells_of(vgprs, 4, warps)) if held is None else held)
            for vgprs, held in zip(operands, flags)
        ]
        (tensor,) = execute(self._machine, op, tuples, warps)
        return [element_flags(tensor, tensor.shape)]

    def _flags(self, value: Any) -> Flags:
        poison = self.poisoned.get(id(_array(value)))
        return poison.flags if poison else None

    def add(self, value: Any, fault: KernelFault, flags: Array) -> None:
        """Poison the elements of `value` that have flags. A use of one raises `fault`."""
        if flags.any():
            array = _array(value)
            self.poisoned[id(array)] = _Poison(fault, np.broadcast_to(flags, array.shape))
            weakref.finalize(array, self.poisoned.pop, id(array), None)


def _array(value: Any) -> Any:
    return value.cells if isinstance(value, Vgprs) else value


def _is_contained(op: Operation, results: Sequence[Any]) -> bool:
    """Return whether an op may take a poisoned operand without raising a fault yet.

    It may if it only produces arrays, which can be poisoned in turn, and some later op reads them.
    A scalar result does not qualify, because it could steer control flow.
    """
    if isinstance(op, DS_OPS):
        return isinstance(op, DsLoadOp)
    arrays = map(_array, results)
    is_read = any(result.first_use for result in op.results)
    return is_read and all(isinstance(array, np.ndarray) and array.ndim for array in arrays)
