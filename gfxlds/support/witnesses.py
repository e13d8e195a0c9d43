"""The inputs for which a kernel shows a fault."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Triple = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class Witness:
    """A launch for which `run` meets a fault. Inputs that it does not name may have any value.

    Replay it with `run(source, w.grid, w.applied_to(args), program_id=w.program_id)`.
    """

    arguments: Mapping[str, int] = field(default_factory=dict[str, int])
    """The integer arguments, by their names in the source."""
    program_id: Triple = (0, 0, 0)
    """The program that meets the fault."""
    grid: Triple = (1, 1, 1)
    memory: Mapping[str, Mapping[int, int]] = field(default_factory=dict[str, Mapping[int, int]])
    """The elements that the kernel must load, by array and by offset from the array's start."""
    fills: Mapping[str, int] = field(default_factory=dict[str, int])
    """For some arrays, the value of every element that `memory` does not list."""

    def applied_to(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments of a launch, by name, with this witness's values put in.

        The arrays that it changes are copied first, and must be large enough.
        """
        import numpy as np

        changed = {**args, **self.arguments}
        for name in {*self.fills, *self.memory}:
            array = changed[name] = np.array(args[name], order="C")
            if name in self.fills:
                array.fill(self.fills[name])
            for offset, value in self.memory.get(name, {}).items():
                array.flat[offset] = value
        return changed

    def __str__(self) -> str:
        parts = [f"{name} = {value}" for name, value in self.arguments.items()]
        for axis, (index, size) in enumerate(zip(self.program_id, self.grid)):
            if index:
                parts.append(f"program_id({axis}) = {index}")
            if size > index + 1:
                parts.append(f"num_programs({axis}) = {size}")
        for name in dict.fromkeys([*self.memory, *self.fills]):
            elements = self.memory.get(name, {})
            parts += [f"{name}[{offset}] = {value}" for offset, value in elements.items()]
            if name in self.fills:
                which = "every other" if elements else "every"
                parts.append(f"{which} element of {name} = {self.fills[name]}")
        return ", ".join(parts)
