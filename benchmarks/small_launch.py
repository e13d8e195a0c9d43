"""Times a launch that copies 4 KB, between small tensors and between large ones.

    python small_launch.py numpy|torch|capture FIGURES.json

`benchmarks.run.small_launch` starts this, under `gfxlds capture` for the last mode.
"""

import json
import resource
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

import gfxlds

ELEMENTS, LARGE_ELEMENTS = 1024, 64 << 20
REPEATS = 5


@triton.jit
def copy(source: tl.tensor, destination: tl.tensor, ELEMENTS: tl.constexpr) -> None:
    index = tl.arange(0, ELEMENTS)
    tl.store(destination + index, tl.load(source + index))


def filled(how: str, elements: int, value: float) -> Any:
    if how == "numpy":
        return np.full(elements, value, np.float32)
    return torch.full((elements,), value, device="cuda" if how == "capture" else "cpu")


def peak_bytes() -> int:
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def measure(how: str, elements: int) -> tuple[float, int]:
    """Return the least CPU time of the launch, and how far it raises the peak memory."""
    source, destination = filled(how, elements, 1.0), filled(how, elements, 2.0)
    if how == "capture":
        launch = partial(copy[(1,)], source, destination, ELEMENTS)
    else:
        arguments = {"source": source, "destination": destination, "ELEMENTS": ELEMENTS}
        compiled = gfxlds.compile_kernel(copy, arguments, target="gfx950")
        launch = partial(gfxlds.run, compiled, 1, [source, destination])
    before, times = peak_bytes(), []
    for _ in range(REPEATS):
        destination[:ELEMENTS] = 2.0
        start = time.process_time()
        launch()
        times.append(time.process_time() - start)
    extra_bytes = peak_bytes() - before
    result = destination if how == "numpy" else destination.cpu().numpy()
    if not ((result[:ELEMENTS] == 1).all() and (result[ELEMENTS:] == 2).all()):
        raise SystemExit("the launch gave a wrong result")
    return min(times), extra_bytes


if __name__ == "__main__":
    how, figures = sys.argv[1:]
    small_seconds, _ = measure(how, ELEMENTS)
    Path(figures).write_text(json.dumps([small_seconds, *measure(how, LARGE_ELEMENTS)]))
