"""`gfxlds-opt`: read TTGIR, run passes on it and print it, as `mlir-opt` would."""

from __future__ import annotations

import re
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from gfxlds.cli import output
from gfxlds.cli.expectations import mismatches
from gfxlds.support.diagnostics import InputError, collecting

_SEPARATOR = "// -----"
_SEPARATOR_LINE = re.compile(rf"^[ \t]*+{_SEPARATOR}+[ \t\r]*+$", re.MULTILINE)


def main(argv: Sequence[str] | None = None) -> int:
    return output.run_quietly(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int:
    # xDSL is imported here and below, where Ctrl-C during the import ends quietly too.
    from gfxlds.cli.inputs import read_input
    from gfxlds.cli.opt_arguments import parse_arguments
    from gfxlds.dialects import dialect_names

    options = parse_arguments(argv)
    if options.list_passes:
        output.write_stdout(options.registry.describe())
        return output.FINE
    if options.show_dialects:
        output.write_stdout(f"Available Dialects: {','.join(dialect_names())}\n")
        return output.FINE
    if not options.overwrite_input:
        output.refuse_overwrite(options.output, [options.input, *options.load_pass_plugin])
    text, filename = read_input(options.input)
    driver = _Driver(options, filename)
    results = [driver.process(part) for part in _parts(text, options.split_input_file)]
    if options.output == "-" or driver.exit_code != output.BAD_INPUT:
        output.write_output(options.output, f"{_SEPARATOR}\n".join(results))
    if options.timing:
        for step, seconds in {**driver.seconds, "total": sum(driver.seconds.values())}.items():
            output.complain(f"{seconds * 1000:10.2f} ms  {step}")
    return driver.exit_code


def _parts(text: str, split: bool) -> Iterator[str]:
    """Yield the parts between `// -----` lines, padded so that they keep their line numbers."""
    lines = 0
    for part in _SEPARATOR_LINE.split(text) if split else [text]:
        yield "\n" * lines + part
        lines += part.count("\n")


class _Driver:
    def __init__(self, options: Namespace, filename: str) -> None:
        self._options, self._filename = options, filename
        self.exit_code = output.FINE
        self.seconds: dict[str, float] = defaultdict(float)

    def process(self, text: str) -> str:
        """Compile one text and report its diagnostics.

        Return the printed IR, or "" after bad input.
        """
        options = self._options
        printed = ""
        failure = output.FINDING
        with collecting() as diagnostics:
            try:
                printed = self._compile(text)
            except InputError as error:
                diagnostics.append(error.diagnostic)
                failure = output.BAD_INPUT
        diagnostics = [diagnostic.in_ir() for diagnostic in diagnostics]
        if options.verify_diagnostics:
            diagnostics = mismatches(text, self._filename, diagnostics, all_remarks=options.remarks)
            failure = output.FINDING
        for diagnostic in diagnostics:
            if diagnostic.severity != "remark" or options.remarks:
                output.complain(diagnostic)
            if diagnostic.severity == "error":
                self.exit_code = max(self.exit_code, failure)
        return printed

    def _compile(self, text: str) -> str:
        from gfxlds.api.pass_writing import verify_each
        from gfxlds.api.sources import Dump, parse_source
        from gfxlds.dialects import context
        from gfxlds.dialects.syntax import print_module
        from gfxlds.dialects.syntax.source import bare_text

        options = self._options
        if options.split_input_file and not bare_text(text, self._filename).strip():
            return ""  # A part may hold nothing but comments.
        text_of = partial(
            print_module, locations=not options.no_locations, generic=options.print_op_generic
        )
        with self._timed("parse"):
            module = parse_source(Dump(text, self._filename), options.triton)

        def dump(when: str, name: str) -> None:
            output.complain(f"{_SEPARATOR}// IR Dump {when} {name} //----- //")
            output.complain(text_of(module))

        for module_pass in options.passes:
            name = module_pass.name
            if name in options.print_ir_before:
                dump("Before", name)
            with self._timed(name), options.registry.reporting_errors(name):
                module_pass.apply(context(), module)
            with self._timed("verify"):
                verify_each(module_pass, module)
            if name in options.print_ir_after:
                dump("After", name)
        with self._timed("print"):
            return text_of(module)

    @contextmanager
    def _timed(self, step: str) -> Generator[None]:
        start = time.perf_counter()
        yield
        self.seconds[step] += time.perf_counter() - start


if __name__ == "__main__":
    sys.exit(main())
