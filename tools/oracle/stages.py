"""The IR that a corpus kernel goes through before its TTGIR. Importing this imports Triton."""

from __future__ import annotations

import os
import re
import tempfile

import gfxlds
from tools.corpus.kernels import GROUPS, cases

_DUMP = re.compile(r"(?ms)^// -----// IR Dump Before (\w+).*?(?=^// -----// IR Dump|\Z)")


def stages_of(name: str) -> dict[str, str]:
    """Triton's files by extension, and the module before the first run of each pass by its name."""
    kernel, arguments, options = next(found[name] for g in GROUPS if name in (found := cases(g)))
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as log:
        os.environ.update(TRITON_CACHE_DIR=cache, MLIR_ENABLE_DUMP="1")
        os.dup2(log.fileno(), 2)
        compiled = gfxlds.compile_kernel(kernel, arguments, **options)
        files = {each: compiled.asm.get(each) for each in ("source", "ttir", "glir", "ttgir")}
        log.seek(0)
        dumps = reversed(list(_DUMP.finditer(log.read())))
    texts = {dump[1]: dump[0] for dump in dumps} | files
    return {k: v if isinstance(v, str) else v.decode() for k, v in texts.items() if v}
