"""The files of captured kernels: NAME.ttgir, with NAME.amdgcn and NAME.json beside it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path

from gfxlds.analysis.registers import Registers
from gfxlds.api.interop.capture.journal import Kernel
from gfxlds.report.records import SCHEMA

_SUFFIXES = (".ttgir", ".amdgcn", ".json")
_LONGEST_NAME = 120


def save(
    kernels: Iterable[Kernel], folder: Path, write: Callable[[str, str], None]
) -> dict[str, Path]:
    """Each key's TTGIR. It replaces earlier captures of the same function, and no other file."""
    distinct = {kernel.key: kernel for kernel in kernels}
    stale = set(_earlier(folder, {_identity(asdict(each)) for each in distinct.values()}))
    saved: dict[str, Path] = {}
    for key, kernel in distinct.items():
        path = next(each for each in _names(folder, kernel) if each in stale or _is_free(each))
        stale.discard(path)
        for suffix, text in zip(_SUFFIXES, (kernel.ttgir, kernel.amdgcn, _described(kernel))):
            write(str(path.with_suffix(suffix)), text)
        saved[key] = path
    for path in stale:
        for suffix in _SUFFIXES:
            path.with_suffix(suffix).unlink(missing_ok=True)
    return saved


def _names(folder: Path, kernel: Kernel) -> Iterator[Path]:
    stem = re.sub(r"\W", "_", kernel.name, flags=re.ASCII)[:_LONGEST_NAME]
    return (folder / f"{stem}{f'-{number}' * (number > 1)}.ttgir" for number in count(1))


def _is_free(path: Path) -> bool:
    return not any(p.exists() or p.is_symlink() for p in map(path.with_suffix, _SUFFIXES))


def _identity(about: dict[str, str]) -> tuple[str, ...]:
    return about["name"], about["target"], about["source"].rpartition(":")[0]


def _earlier(folder: Path, identities: set[tuple[str, ...]]) -> Iterator[Path]:
    """Those that nobody has edited since."""
    for path in folder.glob("*.ttgir"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            about = json.loads(path.with_suffix(".json").read_bytes())
            if _identity(about) in identities and about["sha256"] == _digest(path.read_bytes()):
                yield path


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _described(kernel: Kernel) -> str:
    registers = Registers.in_assembly(kernel.amdgcn)
    fields = ("name", "target", "source", "constants", "options")
    about = {
        "schema": SCHEMA,
        **{name: getattr(kernel, name) for name in fields},
        "registers": registers and asdict(registers),
        "sha256": _digest(kernel.ttgir.encode(errors="backslashreplace")),
    }
    return json.dumps(about, indent=2) + "\n"
