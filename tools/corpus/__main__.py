"""Regenerate the dumps in tests/corpus and Triton's answer for each.

python -m tools.corpus [NAME ...]
"""

import argparse
import json
import os
import sys

from tools.corpus import CORPUS
from tools.oracle import ask, call

from .kernels import CDNA, GROUPS, cases, compile_case, portable_ttgir


def one_row_per_line(answer):
    """JSON that keeps each buffer and access on a line of its own, so that diffs are readable."""

    def field(value):
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in value) + "\n ]"

    return "{" + ",\n ".join(f'"{key}": {field(value)}' for key, value in answer.items()) + "}\n"


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.corpus", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every dump")
    kernels = {
        name: (group, case) for group in (*GROUPS, CDNA) for name, case in cases(group).items()
    }
    # The files in cases/ are written as TTGIR: only their answers are generated.
    paths = {path.stem: path for path in sorted((CORPUS / "cases").glob("*.ttgir"))}
    paths |= {name: CORPUS / group / f"{name}.ttgir" for name, (group, _) in kernels.items()}
    names = parser.parse_args().names or list(paths)
    if unknown := [name for name in names if name not in paths]:
        parser.error(f"no such dump: {', '.join(unknown)}")

    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
    for name in names:
        if name in kernels:
            compiled = compile_case(*kernels[name][1], name.rpartition("/")[0] or "gfx1250")
            paths[name].write_text(portable_ttgir(compiled))
        text = paths[name].read_text()
        answer = ask(text) | call("tools.oracle.compiling:registers", text)
        paths[name].with_suffix(".triton.json").write_text(one_row_per_line(answer))
        print(f"{name}: {answer['lds_bytes']} bytes of LDS")


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # Triton's bindings print leak warnings at a normal exit
