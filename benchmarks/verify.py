"""How long `gfxlds.verify` takes on each corpus kernel, and how much memory.

    python -m benchmarks.verify [--optimize] [--triton]

Each kernel is timed once, from its text, in CPU seconds. `--triton` also times `triton.compile` of
the same TTGIR, for scale; it needs the `oracle` extra.
"""

from __future__ import annotations

import argparse
import statistics
import time
import tracemalloc

import gfxlds
from benchmarks.speed.scaling import CASES, cost
from tools import oracle
from tools.corpus import CORPUS
from tools.generators.rings import ring_kernel


def verify_seconds(text: str, optimize: bool) -> tuple[float, int]:
    """The time, and the cases that it proved."""
    start = time.process_time()
    verdict = gfxlds.verify(text, optimize)
    seconds = time.process_time() - start
    if not verdict.ok:
        raise SystemExit(str(verdict))
    return seconds, sum(each.cases for each in verdict.checked)


def peak_mib(text: str, optimize: bool) -> float:
    tracemalloc.start()
    try:
        gfxlds.verify(text, optimize)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def triton_seconds(text: str) -> float:
    """Runs in the oracle's process, after one compilation to warm it up."""
    from tools.oracle.compiling import compile_seconds

    compile_seconds((CORPUS / "cases" / "padded_ring_slot.ttgir").read_text(), time.process_time)
    return compile_seconds(text, time.process_time)


def growth() -> None:
    """How the time grows with ten times the ops."""
    step = "wait 0; fill (i+{0}+1)%2; read (i+{0})%2"
    rings = [
        "fill 0; for; {}; end; wait 0".format("; ".join(map(step.format, range(count))))
        for count in (21, 211)
    ]
    for name, texts in (
        *list(CASES.items())[:3],
        ("a ring, unrolled 21 to 211 times", map(ring_kernel, rings)),
    ):
        small, large = (cost(gfxlds.verify, text, 3)[0] for text in texts)
        print(f"{name:40}{small:7.2f} s{large:7.2f} s{large / small:6.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--optimize", action="store_true")
    parser.add_argument("--triton", action="store_true")
    options = parser.parse_args()

    gfxlds.verify(CORPUS / "cases" / "tdm_lower_half.ttgir", options.optimize)  # pays for imports
    times, peaks, ratios = {}, [], []
    print(f"{'kernel':36}{'cases':>6}{'seconds':>9}{'peak MiB':>10}{'Triton s':>10}")
    for path in sorted((CORPUS / "core").glob("*.ttgir")):
        text = path.read_text()
        times[path.stem], cases = verify_seconds(text, options.optimize)
        peaks.append(peak_mib(text, options.optimize))
        row = f"{path.stem:36}{cases:6}{times[path.stem]:9.3f}{peaks[-1]:10.1f}"
        if options.triton:
            theirs = oracle.call("benchmarks.verify:triton_seconds", text)
            ratios.append(times[path.stem] / theirs)
            row += f"{theirs:10.3f}"
        print(row, flush=True)
    slowest = max(times, key=times.__getitem__)
    print(f"median {statistics.median(times.values()):.3f} s")
    print(f"slowest {times[slowest]:.3f} s ({slowest}); largest peak {max(peaks):.0f} MiB")
    growth()
    if ratios:
        print(f"{statistics.geometric_mean(ratios):.2f} of triton.compile's time (geometric mean)")


if __name__ == "__main__":
    main()
