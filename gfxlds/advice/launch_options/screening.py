"""Finds the promising launch options from their TTGIR alone, which is cheap to make and price."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from xdsl.dialects.builtin import ModuleOp

from gfxlds.advice.launch_options.costs import Cost, promise_of, ranked
from gfxlds.advice.launch_options.space import Options, OptionSpace
from gfxlds.analysis.findings.checks import KernelChecks, KernelFacts
from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.launch_model import LaunchModel
from gfxlds.analysis.performance.registers import Registers
from gfxlds.dialects.common import error_at
from gfxlds.dialects.syntax import parse_module
from gfxlds.passes.pipeline import deciding_passes, run_passes
from gfxlds.support.diagnostics import InputError, collecting
from gfxlds.support.structs import replace

_ROUNDS = 4
"""The most steps away from the original options. Each step changes one."""
_LEADERS = 2
"""How many of the best configs have their neighbours tried in each round."""
_MOST_CONFIGS = 40
"""No round starts once Triton has compiled this many configs."""


class Compiler(Struct, frozen=True):
    """The services of Triton that the search needs, for one kernel."""

    options: Mapping[str, Any]
    """All the options of the original compilation."""
    to_ttgir: Callable[[Sequence[Mapping[str, Any]]], list[tuple[str, str | None]]]
    """Returns the kernel's TTGIR under each set of options, with Triton's complaint or None."""
    build: Callable[[ModuleOp, Mapping[str, Any]], Registers]
    expect: Callable[[Iterable[tuple[ModuleOp, Mapping[str, Any]]]], None]
    """Is told what `build` is likely to get next, so that it can start on spare cores."""

    def options_with(self, options: Options) -> dict[str, Any]:
        return {**self.options, **options._asdict()}


class Screened(NamedTuple):
    """The TTGIR that Triton makes with some options, and its model with estimated registers."""

    ttgir: str
    model: LaunchModel

    @property
    def lds_bytes(self) -> int:
        return lds_bytes_of(self.model.work.kernel.module)


def parse_ttgir(ttgir: str) -> ModuleOp:
    with collecting():  # any warnings are those of the input again
        return parse_module(ttgir, "<recompiled>")


class Screening:
    """A search that changes one option at a time, starting from the best configs so far."""

    def __init__(
        self,
        original: LaunchModel,
        space: OptionSpace,
        compiler: Compiler,
        facts: KernelFacts,
        limit_bytes: int,
    ) -> None:
        self._original, self._space, self._compiler = original, space, compiler
        self._facts, self._limit_bytes = facts, limit_bytes
        self._compiled: dict[Options, tuple[str, str | None]] = {}
        """Triton's answer for each config, without `waves_per_eu`, which acts after TTGIR."""
        self._kernels: dict[str, LdsKernel | None] = {}
        self._promises: dict[Options, Cost] = {}
        self.configs: dict[Options, Screened] = {}

    def run(self, progress: Callable[[float], None]) -> list[Options]:
        """Return the distinct configs that fit in LDS, the most promising first."""
        self._screen([self._space.original])
        self._require_same_kernel()
        for step in range(_ROUNDS):
            if len(self._compiled) >= _MOST_CONFIGS:
                break
            leaders = self._fitting() or sorted(self.configs, key=self._lds_bytes)
            near = (self._space.neighbours(leader) for leader in leaders[:_LEADERS])
            self._screen(options for neighbours in near for options in neighbours)
            progress((step + 1) / _ROUNDS)
        return self._fitting()

    def ttgir_of(self, options: Options) -> str:
        """Return the TTGIR of a config that was screened, with this or another `waves_per_eu`."""
        return self._compiled[options._replace(waves_per_eu=0)][0]

    def promise(self, options: Options) -> Cost:
        """Return the cost to expect of a config whose TTGIR has passed the screening."""
        self._screen([options])
        return self._promises[options]

    def pressure(self, options: Options) -> float:
        """Return the VGPRs that such a config needs over those that it gets, by the estimate."""
        self._screen([options])
        registers = self.configs[options].model.work.registers
        return (registers.demand or 0) / max(registers.vgprs, 1)

    def _lds_bytes(self, options: Options) -> int:
        return self.configs[options].lds_bytes

    def _fitting(self) -> list[Options]:
        """Rank the configs that fit. Of those that give one kernel, the least changed is kept."""
        original = self._space.original
        distinct: dict[object, Options] = {}
        for options in sorted(self.configs, key=lambda other: len(other.changes_from(original))):
            config = self.configs[options]
            if config.lds_bytes <= self._limit_bytes:
                distinct.setdefault((config.ttgir, self._promises[options]), options)
        promises = {options: self._promises[options] for options in distinct.values()}
        return list(ranked(promises, original))

    def _screen(self, configs: Iterable[Options]) -> None:
        early = {options: options._replace(waves_per_eu=0) for options in configs}
        if new := [key for key in dict.fromkeys(early.values()) if key not in self._compiled]:
            answers = self._compiler.to_ttgir(list(map(self._compiler.options_with, new)))
            self._compiled.update(zip(new, answers))
        for options, key in early.items():
            ttgir, complaint = self._compiled[key]
            if options in self.configs or complaint or not (kernel := self._kernel_of(ttgir)):
                continue
            facts = replace(self._facts, registers=None, waves_per_eu=options.waves_per_eu)
            model = KernelChecks(kernel, facts).model
            self.configs[options] = Screened(ttgir, model)
            self._promises[options] = promise_of(model, self._original)

    def _kernel_of(self, ttgir: str) -> LdsKernel | None:
        """Return the analysis of some TTGIR, or None if gfxlds refuses it."""
        if ttgir not in self._kernels:
            try:
                self._kernels[ttgir], _ = run_passes(parse_ttgir(ttgir), deciding_passes())
            except InputError:
                self._kernels[ttgir] = None
        return self._kernels[ttgir]

    def _require_same_kernel(self) -> None:
        """Raise `InputError` unless the TTIR and the original options give the input again."""
        options, kernel = self._space.original, self._original.work.kernel
        if complaint := self._compiled[options._replace(waves_per_eu=0)][1]:
            message = f"Triton cannot compile this kernel's TTIR: {complaint}"
            raise error_at(kernel.module, message, "no-ttir", "capture the kernel again")
        again = self.configs.get(options)
        if not again or _fingerprint(again.model) != _fingerprint(self._original):
            message = (
                "with the recorded options, Triton makes another kernel from the TTIR than this "
                "one, so other options cannot be compared with it"
            )
            fix = (
                "capture the kernel again, without gfxlds.enable(tune=True), and tune it with the "
                "same Triton and the same environment variables"
            )
            raise error_at(kernel.module, message, "no-ttir", fix)


def _fingerprint(model: LaunchModel) -> object:
    """Return the figures of a kernel that no build changes."""
    work = (iteration.work for iteration in model.iterations.values())
    loops = [(part.lds_cycles, part.matrix_cycles, part.global_bytes) for part in work]
    return lds_bytes_of(model.work.kernel.module), loops
