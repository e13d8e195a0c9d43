"""Records whether each test that fails in the captured program failed an assertion.

Under `--no-run` kernels compute nothing, so failed assertions are expected. Any other exception
still makes `gfxlds capture` fail.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from gfxlds.capture.journal import Raised, settings


def set_up(runner: Any) -> None:
    """Patch a freshly imported `pytest` or `unittest` to record each test failure."""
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
    """Wrap a method of `unittest.TestResult` so that it records each failure as an event.

    The method's last argument must be an `exc_info` tuple, or None if the test passed.
    """

    @wraps(add_outcome)
    def recording(*args: Any) -> None:
        if args[-1]:
            settings().record(Raised(isinstance(args[-1][1], AssertionError)))
        add_outcome(*args)

    return recording
