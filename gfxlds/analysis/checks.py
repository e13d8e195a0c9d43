"""The findings about a whole kernel, once its buffers are placed and its instructions chosen."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from xdsl.ir import Operation

from gfxlds.analysis import access_findings, conflicts
from gfxlds.analysis.barriers.membar import place_barriers
from gfxlds.analysis.barriers.records import Barriers
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.partitioning import useless_partitioning
from gfxlds.analysis.races.check import SyncFinding, Synchronisation, check_synchronisation
from gfxlds.analysis.races.needless import Needs, needed_barriers, needless_barriers
from gfxlds.dialects import tt
from gfxlds.dialects.common import name_of, position_of
from gfxlds.support.diagnostics import Diagnostic


class KernelChecks:
    """Each part is worked out on first use."""

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel = kernel

    @cached_property
    def barriers(self) -> Barriers:
        return place_barriers(self.kernel)

    @cached_property
    def synchronisation(self) -> Synchronisation:
        return check_synchronisation(self.kernel, self.barriers)

    @cached_property
    def needs(self) -> Needs:
        return needed_barriers(self.barriers, self.synchronisation)

    def diagnostics(self) -> list[Diagnostic]:
        """A race is a warning here, as the kernel still compiles; it is `verify` that fails."""
        kernel = self.kernel
        races = (each for each in self.synchronisation.findings if not _is_said_by_selection(each))
        return [
            *(replace(each.diagnostic, severity="warning") for each in races),
            *(each for priced in kernel.priced.values() for each in conflicts.of_access(priced)),
            *map(_unknown_user, kernel.unknown_users),
            *useless_partitioning(kernel),
            *needless_barriers(kernel, self.barriers, self.needs),
        ]


def _is_said_by_selection(finding: SyncFinding) -> bool:
    """A constant index that is out of range has its own warning."""
    views = (each.owner for each in finding.op.operands if isinstance(each.owner, Operation))
    return finding.diagnostic.code == "slot-out-of-range" and any(
        each.code == "slot-out-of-range" for view in views for each in access_findings.of_op(view)
    )


def _unknown_user(op: Operation) -> Diagnostic:
    is_call = isinstance(op, tt.CallOp)
    what = "calls a function with no body" if is_call else "is not an op of Triton 3.9.0"
    message = (
        f"{name_of(op)} {what}. It keeps its buffers alive, "
        "but its traffic and any scratch of its own are missing from this report"
    )
    return Diagnostic("warning", "unknown-op", message, position_of(op))
