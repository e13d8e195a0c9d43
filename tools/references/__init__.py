"""What each corpus kernel must compute, written in numpy from the kernel's stated purpose.

`check("gemm_mxfp8")` runs that dump; `check("gemm_mxfp8", text)` runs other TTGIR, such as a tuned
version, against the same reference.
"""

import gfxlds
from tools.corpus import dump
from tools.references import attention, cdna, copies, matmul, rows, scratch  # noqa: F401
from tools.references.launch import LAUNCHES, launch

__all__ = ["LAUNCHES", "check", "launch"]


def check(name, ttgir=None, **options):
    """Run a kernel, compare its outputs with the reference, and return the run's totals."""
    case = launch(name)
    totals = gfxlds.run(dump(name) if ttgir is None else ttgir, case.grid, case.args, **options)
    case.assert_outputs()
    return totals
