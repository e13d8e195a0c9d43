"""Find the corpus kernels, and write their dumps. Needs Triton 3.9.0 and no GPU.

Each kernel module has a CASES dict: name -> (kernel, arguments, compile options), as
`gfxlds.compile_kernel` takes them. An option that starts with `use_` sets that member of
`triton.knobs.amd`.
"""

import importlib
import pkgutil
import re

import triton

import gfxlds

GROUPS = ("core", "extra")
"""Those for gfx1250."""
CDNA = "cdna"


def cases(group):
    """Every case of one group, by name."""
    package = importlib.import_module(f"{__package__}.{group}")
    found = {}
    for module in pkgutil.iter_modules(package.__path__):
        found |= getattr(importlib.import_module(f"{package.__name__}.{module.name}"), "CASES", {})
    return found


def compile_case(kernel, arguments, options, target="gfx1250"):
    knobs = {name: value for name, value in options.items() if name.startswith("use_")}
    with triton.knobs.amd.scope():
        for name, value in knobs.items():
            setattr(triton.knobs.amd, name, value)
        others = {name: value for name, value in options.items() if name not in knobs}
        return gfxlds.compile_kernel(kernel, arguments, target=target, **others)


def portable_ttgir(compiled):
    """The dump, without the folders and packages that the kernel happened to lie in."""
    text = re.sub(r'"[^"\n]*/([^"/\n]+)"(?=:\d+:\d+)', r'"\1"', compiled.asm["ttgir"])
    return re.sub(rf"{re.escape(__package__)}\.(?:(?:{'|'.join((*GROUPS, CDNA))})\.)?", "", text)
