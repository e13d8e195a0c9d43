"""The findings for a kernel whose total of LDS in Triton is not the one that gfxlds predicts."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import origin_of, position_of
from gfxlds.support.diagnostics import Diagnostic

TRITON_DISAGREES = "triton-disagrees"


def disagreement_warning(module: ModuleOp, triton_lds_bytes: int) -> Diagnostic:
    message = (
        f"Triton itself gave this kernel {triton_lds_bytes:,} B of LDS, where the rules of "
        f"{origin_of(module).triton.release} give {lds_bytes_of(module):,} B, so its offsets and "
        "barriers may differ too"
    )
    fix = "if you edited the dump, remove the .json beside it; for a fork, try another --triton"
    return Diagnostic("warning", TRITON_DISAGREES, message, position_of(module), fix)


def disagreement_findings(kernel: LdsKernel) -> Iterator[Diagnostic]:
    """Yield the warning, and an error if Triton's total does not fit."""
    needed, limit = kernel.required_lds_bytes, kernel.target.lds_bytes
    yield disagreement_warning(kernel.module, needed)
    if needed > limit:
        message = f"by Triton's own total the kernel needs {needed:,} B of LDS, of {limit:,} B"
        fix = "use fewer stages or smaller tiles"
        yield Diagnostic("error", "lds-overflow", message, position_of(kernel.module), fix)
