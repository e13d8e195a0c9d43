"""Chooses a `triton.jit` kernel's launch options and layouts together, in four steps.

1. List the values that each option can usefully take (`space`).
2. Have Triton make the TTGIR of some configs, and rank them by their estimates (`screening`).
3. Build the best few, which gives their real registers and spills, and try `waves_per_eu` on them.
4. Tune the layouts of the original and of the best two, and take the best of these (`costs`).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from math import inf
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from gfxlds.advice.launch_options.costs import (
    TIE,
    Cost,
    cost_of,
    is_slower,
    is_unsafe,
    model_of,
    promise_of,
    ranked,
)
from gfxlds.advice.launch_options.describe import describe
from gfxlds.advice.launch_options.screening import Compiler, Screening, parse_ttgir
from gfxlds.advice.launch_options.space import Options, OptionSpace
from gfxlds.advice.tuning.records import Request, Tuning
from gfxlds.advice.tuning.tuner import Progress, tune_module
from gfxlds.advice.tuning.versions import report_of_text, rewrite
from gfxlds.analysis.findings.checks import KernelFacts
from gfxlds.analysis.performance.registers import Registers
from gfxlds.report.build import Report, with_registers
from gfxlds.support.diagnostics import InputError
from gfxlds.support.structs import replace

__all__ = ["Compiler", "tune_launch_options"]

_MOST_BUILT = 6
"""How many of the screened configs are built. Some are built again with another `waves_per_eu`."""
_BUILT_TOGETHER = 2
"""How many are built before their results may rule out others, however many cores there are."""
_MOST_ALIKE = 3
"""How many of those may have the same warps, since such configs tend to spill alike."""
_MOST_PRESSURE = 1.1
"""A kernel nearly always spills if it is estimated to need this many times a wave's VGPRs."""
_MOST_OTHER_WAVES = 2
_MOST_TUNED = 2
_MOST_SHOWN = 4


def tune_launch_options(
    module: ModuleOp, request: Request, compiler: Compiler, progress: Progress | None = None
) -> Tuning:
    """Return the best launch options with their layouts, compared with the kernel in `module`."""

    def show(percent: float) -> None:
        if progress:
            progress(int(percent), 100)

    show(0)
    if not request.facts.registers:
        with suppress(InputError):  # other options may be the fix
            registers = compiler.build(rewrite(module)[0], compiler.options)
            request = replace(request, facts=replace(request.facts, registers=registers))
    if compiler.options.get("launch_cooperative_grid"):  # all its workgroups must be resident
        request = replace(request, keep_occupancy=True)
    search = _Search(tune_module(module, request), request, compiler)
    show(15)
    promising = search.screening.run(lambda share: show(15 + 35 * share))
    search.build_best(promising)
    show(70)
    search.build(islice(search.other_waves(), _MOST_OTHER_WAVES))
    show(80)
    search.tune_best()
    show(100)
    return search.result()


class _Search:
    """The configs that have been built and tuned so far."""

    def __init__(self, layouts_alone: Tuning, request: Request, compiler: Compiler) -> None:
        self._request, self._compiler = request, compiler
        self._before = before = layouts_alone.before
        self._model = model_of(before)
        capacity = before.lds_map.capacity_bytes
        self._limit_bytes = capacity if request.max_lds is None else min(request.max_lds, capacity)
        self.space = OptionSpace(self._model, compiler.options, request.launch.constants)
        self.screening = Screening(
            self._model, self.space, compiler, request.facts, self._limit_bytes
        )
        self._built: dict[Options, Report] = {self.space.original: before}
        self._tuned: dict[Options, Tuning] = {self.space.original: layouts_alone}

    def build_best(self, promising: Sequence[Options]) -> None:
        """Build screened configs a few at a time, until enough are acceptable or none can win."""
        queue = islice(self._worth_building(promising), _MOST_BUILT)
        while len(self._acceptable()) < _MOST_SHOWN:
            if not (batch := list(islice(queue, _BUILT_TOGETHER))):
                break
            self.build(batch, later=islice(self._worth_building(promising), _MOST_BUILT))

    def _worth_building(self, promising: Iterable[Options]) -> Iterator[Options]:
        alike = Counter[int]()
        for options in filter(self._may_win, promising):
            if options not in self._built and alike[options.num_warps] < _MOST_ALIKE:
                alike[options.num_warps] += 1
                yield options

    def _may_win(self, options: Options) -> bool:
        """Return whether screening leaves a config a chance against the acceptable builds."""
        screening, rivals = self.screening, self._acceptable()
        if not rivals:
            return True
        # Such a config would be refused for its spills, and takes LLVM by far the longest.
        if screening.pressure(options) > max(_MOST_PRESSURE, min(map(screening.pressure, rivals))):
            return False
        to_beat = min(
            max(screening.promise(rival).cycles, self._cost(report).cycles)
            for rival, report in rivals.items()
        )
        return screening.promise(options).cycles <= TIE * to_beat

    def build(self, configs: Iterable[Options], later: Iterable[Options] = ()) -> None:
        """Build those of some configs that add no race or fault. The `later` ones may come next."""
        modules = {options: self._to_build(options) for options in configs}
        others = (self._to_build(options) for options in later if options not in modules)
        self._compiler.expect(chain(modules.values(), others))
        reports = {
            options: report_of_text(self.screening.ttgir_of(options), self._facts_of(options))
            for options in modules
        }
        for options, report in reports.items():
            if not is_unsafe(self._before, report):
                with suppress(InputError):
                    registers = self._compiler.build(*modules[options])
                    self._built[options] = with_registers(report, registers)

    def other_waves(self) -> Iterator[Options]:
        """Yield the built configs with a `waves_per_eu` that may end spills or add a workgroup."""
        least = min((cost.cycles for cost in self._costs().values()), default=inf)
        for options in self._by_promise(self._built):
            report = self._built[options]
            other = self.space.other_waves(options, model_of(report))
            if other is None or other in self._built:
                continue
            if other.waves_per_eu:
                model = model_of(report)
                share = model.cycles(occupancy=model.occupancy + 1) / max(model.cycles(), 1)
                if TIE * share * promise_of(model, self._model).cycles < least:
                    yield other
            elif self._may_win(other):
                yield other

    def tune_best(self) -> None:
        """Tune the promising builds that ideal layouts would let win, and then the winner."""
        for options in self._by_promise(self._acceptable()):
            ideal = cost_of(model_of(self._built[options]), self._model, is_ideal=True)
            is_open = options not in self._tuned and len(self._tuned) <= _MOST_TUNED
            if is_open and self._best(self._costs() | {options: ideal}) == options:
                self._tune(options)
        while (best := self._best(self._costs())) not in self._tuned:
            self._tune(best)

    def _tune(self, options: Options) -> None:
        facts = self._facts_of(options, self._built[options].registers)
        all_options = self._compiler.options_with(options)
        request = replace(
            self._request,
            facts=facts,
            build=lambda module: self._compiler.build(module, all_options),
            expect=lambda likely: self._compiler.expect(zip(likely, repeat(all_options))),
        )
        self._tuned[options] = tune_module(parse_ttgir(self.screening.ttgir_of(options)), request)

    def _costs(self) -> dict[Options, Cost]:
        """Return the cost of each acceptable config, with its tuned layouts if it has them."""
        reports = self._built | {options: tuned.after for options, tuned in self._tuned.items()}
        return {
            options: self._cost(report)
            for options, report in reports.items()
            if self._is_acceptable(report)
        }

    def _best(self, costs: Mapping[Options, Cost]) -> Options:
        """Return the best of some configs, or the original if nothing is acceptable."""
        return next(ranked(costs, self.space.original), self.space.original)

    def _facts_of(self, options: Options, registers: Registers | None = None) -> KernelFacts:
        return replace(self._request.facts, registers=registers, waves_per_eu=options.waves_per_eu)

    def _to_build(self, options: Options) -> tuple[ModuleOp, dict[str, Any]]:
        return parse_ttgir(self.screening.ttgir_of(options)), self._compiler.options_with(options)

    def _acceptable(self) -> dict[Options, Report]:
        built = self._built.items()
        return {options: report for options, report in built if self._is_acceptable(report)}

    def _is_acceptable(self, report: Report) -> bool:
        """Return whether a version fits and is no worse than the input. Any fit beats none."""
        before = self._before
        if report.lds_bytes > self._limit_bytes:
            return False
        if self._request.keep_occupancy and model_of(report).occupancy < self._model.occupancy:
            return False
        return before.lds_bytes > self._limit_bytes or not is_slower(before, report)

    def _cost(self, report: Report) -> Cost:
        return cost_of(model_of(report), self._model)

    def _by_promise(self, reports: Mapping[Options, Report]) -> list[Options]:
        models = {options: model_of(report) for options, report in reports.items()}
        promises = {options: promise_of(model, self._model) for options, model in models.items()}
        return list(ranked(promises, self.space.original))

    def result(self) -> Tuning:
        alone = {options: self._cost(report) for options, report in self._acceptable().items()}
        in_order = [self._best(self._costs()), *ranked(alone, self.space.original)]
        shown = list(dict.fromkeys(in_order))[:_MOST_SHOWN]
        return describe(
            {options: self._built[options] for options in shown}, self._tuned, self.space
        )
