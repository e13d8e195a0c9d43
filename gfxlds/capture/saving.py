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
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from gfxlds.support.captures import DIGEST_FIELDS, digest, read_description

_SCHEMA = 1
_SUFFIXES = (".ttir", ".amdgcn", ".json", ".ttgir")
"""In the order in which they appear, so that a NAME.ttgir is never without the others."""
_LONGEST_NAME = 120


@dataclass(frozen=True)
class KernelInfo:
    """What NAME.json says about a kernel, besides the digests of its files."""

    name: str
    target: str
    source: str
    """The file and line of its function."""
    constants: dict[str, object]
    options: dict[str, object]
    registers: dict[str, object] | None
    """None if Triton could not lower the kernel."""
    triton_version: str
    sources: dict[str, str]
    """The digest of each Python file that the TTGIR's locations name."""
    launch_key: str
    """A digest of the function's name and file, and of how the launch specialised it.

    Layouts are left out, since editing the source may change those that the launch passes.
    """


def save(info: KernelInfo, stages: Mapping[str, str], drafts: Path) -> str:
    """Write a kernel's files into the folder that holds `drafts`, and return their stem.

    `stages` has the text of each file by its suffix. If one cannot be written, none appears.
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
    """Keep other captures from choosing names in this folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _superseded(folder: Path, new: Mapping[str, Any]) -> str | None:
    """Return the stem of the earlier capture that a new one replaces, if there is one."""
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
    """Return whether a capture's files still have the names and the bytes that it gave them."""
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
    """Return the bytes of NAME.json, which end in a digest of its other fields."""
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
