"""Has Triton compile TTGIR, to find how many registers it uses, and TTIR with new options.

The user's Triton cache and hooks are not used.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path
from threading import Event
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.performance.registers import Registers
from gfxlds.dialects.common import (
    VERSION_ATTRIBUTE,
    error_at,
    num_ctas,
    num_warps,
    origin_of,
    target_of,
)
from gfxlds.dialects.syntax import print_module
from gfxlds.dialects.syntax.versions import could_be_from
from gfxlds.interop.driver import compile_in_forks, compile_ir
from gfxlds.interop.refusals import reason_of
from gfxlds.interop.worker import call_in_new_python
from gfxlds.interop.workspace import Workspace, workspace
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.target.releases import OLDEST, RELEASES, Release, nearest_release

_VERSION = re.compile(r"""^__version__ = ["'](.+)["']""", re.MULTILINE)
_DROPPED_VARIABLES = ("TRITON_", "MLIR_", "LLVM_", "GFXLDS")
_KEPT_VARIABLES = ("TRITON_HIP_", "TRITON_LIBHIP", "TRITON_HOME", "TRITON_DEFAULT_FP_FUSION")
_LATE_OPTIONS = ("waves_per_eu", "enable_fp_fusion", "allow_flush_denorm", "llvm_fn_attrs", "debug")
"""The Triton options that act only after TTGIR, and so are not recorded in it."""


def has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


@cache
def installed_version() -> str | None:
    """Return the version of the Triton that Python would import, or None if there is none.

    It is read from the package's source, since importing Triton is slow, and its distribution has
    several names.
    """
    spec = importlib.util.find_spec("triton")
    if not (spec and spec.origin):
        return None
    stated = _VERSION.search(Path(spec.origin).read_text(encoding="utf-8"))
    return stated[1] if stated else None


def require_triton(module: ModuleOp) -> Release:
    """Return the release nearest to the installed Triton. Raise `InputError` if there is none."""
    if not has_triton():
        fix = "pip install triton, which needs no GPU"
        raise error_at(module, "building a kernel needs Triton", "triton-missing", fix)
    if release := nearest_release(version := installed_version()):
        return release
    message = f"building a kernel needs {OLDEST} or later, and this is Triton {version}"
    raise error_at(module, message, "triton-too-old", "use an environment with a newer Triton")


def why_not_buildable(module: ModuleOp) -> str | None:
    """Return why the installed Triton cannot stand in for the one that a module is for, or None."""
    if not has_triton():
        return "Triton is not installed"
    version, predicted = installed_version(), origin_of(module).triton
    if release := nearest_release(version):
        # A newer release compiles what an older one made, but not always the reverse.
        is_new_enough = RELEASES.index(release) >= RELEASES.index(predicted.release)
        if is_new_enough or (
            predicted.is_guess and could_be_from(print_module(module), release.version)
        ):
            return None
    return f"Triton {version} is installed, and the kernel is for {predicted.release}"


@dataclass(frozen=True)
class BuildJob:
    """All that Triton needs to build one module. Equal jobs give equal results."""

    ttgir: str
    target: Target
    options_json: str
    stop: Event = field(default_factory=Event, compare=False)
    """Set this to abandon the job."""

    @staticmethod
    def of(module: ModuleOp, options: Mapping[str, Any] | None) -> BuildJob:
        late = {name: value for name, value in (options or {}).items() if name in _LATE_OPTIONS}
        late |= {"num_warps": num_warps(module), "num_ctas": num_ctas(module)}
        ttgir = print_module(module, locations=False, syntax=require_triton(module))
        return BuildJob(ttgir, target_of(module), json.dumps(late, default=str))


def build(module: ModuleOp, options: Mapping[str, Any] | None = None) -> Registers:
    """Compile a module with Triton, and return the register usage of the resulting assembly.

    No gfxlds pass may have run on the module. Raises `InputError` if Triton cannot compile it.
    """
    return registers_of(module, run_job(BuildJob.of(module, options)))


def registers_of(module: ModuleOp, built: Registers | str) -> Registers:
    """Return the result of a module's `run_job`, or raise its message as an `InputError`."""
    if isinstance(built, str):
        raise error_at(module, f"Triton cannot build this kernel: {built}", "kernel-not-compiled")
    is_predicted = require_triton(module) == target_of(module).triton
    return built if is_predicted else replace(built, lds_bytes=None)


@lru_cache(maxsize=64)
def run_job(job: BuildJob) -> Registers | str:
    """Compile TTGIR in a child process, and return its register usage or an error message."""
    target = job.target
    with workspace() as space:
        file = space.folder / "kernel.ttgir"
        file.write_text(job.ttgir, encoding="utf-8")
        work = partial(compile_ir, str(file), target.arch, json.loads(job.options_json), "amdgcn")
        outcome = call_in_new_python(work, space.folder, _environment(space), stop=job.stop)
    if outcome.error:
        return reason_of(outcome.error, outcome.stderr)
    if registers := Registers.in_assembly(outcome.result.text, target):
        return replace(registers, lds_bytes=outcome.result.lds_bytes)
    return "its assembly names no registers"


def ttgir_of_configs(
    ttir: str, target: Target, configs: Sequence[Mapping[str, Any]], jobs: int = 1
) -> list[tuple[str, str | None]]:
    """Compile TTIR with each of some sets of options, and stop after the TTGIR stage.

    Return for each its TTGIR and None, or an empty text and the reason why Triton failed.
    """
    with workspace() as space:
        file = space.folder / "kernel.ttir"
        file.write_text(ttir, encoding="utf-8")
        options = [dict(config) for config in configs]
        work = partial(compile_in_forks, file, target.arch, options, jobs)
        outcome = call_in_new_python(work, space.folder, _environment(space), most_seconds=0)
    if outcome.error:
        return [("", reason_of(outcome.error, outcome.stderr))] * len(configs)
    return [
        ("", reason_of(fork.error, fork.stderr))
        if fork.error
        else (_with_version(fork.result.text), None)
        for fork in outcome.result
    ]


def _with_version(ttgir: str) -> str:
    """Return TTGIR that the installed Triton has made, marked with that version."""
    opening = "module attributes {"
    return ttgir.replace(opening, f'{opening}{VERSION_ATTRIBUTE} = "{installed_version()}", ', 1)


def _environment(space: Workspace) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_KEPT_VARIABLES) or not name.startswith(_DROPPED_VARIABLES)
    }
    environment["TRITON_CACHE_DIR"] = str(space.folder / "cache")
    environment["OPENBLAS_NUM_THREADS"] = "1"
    return space.marked(environment)
