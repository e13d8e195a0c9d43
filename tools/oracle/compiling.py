"""Whole compilations, down to the code object. Importing this imports Triton."""

from __future__ import annotations

import os
import re
import runpy
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.experimental.gluon import language as gl

import gfxlds
from gfxlds.target import target_named
from tools.corpus.kernels import GROUPS, cases, portable_ttgir
from tools.oracle.questions import input_file, module_int, target_of, with_ranks


@contextmanager
def own_cache() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = str(Path(folder, "cache"))
        yield Path(folder)


def _case(name: str) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    return next(found[name] for group in GROUPS if name in (found := cases(group)))


def _compile(kernel: Any, arguments: dict[str, Any], options: dict[str, Any]) -> Any:
    return gfxlds.compile_kernel(kernel, arguments, **options)


def _summary(compiled: Any) -> dict[str, Any]:
    assert compiled.asm["hsaco"]
    return {"lds_bytes": compiled.metadata.shared, "ttgir": portable_ttgir(compiled)}


def _compile_file(path: Path) -> Any:
    chip = target_named(target_of(path.read_text()))
    options = {
        f"num_{each}": module_int(path.read_text(), f"num-{each}") for each in ("warps", "ctas")
    }
    return triton.compile(str(path), GPUTarget("hip", chip.arch, chip.lanes), options)


def lds_bytes(text: str) -> int:
    """Compile TTGIR exactly as it is written, and say how much LDS the code object asks for."""
    with own_cache(), input_file(text) as path:
        return _compile_file(path).metadata.shared


def compile_seconds(text: str, clock: Callable[[], float]) -> float:
    """How long `triton.compile` takes on TTGIR, with an empty cache."""
    with own_cache(), input_file(with_ranks(text)) as path:
        start = clock()
        _compile_file(path)
        return clock() - start


def with_layouts(name: str, gluon: str, parameters: dict[str, str]) -> dict[str, Any]:
    """Compile a corpus kernel with some of its constexprs taken from a piece of Gluon."""
    kernel, arguments, options = _case(name)
    with own_cache() as folder:
        (path := folder / "layouts.py").write_text(gluon)
        defined = runpy.run_path(str(path))
        chosen = {parameter: defined[variable] for parameter, variable in parameters.items()}
        return _summary(_compile(kernel, arguments | chosen, options))


def from_source(source: str, options: dict[str, Any]) -> dict[str, Any]:
    """Compile the function `kernel` of a Python module."""
    with own_cache() as folder:
        (path := folder / "kernel.py").write_text(source)
        return _summary(_compile(runpy.run_path(str(path))["kernel"], {}, options))


def scale_bases(wmma: str, operand: int, shape: list[int]) -> list[Any]:
    """The layout that a scaled dot wants for an operand's scales. `wmma` is a Gluon expression."""
    data = gl.DotOperandLayout(operand, eval(wmma, {"gl": gl}), 16)
    layout = gl.amd.gfx1250.get_wmma_scale_layout(data, shape)
    return [layout.reg_bases, layout.lane_bases, layout.warp_bases, layout.block_bases]


def overridden(name: str, text: str) -> dict[str, Any]:
    """Compile a corpus kernel by the steps in docs/tuning.md: dump, replace, override."""
    with own_cache() as folder:
        dumps = folder / "dumps"
        os.environ.update(TRITON_ALWAYS_COMPILE="1", TRITON_KERNEL_DUMP="1")
        os.environ.update(TRITON_DUMP_DIR=str(dumps))
        _compile(*_case(name))
        (dump,) = dumps.glob("*/*.ttgir")
        target = folder / "tuned" / dump.relative_to(dumps)
        target.parent.mkdir(parents=True)
        target.write_text(text)
        os.environ.update(TRITON_KERNEL_DUMP="0", TRITON_KERNEL_OVERRIDE="1")
        os.environ.update(TRITON_OVERRIDE_DIR=str(folder / "tuned"))
        return _summary(_compile(*_case(name)))


def instructions(text: str, pattern: str) -> list[str]:
    """The instructions of a whole build that start with a match of `pattern`."""
    with own_cache(), input_file(with_ranks(text)) as path:
        assembly = _compile_file(path).asm["amdgcn"]
    return re.findall(rf"(?m)^\t((?:{pattern}).*?)\s*(?:;.*)?$", assembly)


def registers(text: str) -> dict[str, int]:
    """What LLVM says of a whole build."""
    with own_cache(), input_file(with_ranks(text)) as path:
        assembly = _compile_file(path).asm["amdgcn"]
    fields = {"vgprs": "vgpr_count", "spills": "vgpr_spill_count", "waves_per_simd": "Occupancy"}
    return {key: int(re.search(rf"\b{name}: +(\d+)", assembly)[1]) for key, name in fields.items()}
