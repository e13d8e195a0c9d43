"""Saves a captured kernel as NAME.ttgir, with NAME.ttir, NAME.amdgcn and NAME.json beside it.

A kernel replaces an earlier capture only if it is the same kernel, or the same launch after its
source was edited. It never replaces files that somebody has renamed or changed.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import stat
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

from gfxlds.analysis.performance.registers import Registers
from gfxlds.interop.refusals import position_of_function
from gfxlds.support.captures import (
    DIGEST_FIELDS,
    digest,
    read_description,
    recorded_constant,
    unwrap_constexpr,
)
from gfxlds.target import target_named

_SCHEMA = 1
_SUFFIXES = (".ttir", ".amdgcn", ".json", ".ttgir")
"""The suffixes of a kernel's files, in the order in which they are moved into place.

NAME.ttgir comes last, so that it never exists without the others.
"""
_LONGEST_NAME = 120


@dataclass(frozen=True)
class KernelInfo:
    """The metadata of a captured kernel, which is saved as JSON beside its TTGIR.

    The JSON file also holds the digests of the kernel's files, which this record omits.
    """

    name: str
    target: str
    source: str
    """The location of the kernel's Python function, as `file:line`."""
    constants: dict[str, object]
    options: dict[str, object]
    registers: dict[str, object] | None
    """The register usage that the kernel's assembly states.

    It is None if Triton could not lower the kernel to assembly.
    """
    triton_version: str
    sources: dict[str, str]
    """The digest of each Python file that the TTGIR's locations name."""
    launch_key: str
    """A digest of the function's name and file, and of how the launch specialised it.

    Layouts are left out, since editing the source may change those that the launch passes.
    """


def save(info: KernelInfo, stages: Mapping[str, str], drafts: Path) -> str:
    """Save a kernel's files in the output folder, and return their name without a suffix.

    `stages` has the text of each file by its suffix. The files are first written to `drafts`, a
    subfolder of the output folder, so that if one cannot be written, none appears.
    """
    folder = drafts.parent
    drafts.mkdir(parents=True, exist_ok=True)
    contents = {suffix: text.encode(errors="backslashreplace") for suffix, text in stages.items()}
    description = {"schema": _SCHEMA, **asdict(info)}
    description |= {DIGEST_FIELDS[suffix]: digest(content) for suffix, content in contents.items()}
    with _locked(folder):
        stem = _superseded(folder, description) or _unused_stem(folder, info.name)
        contents[".json"] = _sealed(description | {"saved_as": stem})
        for suffix, content in contents.items():
            (drafts / f"{stem}{suffix}").write_bytes(content)
        for suffix in _SUFFIXES:
            file = f"{stem}{suffix}"
            if suffix in contents:
                (drafts / file).replace(folder / file)
            else:
                (folder / file).unlink(missing_ok=True)
    return stem


@contextmanager
def _locked(folder: Path) -> Generator[None]:
    """Lock a folder, so that two concurrent captures cannot choose the same file name."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _superseded(folder: Path, new: Mapping[str, Any]) -> str | None:
    """Return the base name of the saved files that a new kernel should overwrite, or None.

    `new` is the content of the new kernel's NAME.json.
    """
    outdated: list[str] = []
    files = folder.glob(f"{_base_stem(new['name'])}*.json")
    for file in sorted(files, key=lambda file: (len(file.name), file.name)):
        old = read_description(file)
        if old.get("launch_key") != new["launch_key"] or not _is_untouched(file, old):
            continue
        if old["sha256"] == new["sha256"]:
            return file.stem
        if any(
            new["sources"].get(path, before) != before for path, before in old["sources"].items()
        ):
            outdated.append(file.stem)
    return outdated[0] if outdated else None


def _is_untouched(file: Path, description: Mapping[str, Any]) -> bool:
    """Return whether nobody has renamed or edited a kernel's files since they were saved."""
    if description.get("saved_as") != file.stem:
        return False
    digests = {suffix: description.get(field) for suffix, field in DIGEST_FIELDS.items()}
    digests[".json"] = digest(_sealed(description))
    return all(_may_replace(file.with_suffix(suffix), digests[suffix]) for suffix in _SUFFIXES)


def _may_replace(file: Path, expected_digest: object) -> bool:
    if not os.path.lexists(file):
        return True
    mode = file.lstat().st_mode
    is_writable_file = stat.S_ISREG(mode) and bool(mode & stat.S_IWUSR)
    return is_writable_file and digest(file.read_bytes()) == expected_digest


def _sealed(description: Mapping[str, Any]) -> bytes:
    """Serialise a captured kernel's metadata as JSON, with a last field that hashes it."""
    fields = {name: value for name, value in description.items() if name != "json_sha256"}
    fields["json_sha256"] = digest(json.dumps(fields).encode())
    return (json.dumps(fields, indent=2) + "\n").encode()


def _unused_stem(folder: Path, name: str) -> str:
    taken = {os.path.splitext(file)[0] for file in os.listdir(folder) if file.endswith(_SUFFIXES)}
    return next(stem for stem in _stems(name) if stem not in taken)


def _stems(name: str) -> Iterator[str]:
    base = _base_stem(name)
    yield base
    for number in count(2):
        yield f"{base}-{number}"


def _base_stem(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)[:_LONGEST_NAME]


_ALWAYS_SHOWN = ("num_warps", "num_stages", "num_ctas")
_LOCATED_FILE = re.compile(rb'"([^"\n]+\.py)":\d+:\d+')
_ESCAPED_BYTE = re.compile(rb"\\(\\|[0-9A-F]{2})")


def describe(src: Any, backend: Any, options: Any, stages: Mapping[str, str]) -> KernelInfo:
    """Return the metadata for a kernel's NAME.json.

    It comes from the arguments of `triton.compile`, and from `stages`, the text that each compiler
    stage produced.
    """
    function = getattr(src, "fn", None)
    name = Path(src).stem if isinstance(src, str) else src.name
    place, chip = position_of_function(function), backend.target.arch
    constants, changed = _constants(src), _changed_options(backend, options)
    launch = (
        name,
        chip,
        os.path.abspath(src) if isinstance(src, str) else place.file,
        getattr(src, "signature", None),
        getattr(src, "attrs", None),
        {
            name: recorded_constant(value)
            for name, value in constants.items()
            if not _is_layout(value)
        },
        changed,
    )
    registers = Registers.in_assembly(stages.get(".amdgcn", ""), target_named(chip))
    return KernelInfo(
        name=name,
        target=chip,
        source=f"{place.file}:{place.line}",
        constants={name: recorded_constant(value) for name, value in constants.items()},
        options=changed,
        registers=asdict(registers) if registers else None,
        triton_version=import_module("triton").__version__,
        sources=_source_digests(stages[".ttgir"]),
        launch_key=digest(ascii(launch).encode()),
    )


def _constants(src: Any) -> dict[str, Any]:
    """Return the values that Triton compiled in, by names such as `BLOCK` or `strides[1]`."""
    found: dict[str, Any] = {}
    for (parameter, *members), value in getattr(src, "constants", {}).items():
        name = src.fn.arg_names[parameter] + "".join(f"[{member}]" for member in members)
        found[name] = unwrap_constexpr(value)
    return found


def _changed_options(backend: Any, options: Any) -> dict[str, object]:
    """Return the compiler options that differ from Triton's defaults.

    `num_warps`, `num_stages` and `num_ctas` are always included.
    """
    defaults = vars(backend.parse_options({}))
    given = vars(backend.parse_options(dict(options or {})))
    return {
        name: value
        for name, value in given.items()
        if isinstance(value, int | str) or name == "llvm_fn_attrs"
        if name in _ALWAYS_SHOWN or value != defaults[name]
    }


def _is_layout(value: Any) -> bool:
    layouts = import_module("triton.experimental.gluon.language._layouts")
    return isinstance(value, layouts.DistributedLayout | layouts.SharedLayout)


def _source_digests(ttgir: str) -> dict[str, str]:
    digests: dict[str, str] = {}
    for escaped in sorted(set(_LOCATED_FILE.findall(ttgir.encode(errors="replace")))):
        file = os.fsdecode(_ESCAPED_BYTE.sub(_unescape, escaped))
        with suppress(OSError):
            digests[file] = digest(Path(file).read_bytes())
    return digests


def _unescape(found: re.Match[bytes]) -> bytes:
    return b"\\" if found[1] == b"\\" else bytes.fromhex(found[1].decode())
