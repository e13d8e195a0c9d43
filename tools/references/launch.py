"""A launch with its expected outputs, and the table of them by dump name."""

from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
F16, F32, F64 = np.float16, np.float32, np.float64

LAUNCHES = {}


@dataclass
class Launch:
    grid: tuple
    args: dict
    expected: dict
    """Argument name -> its contents after the run."""
    tolerance: float = 0
    """Relative to the largest expected value. At 0, outputs equal the rounded reference."""

    def assert_outputs(self):
        for name, expected in self.expected.items():
            found = self.args[name]
            expected = np.broadcast_to(expected, found.shape)
            if self.tolerance and found.dtype.kind != "i":
                allowed = self.tolerance * np.abs(wide(expected)).max()
                np.testing.assert_allclose(wide(found), wide(expected), 0, allowed, False, name)
            elif found.dtype.kind in "iub":
                np.testing.assert_array_equal(found, expected.astype(found.dtype), name)
            else:
                np.testing.assert_array_equal(wide(found), wide(expected.astype(found.dtype)), name)


def reference(name, **parameters):
    """Register a function from a random generator to a Launch as the reference of a dump."""

    def register(function):
        LAUNCHES[name] = partial(function, **parameters)
        return function

    return register


def random_source():
    return np.random.default_rng(0)


def launch(name):
    """Fresh arguments for a dump. They are the same on every call."""
    return LAUNCHES[name](random_source())


def wide(array):
    return np.asarray(array).astype(F64)


def normal(rng, shape, dtype=F32, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(dtype)


def small(rng, shape, dtype, limit=4):
    """Whole numbers, so that sums of their products are exact in any order."""
    return rng.integers(-limit, limit + 1, shape).astype(F32).astype(dtype)


def blank(shape, dtype=F32):
    """An output, filled with a value that shows where nothing was written."""
    return np.full(shape, 77, F32).astype(dtype)
