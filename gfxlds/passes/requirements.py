"""Checks that a pass's input is usable, since a user may edit the IR between passes."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.ir.call_graph import forget_calls
from gfxlds.analysis.ir.decisions import OFFSET, TOTAL, is_dropped, lds_bytes_of, offsets_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.scratch import scratch_bytes
from gfxlds.dialects import ttg
from gfxlds.dialects.common import ISA, error_at, name_for_target
from gfxlds.dialects.ttg import LocalAllocOp


def analyze_unlowered(module: ModuleOp) -> LdsKernel:
    """Return a fresh analysis of `module`, or raise InputError if it is already lowered.

    The analysis does not recognise pseudo-ISA ops, so lowered code would seem to use no LDS.
    """
    forget_calls(module)
    kernel = LdsKernel(module)
    for op in kernel.ops:
        if op.dialect_name() == ISA:
            name = name_for_target(kernel.target, op.name)
            message = f"this module is lowered already: {name} is not TTGIR"
            raise error_at(op, message, "wrong-file", "pass the TTGIR that it was compiled from")
    return kernel


def require_sound_offsets(kernel: LdsKernel) -> None:
    """Raise InputError if the buffer offsets recorded by `allocate-lds` are invalid.

    They are invalid if the module is allocated but a buffer lacks an offset, or if a buffer starts
    outside the allocated LDS.
    """
    module = kernel.module
    is_allocated = TOTAL in module.attributes
    total_bytes = lds_bytes_of(module) if is_allocated else None
    for op in kernel.ops:
        if isinstance(op, LocalAllocOp):
            needed = op.result.type.memdesc.partitions
        elif OFFSET in op.attributes or (isinstance(op, ttg.ConvertLayoutOp) and scratch_bytes(op)):
            needed = 1
        else:
            continue
        if OFFSET not in op.attributes and (not is_allocated or is_dropped(op)):
            continue
        starts = offsets_of(op)
        is_inside = all(
            start >= 0 and (total_bytes is None or start <= total_bytes) for start in starts
        )
        if len(starts) != needed or not is_inside:
            message = f"the {OFFSET} of this {op.name} is missing, or does not suit it"
            raise error_at(op, message, "stale-plan", "run allocate-lds again")
