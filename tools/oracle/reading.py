"""Triton's own parser, verifier and printer."""

from __future__ import annotations

import ctypes
import tempfile
from pathlib import Path

from triton._C import libtriton
from triton._C.libtriton import amd, ir


def reprint(text: str, generic: bool = False) -> str:
    """The text as Triton prints it once it has read it, with locations."""
    if generic:
        _set_mlir_option("--mlir-print-op-generic")
    context = ir.context()
    ir.load_dialects(context)
    amd.load_dialects(context)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.ttgir")
        path.write_text(text, encoding="utf-8")
        return str(ir.parse_mlir_module(str(path), context)).replace(str(path), path.name)


def _set_mlir_option(option: str) -> None:
    """Triton's Python has no switch for MLIR's printing options, but exports their C functions."""
    library = ctypes.CDLL(libtriton.__file__)
    library["_ZN4mlir27registerAsmPrinterCLOptionsEv"]()
    library.LLVMParseCommandLineOptions(2, (ctypes.c_char_p * 2)(b"triton", option.encode()), b"")
