"""The command line of `gfxlds-opt`."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Sequence
from dataclasses import fields

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, ParseError

from gfxlds import __version__
from gfxlds.cli.arguments import add_triton
from gfxlds.passes.pipeline import PASSES, PIPELINES
from gfxlds.support.escapes import printable

_SWITCHES = {
    ("--split-input-file",): "treat the parts between `// -----` lines as separate files",
    (
        "--verify-diagnostics",
    ): "check diagnostics against expected-error, -warning, -remark comments",
    ("--remarks",): "print remarks too",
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
}
# What mlir-opt does on request and gfxlds-opt always does.
_ALWAYS_ON = (
    "--allow-unregistered-dialect",
    "--mlir-disable-threading",
    "--mlir-print-debuginfo",
    "--print-debuginfo",
)
# The passes of xDSL's that go only by traits. Its others match or create its own op classes.
_XDSL_PASSES = {
    "cse": "Merge equal ops (xDSL's common subexpression elimination).",
    "dce": "Remove unused ops (xDSL's dead-code elimination).",
}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Return the parsed options, with the pass objects to run in `passes`."""
    parser = argparse.ArgumentParser(
        prog="gfxlds-opt",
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
    for name in (*PASSES, *PIPELINES):
        parser.add_argument(
            f"--{name}",
            dest="passes",
            action="append",
            nargs="?",
            type=lambda options, name=name: name + "{" + options.strip() + "}",
            metavar="='NAME=VALUE ...'",
            help=_summary(name),
        )
    for name, summary in _XDSL_PASSES.items():
        parser.add_argument(
            f"--{name}", dest="passes", action="append_const", const=name, help=summary
        )
    add_triton(parser)
    for names, description in _SWITCHES.items():
        parser.add_argument(*names, action="store_true", help=description)
    parser.add_argument(*_ALWAYS_ON, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    options = parser.parse_args([_normalised(argument) for argument in argv])
    try:
        specs = [spec for text in options.passes for spec in parse_pipeline(_unwrapped(text))]
        options.passes = [module_pass for spec in specs for module_pass in _instantiate(spec)]
    except (ArgSpecParseError, ParseError) as error:
        reason = str(error).strip().splitlines()[-1].strip().lower()
        parser.error(printable(f"the pipeline cannot be read: {reason}"))
    except ValueError as error:
        parser.error(printable(str(error)))
    return options


def describe_passes() -> str:
    lines: list[str] = []
    for name in (*PASSES, *PIPELINES):
        lines.append(f"--{name}\n    {_summary(name)}\n")
        lines += [f"    {option}={default}\n" for option, default in _options(name).items()]
    lines += [f"--{name}\n    {summary}\n" for name, summary in _XDSL_PASSES.items()]
    return "".join(lines)


def _normalised(argument: str) -> str:
    """Rewrite an argument in mlir-opt's style so that argparse reads it the same way.

    `-a-flag` becomes `--a-flag`. A bare pass name gains an `=`, so that the next argument is not
    taken for the pass's options.
    """
    flag = argument[1:] if argument.startswith("--") else argument
    name = flag[1:].partition("=")[0]
    is_long_option = "-" in name.strip("-") or name in _XDSL_PASSES
    if not flag.startswith("-") or not is_long_option:
        return argument
    return f"-{flag}=" if flag[1:] in PASSES or flag[1:] in PIPELINES else f"-{flag}"


def _unwrapped(pipeline: str) -> str:
    """Return a pipeline without mlir-opt's `builtin.module(...)`, and without spaces at commas."""
    if pipeline.startswith("builtin.module(") and pipeline.endswith(")"):
        pipeline = pipeline.removeprefix("builtin.module(")[:-1]
    return ",".join(part.strip() for part in pipeline.split(","))


def _summary(name: str) -> str:
    if name in PIPELINES:
        return f"Run {', '.join(PIPELINES[name])}."
    return (inspect.getdoc(PASSES[name]) or "").partition("\n")[0]


def _options(name: str) -> dict[str, str]:
    """Return the options of a pass, or of all the passes of a pipeline, with their defaults."""
    return {
        field.name.replace("_", "-"): str(field.default).lower()
        for member in PIPELINES.get(name, (name,))
        for field in fields(PASSES[member])
    }


def _instantiate(spec: ArgSpec) -> list[ModulePass]:
    """Return the passes for `spec`.

    A pipeline gives each option to those of its passes that have it.
    """
    if spec.name not in PASSES and spec.name not in PIPELINES:
        return [_instantiate_xdsl_pass(spec)]
    known = _options(spec.name)
    values = {key.replace("_", "-"): value or (True,) for key, value in spec.parameters.items()}
    for key, value in values.items():
        if key not in known:
            raise ValueError(
                f"{spec.name} has no option {key}; it has {', '.join(known) or 'none'}"
            )
        if known[key] in _BOOLEANS:
            if (word := ",".join(map(str, value)).lower()) not in _BOOLEANS:
                raise ValueError(f"the option {key} of {spec.name} must be true or false")
            values[key] = (_BOOLEANS[word],)
    return [
        PASSES[name].from_spec(
            ArgSpec(name, {key: values[key] for key in _options(name) if key in values})
        )
        for name in PIPELINES.get(spec.name, (spec.name,))
    ]


def _instantiate_xdsl_pass(spec: ArgSpec) -> ModulePass:
    from xdsl.transforms import get_all_passes

    loaders = get_all_passes()
    if spec.name in _XDSL_PASSES:
        if spec.parameters:
            raise ValueError(f"{spec.name} has no option {min(spec.parameters)}; it has none")
        return loaders[spec.name]()()
    if spec.name in loaders:
        usable = " and ".join(_XDSL_PASSES)
        raise ValueError(f"xDSL's pass {spec.name} is not known to work on TTGIR; its {usable} do")
    names = ", ".join([*PASSES, *PIPELINES, *_XDSL_PASSES])
    raise ValueError(f"there is no pass {spec.name}; there are {names}")
