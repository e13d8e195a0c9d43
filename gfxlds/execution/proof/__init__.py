"""Proves that the lowered code of each LDS access moves the right bytes, for `gfxlds verify`.

This is translation validation: the code runs on tags that name each byte, in every case that it can
meet, and the tags must end up where the layouts say. Read `verifier` (the driver) and `verdict`
(its result); then `cases` (the buffers and slots to try), `places` (where elements belong) and
`tags`; then the tests of each kind of op, in `accesses` and `copies`.
"""

from gfxlds.execution.proof.verdict import Checked, Failure, Verdict
from gfxlds.execution.proof.verifier import prove_module, verify_kernel
from gfxlds.support.diagnostics import Unchecked

__all__ = ["Checked", "Failure", "Unchecked", "Verdict", "prove_module", "verify_kernel"]
