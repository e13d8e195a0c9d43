"""Plans and legality checks for LDS traffic other than plain loads and stores.

Each kind of transfer has a record of what must move, a `plan_*` function that splits it into
instructions as Triton does, and `*_problems` functions that return findings. None of them
knows the IR. The files can be read separately:

- `tdm` and `tdm_checks`: copies by the Tensor Data Mover, which moves a whole tile for each warp.
- `async_copy`: asynchronous copies in which each lane moves a few bytes.
- `direct`: the stricter rules for those copies on CDNA chips, where a warp has one LDS address.
- `multicast`: loads that fill the LDS of several workgroups of a cluster at once.
- `indexed`: gathers, scatters and atomics within LDS.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from gfxlds.support.diagnostics import Severity


class Finding(Struct, frozen=True):
    """A diagnostic about a transfer, before it is given a source location.

    The severity "error" means that Triton refuses the transfer or miscompiles it.
    """

    code: str
    message: str
    fix: str | None = None
    severity: Severity = "error"


def first_error(problems: Iterable[Finding]) -> Finding | None:
    return next((problem for problem in problems if problem.severity == "error"), None)
