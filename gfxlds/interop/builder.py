"""Builds kernels on spare cores before they are asked for.

The tuner decides what to build next from the last build's registers, so it asks for one at a time.
It also says what it would ask for if the awaited build disappoints. A wrong guess costs only the
time of a spare core, and so the tuner's result does not depend on the number of cores.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.performance.registers import Registers
from gfxlds.interop.building import BuildJob, registers_of, run_job

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


class Builder:
    """Runs up to `jobs` builds at once. Leaving its `with` block kills those that remain."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self._pool: Executor | None = None
        """Threads that each wait for one child process."""
        self._started: dict[BuildJob, Future[Registers | str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keep_only(set())
        if self._pool:
            self._pool.shutdown()

    def build(self, module: ModuleOp, options: Mapping[str, Any]) -> Registers:
        """Return what `building.build` would."""
        job = BuildJob.of(module, options)
        if job in self._started:
            return registers_of(module, self._started[job].result())
        self._keep_only(set())
        return registers_of(module, run_job(job))

    def expect(self, likely: Iterable[tuple[ModuleOp, Mapping[str, Any]]]) -> None:
        """Start on the modules that `build` is likely to get next, and drop earlier guesses.

        `likely` has each module and its options, in order. It is read only as far as is useful.
        """
        if self.jobs == 1:
            return
        unfinished: set[BuildJob] = set()
        for module, options in likely:
            job = BuildJob.of(module, options)
            if not self._start(job).done():
                unfinished.add(job)
            if len(unfinished) > self.jobs:  # one more waits for the first free core
                break
        self._keep_only(unfinished)

    def _start(self, job: BuildJob) -> Future[Registers | str]:
        from concurrent.futures import ThreadPoolExecutor

        self._pool = self._pool or ThreadPoolExecutor(self.jobs)
        if job not in self._started:
            self._started[job] = self._pool.submit(run_job, job)
        return self._started[job]

    def _keep_only(self, wanted: set[BuildJob]) -> None:
        """Stop the unfinished builds that are not `wanted`."""
        for job, future in reversed(list(self._started.items())):
            if job not in wanted and not future.done():
                future.cancel()
                job.stop.set()
                del self._started[job]
