"""Finds the copies that an older Triton lowers in a way that the proof cannot follow."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation

from gfxlds.analysis.ir.decisions import outstanding
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import position_of


def unproved_copies(kernel: LdsKernel) -> Iterator[tuple[Operation, str]]:
    """Yield each such copy with the reason.

    A scalar mask is no obstacle, since the proof follows its value.
    """
    release, ops = kernel.target.triton, kernel.lds_ops
    waits = (op for op in ops if isinstance(op, ttg.AsyncWaitOp | amdg.AsyncWaitOp))
    counting = next((wait for wait in waits if outstanding(wait)), None)
    for op in ops:
        if isinstance(op, amdg.AsyncTDMGatherOp | amdg.AsyncTDMScatterOp):
            if op.barrier and not release.divides_tdm_rows:
                yield op, f"under {release} every warp repeats it, and signals its mbarrier"
        elif not isinstance(op, copies.AsyncOp):
            continue
        elif copies.loses_other(op):
            yield op, f"{release} does not write its `other`, so masked lanes keep old data"
        elif counting and copies.is_branched_round(op) and not copies.has_scalar_mask(op):
            reason = (
                f"under {release} a warp may skip it if all its lanes are masked, and the wait of "
                f"line {position_of(counting).line} then leaves an earlier copy in flight"
            )
            yield op, reason
