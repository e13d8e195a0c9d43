"""Triton's benchmarks and its autotuner, on a chip that cannot be timed."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from math import inf, nan
from typing import Any

from gfxlds import api
from gfxlds.capture.journal import Autotuned, Failure, Settings
from gfxlds.capture.ranking import rank
from gfxlds.report.build import Report
from gfxlds.support.diagnostics import InputError

_within: ContextVar[frozenset[str]] = ContextVar("within", default=frozenset())


def is_trial() -> bool:
    """Whether the autotuner is trying a config."""
    return "trial" in _within.get()


def results_matter() -> bool:
    """Not those of a trial, nor of what a `perf_report` only times."""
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
    """Calls it once. Every time is NaN, so that none can pass for the chip's."""
    with _inside("bench"):
        fn()
    if quantiles is not None:
        return nan if len(quantiles) == 1 else [nan] * len(quantiles)
    return [nan] if return_mode == "all" else nan


def _do_bench_graph(fn: Callable[[], object], *args: Any, **keywords: Any) -> Any:
    return do_bench(fn, None, *args, **keywords)


def set_up(triton: Any, settings: Settings) -> None:
    testing, tuner = triton.testing, triton.runtime.Autotuner
    testing.do_bench = testing.do_bench_proton = do_bench
    testing.do_bench_cudagraph = testing.do_bench_cudagraph_proton = _do_bench_graph
    report, prune, trial = testing.Mark.run, tuner.prune_configs, tuner._bench

    @wraps(report)
    def run_report(
        self: Any, show_plots: bool = False, print_data: bool = False, save_path: str = "",
        *args: Any, **keywords: Any,
    ) -> Any:  # fmt: skip
        """A table of NaN must not replace one that was measured."""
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
        """Rank the configs afresh. A ranking is no measurement, so it is not stored."""
        benchmark()
        return False

    testing.Mark.run, tuner.prune_configs, tuner._bench = run_report, prune_configs, bench
    tuner.check_disk_cache = skip_disk_cache


class _Rank(float):
    """A config's place in the ranking, which Triton's autotuner takes for its time.

    It sorts by that place, but its value is NaN, so nothing can store it as a measured time.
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
    """The configs for one key. A score means something only beside the others'."""

    def __init__(
        self, tuner: Any, configs: Sequence[Any], settings: Settings, trial: Callable[..., Any]
    ) -> None:
        self.configs = list(configs)
        self._tuner, self._settings, self._trial = tuner, settings, trial
        self._places: list[float] = []

    def place_of(self, config: Any, args: Any, keywords: Any) -> float:
        """What Triton gets in the place of a time: the config's rank, or infinity if it fails."""
        if not self._places:
            tried = [self._try(each, args, keywords) for each in self.configs]
            order, unit, scores = rank([_report(compiled) for compiled, _ in tried])
            order.sort(key=lambda index: not tried[index][1])
            self._places = [
                _Rank(order.index(index) + 1) if can_launch else inf
                for index, (_, can_launch) in enumerate(tried)
            ]
            configs = [(_label(self.configs[n]), getattr(tried[n][0], "hash", None)) for n in order]
            name, ranked = self._tuner.base_fn.__name__, tuple(scores[n] for n in order)
            self._settings.record(Autotuned(name, tuple(configs), unit, ranked))
        return self._places[self.configs.index(config)]

    def _try(self, config: Any, args: Any, keywords: Any) -> tuple[Any, bool]:
        """Its kernel if that compiles, and whether it can be launched."""
        tuner, session = self._tuner, import_module("triton").runtime.driver.active
        vars(tuner)["do_bench"] = lambda call, quantiles: call()
        session.last_asked = None
        with _inside("trial"):
            try:
                is_fine = self._trial(tuner, *args, config=config, **keywords) is None
            except Exception as error:
                if error not in session.compiler.refusals:
                    raise
                # On the chip it would end the program. Here the other configs go on.
                self._settings.record(Failure(session.compiler.refusals[error], is_fatal=True))
                is_fine = False
        return session.last_asked, is_fine


def _report(compiled: Any) -> Report | None:
    try:
        return compiled and api.analyze(compiled)
    except InputError:  # the summary says why
        return None


def _label(config: Any) -> str:
    given = config.all_kwargs()
    return " ".join(f"{k}={v}" for k, v in given.items() if (k, v) != ("num_ctas", 1))
