"""The command line of `gfxlds capture`. Whatever follows the program's name is the program's."""

from __future__ import annotations

import os
from argparse import REMAINDER, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from typing import Any

_CHIPS = ("gfx1250", "gfx950", "gfx942", "gfx1250-strict")
"""Spelt out, since importing the targets would slow `--help`."""


def add_target(parser: Any) -> None:
    about = f"the chip to compile for (default: {_CHIPS[0]})"
    parser.add_argument("--target", choices=_CHIPS, help=about)


def add_run(parser: Any) -> None:
    about = (
        "execute each kernel that the program launches, on the CPU (the default); "
        "--no-run is faster, but leaves garbage in the program's results"
    )
    parser.add_argument("--run", action=BooleanOptionalAction, default=True, help=about)


def capture(parser: ArgumentParser) -> None:
    """run a program with no GPU, and save the kernels that it launches (needs Triton)"""
    parser.usage = "%(prog)s [OPTION ...] (SCRIPT | -m MODULE) [ARG ...]"
    about = "the folder for the kernels (default: %(default)s)"
    parser.add_argument("-o", "--output", default="captured", metavar="DIR", help=about)
    add_target(parser)
    add_run(parser)
    about = "print JSON instead of text; the program's own output goes to standard error"
    parser.add_argument("--json", action="store_true", help=about)
    group = parser.add_argument_group("executing")
    about = "let a load past a tensor's storage give 0xFF bytes instead of a fault"
    group.add_argument("--allow-overreads", action="store_true", help=about)
    about = "the ops that one program of a grid may execute (default: 1000000)"
    group.add_argument("--step-limit", type=int, metavar="N", help=about)
    about = "a Python file whose dict INLINE_ASM has a function for each piece of assembly text"
    group.add_argument("--inline-asm", type=os.path.abspath, metavar="FILE", help=about)
    parser.add_argument("--all", action="store_true", help="spell out every kernel's findings")
    about = "MODULE [ARG ...]: run a module, such as pytest"
    parser.add_argument("-m", dest="module", nargs=REMAINDER, help=about)
    parser.add_argument("script", nargs=REMAINDER, metavar="SCRIPT [ARG ...]", help="a Python file")


def parse_capture(parser: ArgumentParser, argv: Sequence[str]) -> Namespace:
    """`program` is what follows `python`."""
    # argparse would take a `--` from the program's arguments.
    ours, rest = (
        (argv[: argv.index("--")], argv[argv.index("--") :]) if "--" in argv else (argv, [])
    )
    options = parser.parse_args(ours)
    named = [*(options.module or []), *options.script]
    words = [*named, *rest] if named else list(rest[1:])
    if not words:
        parser.error("name a script, or a module with -m")
    if not options.run and (options.allow_overreads or options.step_limit or options.inline_asm):
        parser.error("--allow-overreads, --step-limit and --inline-asm do nothing under --no-run")
    if options.step_limit is not None and options.step_limit < 1:
        parser.error("--step-limit must be positive")
    if options.inline_asm and not os.path.isfile(options.inline_asm):
        parser.error(f"there is no file {options.inline_asm}")
    options.program = words if options.module is None else ["-m", *words]
    return options
