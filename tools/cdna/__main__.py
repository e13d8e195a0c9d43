"""Compares offsets, instructions, addresses, barriers and dots with Triton's, on random modules.

python -m tools.cdna [SWEEP ...] [--seeds N]
"""

import argparse
from collections import Counter

from gfxlds.target import GFX942, GFX950
from tools.cdna.sweeps import SWEEPS, outcome
from tools.oracle import TritonRefused


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.cdna", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SWEEP", help=", ".join(SWEEPS))
    parser.add_argument("--seeds", type=int, help="instead of each sweep's own number")
    arguments, differences = parser.parse_args(), 0
    if unknown := set(arguments.names) - set(SWEEPS):
        parser.error(f"no such sweep: {', '.join(unknown)}")
    for name in arguments.names or SWEEPS:
        sweep = SWEEPS[name]
        for chip in (GFX950, GFX942):
            outcomes = Counter[str]()
            for seed in range(arguments.seeds or sweep.seeds):
                try:
                    found = outcome(sweep.generate(seed, chip), sweep.has_addresses)
                except TritonRefused:
                    found = "not compiled"
                outcomes[found] += 1
                if found.startswith("differs"):
                    differences += 1
                    print(f"{name}, {chip.name}, seed {seed}: {found}", flush=True)
            counts = ", ".join(f"{count} {text}" for text, count in outcomes.most_common())
            print(f"{name}, {chip.name}: {counts}", flush=True)
    return bool(differences)


if __name__ == "__main__":
    raise SystemExit(main())
