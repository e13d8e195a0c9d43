"""The pool gives what `map` would, and ends its workers however the block ends."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import pytest

from gfxlds.support.pool import mapped, usable_cores


def results(work, items, workers):
    with mapped(work, items, workers, lambda item: f"{item} died") as found:
        return list(found)


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_results_come_in_order(workers):
    def square(number):
        time.sleep(0.05 if number == 0 else 0)
        return number * number

    assert results(square, range(400), workers) == [number * number for number in range(400)]


def test_one_worker_or_one_item_stays_in_this_process():
    def process(_):
        return os.getpid()

    assert results(process, "ab", 1) + results(process, "a", 4) == [os.getpid()] * 3
    assert os.getpid() not in results(process, "ab", 2)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_only_the_items_that_kill_their_worker_are_lost(number):
    def work(item):
        if item in "bcf":
            os.kill(os.getpid(), number)
        return item

    assert results(work, "abcdef", 3) == ["a", "b died", "c died", "d", "e", "f died"]


def test_an_item_whose_worker_was_killed_once_is_tried_again(tmp_path):
    def work(item):
        if item == "b" and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    assert results(work, "abcd", 2) == list("abcd")


def test_an_error_is_raised_in_its_turn():
    with mapped(lambda number: 1 // number, [1, 0, 1], 2, str) as found:
        assert next(found) == 1
        with pytest.raises(ZeroDivisionError):
            next(found)


def test_leaving_early_ends_busy_workers():
    def work(seconds):
        time.sleep(seconds)
        return os.getpid()

    with mapped(work, [0, 3600, 3600, 3600], 2, str) as found:
        worker = next(found)
    assert not Path(f"/proc/{worker}").exists() and not multiprocessing.active_children()


def test_a_daemon_does_the_work_itself():
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    daemon = context.Process(
        target=lambda: answers.put(results(lambda _: os.getpid(), "abc", 3)), daemon=True
    )
    daemon.start()
    daemon.join()
    assert daemon.exitcode == 0 and answers.get() == [daemon.pid] * 3


def test_only_the_cores_that_the_process_may_use_count(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5, 7}, raising=False)
    assert usable_cores() == 3
