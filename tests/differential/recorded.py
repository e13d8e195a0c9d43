"""Triton's answers for seeded tests: live where Triton is installed, else from a recording.

    TRITON = Recording("allocation")
    TRITON.ask(text, allocate_only=True, keep=lambda answer: answer["lds_bytes"])

A recording holds one line per question: a digest of it, then what `keep` left of the answer.
GFXLDS_RECORD=1 writes afresh each recording that the run uses, so run whole test files.
GFXLDS_REPLAY=1 reads the recordings even though Triton is installed.
"""

import functools
import json
import os
from pathlib import Path

import pytest

from tests.support import HAS_TRITON, sweep
from tools import oracle
from tools.oracle import digest

FOLDER = Path(__file__).parent / "recordings"
IS_LIVE = HAS_TRITON and os.environ.get("GFXLDS_REPLAY") != "1"
IS_QUICK = sweep(quick=True, full=False)
IS_RECORDING = IS_QUICK and os.environ.get("GFXLDS_RECORD") == "1"


class Recording:
    """The oracle's `ask` and `call`. Answers come back as JSON gives them: lists, not tuples."""

    def __init__(self, name):
        self.path = FOLDER / f"{name}.txt"
        self.written = set()

    def ask(self, text, addresses=False, allocate_only=False, keep=lambda answer: answer):
        question = (text, addresses, allocate_only)
        return self._answer(digest(question), lambda: keep(oracle.ask(*question)))

    def call(self, function, *arguments, keep=lambda answer: answer):
        question = (function, *arguments)
        return self._answer(digest(question), lambda: keep(oracle.call(*question)))

    def _answer(self, key, ask_live):
        reply = json.loads(self._live(key, ask_live) if IS_LIVE else self._replayed(key))
        if isinstance(reply, dict) and "triton_refused" in reply:
            raise oracle.TritonRefused(reply["triton_refused"])
        return reply

    def _live(self, key, ask_live):
        try:
            reply = json.dumps(ask_live(), separators=(",", ":"))
        except oracle.TritonRefused:
            self._record(key, '{"triton_refused":"recorded"}')  # the message holds local paths
            raise
        self._record(key, reply)
        return reply

    def _record(self, key, reply):
        if IS_RECORDING and key not in self.written:
            FOLDER.mkdir(exist_ok=True)
            with self.path.open("a" if self.written else "w") as file:
                print(key, reply, file=file)
            self.written.add(key)

    def _replayed(self, key):
        if key in self._replies:
            return self._replies[key]
        if not IS_QUICK:
            pytest.skip("only the quick share is recorded; the rest needs the `oracle` extra")
        pytest.fail(f"{self.path.name} lacks this question: run the file with GFXLDS_RECORD=1")

    @functools.cached_property
    def _replies(self):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return dict(line.split(" ", 1) for line in lines)
