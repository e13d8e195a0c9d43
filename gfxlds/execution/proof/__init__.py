"""Translation validation: runs each lowered access on tags, and checks where they end up."""

from gfxlds.execution.proof.verdict import Checked, Failure, Unchecked, Verdict
from gfxlds.execution.proof.verifier import prove_module

__all__ = ["Checked", "Failure", "Unchecked", "Verdict", "prove_module"]
