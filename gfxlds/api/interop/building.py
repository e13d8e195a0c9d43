"""Has Triton compile TTGIR, for its registers. The user's cache and hooks are left out of it."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.registers import Registers
from gfxlds.api.interop.workspace import workspace
from gfxlds.dialects.common import error_at, num_ctas, num_warps, target_of
from gfxlds.dialects.syntax import print_module
from gfxlds.target import Target

_SCRIPT = Path(__file__).with_name("build_script.py")
_MOST_SECONDS = 600
_KEPT_SETTINGS = ("TRITON_HIP_", "TRITON_LIBHIP", "TRITON_HOME", "TRITON_DEFAULT_FP_FUSION")
_LATE_OPTIONS = ("waves_per_eu", "enable_fp_fusion", "allow_flush_denorm", "llvm_fn_attrs", "debug")
"""Those of Triton's options that act after TTGIR, and so are not written in it."""
_CAUSE = re.compile(r"(?m)^.*(?:error: |Error: |Assertion )(.*)$")


def has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def require_triton(module: ModuleOp) -> None:
    if not has_triton():
        fix = "pip install triton==3.9.0, which needs no GPU"
        raise error_at(module, "building a kernel needs Triton", "triton-missing", fix)


def build(module: ModuleOp, options: Mapping[str, Any] | None = None) -> Registers:
    """For a module with no pass's attributes. Raises InputError if Triton cannot compile it."""
    require_triton(module)
    text, target = print_module(module, locations=False), target_of(module)
    late = {key: value for key, value in (options or {}).items() if key in _LATE_OPTIONS}
    late |= {"num_warps": num_warps(module), "num_ctas": num_ctas(module)}
    found = _built(text, target, (target.arch, str(target.lanes), json.dumps(late, default=str)))
    if isinstance(found, str):
        raise error_at(module, f"Triton cannot build this kernel: {found}", "kernel-not-compiled")
    return found


@lru_cache(maxsize=64)
def _built(text: str, target: Target, launch: tuple[str, ...]) -> Registers | str:
    """Return the registers of Triton's build, or the reason why it failed."""
    with workspace() as space:
        folder = space.folder
        (path := Path(folder, "kernel.ttgir")).write_text(text, encoding="utf-8")
        settings = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("TRITON_", "MLIR_", "LLVM_", "GFXLDS_"))
            or k.startswith(_KEPT_SETTINGS)
        }
        settings |= {"TRITON_CACHE_DIR": str(Path(folder, "cache")), "OPENBLAS_NUM_THREADS": "1"}
        settings = space.marked(settings | {"TMPDIR": str(folder)})
        command = [sys.executable, "-P", str(_SCRIPT), str(path), *launch]
        try:
            done = subprocess.run(
                command, cwd=folder, env=settings, stdin=subprocess.DEVNULL, capture_output=True,
                text=True, errors="replace", timeout=_MOST_SECONDS,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return f"it took more than {_MOST_SECONDS} s"
        if done.returncode == 0 and (
            found := Registers.in_assembly(path.with_suffix(".amdgcn").read_text(), target)
        ):
            return found
        cause = _CAUSE.search(done.stderr)
        return cause[1][:300] if cause else f"it ended with status {done.returncode}"
