"""The command line of `gfxlds`."""

from __future__ import annotations

import os
import re
import sys
from argparse import (
    REMAINDER,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, get_args

from gfxlds import __version__
from gfxlds.support.codes import CODES, FINDINGS
from gfxlds.support.diagnostics import Severity
from gfxlds.support.escapes import printable

_ABOUT = """\
Analyse, verify and tune how a Triton or Gluon kernel uses LDS (local data
share, AMD's shared memory), with no GPU. The chips are gfx1250 (MI450), gfx950
(MI350) and gfx942 (MI300). gfxlds predicts the code that Triton 3.6 to 3.9
emit. Its cycle counts come from a model, and are not measurements.

The input is a dump: the .ttgir file that Triton writes for a compiled kernel.
With --kernel NAME, it is a Python file instead."""
_EPILOGUE = """\
examples:
  gfxlds report gemm.ttgir               does it fit, and what is slow?
  gfxlds capture train.py                the same, for each kernel of a script
  gfxlds report ~/.triton/cache          one row for each cached kernel
  gfxlds explain gemm.ttgir --line 52    why this load, and what to change
  gfxlds tune gemm.ttgir -o tuned.ttgir  better layouts, as Gluon to paste
  gfxlds verify gemm.ttgir               can it race or hang?
  gfxlds rule bank-conflict              what a finding means, and how to fix it

exit codes: 0 success, 1 a failed check, 2 bad input or usage, 3 a bug in gfxlds"""
_DUMP = "a .ttgir file, or - for standard input"
_DUMPS = ".ttgir files, folders of them (such as Triton's cache), or - for standard input"
_PYTHON_ARG = (
    "a parameter's type ('a,b=*fp16'; i32 if not given), a constexpr's value in Python "
    "(BLOCK=64), or an option of Triton's (num_warps=8)"
)
_SIZE = re.compile(r"([0-9]{1,9}) ?(?:(k)(?:i?b)?|b)?", re.IGNORECASE)
_SHAPE = re.compile(r"[1-9][0-9]{0,18}(?:x[0-9]{1,19})+")


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, printable(f"{self.prog}: error: {message}\nTry `{self.prog} --help`.\n"))


def parse_arguments(argv: Sequence[str]) -> Namespace:
    """Parse the command line. `command` names the sub-command, and `files` is always a list."""
    parser = _Parser(
        prog="gfxlds",
        description=_ABOUT,
        epilog=_EPILOGUE,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gfxlds {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    for add in (_report, _explain, _tune, _diff, _verify, _asm, _dump, capture, _rule):
        name, summary = add.__name__.lstrip("_"), add.__doc__ or ""
        description = f"{summary[:1].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        command.set_defaults(
            command=name, json=False, html=None, all=False, set=[], fail_on=[], triton=None
        )
        add(command)
        if list(argv[:1]) == [name]:
            if add is capture:
                return parse_capture(command, argv[1:])
            if add is _rule:
                return command.parse_args(argv[1:])
            # Asked directly, it takes files and options in any order.
            options = command.parse_intermixed_args(argv[1:])
            if problem := _conflict(options):
                command.error(problem)
            if "grid" in options:
                _take_launch_arguments(command, options)
            return options
    if argv and not argv[0].startswith("-") and os.path.exists(argv[0]):
        parser.error(f"a command must come first, as in `gfxlds report {argv[0]}`")
    parser.parse_args(argv)
    parser.print_help(sys.stderr)
    raise SystemExit(2)


def _conflict(options: Namespace) -> str | None:
    """Return what is wrong with this combination of options, or None."""
    if options.files.count("-") > 1:
        return "standard input can be read only once"
    if options.command == "diff" and len(options.files) not in ((1, 2) if options.set else (2,)):
        return "give two files, or one file and --set"
    if options.arg and not options.kernel and options.command != "dump" and "grid" not in options:
        return "--arg is for a Python file: name its kernel with --kernel"
    if options.target and not options.kernel and options.command != "dump":
        return "--target is for a Python file, with --kernel: a dump names its own chip"
    is_python = options.kernel or options.command == "dump"
    if not options.run and not is_python:
        return "--no-run is for a Python file: name its kernel with --kernel"
    if is_python and any(map(os.path.isdir, options.files)):
        return "give the kernel's Python file, not a folder"
    written = [name for name in (options.html, options.output) if name not in (None, "-")]
    if len(set(map(os.path.realpath, written))) < len(written):
        return "--html and -o must name different files"
    if options.json and options.output == "-" and options.html == "-":
        return "--json and --html cannot both write to standard output"
    if options.command == "tune" and options.patch and (options.json or options.output == "-"):
        return "--patch needs standard output to itself"
    if options.command == "tune" and options.launch_options:
        if options.patch:
            return "--patch edits Gluon layouts; --launch-options prints a triton.Config to paste"
        if options.fewest_cycles or options.only or options.build is False:
            return "--launch-options cannot go with --fewest-cycles, --only or --no-build"
    return None


def _take_launch_arguments(parser: ArgumentParser, options: Namespace) -> None:
    """Move the `--arg` values that only give the launch from `arg` to `args`, which may be None.

    With `--kernel` these are the arrays' sizes. The other values are for Triton, and the dump
    brings back the numbers among them.
    """
    pointers = {name for name, text in options.arg if text.startswith("*")}
    for_launch: dict[str, object] = {}
    for_triton: list[tuple[str, str]] = []
    for name, text in options.arg:
        value = _launch_value(text)
        is_size = isinstance(value, tuple) or (name in pointers and value is not None)
        if options.kernel and not is_size:
            for_triton.append((name, text))
        elif value is None:
            parser.error(
                f"--arg {name} must be a number or a shape such as 4096x4096, not {text[:40]!r}; "
                "types and expressions are for a Python file, with --kernel"
            )
        else:
            for_launch[name] = value
    options.arg, options.args = for_triton, for_launch or None


def _launch_value(text: str) -> object:
    """Return the number or the shape that a text gives, or None."""
    if _SHAPE.fullmatch(text):
        return tuple(map(int, text.split("x")))
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for read in (int, partial(int, base=0), float):
        with suppress(ValueError):
            return read(text)
    return None


def _report(parser: ArgumentParser) -> None:
    """say whether a kernel fits, what is slow, and why"""
    parser.add_argument("files", nargs="+", metavar="FILE", help=_DUMPS)
    parser.add_argument("--html", metavar="OUT", help="also write a page with pictures")
    about = "show every finding in full, with remarks, and do not merge repeated rows"
    parser.add_argument("--all", action="store_true", help=about)
    _add_gate(parser, "exit with 1 if there is a diagnostic with one of these codes")
    _add_bound(parser)
    about = (
        "the cycles of work in one loop iteration, which hide the latency of a TDM "
        "(Tensor Data Mover) copy (default: the iteration's LDS or matrix cycles)"
    )
    parser.add_argument("--compute-cycles", type=_positive, metavar="N", help=about)
    _add_common(parser, has_launch=True)


def _explain(parser: ArgumentParser) -> None:
    """explain why one LDS load or store is slow, and what to change"""
    parser.add_argument("files", nargs=1, metavar="FILE", help=_DUMP)
    about = "the access's line in the dump or, if no access is there, in the Python source"
    parser.add_argument("--line", type=int, required=True, metavar="N", help=about)
    _add_common(parser)


def _tune(parser: ArgumentParser) -> None:
    """find faster layouts, and print them as Gluon"""
    parser.add_argument("files", nargs=1, metavar="FILE", help=_DUMP)
    about = "also search num_warps, num_stages and others, for a triton.jit kernel (needs Triton)"
    parser.add_argument("--launch-options", action="store_true", help=about)
    about = "use at most this much LDS, such as 98304 or 96K"
    parser.add_argument("--max-lds", type=_size_bytes, metavar="BYTES", help=about)
    about = (
        "never reduce the workgroups that fit on a WGP (workgroup processor) "
        "or CU (compute unit), whatever the gain"
    )
    parser.add_argument("--keep-occupancy", action="store_true", help=about)
    about = "do not raise the count of any wait, such as tdm.async_wait(N)"
    parser.add_argument("--keep-waits", action="store_true", help=about)
    about = (
        "take the fewest LDS cycles, at any cost in registers, barriers or occupancy; "
        "the result is still checked for races"
    )
    parser.add_argument("--fewest-cycles", action="store_true", help=about)
    about = "change only this buffer or dot; repeat it for several"
    parser.add_argument("--only", action="append", default=[], metavar="NAME", help=about)
    about = "print the edit to the kernel's source as a unified diff"
    parser.add_argument("--patch", action="store_true", help=about)
    about = (
        "compile the best candidates with Triton, to count their vector registers (VGPRs) "
        "and spills (default: on if Triton is installed)"
    )
    parser.add_argument("--build", action=BooleanOptionalAction, help=about)
    _add_streaming(parser)
    _add_common(
        parser,
        "write the tuned TTGIR here (- for standard output)",
        has_modes=False,
        has_launch=True,
    )
    parser.set_defaults(output=None)


def _diff(parser: ArgumentParser) -> None:
    """compare two versions of a kernel"""
    about = "the dumps before and after; or one dump, to compare without and with --set"
    parser.add_argument("files", nargs="+", metavar="FILE", help=about)
    _add_gate(
        parser, "exit with 1 if the second version has a new diagnostic with one of these codes"
    )
    _add_bound(parser)
    parser.set_defaults(compute_cycles=None)
    _add_common(parser, has_launch=True)


def _verify(parser: ArgumentParser) -> None:
    """prove that a kernel has no race or deadlock, for any input"""
    parser.description = (
        "Prove that a kernel has no data race or deadlock for any input, and that each LDS load "
        "and store moves the right elements. For a race, it prints the two ops, arguments that "
        "trigger it, and a fix if it finds one. It exits with 0 only if all of this is proved."
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help=_DUMPS)
    about = "with many inputs, also name each op that was not checked"
    parser.add_argument("--all", action="store_true", help=about)
    _add_assume(parser)
    about = "exit with 0 if a kernel can be neither proved nor shown to fail"
    parser.add_argument("--allow-unknown", action="store_true", help=about)
    _add_common(parser)


def _asm(parser: ArgumentParser) -> None:
    """print the assembly of each LDS access"""
    parser.add_argument("files", nargs=1, metavar="FILE", help=_DUMP)
    _add_common(parser)


def _dump(parser: ArgumentParser) -> None:
    """compile a kernel in a Python file to TTGIR (needs Triton)"""
    parser.add_argument("files", nargs=1, metavar="FILE", help="the Python file, which is run")
    _add_output(parser, "write the TTGIR here")
    _add_python(parser)


def _rule(parser: ArgumentParser) -> None:
    """explain a diagnostic's code, with an example and its fix"""
    about = "the word in brackets after a message, such as bank-conflict (default: list them all)"
    parser.add_argument("code", nargs="?", type=_rule_code, metavar="CODE", help=about)


def _add_common(
    parser: ArgumentParser,
    output: str = "write here, not to standard output",
    has_modes: bool = True,
    has_launch: bool = False,
) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    _add_output(parser, output)
    add_triton(parser)
    group = parser.add_argument_group("what if")
    about = "replace a layout that the dump names, as in '#shared=#ttg.padded_shared<...>'"
    _add_repeated(group, "--set", _override, "'#ALIAS=ENCODING'", about)
    if has_modes:
        about = (
            "use the best placement and instructions that gfxlds finds, not Triton's; "
            "this shows what is possible, but a Triton build does not get it"
        )
        group.add_argument("--optimize", action="store_true", help=about)
        about = "do not use the transposed loads (ds_load_tr)"
        flag = "--no-transposed-loads"
        group.add_argument(flag, dest="transposed_loads", action="store_false", help=about)
    if has_launch:
        _add_launch(parser)
    _add_python(parser, has_arg=not has_launch)


def _add_launch(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the launch (default: the largest that was captured)")
    about = "the number of programs along each dimension"
    group.add_argument("--grid", type=_grid, metavar="X[,Y[,Z]]", help=about)
    about = (
        "a scalar's value (K=4096), or an array's elements (a,b=4096x4096); "
        f"with --kernel also {_PYTHON_ARG}"
    )
    _add_repeated(group, "--arg", _arguments, "NAME=VALUE", about)


def _add_output(parser: ArgumentParser, about: str) -> None:
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help=about)
    parser.add_argument("--overwrite-input", action="store_true", help="let OUT be an input file")


def _add_bound(parser: ArgumentParser) -> None:
    about = "compile with Triton to count vector registers (VGPRs) and spills, not estimate them"
    parser.add_argument("--build", action="store_true", help=about)
    _add_streaming(parser)


def _add_streaming(parser: ArgumentParser) -> None:
    about = "assume that no global data is reused, so that every load misses the caches"
    parser.add_argument("--streaming", action="store_true", help=about)


def _add_python(parser: ArgumentParser, has_arg: bool = True) -> None:
    group = parser.add_argument_group("straight from Python (needs Triton, but no GPU)")
    about = "run FILE as a Python module, and compile this @triton.jit or @gluon.jit function"
    group.add_argument("--kernel", metavar="NAME", help=about)
    if has_arg:
        _add_repeated(group, "--arg", _arguments, "NAME=VALUE", _PYTHON_ARG)
    add_target(group)
    add_run(group)


def _add_assume(parser: ArgumentParser) -> None:
    about = "check for races only with arguments that meet this condition, such as 'K >= 128'"
    parser.add_argument("--assume", action="append", default=[], metavar="CONDITION", help=about)


def _add_gate(parser: ArgumentParser, about: str) -> None:
    _add_assume(parser)
    _add_repeated(
        parser,
        "--fail-on",
        _codes,
        "CODE,...",
        f"{about}; `warning` or `remark` stands for any of that severity",
    )


def _add_repeated(parser: Any, flag: str, read: Any, metavar: str, about: str) -> None:
    parser.add_argument(flag, action="extend", default=[], type=read, metavar=metavar, help=about)


def _override(text: str) -> list[tuple[str, str]]:
    if not (parts := re.fullmatch(r"\s*([#!]?)([\w.$-]+)\s*=(.*\S.*)", text, re.DOTALL)):
        raise ArgumentTypeError(f"expected '#alias=encoding', in quotes, but got {text[:40]!r}")
    return [(f"{parts[1] or '#'}{parts[2]}", parts[3].strip())]


def _arguments(text: str) -> list[tuple[str, str]]:
    names, _, value = text.partition("=")
    # A member of a tuple or of a descriptor has a name such as `strides.0`.
    are_names = (name.strip().replace(".", "_").isidentifier() for name in names.split(","))
    if not value.strip() or not all(are_names):
        raise ArgumentTypeError(f"expected NAME=VALUE, but got {text[:40]!r}")
    return [(name.strip(), value.strip()) for name in names.split(",")]


def _grid(text: str) -> tuple[int, ...]:
    sizes = [size.strip() for size in text.split(",")]
    if len(sizes) > 3 or not all(re.fullmatch(r"[1-9][0-9]{0,9}", size) for size in sizes):
        message = f"expected one to three positive sizes, such as 32,8, but got {text[:40]!r}"
        raise ArgumentTypeError(message)
    return tuple(map(int, sizes))


def _codes(text: str) -> list[str]:
    codes, known = [code.strip() for code in text.split(",")], (*FINDINGS, *get_args(Severity))
    for code in codes:
        if code not in known:
            raise ArgumentTypeError(f"no finding has the code {code[:40]!r}; {_hint(code, known)}")
    return codes


def _rule_code(text: str) -> str:
    code = text.strip("[] ").lower().replace("_", "-")
    if code not in CODES:
        raise ArgumentTypeError(f"there is no code {text[:40]!r}; {_hint(code, list(CODES))}")
    return code


def _hint(code: str, known: Sequence[str]) -> str:
    """Return the suggestion for a code that is not one of `known`."""
    from difflib import get_close_matches

    containing = [other for other in known if code and code in other]
    near = containing[:4] or get_close_matches(code, known, n=3)
    return f"did you mean {' or '.join(near)}?" if near else "`gfxlds rule` lists the codes"


def _size_bytes(text: str) -> int:
    if not (parts := _SIZE.fullmatch(text.strip())):
        raise ArgumentTypeError(f"expected bytes, such as 98304 or 96K, but got {text[:40]!r}")
    return int(parts[1]) << (10 if parts[2] else 0)


def _positive(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise ArgumentTypeError(f"expected a positive whole number, but got {text[:40]!r}")
    return int(text)


_CHIPS = ("gfx1250", "gfx950", "gfx942", "gfx1250-strict")
"""The names of the targets, repeated here because importing them would slow `--help`."""


def add_target(parser: Any) -> None:
    about = f"the chip to compile for (default: {_CHIPS[0]})"
    parser.add_argument("--target", choices=_CHIPS, help=about)


def add_triton(parser: ArgumentParser) -> None:
    about = (
        "the version of Triton to predict, from 3.6 on "
        "(default: the one in the .json beside the dump, or else a guess from its syntax)"
    )
    parser.add_argument("--triton", type=_triton_version, metavar="VERSION", help=about)


def _triton_version(text: str) -> str:
    from gfxlds.target.releases import OLDEST, nearest_release

    if not nearest_release(text):
        message = f"expected a version such as 3.7, of {OLDEST} or later, but got {text[:40]!r}"
        raise ArgumentTypeError(message)
    return text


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
    about = "let a load past the end of a tensor read 0xFF bytes, instead of faulting"
    group.add_argument("--allow-overreads", action="store_true", help=about)
    about = "the most ops that one program of a grid may execute (default: 1000000)"
    group.add_argument("--step-limit", type=int, metavar="N", help=about)
    about = "a Python file whose dict INLINE_ASM has a function for each piece of assembly text"
    group.add_argument("--inline-asm", type=os.path.abspath, metavar="FILE", help=about)
    parser.add_argument("--all", action="store_true", help="print warnings and remarks too")
    about = "MODULE [ARG ...]: run a module, such as pytest"
    parser.add_argument("-m", dest="module", nargs=REMAINDER, help=about)
    parser.add_argument("script", nargs=REMAINDER, metavar="SCRIPT [ARG ...]", help="a Python file")


def parse_capture(parser: ArgumentParser, argv: Sequence[str]) -> Namespace:
    """Parse the options of `gfxlds capture`.

    The result's `program` is the command line to pass to `python`: a script or `-m MODULE`, and its
    arguments.
    """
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
