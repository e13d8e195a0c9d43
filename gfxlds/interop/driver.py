"""A stand-in for Triton's GPU driver, which lets Triton compile for a chip without a GPU."""

from __future__ import annotations

import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from gfxlds.interop.worker import Outcome, call_in_fork
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import Target, target_named
from gfxlds.target.releases import OLDEST, nearest_release, series_of

_BUS_BITS = 8192
"""The memory bus width that is reported to Triton, which is arbitrary.

The reported memory clock is derived from it, so that together they give the chip's real bandwidth.
"""
_CONFIGS_PER_WORKER = 2


def import_triton(file: str = "<input>") -> Any:
    """Return Triton, or raise an `InputError` about `file` if it is missing or too old."""
    try:
        triton = import_module("triton")
    except ImportError:
        raise triton_missing(file) from None
    refuse_old_triton(getattr(triton, "__version__", None), file)
    return triton


def refuse_old_triton(version: str | None, file: str) -> None:
    if series_of(version) and not nearest_release(version):
        message = f"gfxlds needs {OLDEST} or later to compile kernels, and this is Triton {version}"
        fix = "use an environment with a newer Triton, such as that of torch 2.10 or later"
        raise InputError(Diagnostic("error", "triton-too-old", message, Position(file), fix))


def triton_missing(file: str = "<input>") -> InputError:
    message = "compiling a kernel needs Triton, which is not installed"
    fix = "install Triton (no GPU is needed), or pass a .ttgir file made elsewhere"
    return InputError(Diagnostic("error", "triton-missing", message, Position(file), fix))


def device_properties(target: Target) -> dict[str, Any]:
    """Return a chip's properties under the names of Triton's HIP driver. Clocks are in kHz."""
    clock = 1000 * target.peak_mhz
    hbm_bytes_per_ms = target.hbm_bytes_per_cycle * target.units * clock
    return {
        "arch": target.arch,
        "warpSize": target.lanes,
        "max_shared_mem": target.lds_bytes,
        "max_num_regs": target.vgprs * target.lanes * target.simds,
        "max_threads_per_sm": target.max_warps * target.lanes,
        "multiprocessor_count": target.units,
        "sm_clock_rate": clock,
        "mem_clock_rate": round(hbm_bytes_per_ms / (2 * _BUS_BITS / 8)),
        "mem_bus_width": _BUS_BITS,
        "cooperativeLaunch": 1,
    }


class AbsentChip:
    """The part of Triton's driver interface that describes the device. It launches nothing."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.utils = self

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        compiler = import_module("triton.backends.compiler")
        return compiler.GPUTarget("hip", self.target.arch, self.target.lanes)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        return device_properties(self.target)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self.target.version

    def get_active_torch_device(self) -> Any:
        return import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return import_module("torch").cuda


@contextmanager
def answering_for(target: Target) -> Generator[Any]:
    """Make Triton see `target` as the current GPU in a `with` block; yield its `GPUTarget`.

    This is needed because a kernel may ask Triton's driver for the target while it is compiled.
    """
    drivers, chip = import_triton().runtime.driver, AbsentChip(target)
    before = drivers._active  # the public name would look for a GPU
    if isinstance(before, AbsentChip) and before.target is target:
        chip = before
    drivers.set_active(chip)
    try:
        yield chip.get_current_target()
    finally:
        drivers.set_active(before)


class Compiled(NamedTuple):
    text: str
    lds_bytes: int | None
    """Triton's total of LDS, if the compilation went as far as allocation."""


def compile_ir(file: str, chip: str, options: dict[str, Any], wanted: str) -> Compiled:
    """Compile a `.ttir` or `.ttgir` file as far as the `wanted` stage.

    This runs the stages of `triton.compile` without its cache, whose key takes longer to compute
    than most of them.
    """
    import_triton()
    compiler = import_module("triton.compiler.compiler")
    target = AbsentChip(target_named(chip)).get_current_target()
    backend, context = compiler.make_backend(target), compiler.ir.context()
    source = compiler.IRSource(file, context, backend)
    parsed = backend.parse_options(options | source.parse_options())
    stages: dict[str, Any] = {}
    backend.add_stages(stages, parsed, source.language)
    names, metadata = list(stages), {"target": target, **vars(parsed)}
    code = source.make_ir(target, parsed, None, None, context)
    for name in names[names.index(source.ext) + 1 : names.index(wanted) + 1]:
        code = stages[name](code, metadata)
    return Compiled(str(code), metadata.get("shared"))


def compile_in_forks(
    ttir: Path, chip: str, configs: list[dict[str, Any]], jobs: int
) -> list[Outcome]:
    """Compile a `.ttir` file to TTGIR with each config's options. An abort costs only that one."""
    from gfxlds.support.pool import mapped

    import_module("triton.backends.amd.compiler")  # once, and not in each fork

    def compile_config(options: dict[str, Any]) -> Outcome:
        folder = Path(tempfile.mkdtemp(dir=ttir.parent))
        return call_in_fork(partial(compile_ir, str(ttir), chip, options, "ttgir"), folder)

    died = Outcome(None, RuntimeError("the process that compiled the kernel was killed"), "", "")
    workers = min(jobs, len(configs) // _CONFIGS_PER_WORKER)
    with mapped(compile_config, configs, workers, lambda _: died) as outcomes:
        return list(outcomes)
