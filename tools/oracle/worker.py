"""The process that imports Triton. It forks for each question, since Triton aborts on some.

Questions arrive on standard input and replies leave on standard output, one JSON line each.
"""

from __future__ import annotations

import importlib
import json
import os
import pkgutil
import resource
import signal
import sys
import tempfile
import traceback
from typing import IO, Any, NoReturn

TIME_LIMIT_SECONDS = 300


def run_child(function: str, arguments: list[Any], result: IO[str], log: IO[str]) -> NoReturn:
    status = 1
    try:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        signal.alarm(TIME_LIMIT_SECONDS)
        result.write(json.dumps(pkgutil.resolve_name(function)(*arguments)))
        result.flush()
        status = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def reply(function: str, arguments: list[Any]) -> str:
    with (
        tempfile.TemporaryFile("w+") as result,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        child = os.fork()
        if child == 0:
            run_child(function, arguments, result, log)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            result.seek(0)
            return f'{{"answer": {result.read()}}}'
        log.seek(0)
        return json.dumps({"refused": log.read() or f"Triton ended with status {status}"})


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    importlib.import_module("tools.oracle.questions")  # once, so that each child starts warm
    for line in sys.stdin:
        print(reply(*json.loads(line)), flush=True)
    os._exit(0)  # Triton's bindings print leak warnings at a normal exit


if __name__ == "__main__":
    main()
