"""Feed the pipeline every truncation of a dump, and mutations of many kernels."""

import argparse
import gc
import re
import resource
import sys
from pathlib import Path

from tools.corpus import dump
from tools.fuzz.campaign import Campaign
from tools.fuzz.seeds import Seeds

MEMORY_BYTES = 3 << 30
BATCH = 250


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("--mutations", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first mutation")
    parser.add_argument("--truncate", default="tr_misaligned", help="a dump's name, or nothing")
    parser.add_argument("--keep", type=Path, help="a folder for an example of each kind of fault")
    parser.add_argument("--bias", type=float, default=2, help="towards small kernels; 0 for none")
    parser.add_argument("--thorough", action="store_true", help="every stage for every text")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    campaign, seeds = Campaign(options.thorough), Seeds(bias=options.bias)
    gc.freeze()
    gc.set_threshold(100_000)
    print(f"{len(seeds.texts)} seeds", flush=True)
    if options.truncate:
        campaign.truncate(dump(options.truncate))
    numbers = range(options.first, options.first + options.mutations)
    for start in range(0, len(numbers), BATCH):
        campaign.mutate(seeds, numbers[start : start + BATCH])
        print(", ".join(f"{name}: {n}" for name, n in campaign.counts.items()), flush=True)
        if options.keep:
            _keep(campaign, options.keep)
    for kind, fault in campaign.faults.items():
        print(f"{fault.name}: {kind}")
    print(f"{len(campaign.faults)} kinds of fault")
    return 1 if campaign.faults else 0


def _keep(campaign: Campaign, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind, fault in campaign.faults.items():
        stem = re.sub(r"\W+", "_", kind)
        (folder / f"{stem}.mlir").write_text(fault.text)
        (folder / f"{stem}.txt").write_text(f"{fault.name}\n{fault.trace}")


if __name__ == "__main__":
    sys.exit(main())
