"""Extracts the IR text from an input file, or diagnoses a file of the wrong kind."""

from __future__ import annotations

import json
import os
import re

from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.scanner import STRING
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import DEFAULT_TARGET, TARGETS, find_target

_FENCE = re.compile(r"^[ \t]*+(?:```|~~~).*", re.MULTILINE)
_IR = re.compile(r"\btt\.func\b|\bmodule\s*(?:attributes|\{)|#ttg\.")
# Comments, and the options that MLIR appends to a crash reproducer. An unclosed string stays whole.
_IGNORED = re.compile(rf'({STRING}|".*)|//.*|\{{-#(?s:.*?)(?:#-\}}|\Z)')


def read_source(source: str | os.PathLike[str] | bytes, filename: str = "<input>") -> str:
    """Return the text of the file at a path, or of bytes that were read from `filename`."""
    if not isinstance(source, bytes):
        filename = os.fspath(source)
        try:
            with open(source, "rb") as file:
                source = file.read(Limit.FILE_BYTES.maximum + 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            message = f"cannot read the file: {reason[:1].lower()}{reason[1:]}"
            raise InputError(
                Diagnostic("error", "unreadable", message, Position(filename))
            ) from None
    text = source.decode(json.detect_encoding(source), errors="replace")
    if error := binary_file_error(source, text, filename):
        raise error
    if len(source) > Limit.FILE_BYTES.maximum:
        raise _too_large(text, filename)
    return text


def bare_text(text: str, filename: str) -> str:
    """Return `text` without a byte-order mark, ANSI colours, comments or Markdown.

    Line numbers are preserved.
    """
    if len(text) > Limit.FILE_BYTES.maximum:
        raise _too_large(text, filename)
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = re.sub(r"\r\r?\n|\r", "\n", text)
    if "\x1b[" in text:
        text = re.sub(r"\x1b\[[0-9;]*+[mK]", "", text)
    if "```" in text or "~~~" in text:
        text = _fenced_code(text)
    if "//" in text or "{-#" in text:
        text = _IGNORED.sub(lambda match: match[1] or _blank(match[0]), text)
    return text


def _fenced_code(text: str) -> str:
    """Blank everything in Markdown `text` except the fenced code blocks that contain IR.

    If there is no such block, the text is returned unchanged.
    """
    parts = _FENCE.split(text)
    kept = [index % 2 == 1 and _IR.search(part) for index, part in enumerate(parts)]
    if not any(kept):
        return text
    return "".join(part if keep else _blank(part) for part, keep in zip(parts, kept))


def _blank(text: str) -> str:
    return "\n" * text.count("\n")


def _too_large(text: str, filename: str) -> InputError:
    refusal = Diagnostic("error", "input-limit", Limit.FILE_BYTES.message, Position(filename))
    return wrong_file_error(text[: 1 << 20], filename) or InputError(refusal)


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
    f'GPUTarget("hip", "{chip.name}", {chip.lanes})' for chip in TARGETS.values()
)
_UNPACK = "unpack it, and pass the .ttgir file inside"

# A pattern, what a file that matches it is, and the fix. They are tried in order, and only on a
# file that cannot be read. Of a binary file only the first bytes are matched, as Latin-1.
_LIKELY_MISTAKES = (
    (r"\A\x7fELF", "a compiled binary (.hsaco or .cubin)", PASS_TTGIR),
    (r"\ABC\xc0\xde", "LLVM bitcode", PASS_TTGIR),
    (r"\AML\xefR", "MLIR bytecode", "print it as text with triton-opt"),
    (r"\A\x1f\x8b", "a gzip archive", _UNPACK),
    (r"\APK\x03\x04", "a zip archive", _UNPACK),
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
    (
        r"#triton_gpu\.|amd_mfma<[^<>]*?instrShape = \[[0-9]+, [0-9]+\]|\bamdgpu\.buffer_",
        "TTGIR from Triton 3.5 or older",
        "dump the kernel with Triton 3.6 or later",
    ),
    (r"^[ \t]*+\"?func\.func\b", "MLIR that is not Triton's", _COMPILE_FIRST),
)
_MODULE = re.compile(r'\n[ \t]*+(?:module\b|builtin\.module\b|"builtin\.module")')
_TARGET = re.compile(r'ttg\.target"?\s*=\s*"([^"\n]*)"')
_LANES = re.compile(r'ttg\.threads-per-warp"\s*=\s*([0-9]+)\s*[:,}]')


def binary_file_error(content: bytes, text: str, filename: str) -> InputError | None:
    """Return an error if `content`, which decodes as `text`, is not a text file."""
    start = text[:4096]
    is_garbled = start.count("\ufffd") > len(start) // 8
    lacks_ascii = len(start.encode("ascii", "ignore")) < len(start) // 8
    if "\0" not in start and not is_garbled and not lacks_ascii:
        return None
    magic = content[:4].decode("latin-1")
    return _likely_mistake(magic, filename) or _error("a binary file", PASS_TTGIR, filename)


def other_ir_error(text: str, filename: str) -> InputError | None:
    """Return an error if the text is not the TTGIR of one kernel for a supported chip.

    This catches input that might still parse: an empty file, a log of several modules, TTIR, or
    TTGIR for another GPU. Otherwise the result is None.
    """
    if not text or text.isspace():
        message, position = "the file is empty, or holds only comments", Position(filename)
        return InputError(Diagnostic("error", "wrong-file", message, position, _COMPILE_FIRST))
    modules = [match.end() - 1 for match in _MODULE.finditer(f"\n{text}")]
    if len(modules) > 1:
        fix = "keep one module, the last before LDS is allocated, or pass the kernel's .ttgir file"
        return _error(f"a log of {len(modules)} modules", fix, filename, text, modules[1])
    target = _TARGET.search(text)
    chip = find_target(target[1]) if target else DEFAULT_TARGET
    if target and not chip:
        what = f"TTGIR for another GPU, {target[1][:40]!r}"
        return _error(what, _RETARGET, filename, text, target.start())
    lanes = _LANES.search(text)
    if lanes and chip and lanes[1] != str(chip.lanes):
        what = f"TTGIR for another GPU than {chip.name}, with warps of {lanes[1][:9]} lanes"
        fix = (
            _RETARGET if target else 'name the chip in the module, as in ttg.target = "hip:gfx950"'
        )
        return _error(what, fix, filename, text, lanes.start())
    if modules and _is_ttir(text):
        return _error("TTIR, the stage before layouts are chosen", PASS_TTGIR, filename)
    return None


def wrong_file_error(text: str, filename: str) -> InputError | None:
    """Return an error that names what an unreadable text seems to be, if that can be told."""
    return _likely_mistake(text, filename) or other_ir_error(text, filename)


def _likely_mistake(text: str, filename: str) -> InputError | None:
    for pattern, what, fix in _LIKELY_MISTAKES:
        if match := re.search(pattern, text, re.MULTILINE):
            return _error(what, fix, filename, text, match.start())
    return None


def _is_ttir(text: str) -> bool:
    is_dump = "noinline" in text
    barriers = text.count("ttg.barrier") if is_dump else 0  # Even TTIR may have barriers.
    is_lowered = any(f"{chip}." in text for chip in TARGETS)
    has_layouts = text.count("ttg.") > barriers or "triton_gpu." in text or is_lowered
    return not has_layouts and "tt.func" in text and ("tensor<" in text or is_dump)


def _error(what: str, fix: str, filename: str, text: str = "", offset: int = 0) -> InputError:
    position = Position(filename, text.count("\n", 0, offset) + 1)
    message = f"this is {what}; gfxlds reads one module of TTGIR for {_CHIPS}"
    return InputError(Diagnostic("error", "wrong-file", message, position, fix))
