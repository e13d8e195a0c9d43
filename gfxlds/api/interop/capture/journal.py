"""What passes between `gfxlds capture` and the program: settings in, and events out."""

from __future__ import annotations

import json
import os
import pickle
import sys
import time
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from gfxlds.support.diagnostics import Diagnostic

VARIABLE = "GFXLDS_CAPTURE"


@dataclass(frozen=True)
class Kernel:
    key: str
    """Triton's hash of all that went into it."""
    name: str
    target: str
    source: str
    """Where its function is defined."""
    constants: dict[str, object]
    options: dict[str, object]
    ttgir: str
    amdgcn: str


@dataclass(frozen=True)
class Failure:
    """Triton's refusal of a kernel, or a fault in a run."""

    diagnostic: Diagnostic
    key: str | None = None
    """Of the kernel in whose TTGIR it lies."""
    is_fatal: bool = False
    """Whether it fails `--run`, whatever the program makes of it."""


@dataclass(frozen=True)
class Autotuned:
    name: str
    configs: tuple[tuple[str, str | None], ...]
    """Each one's text and its kernel's key, the best first. One that failed has no key."""
    unit: str
    scores: tuple[float | None, ...]
    """For each `unit` of work."""


@dataclass(frozen=True)
class Ran:
    """The first launch of a kernel that `--run` has carried out."""

    key: str


Event = Kernel | Failure | Autotuned | Ran


@dataclass(frozen=True)
class Settings:
    folder: str
    """A private one, for the events and for Triton's cache."""
    target: str
    run: bool = False
    allows_overreads: bool = False
    step_limit: int | None = None
    inline_asm: str | None = None
    """A Python file whose `INLINE_ASM` is what `gfxlds.run` takes."""
    prefix: str = sys.prefix

    def environment(self) -> dict[str, str]:
        """For a Python that is to take part."""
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

    def record(self, event: Event) -> None:
        draft = Path(self.folder, f"{time.time_ns():020}-{os.urandom(4).hex()}")
        draft.write_bytes(pickle.dumps(event))
        draft.rename(draft.with_suffix(".event"))

    def events(self) -> list[Event]:
        return [pickle.loads(p.read_bytes()) for p in sorted(Path(self.folder).glob("*.event"))]


@cache
def settings() -> Settings:
    """Of the capture that this process is part of."""
    return Settings(**json.loads(os.environ[VARIABLE]))
