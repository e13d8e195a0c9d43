"""Pass plugins: Python files that define xDSL passes, and the errors that their code raises."""

from __future__ import annotations

import inspect
import re
import sys
import traceback
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from xdsl.passes import ModulePass

from gfxlds.cli import output
from gfxlds.support.diagnostics import Diagnostic, GfxldsError, InputError, Position
from gfxlds.support.structs import replace

_PASS_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII)
_LONGEST_CAUSE = 300
_EXAMPLE = 'define a subclass of xdsl.passes.ModulePass, with `name = "my-pass"` and `apply`'


@dataclass(frozen=True)
class PluginPass:
    """A user's pass class, and the plugin that provides it."""

    pass_class: type[ModulePass]
    plugin: str

    @property
    def file(self) -> str:
        """The file that defines the class, which the plugin may have imported."""
        return getattr(sys.modules.get(self.pass_class.__module__), "__file__", self.plugin)

    @property
    def position(self) -> Position:
        with suppress(OSError, TypeError):
            return Position(self.file, inspect.getsourcelines(self.pass_class)[1])
        return Position(self.plugin)

    def error(self, message: str, fix: str) -> InputError:
        return _error(message, self.position, fix)

    @contextmanager
    def reporting_errors(self) -> Generator[None]:
        """Turn whatever the pass raises into an InputError that gives the line in its code."""
        try:
            yield
        except BrokenPipeError:
            raise
        except (Exception, SystemExit) as error:
            position = _innermost(error, (self.file, self.plugin)) or self.position
            raise _user_error(error, f"the pass {self.pass_class.name}", position) from None


def load_plugins(files: Iterable[str], taken: Collection[str]) -> dict[str, PluginPass]:
    """Run each file, and return the passes that they define by name.

    `taken` has the names that a new pass must not have.
    """
    passes: dict[str, PluginPass] = {}
    distinct = {Path(file).resolve(): file for file in files}
    for index, file in enumerate(distinct.values()):
        found = list(_passes_in(_run_file(file, f"gfxlds_plugin_{index}"), file))
        if not found:
            raise _error("this plugin defines no pass", Position(file), _EXAMPLE)
        for plugin_pass in found:
            name = plugin_pass.pass_class.name
            first = passes.setdefault(name, plugin_pass)
            if name in taken or first.pass_class is not plugin_pass.pass_class:
                message = f"another pass or a flag already has the name {name}"
                raise plugin_pass.error(message, "give this pass another `name`")
    return passes


def _run_file(file: str, module_name: str) -> ModuleType:
    try:
        source = Path(file).read_bytes()
    except OSError as error:
        message = f"cannot read the plugin: {(error.strerror or str(error)).lower()}"
        raise _error(message, Position(file), "give the path of a Python file") from None
    module = sys.modules[module_name] = ModuleType(module_name)  # dataclasses look it up there
    module.__file__ = file
    if (folder := str(Path(file).resolve().parent)) not in sys.path:
        sys.path.append(folder)  # so that it can import the files beside it, as a script can
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        position = Position(error.filename or file, error.lineno or 1, error.offset or 1)
        raise _error(f"this is not valid Python: {error.msg}", position) from None
    except (Exception, SystemExit) as error:
        position = _innermost(error, (file,)) or Position(file)
        raise _user_error(error, "loading the plugin", position) from None
    return module


def _passes_in(module: ModuleType, file: str) -> Iterator[PluginPass]:
    """Yield the passes that a plugin defines or imports, except those of gfxlds and xDSL."""
    classes = dict.fromkeys(
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, ModulePass)
        and value.__module__.partition(".")[0] not in ("gfxlds", "xdsl")
    )
    for pass_class in classes:
        found, name = PluginPass(pass_class, file), getattr(pass_class, "name", None)
        is_incomplete = name is None or inspect.isabstract(pass_class)
        if is_incomplete and pass_class.__subclasses__():
            continue  # It is a base class of other passes.
        if not isinstance(name, str) or not _PASS_NAME.fullmatch(name):
            fix = 'add `name = "my-pass"` to the class, with only letters, digits and hyphens'
            raise found.error(f"{pass_class.__name__} has no name that a pipeline can use", fix)
        if is_incomplete:
            missing = min(pass_class.__abstractmethods__)
            fix = "a pass needs `def apply(self, ctx, module)`, and any other abstract method"
            raise found.error(f"the pass {name} has no method `{missing}`", fix)
        yield found


def _innermost(error: BaseException, files: Collection[str]) -> Position | None:
    """Return the last place in one of `files` that an exception passed through, if any."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in files:
            return Position(frame.filename, frame.lineno or 1, (frame.colno or 0) + 1)
    return None


def _user_error(error: BaseException, culprit: str, position: Position) -> InputError:
    """Return the error to report for an exception that `culprit` raised at `position`."""
    output.show_traceback_if_asked(error)
    if isinstance(error, GfxldsError):
        cause = error.diagnostic
        if cause.position == Position():  # It is about an argument, not about a place in the IR.
            return InputError(replace(cause, position=position))
        note = f"raised by {culprit}, at {position}"
        return InputError(replace(cause, notes=(*cause.notes, note)))
    # xDSL puts the whole module in the later lines of its exceptions.
    detail = str(error).strip().partition("\n")[0][:_LONGEST_CAUSE]
    message = f"{culprit} raised {type(error).__name__}{': ' if detail else ''}{detail}"
    notes = (f"set {output.SHOW_TRACEBACK}=1 to see the traceback",)
    return InputError(Diagnostic("error", "bad-plugin", message, position, None, notes))


def _error(message: str, position: Position, fix: str | None = None) -> InputError:
    return InputError(Diagnostic("error", "bad-plugin", message, position, fix))
