"""What passes between `gfxlds capture` and the program: settings go in, and events come out."""

from __future__ import annotations

import json
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from gfxlds.support.diagnostics import Diagnostic

VARIABLE = "GFXLDS_CAPTURE"
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Saved:
    """The event that a kernel's files have been written to the output folder."""

    key: str
    """Triton's hash of the kernel."""
    stem: str
    """The files' name, without a suffix."""
    ttgir_digest: str


@dataclass(frozen=True)
class Failure:
    """The event that Triton rejected a kernel, or that saving or launching one failed."""

    diagnostic: Diagnostic
    key: str | None = None
    """Triton's hash of the kernel, if the diagnostic points at a line of its TTGIR."""
    is_fatal: bool = False
    """Whether this error makes `gfxlds capture` exit with a failing status.

    It then does so even if the user's program catches the exception.
    """
    is_unsupported: bool = False
    """Whether the launch may be fine on a chip, and only gfxlds cannot execute it."""


@dataclass(frozen=True)
class Autotuned:
    """The event that the configs of an autotuned kernel were ranked."""

    name: str
    configs: tuple[tuple[str, str | None], ...]
    """The settings of each config as text, with Triton's hash of its kernel, best first.

    The hash is None if the config did not compile.
    """
    unit: str
    scores: tuple[float | None, ...]
    """The estimated cycles that each config takes for one `unit` of work, such as the launch."""


@dataclass(frozen=True)
class Ran:
    """The event that a kernel ran to completion on the CPU for the first time."""

    key: str


@dataclass(frozen=True)
class Raised:
    """The event that an exception ended a captured process, or made a test fail."""

    is_assertion: bool


@dataclass(frozen=True)
class Uncompiled:
    """The event that a function under `torch.compile` runs eagerly, and so generates no kernels."""

    diagnostic: Diagnostic


Event = Saved | Failure | Autotuned | Ran | Raised | Uncompiled


@dataclass(frozen=True)
class Settings:
    """The options of a capture, which every Python process of the program receives."""

    folder: str
    """A temporary folder that holds the recorded events and Triton's cache."""
    target: str
    run: bool = True
    drafts: str | None = None
    """A temporary folder in the output folder, where a kernel's files are first written.

    It is None if kernels are not to be saved.
    """
    allows_overreads: bool = False
    step_limit: int | None = None
    inline_asm: str | None = None
    """The path of a Python file that emulates the kernels' inline assembly.

    Its global `INLINE_ASM` has the form of the `inline_asm` argument of `gfxlds.run`.
    """
    jobs: int | None = None
    """How many of an autotuner's configs may be compiled at once. None means one for each core."""
    prefix: str = sys.prefix

    def environment(self) -> dict[str, str]:
        """Return the environment variables under which a Python process is captured."""
        paths = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")
        return {
            "TRITON_DEFAULT_FP_FUSION": "1",  # Triton's default, which it warns of unless stated
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "TRITON_CACHE_DIR": self.cache,
            "TRITON_INTERPRET": "0",
            "TORCHINDUCTOR_CACHE_DIR": self.inductor_cache,
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # so that the launching process compiles
            **({} if self.drafts else {"TORCHDYNAMO_DISABLE": "1"}),  # its kernels are not wanted
            VARIABLE: json.dumps(asdict(self)),
        }

    @property
    def cache(self) -> str:
        return os.path.join(self.folder, "cache")

    @property
    def inductor_cache(self) -> str:
        return os.path.join(self.folder, "inductor")

    @property
    def slow_marker(self) -> Path:
        """The file that the program creates to signal that its kernels are slow to execute."""
        return Path(self.folder, "slow")

    @contextmanager
    def watching_for_slowness(self, when_slow: Callable[[], None]) -> Generator[None]:
        """Call `when_slow` once if the program signals that its kernels are slow to execute.

        A thread polls for the file `slow_marker` until the `with` block ends.
        """
        is_over = threading.Event()

        def watch() -> None:
            while not is_over.wait(_POLL_SECONDS):
                if self.slow_marker.exists():
                    when_slow()
                    return

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            is_over.set()
            watcher.join()

    def record(self, event: Event) -> None:
        draft = Path(self.folder, f"{time.time_ns():020}-{os.urandom(4).hex()}")
        draft.write_bytes(pickle.dumps(event))
        draft.rename(draft.with_suffix(".event"))

    def events(self) -> list[Event]:
        files = sorted(Path(self.folder).glob("*.event"))
        return [pickle.loads(file.read_bytes()) for file in files]


@cache
def settings() -> Settings:
    """Return the settings of the capture that this process is part of."""
    return Settings(**json.loads(os.environ[VARIABLE]))
