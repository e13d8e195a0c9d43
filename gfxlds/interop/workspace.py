"""A temporary folder for child processes, which is cleaned up even if gfxlds is killed.

No handler runs on SIGKILL, so a watchdog process does the cleaning. It is this file, run as a
script. It waits for the end of a pipe that only its parent holds open. It starts without
site-packages, so this file may import only the standard library.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_MARKER_PREFIX = "GFXLDS_WORKSPACE_"
_KILL_ROUNDS, _SECONDS_PER_ROUND = 100, 0.02


@dataclass(frozen=True)
class Workspace:
    """Temporary folders for child processes, and an environment variable that identifies them.

    The variable lets the processes be found and killed during cleanup.
    """

    marker: str
    """The name of the environment variable that identifies this workspace's child processes.

    Their own children inherit it.
    """
    folder: Path
    drafts: Path
    """A folder for files that are moved into place once complete. It may not exist yet."""

    def marked(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return `environment` plus a variable that marks a process as this workspace's.

        `kill_processes` finds the child processes by that variable.
        """
        return {**environment, self.marker: "1"}

    def kill_processes(self) -> None:
        """Kill every process that has this workspace's environment variable.

        The search is repeated, to catch any children that they start meanwhile.
        """
        for _ in range(_KILL_ROUNDS):
            processes = self._processes()
            if not processes:
                return
            for process in processes:
                with suppress(OSError):
                    os.kill(process, signal.SIGKILL)
            time.sleep(_SECONDS_PER_ROUND)

    def remove_folders(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.rmtree(self.drafts, ignore_errors=True)

    def _processes(self) -> list[int]:
        found: list[int] = []
        for file in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # it has ended, or is another user's
                if f"{self.marker}=1".encode() in (file / "environ").read_bytes():
                    found.append(int(file.name))
        return found


@contextmanager
def workspace(output: Path | None = None) -> Generator[Workspace]:
    """Yield temporary folders for child processes, removed however this process ends.

    The folder for unfinished output files is put inside `output`, since a file can be renamed into
    place only within one file system.
    """
    token = os.urandom(8).hex()
    folder = Path(tempfile.gettempdir(), f"gfxlds-{token}")
    space = Workspace(_MARKER_PREFIX + token, folder, (output or folder) / f".gfxlds-{token}")
    with _start_watchdog(space) as watchdog:
        try:
            folder.mkdir(mode=0o700)
            yield space
        except BaseException:
            space.kill_processes()
            raise
        finally:
            space.remove_folders()
            watchdog.kill()


def _start_watchdog(space: Workspace) -> subprocess.Popen[bytes]:
    # It has its own session and no outer workspace's marker, so it outlives what kills its parent.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_MARKER_PREFIX)
    }
    return subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, space.marker, space.folder, space.drafts],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )


def _watch(marker: str, folder: str, drafts: str) -> None:
    sys.stdin.buffer.read()
    space = Workspace(marker, Path(folder), Path(drafts))
    space.kill_processes()
    space.remove_folders()


if __name__ == "__main__":
    _watch(*sys.argv[1:])
