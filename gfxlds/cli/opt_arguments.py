"""The command line of `gfxlds-opt`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import suppress

from xdsl.utils.exceptions import ArgSpecParseError, ParseError

from gfxlds import __version__
from gfxlds.cli.arguments import add_triton
from gfxlds.cli.pass_registry import XDSL_PASSES, PassRegistry
from gfxlds.support.escapes import printable

_SWITCHES = {
    ("--split-input-file",): "treat the parts between `// -----` lines as separate files",
    (
        "--verify-diagnostics",
    ): "check diagnostics against expected-error, -warning, -remark comments",
    ("--remarks",): "print remarks too",
    (
        "--print-ir-before-all",
        "--mlir-print-ir-before-all",
    ): "print the IR before each pass, to stderr",
    (
        "--print-ir-after-all",
        "--mlir-print-ir-after-all",
        "--print-between-passes",
    ): "print the IR after each pass, to stderr",
    ("--print-op-generic", "--mlir-print-op-generic"): "print ops in MLIR's generic form",
    ("--no-locations",): "leave source locations out",
    ("--timing", "--mlir-timing"): "print the time that each step takes, to stderr",
    ("--overwrite-input",): "let -o name the input file",
    ("--list-passes",): "list the passes and their options",
    ("--show-dialects",): "list the dialects that the input may use",
}
# What mlir-opt does on request and gfxlds-opt always does.
_ALWAYS_ON = (
    "--allow-unregistered-dialect",
    "--mlir-disable-threading",
    "--mlir-print-debuginfo",
    "--print-debuginfo",
)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Load the plugins, and return the parsed options.

    `passes` has the pass objects to run, and `registry` all the passes that there are.
    `print_ir_before` and `print_ir_after` have the names of the passes to print the IR around.
    """
    registry = _registry(argv)
    parser = _parser(registry)
    options = parser.parse_args([_normalised(argument, registry) for argument in argv])
    options.registry = registry

    def passes_named(lists: Sequence[str], is_all: bool) -> set[str]:
        names = [name.strip() for text in lists for name in text.split(",")]
        names += registry.names if is_all else []
        return {member for name in names for member in registry.members(name)}

    try:
        options.passes = [made for text in options.passes for made in registry.parse(text)]
        options.print_ir_before = passes_named(options.print_ir_before, options.print_ir_before_all)
        options.print_ir_after = passes_named(options.print_ir_after, options.print_ir_after_all)
    except (ArgSpecParseError, ParseError) as error:
        reason = str(error).strip().splitlines()[-1].strip().lower()
        example = "write it as in 'cse,allocate-lds{optimize=true trace=true}'"
        parser.error(printable(f"the pipeline cannot be read: {reason}; {example}"))
    except ValueError as error:
        parser.error(printable(str(error)))
    return options


def _registry(argv: Sequence[str]) -> PassRegistry:
    """Return all the passes. The plugins are loaded first, since their passes become flags."""
    built_in = PassRegistry()
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    _add_plugin_flag(parser)
    files: list[str] = []
    with suppress(argparse.ArgumentError):  # The full parser reports it.
        known, _ = parser.parse_known_args([_normalised(argument, built_in) for argument in argv])
        files = known.load_pass_plugin
    if not files:
        return built_in
    from gfxlds.cli.plugins import load_plugins

    flags = _parser(built_in)._option_string_actions  # pyright: ignore[reportPrivateUsage]
    return PassRegistry(load_plugins(files, {flag.lstrip("-") for flag in flags}))


def _add_plugin_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load-pass-plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="run this Python file, and offer the xDSL passes that it defines (repeatable)",
    )


def _parser(registry: PassRegistry) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gfxlds-opt",
        usage="%(prog)s [OPTION ...] [PASS ...] [FILE]",
        description="Run gfxlds's passes on TTGIR and print the result.",
        epilog="Passes run in the order given. Exit codes: 0 fine, 1 a finding, 2 bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("input", nargs="?", default="-", help="a file (default: standard input)")
    parser.add_argument("-o", "--output", default="-", metavar="FILE", help="where to write")
    parser.add_argument(
        "-p",
        "--passes",
        "--pass-pipeline",
        action="append",
        default=[],
        metavar="PIPELINE",
        help="passes in xDSL's syntax: 'allocate-lds,select-lds-instructions{optimize=true}'",
    )
    _add_plugin_flag(parser)
    for name in registry.names:
        summary = registry.summary(name).replace("%", "%%")
        if name in XDSL_PASSES:
            parser.add_argument(
                f"--{name}", dest="passes", action="append_const", const=name, help=summary
            )
            continue
        parser.add_argument(
            f"--{name}",
            dest="passes",
            action="append",
            nargs="?",
            type=lambda options, name=name: name + "{" + options.strip() + "}",
            metavar="='NAME=VALUE ...'",
            help=summary,
        )
    for when in ("before", "after"):
        parser.add_argument(
            f"--print-ir-{when}",
            f"--mlir-print-ir-{when}",
            action="append",
            default=[],
            metavar="PASS",
            help=f"print the IR {when} these passes (separated by commas), to stderr",
        )
    add_triton(parser)
    for names, description in _SWITCHES.items():
        parser.add_argument(*names, action="store_true", help=description)
    parser.add_argument(*_ALWAYS_ON, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser


def _normalised(argument: str, registry: PassRegistry) -> str:
    """Rewrite an argument in mlir-opt's style so that argparse reads it the same way.

    `-a-flag` becomes `--a-flag`. A bare pass name gains an `=`, so that the next argument is not
    taken for the pass's options.
    """
    flag = argument[1:] if argument.startswith("--") else argument
    name = flag[1:].partition("=")[0]
    is_long_option = "-" in name.strip("-") or name in registry.names
    if not flag.startswith("-") or not is_long_option:
        return argument
    is_bare_pass = flag[1:] in registry.names and name not in XDSL_PASSES
    return f"-{flag}=" if is_bare_pass else f"-{flag}"
