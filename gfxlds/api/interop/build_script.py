"""Run as a script, in a process that Triton may abort: TTGIR in a file to assembly beside it.

python build_script.py FILE CHIP LANES WARPS WORKGROUPS
"""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    file, chip, lanes, warps, workgroups = sys.argv[1:]
    triton, backends = map(importlib.import_module, ("triton", "triton.backends.compiler"))
    options = {"num_warps": int(warps), "num_ctas": int(workgroups)}
    compiled = triton.compile(file, backends.GPUTarget("hip", chip, int(lanes)), options)
    Path(file).with_suffix(".amdgcn").write_text(compiled.asm["amdgcn"], encoding="utf-8")
    os._exit(0)  # Triton's bindings print leak warnings at a normal exit
