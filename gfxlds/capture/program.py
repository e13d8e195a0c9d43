"""Runs the program to be captured in a child Python process, and waits for it to end."""

from __future__ import annotations

import signal
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from threading import current_thread, main_thread

from gfxlds.capture.journal import Settings
from gfxlds.capture.rocm import with_commands
from gfxlds.interop.workspace import Workspace

_GRACE_SECONDS = 3


def run_program(
    arguments: Sequence[str],
    settings: Settings,
    space: Workspace,
    when_slow: Callable[[], None],
    stdout: int | None = None,
) -> int:
    """Run `python ARGUMENTS`, and return its exit status, which is negative for a signal.

    `when_slow` is called once if executing the kernels takes long. Ctrl-C and SIGTERM end the
    program. If it fails, the processes that it started are killed.
    """
    environment = space.marked(with_commands(settings))
    child = subprocess.Popen([sys.executable, *arguments], env=environment, stdout=stdout)
    with _forwarding_sigterm(child), settings.watching_for_slowness(when_slow):
        try:
            status = child.wait()
        except KeyboardInterrupt:
            status = -signal.SIGINT
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                child.wait(_GRACE_SECONDS)  # a terminal has sent it Ctrl-C too
            child.kill()
            child.wait()
    if status:
        space.kill_processes()
    return status


@contextmanager
def _forwarding_sigterm(child: subprocess.Popen[bytes]) -> Generator[None]:
    """Forward SIGTERM, such as from `timeout`, to the child during the `with` block.

    This process then survives to report the kernels that were captured so far.
    """
    with ExitStack() as stack:
        if current_thread() is main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
