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
    """A kernel's files are in the output folder."""

    key: str
    """Triton's hash of the kernel."""
    stem: str
    """The files' name, without a suffix."""


@dataclass(frozen=True)
class Failure:
    """Triton refused a kernel, or a launch failed."""

    diagnostic: Diagnostic
    key: str | None = None
    """The kernel in whose TTGIR the diagnostic lies."""
    is_fatal: bool = False
    """Whether the capture fails, even if the program catches the error."""
    is_unsupported: bool = False
    """Whether the launch may be fine on a chip, and only gfxlds cannot execute it."""


@dataclass(frozen=True)
class Autotuned:
    """An autotuner's configs were ranked."""

    name: str
    configs: tuple[tuple[str, str | None], ...]
    """Each config's text and its kernel's key, the best first. One that failed has no key."""
    unit: str
    scores: tuple[float | None, ...]
    """Each config's score for one `unit` of work."""


@dataclass(frozen=True)
class Ran:
    """A kernel was executed to its end for the first time."""

    key: str


@dataclass(frozen=True)
class Raised:
    """An exception ended a Python, or failed a test."""

    is_assertion: bool


Event = Saved | Failure | Autotuned | Ran | Raised


@dataclass(frozen=True)
class Settings:
    """How the program's Pythons are to treat its kernels."""

    folder: str
    """A private folder, for the events and for Triton's cache."""
    target: str
    run: bool = True
    drafts: str | None = None
    """A private folder inside the output folder. None if kernels are not saved."""
    allows_overreads: bool = False
    step_limit: int | None = None
    inline_asm: str | None = None
    """A Python file whose `INLINE_ASM` is what `gfxlds.run` takes."""
    prefix: str = sys.prefix

    def environment(self) -> dict[str, str]:
        """Return the environment variables that make a Python take part in the capture."""
        paths = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")
        return {
            "TRITON_DEFAULT_FP_FUSION": "1",  # Triton's default, which it warns of unless stated
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "TRITON_CACHE_DIR": self.cache,
            "TRITON_INTERPRET": "0",
            "TORCHDYNAMO_DISABLE": "1",  # it would compile for the CPU, and trace into gfxlds
            VARIABLE: json.dumps(asdict(self)),
        }

    @property
    def cache(self) -> str:
        return os.path.join(self.folder, "cache")

    @property
    def slow_marker(self) -> Path:
        """A file that appears once executing the kernels has taken long."""
        return Path(self.folder, "slow")

    @contextmanager
    def watching_for_slowness(self, when_slow: Callable[[], None]) -> Generator[None]:
        """Call `when_slow` once, from a thread, if the slow marker appears during the block."""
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
