"""Replaces Triton's benchmarks and its autotuner's timing, since an absent chip cannot be timed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from importlib import import_module
from math import inf, nan
from typing import Any, NamedTuple

from gfxlds import api
from gfxlds.api.sources import Dump, earlier_build, read
from gfxlds.capture.compiling import Compiler, Rehearsed
from gfxlds.capture.journal import Autotuned, Failure, Settings
from gfxlds.report.build import Report
from gfxlds.report.ranking import comparable_costs
from gfxlds.support.diagnostics import InputError
from gfxlds.support.launches import Launch
from gfxlds.support.pool import mapped, usable_cores

_CONFIGS_PER_WORKER = 2
"""The configs that repay a worker's start."""

_within: ContextVar[frozenset[str]] = ContextVar("within", default=frozenset())


def is_trial() -> bool:
    """Return whether the autotuner is trying a config."""
    return "trial" in _within.get()


def results_matter() -> bool:
    """Return whether the current kernel launch must be executed for its results.

    A launch that the autotuner or `perf_report` makes only to time it can be skipped.
    """
    return not is_trial() and not _within.get() >= {"report", "bench"}


@contextmanager
def _inside(what: str) -> Generator[None]:
    token = _within.set(_within.get() | {what})
    try:
        yield
    finally:
        _within.reset(token)


def do_bench(
    fn: Callable[[], object],
    warmup: object = None,
    rep: object = None,
    grad_to_none: object = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> float | list[float]:
    """Stand in for `triton.testing.do_bench`: call `fn` once, and return NaN timings.

    NaN cannot be mistaken for a time measured on a GPU.
    """
    with _inside("bench"):
        fn()
    if quantiles is not None:
        return nan if len(quantiles) == 1 else [nan] * len(quantiles)
    return [nan] if return_mode == "all" else nan


def _do_bench_graph(fn: Callable[[], object], *args: Any, **keywords: Any) -> Any:
    return do_bench(fn, None, *args, **keywords)


def set_up(triton: Any, settings: Settings) -> None:
    """Replace Triton's benchmarks, and make its autotuner rank configs instead of timing them."""
    testing, tuner = triton.testing, triton.runtime.Autotuner
    testing.do_bench = testing.do_bench_proton = do_bench
    testing.do_bench_cudagraph = testing.do_bench_cudagraph_proton = _do_bench_graph
    report, prune, trial = testing.Mark.run, tuner.prune_configs, tuner._bench

    @wraps(report)
    def run_report(
        self: Any, show_plots: bool = False, print_data: bool = False, save_path: str = "",
        *args: Any, **keywords: Any,
    ) -> Any:  # fmt: skip
        """Run a `perf_report` benchmark, but neither plot nor save its results.

        Its timings are NaN here, and must not overwrite a table measured on a GPU.
        """
        with _inside("report"):
            return report(self, False, print_data, "", *args, **keywords)

    @wraps(prune)
    def prune_configs(self: Any, keywords: Any) -> Any:
        configs = prune(self, keywords)
        self._gfxlds = _Trials(self, configs, settings, trial)
        return configs

    @wraps(trial)
    def bench(self: Any, *args: Any, config: Any, **keywords: Any) -> list[float]:
        trials = getattr(self, "_gfxlds", None)
        if trials is None or config not in trials.configs:  # a subclass has its own loop
            trials = _Trials(self, [config], settings, trial)
        return [trials.place_of(config, args, keywords)] * 3

    def skip_disk_cache(self: Any, key: Any, configs: Any, benchmark: Callable[[], None]) -> bool:
        """Rank the configs without reading or writing the autotuner's disk cache.

        That cache is for measured times, and the ranking is only modelled.
        """
        benchmark()
        return False

    testing.Mark.run, tuner.prune_configs, tuner._bench = run_report, prune_configs, bench
    tuner.check_disk_cache = skip_disk_cache


class _Rank(float):
    """A config's rank, which is given to Triton's autotuner in place of a measured time.

    It compares by rank, but its float value is NaN, so nothing can store it as a real time.
    """

    place: float

    def __new__(cls, place: float) -> _Rank:
        rank = super().__new__(cls, nan)
        rank.place = place
        return rank

    def __lt__(self, other: float) -> bool:
        return self.place < getattr(other, "place", other)

    def __gt__(self, other: float) -> bool:
        return self.place > getattr(other, "place", other)


class _Trials:
    """The configs that Triton's autotuner compares for one value of its tuning key.

    They are all compiled and ranked when the autotuner first asks to time one.
    """

    def __init__(
        self, tuner: Any, configs: Sequence[Any], settings: Settings, trial: Callable[..., Any]
    ) -> None:
        self.configs = list(configs)
        self._tuner, self._settings, self._trial = tuner, settings, trial
        self._places: list[float] = []

    def place_of(self, config: Any, args: Any, keywords: Any) -> float:
        """Return a config's rank in place of a timing, or infinity if it cannot be launched."""
        if not self._places:
            vars(self._tuner)["do_bench"] = lambda call, quantiles: call()
            trials = [
                (config_label(tried), partial(self._can_launch, tried, args, keywords))
                for tried in self.configs
            ]
            places = rank_trials(self._tuner.base_fn.__name__, trials, self._settings)
            self._places = [_Rank(place) if place < inf else inf for place in places]
        return self._places[self.configs.index(config)]

    def _can_launch(self, config: Any, args: Any, keywords: Any) -> bool:
        return self._trial(self._tuner, *args, config=config, **keywords) is None


def rank_trials(
    name: str, trials: Sequence[tuple[str, Callable[[], bool]]], settings: Settings
) -> list[float]:
    """Record the ranking of a kernel's configs, and return each one's place, starting at 1.

    A trial is a config's label, and a function that launches it and returns whether it could. The
    launch is not executed. The place of a config that cannot be launched is infinity.
    """
    keys, reports, can_launch = zip(*_try_all([launch for _, launch in trials], settings))
    order, unit, scores = rank(reports)
    order.sort(key=lambda index: not can_launch[index])
    configs = tuple((trials[index][0], keys[index]) for index in order)
    settings.record(Autotuned(name, configs, unit, tuple(scores[index] for index in order)))
    return [order.index(index) + 1 if can_launch[index] else inf for index in range(len(trials))]


class _Tried(NamedTuple):
    """Triton's hash of a config's kernel and the report on it, if any, and whether it can run."""

    key: str | None
    report: Report | None
    can_launch: bool


def _try_all(launches: Sequence[Callable[[], bool]], settings: Settings) -> list[_Tried]:
    """Try each config in this process, in order, while workers compile the later ones.

    The workers start only after a config has had to be compiled, since an autotuner often tries
    the same kernels again for another key.
    """
    compiler: Compiler = import_module("triton").runtime.driver.active.compiler
    known = len(compiler.kernels)
    tried: list[_Tried] = []
    while len(tried) < len(launches) and len(compiler.kernels) == known:
        tried.append(_try(launches[len(tried)], settings))
    rest = launches[len(tried) :]
    with _rehearsing(rest, compiler, settings.jobs or usable_cores()) as rehearsals:
        for launch in rest:
            compiler.rehearsed |= next(rehearsals, {})
            tried.append(_try(launch, settings))
    return tried


@contextmanager
def _rehearsing(
    launches: Sequence[Callable[[], bool]], compiler: Compiler, jobs: int
) -> Generator[Iterator[Rehearsed]]:
    """Yield what workers compile for each launch, which is nothing if there are no workers."""
    program = os.getpid()

    def rehearse(launch: Callable[[], bool]) -> Rehearsed:
        if os.getpid() == program:  # there is no pool
            return {}
        _silence()
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # OpenMP would wait for threads that a fork lacks
        with _inside("trial"):
            return compiler.rehearse(launch)

    workers = min(jobs, len(launches) // _CONFIGS_PER_WORKER)
    with ExitStack() as stack:
        with compiler.lock:
            rehearsals = stack.enter_context(mapped(rehearse, launches, workers, lambda _: {}))
        yield rehearsals


@cache
def _silence() -> None:
    """Discard all that this process prints from now on."""
    sys.stdout = sys.stderr = null = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    for descriptor in (1, 2):
        os.dup2(null.fileno(), descriptor)


def _try(launch: Callable[[], bool], settings: Settings) -> _Tried:
    """Compile and analyse one config."""
    session = import_module("triton").runtime.driver.active
    session.last_asked = session.last_launch = None
    with _inside("trial"):
        try:
            is_fine = launch()
        except Exception as error:
            if error not in session.compiler.refusals:
                raise
            # On the chip it would end the program. Here the other configs go on.
            settings.record(Failure(session.compiler.refusals[error], is_fatal=True))
            is_fine = False
    kernel = session.last_asked
    return _Tried(getattr(kernel, "hash", None), _report(kernel, session.last_launch), is_fine)


def _report(compiled: Any, launch: Launch | None) -> Report | None:
    if not compiled:
        return None
    try:
        return api.analyze(Dump(*read(compiled), build=earlier_build(compiled), launch=launch))
    except InputError:  # the summary says why
        return None


def config_label(config: Any) -> str:
    settings = config.all_kwargs().items()
    return " ".join(
        f"{name}={value}" for name, value in settings if (name, value) != ("num_ctas", 1)
    )


class Ranking(NamedTuple):
    """An autotuner's configs, ranked by their estimated cycles.

    `order` has their indices, best first. `scores` has each config's cycles for one `unit` of work,
    which is the launch unless its trip counts are not known.
    """

    order: list[int]
    unit: str
    scores: list[float | None]


def rank(reports: Sequence[Report | None]) -> Ranking:
    """Rank an autotuner's configs, given the report on each one's kernel, or None.

    Kernels that fit in LDS come first, then those without errors, then those with fewer cycles.
    """
    analysed = {index: report for index, report in enumerate(reports) if report}
    unit, cycles = comparable_costs(list(analysed.values()), is_one_problem=True)
    scores = dict(zip(analysed, cycles))

    def merit(index: int) -> tuple[float, ...]:
        report = analysed.get(index)
        return (not report.fits, report.has_errors, scores[index]) if report else (inf,)

    indices = range(len(reports))
    return Ranking(sorted(indices, key=merit), unit, list(map(scores.get, indices)))
