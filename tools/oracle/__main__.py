"""The oracle's command line."""

import argparse
import json
import sys
from pathlib import Path

from tools import oracle


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.oracle",
        description=oracle.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--addresses", action="store_true", help="add each lane's address")
    parser.add_argument("--allocate-only", action="store_true", help="leave out the accesses")
    parser.add_argument("--ir", choices=["allocated", "lowered"], help="print Triton's IR instead")
    options = parser.parse_args()
    try:
        text = options.file.read_text(encoding="utf-8")
        if options.ir:
            print(oracle.call(f"tools.oracle.questions:{options.ir}_ir", text))
        else:
            print(json.dumps(oracle.ask(text, options.addresses, options.allocate_only)))
    except (OSError, oracle.TritonRefused) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
