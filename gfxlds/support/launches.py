"""The record of one launch of a kernel, and of the parameters that a launch fills."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from gfxlds.support.diagnostics import Diagnostic, InputError, Position

LARGEST_GRID = (1 << 31) - 1
"""The most programs along one dimension of a grid."""


@dataclass(frozen=True)
class Launch:
    """A grid, with the arguments that the kernel gets. Both maps may lack some parameters."""

    grid: tuple[int, int, int]
    args: Mapping[str, int | float] = field(default_factory=dict[str, int | float])
    """The scalar arguments, by the names of the TTGIR's parameters."""
    array_bytes: Mapping[str, int] = field(default_factory=dict[str, int])
    """The size of the array behind each pointer or descriptor parameter."""
    count: int = 1
    """How often the program made this launch."""

    @property
    def programs(self) -> int:
        return prod(self.grid)

    def to_dict(self) -> dict[str, Any]:
        """Return the launch as a capture's NAME.json holds it."""
        return {
            "grid": list(self.grid),
            "count": self.count,
            "args": dict(self.args),
            "array_bytes": dict(self.array_bytes),
        }

    @staticmethod
    def from_dict(entry: Mapping[str, Any]) -> Launch:
        """Return the launch for which `to_dict` gave `entry`. Nothing is checked."""
        return Launch(tuple(entry["grid"]), entry["args"], entry["array_bytes"], entry["count"])


def work_order(launch: Launch) -> tuple[Any, ...]:
    """Return a key that sorts one kernel's launches by their work, without analysing the kernel.

    The work is taken to grow with the programs times the arrays' bytes, and then with the integer
    arguments. Two launches have equal keys only if they differ in nothing but their counts.
    """
    size = launch.programs * max(sum(launch.array_bytes.values()), 1)
    integers = sum(value for value in launch.args.values() if type(value) is int)
    return size, integers, launch.grid, (*launch.args.items(),), (*launch.array_bytes.items(),)


class Parameter(NamedTuple):
    """A parameter of a kernel's TTGIR."""

    name: str
    kind: Literal["integer", "float", "array", "other"]
    bits: int = 0
    """The width of an integer, or of an array's elements."""
    rank: int = 0
    """The rank of a tensor descriptor, or 0 for any other parameter."""
    bounds: tuple[str, ...] = ()
    """The further parameters of a host descriptor: its shape, strides and flags."""


class Signature(Struct, frozen=True):
    """What is needed to match a user's arguments with a kernel's parameters."""

    name: str
    position: Position
    parameters: tuple[Parameter, ...]
    constants: Mapping[str, object] | None = None
    """The values that Triton compiled in, as NAME.json holds them. None if they are not known."""
    python_names: tuple[str, ...] = ()
    """The parameters of the Python function, constexprs included, if they are known."""

    def error(self, message: str, fix: str | None = None) -> InputError:
        return InputError(Diagnostic("error", "bad-argument", message, self.position, fix))


def distinct_name(name: str, earlier: Iterable[str]) -> str:
    """Return a parameter's name, with a number such as `#1` if an earlier parameter has it too.

    Triton 3.7 and older name each part of a tuple or a host descriptor after the whole. Later ones
    repeat only names such as `desc.shape.0`, whose parameters hold the same value.
    """
    repeats = 0 if "." in name else sum(other == name for other in earlier)
    return f"{name}#{repeats}" if repeats else name
