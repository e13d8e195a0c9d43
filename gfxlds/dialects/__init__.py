"""The dialects of TTGIR, and the pseudo-ISA.

tt, ttg, amdg, gfx1250                    Triton's dialects, and ours
arith, math, scf, cf                      MLIR's, as Triton uses them
ub, llvm, gpu, rocdl                      likewise, an op or a few of each
definition, kinds, properties, regions    what ops are defined with
types, encodings, fields, attributes      what values and ops carry
verification, dominance, launch, limits   what a whole module must satisfy
namespace                                 ours goes by the name of the module's chip
common                                    what passes ask of any op
effects                                   what an op does to LDS
origin                                    what the text told of its source
syntax                                    the parser and the printer
"""

from __future__ import annotations

from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

_DIALECTS = (
    "tt",
    "ttg",
    "amdg",
    "gfx1250",
    "arith",
    "math",
    "scf",
    "cf",
    "ub",
    "llvm",
    "gpu",
    "rocdl",
)


def context() -> Context:
    """A context in which each dialect is imported when its first op or attribute is met."""
    ctx = Context()
    ctx.load_op(ModuleOp)
    for name in _DIALECTS:
        ctx.register_dialect(name, partial(_load, name))
    return ctx


def _load(name: str) -> Dialect:
    if name == "gfx1250":
        return import_module("gfxlds.dialects.gfx1250.dialect").PSEUDO_ISA
    return getattr(import_module(f"gfxlds.dialects.{name}"), name.upper())
