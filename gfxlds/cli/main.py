"""The entry point of `gfxlds`. Each sub-command imports only what it needs, to start quickly."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence

from gfxlds.cli import output
from gfxlds.cli.arguments import parse_arguments

_OBJECTS_PER_COLLECTION = 500_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code.

    Without `argv`, it reads `sys.argv`, and limits garbage collection and BLAS threads in the whole
    process for speed.
    """
    if argv is not None:
        return output.run_quietly(lambda: _run(argv))
    # Most of a run is imports. They make little garbage, and nothing here needs BLAS's threads.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    code = main(sys.argv[1:])
    gc.freeze()  # spares the collections that Python makes as it exits
    return code


def _run(argv: Sequence[str]) -> int:
    options = parse_arguments(argv)
    if options.command == "rule":
        from gfxlds.cli.rule import rule

        return rule(options)
    # Only now: --help needs no xDSL, and Ctrl-C during its import ends quietly too.
    from gfxlds.cli.commands import COMMANDS

    return COMMANDS[options.command](options)
