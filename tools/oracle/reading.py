"""Triton's own parser, verifier and printer."""

from __future__ import annotations

import ctypes

from triton._C import libtriton

from tools.oracle.questions import input_file, read_module


def reprint(text: str, generic: bool = False) -> str:
    """The text as Triton prints it once it has read it, with locations."""
    if generic:
        _set_mlir_option("--mlir-print-op-generic")
    with input_file(text) as path:
        return str(read_module(path)).replace(str(path), path.name)


def _set_mlir_option(option: str) -> None:
    """Triton's Python has no switch for MLIR's printing options, but exports their C functions."""
    library = ctypes.CDLL(libtriton.__file__)
    library["_ZN4mlir27registerAsmPrinterCLOptionsEv"]()
    library.LLVMParseCommandLineOptions(2, (ctypes.c_char_p * 2)(b"triton", option.encode()), b"")
