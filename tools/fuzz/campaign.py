"""Tries many texts, and keeps the shortest example of each kind of fault."""

import random
import signal
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tools.fuzz import checks
from tools.fuzz.mutations import mutated
from tools.fuzz.seeds import Seeds

HANG_SECONDS = 20
"""Of processor time, for one text in one check."""
EVERY = {"both modes": 16, "passes": 8, "asm, explain, html, run": 24, "tune": 96}
"""One in so many of the texts that are read goes through these as well."""


class Hang(BaseException):
    """No handler in gfxlds can swallow it."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise Hang

    previous = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@dataclass(frozen=True)
class Fault:
    name: str
    text: str
    trace: str


@dataclass
class Campaign:
    thorough: bool = False
    """Take each text that is read through every stage."""
    counts: Counter[str] = field(default_factory=Counter)
    faults: dict[str, Fault] = field(default_factory=dict)
    """By kind: the exception and where it was raised."""

    def mutate(self, seeds: Seeds, numbers: Iterable[int]) -> None:
        for number in numbers:
            rng = random.Random(number)
            self.counts["mutations"] += 1
            self.attempt(f"mutation {number}", mutated(rng, seeds.draw(rng)), rng)

    def truncate(self, dump: Path, step: int = 1) -> None:
        text = dump.read_text()
        for length in range(0, len(text), step):
            self.counts["truncations"] += 1
            with self._watching(f"truncation {length}", text[:length]):
                self.counts["truncations read"] += checks.check(text[:length], length % 2 == 1)

    def attempt(self, name: str, text: str, rng: random.Random) -> None:
        optimize, is_read = rng.random() < 0.5, False
        with self._watching(name, text):
            is_read = checks.check(text, optimize)
        self.counts["mutations read"] += is_read
        further = {
            "both modes": lambda: checks.check(text, not optimize),
            "passes": lambda: checks.check_passes(text, rng),
            "asm, explain, html, run": lambda: checks.check_the_rest(text, rng),
            "tune": lambda: checks.check_tuning(text),
        }
        for stage, check in further.items():
            if is_read and (self.thorough or rng.randrange(EVERY[stage]) == 0):
                self.counts[stage] += 1
                with self._watching(name, text):
                    check()

    @contextmanager
    def _watching(self, name: str, text: str) -> Iterator[None]:
        try:
            with time_limit(HANG_SECONDS):
                yield
        except (Exception, Hang) as error:
            self.counts["faults"] += 1
            kind = _kind_of(error)
            if kind not in self.faults or len(text) < len(self.faults[kind].text):
                self.faults[kind] = Fault(name, text, traceback.format_exc())


def _kind_of(error: BaseException) -> str:
    if isinstance(error, checks.Broken):
        return error.args[0]
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([each for each in frames if "/gfxlds/" in each.filename] or frames)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).stem}.{frame.name}"
