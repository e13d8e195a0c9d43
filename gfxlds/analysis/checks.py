"""The findings about a whole kernel, once its buffers are placed and its instructions chosen."""

from __future__ import annotations

from xdsl.ir import Operation

from gfxlds.analysis import conflicts
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.partitioning import useless_partitioning
from gfxlds.dialects import tt
from gfxlds.dialects.common import name_of, position_of
from gfxlds.support.diagnostics import Diagnostic


def check_kernel(kernel: LdsKernel) -> list[Diagnostic]:
    found = [each for priced in kernel.priced.values() for each in conflicts.of_access(priced)]
    return [*found, *map(_unknown_user, kernel.unknown_users), *useless_partitioning(kernel)]


def _unknown_user(op: Operation) -> Diagnostic:
    is_call = isinstance(op, tt.CallOp)
    what = "calls a function with no body" if is_call else "is not an op of Triton 3.9.0"
    message = (
        f"{name_of(op)} {what}. It keeps its buffers alive, "
        "but its traffic and any scratch of its own are missing from this report"
    )
    return Diagnostic("warning", "unknown-op", message, position_of(op))
