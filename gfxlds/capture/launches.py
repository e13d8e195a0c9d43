"""Records the launches that the captured program makes.

Each process keeps a table of every kernel's largest launches, and mirrors it in a file that it
updates at each launch. So nothing is lost if the process is killed, and the file stays small
however many launches there are. `gfxlds capture` merges the files when the program has ended.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from math import isfinite
from operator import index
from pathlib import Path
from threading import Lock
from typing import Any

from gfxlds.capture.saving import MOST_LAUNCHES, header_of
from gfxlds.interop.sizes import descriptor_bounds, passed_arguments, tensor_bytes
from gfxlds.support.launches import LARGEST_GRID, Launch, work_order
from gfxlds.support.structs import replace

_SUFFIX = ".launches"
_WIDEST_NUMBER = -2.2250738585072014e-308
"""No other float, and no 64-bit integer, takes more characters in JSON."""


@dataclass
class _Row:
    """A launch that is kept: where its line lies in the file, and how often it was made."""

    offset_bytes: int
    count: int = 0


@dataclass
class _Table:
    """The launches of one kernel that do the most work, by their `work_order`."""

    names: Sequence[str]
    """The names of the TTGIR's parameters."""
    line_bytes: int
    rows: dict[tuple[Any, ...], _Row] = field(default_factory=dict[tuple[Any, ...], _Row])


class Recorder:
    """Writes this process's launches to a file in `folder`, as lines of JSON of a fixed width."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._start_file()
        os.register_at_fork(after_in_child=self._start_file)

    def _start_file(self) -> None:
        self._file = os.path.join(self._folder, os.urandom(8).hex() + _SUFFIX)
        self._file_bytes = 0
        self._tables: dict[str, _Table] = {}
        self._lock = Lock()

    def record(
        self, compiled: Any, grid: Sequence[Any], args: Sequence[Any], is_counted: bool
    ) -> Launch | None:
        """Record a launch, and return it. One whose grid is empty or illegal gives None."""
        try:
            x, y, z = (*map(index, grid), 1, 1)[:3]
        except (TypeError, ValueError):
            return None
        if not (min(x, y, z) > 0 and max(x, y, z) <= LARGEST_GRID):
            return None
        with self._lock:
            table = self._tables.get(compiled.hash) or self._add_table(compiled)
            launch = Launch((x, y, z), *_named_values(compiled, table.names, args))
            if row := self._row_for(table, work_order(launch)):
                row.count += is_counted
                entry = launch.to_dict() | {"count": row.count, "kernel": compiled.hash}
                self._write(json.dumps(entry).ljust(table.line_bytes - 1) + "\n", row.offset_bytes)
        return launch

    def _add_table(self, compiled: Any) -> _Table:
        _, names = header_of(compiled.asm.get("ttgir", ""))
        # A bound on the length of any line: every field has a number, and so has each dimension.
        fields = "kernel", "grid", "x", "y", "z", "count", "args", "array_bytes", *names
        line_bytes = len(compiled.hash) + len(json.dumps(dict.fromkeys(fields, _WIDEST_NUMBER)))
        table = self._tables[compiled.hash] = _Table(names, line_bytes)
        return table

    def _row_for(self, table: _Table, order: tuple[Any, ...]) -> _Row | None:
        """Return a launch's row, or None if the table is full of launches that do more work.

        A launch that is dropped never comes back, so the counts of those that stay are exact.
        """
        if order not in table.rows:
            if len(table.rows) < MOST_LAUNCHES:
                table.rows[order] = _Row(self._file_bytes)
                self._file_bytes += table.line_bytes
            elif (least := min(table.rows)) < order:
                table.rows[order] = _Row(table.rows.pop(least).offset_bytes)
        return table.rows.get(order)

    def _write(self, line: str, offset_bytes: int) -> None:
        with suppress(FileNotFoundError):  # this process has outlived the capture
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.pwrite(descriptor, line.encode(), offset_bytes)
            finally:
                os.close(descriptor)


def _named_values(
    compiled: Any, names: Sequence[str], args: Sequence[Any]
) -> tuple[dict[str, int | float], dict[str, int]]:
    """Return a launch's scalars and its arrays' sizes. Those that are unknown are left out."""
    scalars: dict[str, int | float] = {}
    array_bytes: dict[str, Any] = {}
    try:
        with _plain_tensors():
            values = list(_values(compiled, args))
    except (AttributeError, TypeError, ValueError):  # the launch itself says what is wrong
        return scalars, array_bytes
    if len(values) == len(names):
        for name, (is_array, value) in zip(names, values):
            if value is None:
                continue
            if isfinite(value) if type(value) is float else -(1 << 63) <= value < 1 << 64:
                (array_bytes if is_array else scalars)[name] = value
    return scalars, array_bytes


def _plain_tensors() -> AbstractContextManager[Any]:
    """Return a context in which `placement` does not watch torch's calls, which makes them slow."""
    torch: Any = sys.modules.get("torch")
    return torch._C.DisableTorchFunction() if hasattr(torch, "_C") else nullcontext()


def _values(compiled: Any, args: Sequence[Any]) -> Iterator[tuple[bool, Any]]:
    """Yield for each of the TTGIR's parameters whether it is an array, and its size or value."""
    for kind, arg in passed_arguments(compiled.src.signature.values(), args):
        if kind[0] in "iu":
            yield False, index(arg)
        elif kind[0] == "*":
            yield True, 0 if arg is None else tensor_bytes(arg)
        elif kind.startswith("tensordesc"):
            yield True, tensor_bytes(arg)
            is_flat = not getattr(compiled.metadata, "tensordesc_meta", None)
            yield from ((False, int(bound)) for bound in descriptor_bounds(arg, is_flat))
        else:
            yield False, float(arg)


def recorded_launches(folder: str) -> dict[str, list[Launch]]:
    """Return the launches that a capture's processes made, by Triton's hash of the kernel."""
    launches: dict[str, list[Launch]] = {}
    for file in Path(folder).glob(f"*{_SUFFIX}"):
        for line in file.read_bytes().splitlines():
            with suppress(ValueError):  # the process was killed as it wrote this line
                entry = json.loads(line)
                launches.setdefault(entry["kernel"], []).append(Launch.from_dict(entry))
    return launches


def merged(launches: Iterable[Launch]) -> list[Launch]:
    """Return the distinct launches, with their counts added up.

    A launch that only the autotuner tried was not counted, and gets a count of 1.
    """
    distinct: dict[tuple[Any, ...], Launch] = {}
    for launch in launches:
        earlier = distinct.get(order := work_order(launch))
        distinct[order] = replace(launch, count=launch.count + (earlier.count if earlier else 0))
    return [replace(launch, count=launch.count or 1) for launch in distinct.values()]
