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
from collections.abc import Generator, Iterator, Mapping, Sequence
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
    compiled_constants,
    digest,
    read_description,
    recorded_constant,
)
from gfxlds.support.launches import Launch, distinct_name, work_order
from gfxlds.support.plain import plain
from gfxlds.target import target_named

_SCHEMA = 1
_SUFFIXES = (".ttir", ".amdgcn", ".json", ".ttgir")
"""The suffixes of a kernel's files, in the order in which they are moved into place.

NAME.ttgir comes last, so that it never exists without the others.
"""
_LONGEST_NAME = 120
MOST_LAUNCHES = 16
"""How many of a kernel's distinct launches are kept."""
_NO_LAUNCHES: dict[str, Any] = {"launches": [], "launched_by": []}
"""The fields for a kernel's launches, and for a digest of the command that first made each one."""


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
    function: str = ""
    """The name of the TTGIR's function, which a kernel's `repr` may make differ from `name`."""
    parameters: Sequence[str] = ()
    """The names of that function's parameters."""
    shared: int | None = None
    """The bytes of LDS that Triton allocated, or None if it could not lower the kernel."""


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
        old = read_description(folder / f"{stem}.json")
        kept = old if old.get("sha256") == description["sha256"] else {}
        launches = {field: kept.get(field, empty) for field, empty in _NO_LAUNCHES.items()}
        contents[".json"] = _sealed(description | launches | {"saved_as": stem})
        for suffix, content in contents.items():
            (drafts / f"{stem}{suffix}").write_bytes(content)
        for suffix in _SUFFIXES:
            file = f"{stem}{suffix}"
            if suffix in contents:
                (drafts / file).replace(folder / file)
            else:
                (folder / file).unlink(missing_ok=True)
    return stem


def save_launches(
    launches: Sequence[Launch], command: str, stem: str, ttgir_digest: str, drafts: Path
) -> None:
    """Write into a saved kernel's NAME.json the launches that the program `command` has made.

    They replace those of an earlier run of the same command, and join those of other commands.
    Nothing is written if the files have been edited, or replaced by another kernel, since `save`.
    """
    file, key = drafts.with_name(f"{stem}.json"), digest(os.fsencode(command))[:16]
    drafts.mkdir(parents=True, exist_ok=True)
    with _locked(drafts.parent):
        old = read_description(file)
        if old.get("sha256") != ttgir_digest or not _is_untouched(file, old):
            return
        earlier = zip(map(Launch.from_dict, old.get("launches", ())), old.get("launched_by", ()))
        distinct = {
            work_order(launch): (launch, maker) for launch, maker in earlier if maker != key
        }
        for launch in launches:
            _, first_maker = distinct.get(order := work_order(launch), (None, key))
            distinct[order] = launch, first_maker
        kept = [distinct[order] for order in sorted(distinct, reverse=True)[:MOST_LAUNCHES]]
        fields = {
            "launches": [launch.to_dict() for launch, _ in kept],
            "launched_by": [maker for _, maker in kept],
        }
        (drafts / file.name).write_bytes(_sealed(old | fields))
        (drafts / file.name).replace(file)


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
_HEADER = re.compile(r'^ *tt\.func public @(?:"([^"]*)"|([^(]*))(\(.*)', re.MULTILINE)
_PARAMETER = re.compile(r'[( ]%([\w.$-]+): (?:[^%"]|"[^"]*")*?(?:loc\("([^"]*)"[()]|(?=, %|$))')
_ESCAPED_BYTE = re.compile(rb"\\(\\|[0-9A-F]{2})")


def describe(
    src: Any, backend: Any, options: Any, stages: Mapping[str, str], shared: int | None
) -> KernelInfo:
    """Return the metadata for a kernel's NAME.json.

    It comes from the arguments of `triton.compile`, from `stages`, the text that each compiler
    stage produced, and from `shared`, Triton's own figure for the kernel's LDS.
    """
    function = getattr(src, "fn", None)
    name = Path(src).stem if isinstance(src, str) else src.name
    place, chip = position_of_function(function), backend.target.arch
    constants, changed = compiled_constants(src), _changed_options(backend, options)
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
    function_name, parameters = header_of(stages[".ttgir"])
    return KernelInfo(
        name=name,
        target=chip,
        source=f"{place.file}:{place.line}",
        constants={name: recorded_constant(value) for name, value in constants.items()},
        options=changed,
        registers=plain(registers) if registers else None,
        triton_version=import_module("triton").__version__,
        sources=_source_digests(stages[".ttgir"]),
        launch_key=digest(ascii(launch).encode()),
        function=function_name,
        parameters=parameters,
        shared=shared,
    )


def header_of(ttgir: str) -> tuple[str, list[str]]:
    """Return the name of the kernel in TTGIR that Triton has printed, and its parameters' names.

    They are those that `parameter_name` gives, but the program need not wait for the parser.
    """
    if not (header := _HEADER.search(ttgir)):
        return "", []
    names = [_unescaped(located) or hint for hint, located in _PARAMETER.findall(header[3])]
    distinct = [distinct_name(name, names[:number]) for number, name in enumerate(names)]
    return _unescaped(header[1] or header[2]), distinct


def _unescaped(text: str) -> str:
    return _ESCAPED_BYTE.sub(_unescape, text.encode(errors="replace")).decode(errors="replace")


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
