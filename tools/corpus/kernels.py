"""Find the corpus kernels, and write their dumps. Needs Triton 3.9.0 and no GPU.

Each kernel module has a CASES dict: name -> (kernel, arguments, compile options), as
`gfxlds.compile_kernel` takes them.
"""

import importlib
import pkgutil
import re

GROUPS = ("core", "extra")


def cases(group):
    """Every case of one group, by name."""
    package = importlib.import_module(f"{__package__}.{group}")
    found = {}
    for module in pkgutil.iter_modules(package.__path__):
        found |= importlib.import_module(f"{package.__name__}.{module.name}").CASES
    return found


def portable_ttgir(compiled):
    """The dump, without the folders and packages that the kernel happened to lie in."""
    text = re.sub(r'"[^"\n]*/([^"/\n]+)"(?=:\d+:\d+)', r'"\1"', compiled.asm["ttgir"])
    return re.sub(rf"{re.escape(__package__)}\.(?:(?:{'|'.join(GROUPS)})\.)?", "", text)
