"""`gfxlds`: each sub-command imports only what it needs, so that the command starts quickly."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from gfxlds.cli import output
from gfxlds.cli.arguments import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    return output.run_quietly(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int:
    options = parse_arguments(argv)
    # Only now: --help needs no xDSL, and Ctrl-C during its import ends quietly too.
    from gfxlds.cli.commands import COMMANDS

    return COMMANDS[options.command](options)
