"""Translation validation: runs each lowered access on tags, and checks where they end up."""

from gfxlds.execution.proof.verdict import Checked, Failure, Verdict
from gfxlds.execution.proof.verifier import prove_module, verify_kernel
from gfxlds.support.diagnostics import Unchecked

__all__ = ["Checked", "Failure", "Unchecked", "Verdict", "prove_module", "verify_kernel"]
