"""Loosens the waits of a proved kernel, and then takes out the barriers that it does not need.

The changes are made one after another to one variant of the kernel, so they are safe together.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct, field
from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.check import Synchronisation
from gfxlds.analysis.races.relaxation.fresh_proofs import FreshProofs
from gfxlds.analysis.races.relaxation.inserted_barriers import (
    Needs,
    needed_barriers,
    needless_barriers,
)
from gfxlds.analysis.races.relaxation.looser_waits import (
    LooserWait,
    loosen_waits,
    strict_waits,
    written_waits,
)
from gfxlds.analysis.races.relaxation.variants import Variants
from gfxlds.analysis.races.relaxation.written_barriers import (
    Deletion,
    deletable_barriers,
    delete_barriers,
)
from gfxlds.analysis.triton.wait_counts import stated_count
from gfxlds.support.diagnostics import Diagnostic


class Relaxation(Struct, frozen=True):
    """The waits that can be looser, and the barriers that can go."""

    waits: Sequence[LooserWait] = ()
    deletion: Deletion | None = None
    needs: Needs = field(default_factory=dict[tuple[Operation, str], bool | None])

    @property
    def safe_counts(self) -> dict[Operation, int]:
        """The higher count of each wait op that can have one."""
        return {op: stated_count(op) + wait.increase for wait in self.waits for op in wait.ops}

    def diagnostics(self, kernel: LdsKernel, barriers: Barriers) -> Iterator[Diagnostic]:
        yield from strict_waits(kernel, self.waits)
        if self.deletion:
            yield from deletable_barriers(kernel, self.deletion)
        yield from needless_barriers(kernel, barriers, self.needs)


def relax(
    kernel: LdsKernel, barriers: Barriers, checked: Synchronisation, with_written: bool = True
) -> Relaxation:
    """Return the synchronisation that a kernel can do without, which is none unless it is proved.

    Unless `with_written`, the waits and barriers that the author wrote are left as they are.
    """
    if checked.status != "proved" or len(checked.proofs) != 1:
        return Relaxation()
    (space,) = checked.proofs
    waits: Sequence[LooserWait] = ()
    variants = None
    if with_written and (calls := written_waits(kernel)):
        fresh = FreshProofs(kernel, barriers, checked)
        waits, variants = loosen_waits(kernel, calls, space, fresh)
    if not (variants and waits):
        variants = Variants(space)
    deletion = delete_barriers(kernel, barriers, variants) if with_written else None
    needs = needed_barriers(barriers, variants, deletion, checked.global_checks)
    return Relaxation(waits, deletion, needs)
