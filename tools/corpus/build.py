"""Compile a corpus kernel to TTGIR. Needs Triton 3.9.0 and no GPU.

Each kernel module has a CASES dict: name -> (kernel, arguments, compile options).
In `arguments` a constexpr parameter maps to its value and a run-time parameter to its type
(default "i32"). Pointers and integers are marked as divisible by 16 unless the type ends in "?".
A type ending in "<2G" marks a pointer into a tensor under 2 GiB, as the launcher does, which
lets the compiler use buffer ops.
"""

import importlib
import pkgutil
import re

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

GROUPS = ("core", "extra")


def cases(group):
    """Every case of one group, by name."""
    package = importlib.import_module(f"{__package__}.{group}")
    found = {}
    for module in pkgutil.iter_modules(package.__path__):
        found |= importlib.import_module(f"{package.__name__}.{module.name}").CASES
    return found


def compile_case(kernel, arguments, options):
    """Triton's compiled kernel for one entry of a CASES dict."""
    signature, constants, attrs = {}, {}, {}
    for i, param in enumerate(kernel.params):
        if param.is_constexpr:
            signature[param.name] = "constexpr"
            constants[param.name] = arguments[param.name]
            continue
        spec = arguments.get(param.name, "i32")
        signature[param.name] = spec.removesuffix("?").removesuffix("<2G")
        if spec[0] in "*i" and not spec.endswith("?"):
            attrs[(i,)] = [["tt.divisibility", 16]]
        if spec.endswith("<2G"):
            attrs[(i,)].append(["tt.pointer_range", 32])
    source = GluonASTSource if kernel.is_gluon() else ASTSource
    return triton.compile(
        source(kernel, signature, constants, attrs),
        target=GPUTarget("hip", "gfx1250", 32),
        options=options,
    )


def portable_ttgir(compiled):
    """The dump, without the folders and packages that the kernel happened to lie in."""
    text = re.sub(r'"[^"\n]*/([^"/\n]+)"(?=:\d+:\d+)', r'"\1"', compiled.asm["ttgir"])
    return re.sub(rf"{re.escape(__package__)}\.(?:(?:{'|'.join(GROUPS)})\.)?", "", text)
