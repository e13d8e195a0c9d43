"""Proves that the lowered code of each LDS access moves the right bytes (`gfxlds verify`).

This is translation validation. The code is simulated with a unique tag in place of each byte of
data, and the tags must end up where the layouts say. That is repeated for each case: each buffer,
ring slot and call frame that the access may use.

Read `verifier` (the driver) and `verdict` (its result); then `cases`, `places` (each element's LDS
address) and `tags`; then the tests of each kind of op, in `accesses` and `copies`.
"""

from gfxlds.execution.proof.verdict import Checked, Failure, Verdict
from gfxlds.execution.proof.verifier import prove_module, verify_kernel
from gfxlds.support.diagnostics import Unchecked

__all__ = ["Checked", "Failure", "Unchecked", "Verdict", "prove_module", "verify_kernel"]
