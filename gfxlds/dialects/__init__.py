"""The dialects of TTGIR, and the gfx1250 pseudo-ISA.

tt, ttg, amdg, gfx1250                    Triton's dialects, and ours
arith, math, scf, cf, strays              MLIR's, as Triton uses them
definition, kinds, properties, regions    what ops are defined with
types, encodings, fields, attributes      what values and ops carry
verification, dominance, launch, limits   what a whole module must satisfy
common                                    what passes ask of any op
"""

from __future__ import annotations

from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

_MODULES = {
    **{name: name for name in ("tt", "ttg", "amdg", "arith", "math", "scf", "cf", "gfx1250")},
    **dict.fromkeys(("ub", "llvm", "rocdl", "gpu"), "strays"),
}


def context() -> Context:
    """A context in which each dialect is imported when its first op or attribute is met."""
    ctx = Context()
    ctx.load_op(ModuleOp)
    for name in _MODULES:
        ctx.register_dialect(name, partial(_load, name))
    return ctx


def _load(name: str) -> Dialect:
    return getattr(import_module(f"gfxlds.dialects.{_MODULES[name]}"), name.upper())
