"""Compares gfxlds's figures with those of the installed Triton, line by line.

    python -m tools.releases [FILE_OR_FOLDER ...] [--save FOLDER]

The figures are the total, offsets, instructions, barriers, dots, wait counts and errors. The
kernels are the given dumps, or else every kernel of the corpus that this Triton can compile.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.oracle import TritonRefused, call
from tools.releases.comparison import FIGURES, differences, installed_version


def corpus_dumps() -> Iterator[tuple[str, str]]:
    names = call("tools.releases.dumps:names")
    for start in range(0, len(names), 40):  # each batch must end within the worker's time limit
        yield from call("tools.releases.dumps:compile_all", names[start : start + 40]).items()


def saved_dumps(paths: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for path in paths:
        for file in sorted(path.rglob("*.ttgir")) if path.is_dir() else [path]:
            yield str(file), file.read_text(encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.releases", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the corpus's dumps")
    arguments = parser.parse_args()
    compared, unequal = 0, Counter[str]()
    for name, text in saved_dumps(arguments.paths) if arguments.paths else corpus_dumps():
        if arguments.save and not arguments.paths:
            (path := arguments.save / f"{name}.ttgir").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        try:
            found = differences(text)
        except TritonRefused:
            print(f"{name}: Triton does not lower it")
            continue
        compared += 1
        unequal.update(found.keys())
        for figure, (predicted, actual) in found.items():
            print(f"{name}: {figure}: gfxlds has {predicted}, Triton has {actual}", flush=True)
    counts = ", ".join(f"{figure} {compared - unequal[figure]}" for figure in FIGURES)
    print(f"Triton {installed_version()}: {compared} kernels. Equal: {counts}")
    return bool(unequal)


if __name__ == "__main__":
    raise SystemExit(main())
