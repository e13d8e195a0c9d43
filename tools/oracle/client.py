"""Puts questions to the worker, so that the caller neither imports Triton nor dies with it."""

from __future__ import annotations

import atexit
import functools
import hashlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).resolve().parents[2]
_LOCK = threading.Lock()


class TritonRefused(Exception):
    """Triton rejected the input, or crashed on it."""

    def __init__(self, stderr: str) -> None:
        super().__init__(stderr)
        self.stderr = stderr


def digest(value: object) -> str:
    """Return a short fingerprint of a JSON value, by which a bulky answer can be recorded."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def ask(text: str, addresses: bool = False, allocate_only: bool = False) -> dict[str, Any]:
    """Triton's `lds_bytes`, `buffers` and, unless `allocate_only`, `accesses` for a module."""
    return call("tools.oracle.questions:answer", text, addresses, allocate_only)


def call(function: str, *arguments: Any) -> Any:
    """Run `module:function` in a fresh process that has Triton loaded. JSON goes both ways."""
    question = json.dumps([function, arguments])
    with _LOCK:
        worker = _worker()
        try:
            print(question, file=worker.stdin, flush=True)
            line = worker.stdout.readline()
            if not line:
                raise RuntimeError("the oracle's worker ended: is the `oracle` extra installed?")
        except BaseException:  # a reply left unread would answer the next question
            worker.kill()
            _worker.cache_clear()
            raise
    reply = json.loads(line)
    if "refused" in reply:
        raise TritonRefused(reply["refused"])
    return reply["answer"]


@functools.cache
def _worker() -> subprocess.Popen[str]:
    worker = subprocess.Popen(
        [sys.executable, "-m", "tools.oracle.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=_ROOT,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # threads do not survive a fork
    )
    atexit.register(worker.communicate)
    return worker
