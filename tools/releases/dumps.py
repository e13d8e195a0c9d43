"""Compiles the corpus's kernels with the imported Triton, as far as TTGIR.

Only the oracle's worker imports this.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from triton.backends.amd.compiler import HIPBackend
from triton.runtime.cache import triton_key

from gfxlds.interop import kernels  # noqa: F401  (once, so that each child starts warm)
from tools.corpus import ROOT
from tools.corpus.kernels import CDNA, GROUPS, compile_case, portable_ttgir
from tools.oracle.worker import reply

CHIPS = ("gfx942", "gfx950", "gfx1250")


class _Compiled(BaseException):
    """Stops Triton once it has made the TTGIR, which is this exception's argument."""


def _parts(statement: ast.stmt) -> Iterator[ast.stmt]:
    """Split an import into one for each name, and `CASES = {...}` into one for each case."""
    match statement:
        case ast.ImportFrom(module=module, names=names, level=level):
            yield from (ast.ImportFrom(module, [name], level) for name in names)
        case ast.Assign(targets=[ast.Name(id="CASES")], value=ast.Dict(keys=keys, values=values)):
            cases = ast.Name("CASES", ast.Store())
            for key, value in zip(keys, values):
                yield ast.AugAssign(cases, ast.BitOr(), ast.Dict([key], [value]))
        case _:
            yield statement


def _cases_of(name: str) -> dict[str, Any]:
    """Import a module of kernels, without the statements that this release cannot run."""
    spec = importlib.util.find_spec(name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    module.CASES = {}
    for statement in ast.parse(Path(spec.origin).read_text(encoding="utf-8")).body:
        for part in _parts(statement):
            tree = ast.fix_missing_locations(ast.Module([part], []))
            with suppress(ImportError, AttributeError, NameError, TypeError):
                exec(compile(tree, spec.origin, "exec", dont_inherit=True), vars(module))
    return module.CASES


@cache
def _launches() -> dict[str, tuple[Any, ...]]:
    """Return the arguments of `compile_case` for each `CHIP/NAME`."""
    launches = {}
    for group in (*GROUPS, CDNA):
        for path in sorted((ROOT / "tools" / "corpus" / group).glob("[gt]*_*.py")):
            for name, case in _cases_of(f"tools.corpus.{group}.{path.stem}").items():
                if group == CDNA:
                    launches[name.replace("/", "/cdna_")] = (*case, name.partition("/")[0])
                else:
                    chips = ["gfx1250"] if path.stem.startswith("gluon") else CHIPS
                    launches |= {f"{chip}/{name}": (*case, chip) for chip in chips}
    return launches


def names() -> list[str]:
    return sorted(_launches())


def _stop(module: object, *_: object) -> NoReturn:
    raise _Compiled(str(module))


def ttgir(name: str) -> str:
    HIPBackend.make_llir = staticmethod(_stop)
    try:
        compiled = compile_case(*_launches()[name])  # returns if Triton's cache has the kernel
    except _Compiled as stopped:
        compiled = SimpleNamespace(asm={"ttgir": stopped.args[0]})
    return portable_ttgir(compiled)


def compile_all(wanted: Sequence[str]) -> dict[str, str]:
    """Return the dumps of those kernels that this release compiles, each made in a child."""
    _launches()
    triton_key()  # hashes Triton's library, which is slow
    replies = {name: json.loads(reply(f"{__name__}:ttgir", [name])) for name in wanted}
    return {name: result["answer"] for name, result in replies.items() if "answer" in result}
