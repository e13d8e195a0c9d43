"""The dialects of TTGIR, and the pseudo-ISA that gfxlds lowers it to.

tt, ttg, amdg, gfx1250                     Triton's three dialects, and the pseudo-ISA
arith, math, scf, cf                       MLIR's dialects, as Triton uses them
intrinsics                                 the few ops of gpu, llvm, rocdl and ub that Triton uses
definition, constraints, assembly_format   how an op is defined, verified, parsed and printed
traits, effects, regions                   what an op declares about itself, for the passes
types, encodings, attributes               what values and ops carry
concrete                                   the metaclass of these and of the ops
verification, target_checks, limits        what a whole module must satisfy
edited                                     the further checks of a module that a user's pass edited
common, dominance                          questions about any op, and about blocks
syntax                                     the parser and the printer
"""

from __future__ import annotations

from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from gfxlds.dialects.definition import DIALECTS, dialect

_MODULE_OF_DIALECT = {
    **{name: name for name in ("tt", "ttg", "amdg", "arith", "math", "scf", "cf")},
    **dict.fromkeys(("gpu", "llvm", "rocdl", "ub"), "intrinsics"),
    "gfx1250": "gfx1250.dialect",
}


def context() -> Context:
    """Return a context that knows every op made with `@define`, and imports dialects on demand."""
    ctx = Context()
    ctx.load_op(ModuleOp)
    for name in _MODULE_OF_DIALECT.keys() | DIALECTS.keys():
        ctx.register_dialect(name, partial(_load, name))
    return ctx


def dialect_names() -> list[str]:
    """Return the names of the dialects that the parser knows, as they are written in text."""
    from gfxlds.target import TARGETS

    chips = {target.name for target in TARGETS.values()}  # The pseudo-ISA has its chip's name.
    return sorted({"builtin", *_MODULE_OF_DIALECT, *chips})


def _load(name: str) -> Dialect:
    if name in _MODULE_OF_DIALECT:
        import_module(f"gfxlds.dialects.{_MODULE_OF_DIALECT[name]}")
    return dialect(name)
