"""Compare what gfxlds and Triton 3.9.0 accept, on mutated kernels of one LDS op each.

    python -m tools.validity [--first SEED] [--count N]
    python -m tools.validity --show SEED

Triton accepts a kernel if it lowers it to the LLVM dialect. gfxlds accepts it if its report has no
error. The exit code is 1 if they differ in a way that is not listed here, or if gfxlds crashes.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import gfxlds
from tools import oracle
from tools.generators.validity import random_op_kernel

LOWERS = "tools.oracle.acceptance:lowers"
ACCEPTED, REFUSED = "both accept", "both refuse"
LENIENT = "lenient: Triton takes it once gfxlds has filled in `block` or `rank`"
STRICTER = {
    "two sides of an op differ in shape or width": (
        "must be as wide as|a type as wide|does not fill|must fill a buffer|its encoding's rank"
        "|(the pointers|the memdesc) must have the shape|exceed its shape|encoding lays out"
    ),
    "Triton's copy moves other bytes than the layouts name": (
        r"\[(tdm-(block-shape|cluster|not-row-major|pad-\w+|partitioned|row-indices)|async-copy-cluster"
        r"|fp4-repack-layout|unreachable-elements)\]"
    ),
    "a 4-bit load is of other elements than i8": "packed_transposed: ('result' must|the element)",
    "Triton aborts on most such ops, though not on this one": "Triton 3.9.0 may abort",
    "a number is missing, or out of range": (
        r"lacks the field|(vec|perPhase|maxPhase|alignment) must be a power of two|at least 1"
        r"|too few for \d+ pieces|\[(input-limit|limit-exceeded|barrier-count)\]"
    ),
    "a padded encoding has an unknown field, which Triton reports and then ignores": (
        r"(?s)has no field .*padded_shared<[^>]*offset"
    ),
    "Triton checks no layout on an amdg op or a descriptor": (
        r"(?s)(encoding has rank|but here there are|not a bijection|must be a shared encoding)"
        r".*\bamdg\."
    ),
    "an element has a type that Triton's front end never gives it": r"numbers or a pointer, not",
}
"""Why gfxlds gives an error where Triton gives code; each with a pattern for the error and text."""


def first_error(text: str) -> str | None:
    """Also proves whatever is read, which must not crash. LDS that overflows is no verdict."""
    try:
        diagnostics = gfxlds.analyze(text).diagnostics
        gfxlds.verify(text)
    except gfxlds.InputError as error:
        return str(error)
    errors = (each for each in diagnostics if each.severity == "error")
    return next((str(each) for each in errors if each.code != "lds-overflow"), None)


def compare(text: str, call: Callable[..., Any] = oracle.call) -> str:
    """The kind of agreement, or of deliberate difference. Any other starts with "DIFFER"."""

    def lowers(text: str) -> bool:
        try:
            return call(LOWERS, text)
        except oracle.TritonRefused:
            return False

    error, is_lowered = first_error(text), lowers(text)
    if is_lowered == (error is None):
        return ACCEPTED if is_lowered else REFUSED
    if error is None:
        printed = gfxlds.print_module(gfxlds.parse(text))
        return LENIENT if lowers(printed) else "DIFFER: only gfxlds accepts it"
    reasons = (why for why, pattern in STRICTER.items() if re.search(pattern, f"{error}\n{text}"))
    return next((f"stricter: {why}" for why in reasons), f"DIFFER: only Triton accepts it: {error}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.validity", description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=12_000, metavar="N")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one kernel")
    options = parser.parse_args()
    if options.show is not None:
        print(random_op_kernel(options.show), end="")
        return 0
    outcomes = Counter[str]()
    for seed in range(options.first, options.first + options.count):
        try:
            outcome = compare(random_op_kernel(seed))
        except Exception as error:
            outcome = f"DIFFER: a crash: {error!r}"
        if outcome.startswith("DIFFER"):
            print(f"seed {seed}: {outcome}", flush=True)
            outcome = "DIFFER"
        outcomes[outcome] += 1
    for outcome, count in outcomes.most_common():
        print(f"{count:7,}  {outcome}")
    return 1 if outcomes["DIFFER"] else 0


if __name__ == "__main__":
    sys.exit(main())
