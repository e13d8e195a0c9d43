"""Translation validation: runs each lowered access on tags, and checks where they end up."""

from gfxlds.proof.verdict import Checked, Failure, Unchecked, Verdict
from gfxlds.proof.verifier import verify_module

__all__ = ["Checked", "Failure", "Unchecked", "Verdict", "verify_module"]
