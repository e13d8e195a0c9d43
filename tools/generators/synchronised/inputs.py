"""The arguments of the generated kernels, and random launches for them."""

from typing import Any, NamedTuple

import numpy as np

from tools.generators.rings import DRAINED_TILES
from tools.generators.statements import POINTER, statements_of

TILE_ARRAYS = "x", "y", "z"
"""The source of the tiles, the target of stores, and the target of TDM stores."""
TABLES = "lengths", "starts", "flags", "queue"
"""The arrays that decide what a kernel does."""
SCALARS = "n", "tiles", "flag"
"""`n` and `tiles` are sizes. `flag` is not, so it may be 0."""
ARGUMENTS = dict.fromkeys(TILE_ARRAYS + TABLES, POINTER) | dict.fromkeys(SCALARS, "i32")

_TILE_ARRAY_ELEMENTS = DRAINED_TILES * 16 * 64
_TABLE_ELEMENTS = 1024
_ATTEMPTS = 200
_FUNCTIONS = {"cdiv": lambda dividend, divisor: -(-dividend // divisor), "min": min, "max": max}


class Shape(NamedTuple):
    """The ranges, with both ends included, from which one launch is drawn."""

    trips: tuple[int, int]
    tiles: tuple[int, int]
    programs: tuple[int, int]


SHAPES = (
    Shape(trips=(1, 1), tiles=(1, 3), programs=(1, 2)),
    Shape(trips=(2, 3), tiles=(2, 3), programs=(1, 1)),
    Shape(trips=(4, 7), tiles=(2, 3), programs=(1, 2)),
    Shape(trips=(39, 44), tiles=(1, 1), programs=(1, 1)),
    Shape(trips=(1, 3), tiles=(4, 6), programs=(4, 5)),
    Shape(trips=(6, 12), tiles=(1, 2), programs=(1, 2)),
    Shape(trips=(2, 5), tiles=(3, 5), programs=(1, 1)),
    Shape(trips=(1, 4), tiles=(1, 2), programs=(1, 3)),
    Shape(trips=(5, 6), tiles=(4, 4), programs=(4, 4)),
    Shape(trips=(3, 13), tiles=(1, 3), programs=(1, 1)),
)
"""Successive launches take these in turn. None is large in every way, which would be slow."""


class Inputs(NamedTuple):
    """The number of programs and the arguments, by name, of one launch."""

    grid: int
    args: dict[str, Any]

    def __str__(self):
        scalars = [f"{name} = {self.args[name]}" for name in SCALARS]
        tables = [f"{name} = {self.args[name][:8].tolist()}..." for name in TABLES]
        return ", ".join([f"grid = {self.grid}", *scalars, *tables])


def holds(condition, args):
    """Return whether a condition in Python's syntax, such as "n >= 2", holds for the arguments."""
    return bool(eval(condition, {"__builtins__": _FUNCTIONS}, args))


def assumptions_of(kernel):
    """Return the conditions on the arguments that a kernel assumes, with its divisibility."""
    assumed = [words[1] for words in statements_of(kernel.program) if words[0] == "assume"]
    return [*assumed, f"n%{kernel.multiple}==0"]


def random_inputs(kernel, count, conditions=()):
    """Yield `count` launches that meet the kernel's assumptions and `conditions`.

    They depend only on the kernel's seed. There are fewer if the conditions are hard to meet.
    """
    rng = np.random.default_rng(kernel.seed)
    required = [*assumptions_of(kernel), *conditions]
    for number in range(count):
        shape = SHAPES[number % len(SHAPES)]
        for attempt in range(_ATTEMPTS):
            inputs = _draw(rng, kernel, shape, extra=attempt // 4)
            if all(holds(condition, inputs.args) for condition in required):
                yield inputs
                break


def _draw(rng, kernel, shape, extra):
    """Draw one launch. `extra` widens the ranges of the sizes."""

    def between(least, most, size=None):
        return rng.integers(least, most, size, np.int32, endpoint=True)

    least, most = shape.trips[0], shape.trips[1] + extra
    n = int(between((least - 1) * kernel.unit + 1, most * kernel.unit))
    lengths = between(least, most, _TABLE_ELEMENTS)
    lengths[rng.random(_TABLE_ELEMENTS) < 0.12] = 0
    starts = np.cumsum(lengths, dtype=np.int32) - lengths[0] + between(0, 4)
    if most < 10 and rng.random() < 0.25:
        starts = between(0, 2 * most, _TABLE_ELEMENTS)  # unsorted, so some differences are negative
    flags = between(1, 3, _TABLE_ELEMENTS)
    flags[rng.random(_TABLE_ELEMENTS) < rng.choice([0, 0.2, 0.5])] = 0
    args = {name: np.zeros(_TILE_ARRAY_ELEMENTS, np.int32) for name in TILE_ARRAYS}
    args |= {"lengths": lengths, "starts": starts, "flags": flags}
    args["queue"] = np.array([rng.choice([0, 0, 0, 1])], np.int32)
    args["n"] = n + -n % kernel.multiple
    args["tiles"] = int(between(shape.tiles[0], shape.tiles[1] + extra // 8))
    args["flag"] = int(between(0, 2))
    return Inputs(int(between(*shape.programs)), args)
