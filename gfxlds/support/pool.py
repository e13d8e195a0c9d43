"""Shares independent pieces of work among the cores, and gives the results in order."""

from __future__ import annotations

import os
import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import Event, Thread
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_AHEAD_PER_WORKER = 64
"""How many items may be queued or finished, for each worker, while an earlier one is awaited."""
_SENDING_SECONDS = 1

_work_of_worker: Callable[[int], Any]
_is_working = Event()


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def mapped(
    work: Callable[[_Item], _Result],
    items: Sequence[_Item],
    workers: int,
    if_worker_dies: Callable[[_Item], _Result],
) -> Generator[Iterator[_Result]]:
    """Yield `map(work, items)`, which up to `workers` processes compute ahead of its reader.

    The workers are forked on entry, so only the results must be picklable. They end with the `with`
    block, or with this process. If a worker dies, the items that were under way are tried again.
    One that also kills a worker of its own gets the result of `if_worker_dies`.

    With one worker, and in a process that may have no children, the work is done in this process.
    """
    workers = min(workers, len(items))
    if workers < 2 or _is_daemon():
        yield map(work, items)
        return
    from concurrent.futures import BrokenExecutor

    def work_at(index: int) -> _Result:
        return work(items[index])

    def start(indices: range, count: int) -> Iterator[_Result]:
        return stack.enter_context(_pool(work_at, indices, count))

    def with_retries(results: Iterator[_Result]) -> Iterator[_Result]:
        for index, item in enumerate(items):
            try:
                result = next(results)
            except BrokenExecutor:  # it does not say which item was the cause
                stack.close()
                try:
                    result = next(start(range(index, index + 1), 1))
                except BrokenExecutor:
                    result = if_worker_dies(item)
                stack.close()
                results = start(range(index + 1, len(items)), workers)
            yield result

    with ExitStack() as stack:
        yield with_retries(start(range(len(items)), workers))


def _is_daemon() -> bool:
    from multiprocessing import current_process

    return current_process().daemon


@contextmanager
def _pool(
    work: Callable[[int], _Result], indices: range, workers: int
) -> Generator[Iterator[_Result]]:
    """Yield the results of a new pool. Reading them raises `BrokenExecutor` if a worker died."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    futures: deque[Future[_Result]] = deque()
    waiting = deque(indices)

    def submit_more() -> None:
        with suppress(BrokenExecutor):  # a future that was submitted earlier will raise it
            while waiting and len(futures) < _AHEAD_PER_WORKER * workers:
                futures.append(pool.submit(_work_on, waiting.popleft()))

    def results() -> Iterator[_Result]:
        for _ in indices:
            if not futures:
                raise BrokenExecutor
            yield futures.popleft().result()
            submit_more()

    watched, held = os.pipe()  # the workers end when `held` is closed
    start_worker = partial(_start_worker, work, watched, held)
    pool = ProcessPoolExecutor(workers, get_context("fork"), start_worker)
    try:
        with _forking():
            submit_more()
        yield results()
    finally:
        os.close(held)
        os.close(watched)
        pool.shutdown(cancel_futures=True)


@contextmanager
def _forking() -> Generator[None]:
    """Hold back Ctrl-C during the block. The workers inherit that, and so print no traceback."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with warnings.catch_warnings():  # Python warns of threads that a fork lacks
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(work: Callable[[int], Any], watched: int, held: int) -> None:
    global _work_of_worker
    _work_of_worker = work
    os.close(held)
    os.setpgid(0, 0)  # so that its own children can be killed with it
    signal.signal(signal.SIGTERM, _kill_worker)
    Thread(target=_watch, args=(watched,), daemon=True).start()


def _watch(watched: int) -> None:
    """Kill this worker when its parent has left the `with` block, or has died."""
    os.read(watched, 1)
    _is_working.wait(_SENDING_SECONDS)  # the pool would wait for ever for half a result
    _kill_worker()


def _kill_worker(*_: object) -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


def _work_on(index: int) -> Any:
    _is_working.set()
    try:
        return _work_of_worker(index)
    finally:
        _is_working.clear()
