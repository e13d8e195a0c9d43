"""Runs a Python that takes part in a capture, and waits for it."""

from __future__ import annotations

import signal
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from threading import current_thread, main_thread
from typing import Any

from gfxlds.capture.journal import Settings
from gfxlds.interop.workspace import Workspace

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 3


def run_program(
    arguments: Sequence[str],
    settings: Settings,
    space: Workspace,
    when_slow: Callable[[], None],
    **streams: Any,
) -> int:
    """Run `python ARGUMENTS`, and return its exit status, which is negative for a signal.

    `when_slow` is called once if executing the kernels takes long. Ctrl-C and SIGTERM end the
    program. If it fails, the processes that it started are killed.
    """
    environment = space.marked(settings.environment())
    child = subprocess.Popen([sys.executable, *arguments], env=environment, **streams)
    with _forwarding_sigterm(child):
        try:
            status = _wait(child, settings, when_slow)
        except KeyboardInterrupt:
            status = -signal.SIGINT
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                child.wait(_GRACE_SECONDS)  # a terminal has sent it Ctrl-C too
            child.kill()
            child.wait()
    if status:
        space.kill_processes()
    return status


def _wait(child: subprocess.Popen[Any], settings: Settings, when_slow: Callable[[], None]) -> int:
    while not settings.slow_marker.exists():
        with suppress(subprocess.TimeoutExpired):
            return child.wait(_POLL_SECONDS)
    when_slow()
    return child.wait()


@contextmanager
def _forwarding_sigterm(child: subprocess.Popen[Any]) -> Generator[None]:
    """Let a time limit's SIGTERM end the program, so that its kernels are still reported."""
    with ExitStack() as stack:
        if current_thread() is main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
