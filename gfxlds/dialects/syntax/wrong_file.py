"""Telling what a file is when it is not TTGIR for a known chip, and what to pass instead."""

from __future__ import annotations

import re

from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import DEFAULT_TARGET, TARGETS, find_target

_CHIPS = " or ".join(", ".join(TARGETS).rsplit(", ", 1))
PASS_TTGIR = (
    'pass the .ttgir file that Triton writes beside it (kernel.asm["ttgir"], the cache folder, '
    "or TRITON_KERNEL_DUMP=1)"
)
_COMPILE_FIRST = (
    'compile the kernel and pass its TTGIR: kernel.asm["ttgir"], or the .ttgir file '
    "that TRITON_KERNEL_DUMP=1 writes"
)
_NAME_KERNEL = f"add --kernel NAME to have the gfxlds command compile it, or {_COMPILE_FIRST}"
_RETARGET = "compile the kernel for one of " + ", ".join(
    f'GPUTarget("hip", "{each.name}", {each.lanes})' for each in TARGETS.values()
)
_UNPACK = "unpack it, and pass the .ttgir file inside"

_BINARIES = (
    (b"\x7fELF", "a compiled binary (.hsaco or .cubin)", PASS_TTGIR),
    (b"BC\xc0\xde", "LLVM bitcode", PASS_TTGIR),
    (b"ML\xefR", "MLIR bytecode", "print it as text with triton-opt"),
    (b"\x1f\x8b", "a gzip archive", _UNPACK),
    (b"PK\x03\x04", "a zip archive", _UNPACK),
)
# Tried in order, and only once the text has failed to parse.
_TEXTS = (
    (
        r"^[ \t]*+\.(?:amdgcn_target|amdhsa_|globl\b)|^[ \t]*+s_endpgm\b",
        "AMDGPU assembly",
        PASS_TTGIR,
    ),
    (r"^[ \t]*+\.(?:version \d|target sm_|visible \.entry)", "PTX assembly", _RETARGET),
    (r"^(?:; ModuleID|target (?:triple|datalayout)|define .*@)", "LLVM IR", PASS_TTGIR),
    (r"^[ \t]*+\"?llvm\.func\b", "MLIR in the LLVM dialect", PASS_TTGIR),
    (r"^(?:import \w|from [\w.]+ import |def \w+\(|@\w+\.jit)", "Python source", _NAME_KERNEL),
    (r"\A\s*+[\[{]\s*+[\"{]", "JSON", PASS_TTGIR),
    (r"\A\s*+<[!a-zA-Z]", "an HTML or XML page", "save the raw .ttgir file, and pass that"),
    (
        r"\A\s*+[^\s{}]+\.(?:ttgir|mlir)\s*\Z",
        "the name of a file",
        "pass a pathlib.Path to read it",
    ),
    (
        r"#gluon\.\w+_encoding",
        "Gluon's .source or .glir stage, whose layouts are not yet inferred",
        PASS_TTGIR,
    ),
    (r"#ttg\.(?:nvidia_mma|nvmma_shared)|\bttng\.", "TTGIR for an NVIDIA GPU", _RETARGET),
    (r"#triton_gpu\.", "TTGIR from a Triton older than gfx1250", "use Triton 3.6 or later"),
    (r"^[ \t]*+\"?func\.func\b", "MLIR that is not Triton's", _COMPILE_FIRST),
)
_MODULE = re.compile(r'\n[ \t]*+(?:module\b|builtin\.module\b|"builtin\.module")')
_TARGET = re.compile(r'ttg\.target"?\s*=\s*"([^"\n]*)"')
_LANES = re.compile(r'ttg\.threads-per-warp"\s*=\s*([0-9]+)\s*[:,}]')


def binary_file_error(content: bytes, text: str, filename: str) -> InputError | None:
    for magic, what, fix in _BINARIES:
        if content.startswith(magic):
            return _error(what, fix, filename)
    start = text[:4096]
    if "\0" in start or start.count("\ufffd") > len(start) // 8:
        return _error("a binary file", PASS_TTGIR, filename)
    return None


def other_ir_error(text: str, filename: str) -> InputError | None:
    """For the files that might well parse, but are not one kernel for a known chip."""
    if not text or text.isspace():
        diagnostic = "wrong-file", "the file is empty, or holds only comments", Position(filename)
        return InputError(Diagnostic("error", *diagnostic, _COMPILE_FIRST))
    modules = [found.end() - 1 for found in _MODULE.finditer(f"\n{text}")]
    if len(modules) > 1:
        fix = "keep one module, the last before LDS is allocated, or pass the kernel's .ttgir file"
        return _error(f"a log of {len(modules)} modules", fix, filename, text, modules[1])
    chip = DEFAULT_TARGET
    if (target := _TARGET.search(text)) and not (chip := find_target(target[1])):
        what = f"TTGIR for another GPU, {target[1][:40]!r}"
        return _error(what, _RETARGET, filename, text, target.start())
    if (lanes := _LANES.search(text)) and lanes[1] != str(chip.lanes):
        what = f"TTGIR for another GPU than {chip.name}, with warps of {lanes[1][:9]} lanes"
        fix = (
            _RETARGET if target else 'name the chip in the module, as in ttg.target = "hip:gfx950"'
        )
        return _error(what, fix, filename, text, lanes.start())
    # Even TTIR may have barriers.
    barriers = text.count("ttg.barrier") if "noinline" in text else 0
    has_layouts = (
        text.count("ttg.") > barriers
        or "triton_gpu." in text
        or any(f"{each}." in text for each in TARGETS)
    )
    if (
        modules
        and not has_layouts
        and "tt.func" in text
        and ("tensor<" in text or "noinline" in text)
    ):
        return _error("TTIR, the stage before layouts are chosen", PASS_TTGIR, filename)
    return None


def wrong_file_error(text: str, filename: str) -> InputError | None:
    """What a text that could not be read seems to be."""
    for pattern, what, fix in _TEXTS:
        if found := re.search(pattern, text, re.MULTILINE):
            return _error(what, fix, filename, text, found.start())
    return other_ir_error(text, filename)


def _error(what: str, fix: str, filename: str, text: str = "", offset: int = 0) -> InputError:
    position = Position(filename, text.count("\n", 0, offset) + 1)
    message = f"this is {what}; gfxlds reads one module of TTGIR for {_CHIPS}"
    return InputError(Diagnostic("error", "wrong-file", message, position, fix))
