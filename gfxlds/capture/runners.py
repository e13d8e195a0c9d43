"""Records why tests fail in the captured program, since `--no-run` excuses only assertions."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from gfxlds.capture.journal import Raised, settings


def set_up(runner: Any) -> None:
    """Listen to a freshly imported `pytest` or `unittest`."""
    if runner.__name__ == "pytest":
        _register_plugin(runner)
    else:
        result = runner.TestResult
        result.addError = _recording(result.addError)
        result.addFailure = _recording(result.addFailure)
        result.addSubTest = _recording(result.addSubTest)


def _register_plugin(pytest: Any) -> None:
    class Plugin:
        def pytest_exception_interact(self, call: Any) -> None:
            is_assertion = call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))
            settings().record(Raised(is_assertion))

    initialise = pytest.PytestPluginManager.__init__

    @wraps(initialise)
    def initialise_with_plugin(manager: Any) -> None:
        initialise(manager)
        manager.register(Plugin())

    pytest.PytestPluginManager.__init__ = initialise_with_plugin


def _recording(add_outcome: Callable[..., None]) -> Callable[..., None]:
    """Wrap a method of `TestResult` whose last argument is an `exc_info`, or None for a pass."""

    @wraps(add_outcome)
    def recording(*args: Any) -> None:
        if args[-1]:
            settings().record(Raised(isinstance(args[-1][1], AssertionError)))
        add_outcome(*args)

    return recording
