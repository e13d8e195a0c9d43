"""Run as a script, in a process that Triton may abort: TTGIR in a file to assembly beside it.

python build_script.py FILE CHIP LANES OPTIONS_AS_JSON
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    file, chip, lanes, options = sys.argv[1:]
    triton, backends = map(importlib.import_module, ("triton", "triton.backends.compiler"))
    compiled = triton.compile(
        file, backends.GPUTarget("hip", chip, int(lanes)), json.loads(options)
    )
    Path(file).with_suffix(".amdgcn").write_text(compiled.asm["amdgcn"], encoding="utf-8")
    os._exit(0)  # Triton's bindings print leak warnings at a normal exit
