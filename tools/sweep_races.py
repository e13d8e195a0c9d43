"""Plants bugs in the corpus's pipelined kernels, and compares what `verify` and `run` say.

python -m tools.sweep_races [NAME ...]
"""

import argparse
from collections import Counter

from tools.corpus import dump
from tools.generators.mutants import mutants_of
from tools.race_comparison import PIPELINED, compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", default=PIPELINED)
    outcomes, kinds = Counter[str](), Counter[str]()
    for name in parser.parse_args().names:
        for mutant in mutants_of(dump(name).read_text()):
            outcome = compare(name, mutant.text)
            outcomes[outcome] += 1
            kinds[mutant.kind] += 1
            if not outcome.startswith("both"):
                print(f"{name}: {mutant.name}: {outcome}", flush=True)
    for title, counts in (("mutants", kinds), ("outcomes", outcomes)):
        print(f"{counts.total()} {title}")
        for text, count in counts.most_common():
            print(f"{count:6} {text}")


if __name__ == "__main__":
    main()
