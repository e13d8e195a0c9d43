"""The launch options that can matter to a kernel, and the values to try for each."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from xdsl.dialects.builtin import TensorType

from gfxlds.advice.tuning.editing.source import KernelSource, body_nodes, last_name
from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.launch_model import LaunchModel
from gfxlds.analysis.performance.matrix import Dot
from gfxlds.analysis.performance.occupancy import occupancy, vgpr_budget
from gfxlds.analysis.performance.registers import RegisterPressure
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import num_warps

_STAGES = (1, 2, 3, 4)
_MFMA_SIZES = (16, 32)
_LAST_PACKED_MFMA = 3
"""Triton sets `kpack` to 1 on chips whose MFMA instructions are newer than this."""
_SMALLEST_MATRIX_TILE = 16 * 16
_HOPELESS_DEMAND = 2
"""A kernel spills for certain if it is estimated to need this many times the VGPRs of a wave."""
_SQUEEZE = 1.25
"""The most by which LLVM is expected to shrink a kernel's VGPRs without spilling."""


class Options(NamedTuple):
    """The options that the search may change. The defaults are Triton's."""

    num_warps: int = 4
    num_stages: int = 2
    waves_per_eu: int = 0
    kpack: int = 1
    matrix_instr_nonkdim: int = 0

    def changes_from(self, other: Options) -> dict[str, int]:
        return {name: new for name, new, old in zip(self._fields, self, other) if new != old}


class OptionSpace:
    """The values that each option may take for one kernel."""

    def __init__(
        self, model: LaunchModel, recorded: Mapping[str, Any], constants: Mapping[str, object]
    ) -> None:
        kernel = model.work.kernel
        known = {name: recorded.get(name) for name in Options._fields}
        known["num_warps"] = num_warps(kernel.module)
        self.original = Options(**{name: n for name, n in known.items() if type(n) is int})
        self.fixed = dict(_assumed_options(kernel, self.original, constants))
        """For each option that the kernel's source relies on, the reason to leave it alone."""
        useful = _useful_values(model, self.original)
        self._values = {name: values for name, values in useful.items() if name not in self.fixed}

    def neighbours(self, options: Options) -> Iterator[Options]:
        """Yield the sets of options that differ from these in at most one."""
        for name, values in self._values.items():
            for value in (getattr(self.original, name), *values):
                yield options._replace(**{name: value})

    def other_waves(self, options: Options, built: LaunchModel) -> Options | None:
        """Return the options with a `waves_per_eu` that may end spills, or add a workgroup."""
        if "waves_per_eu" in self.fixed:
            return None
        registers, kernel = built.work.registers, built.work.kernel
        target, warps = kernel.target, kernel.warps
        if registers.spills:
            budget = vgpr_budget(warps, target, registers.waves_per_eu)
            return options._replace(waves_per_eu=0) if budget < vgpr_budget(warps, target) else None
        workgroups = built.occupancy + 1
        waves = target.warps_per_simd(warps * workgroups)
        room = occupancy(lds_bytes_of(kernel.module), warps, target).workgroups_per_wgp
        if room >= workgroups and registers.vgprs <= _SQUEEZE * vgpr_budget(warps, target, waves):
            return options._replace(waves_per_eu=waves)
        return None


def _useful_values(model: LaunchModel, original: Options) -> dict[str, tuple[int, ...]]:
    kernel = model.work.kernel
    # A build shows where another limit on waves could help. Until then, only none is tried.
    values = {"num_warps": tuple(_useful_warps(kernel)), "waves_per_eu": (0,)}
    if any(load.is_load and model.work.loop_of(load.block) for load in model.work.transfers):
        values["num_stages"] = _STAGES
    elif original.num_stages > 2 and model.work.has_dots:
        values["num_stages"] = (2,)  # so many stages may have peeled all of a short loop
    if (version := kernel.target.mfma_version) and model.work.has_dots:
        values["matrix_instr_nonkdim"] = _MFMA_SIZES
        if version <= _LAST_PACKED_MFMA:
            values["kpack"] = (1, 2)
    return values


def _useful_warps(kernel: LdsKernel) -> Iterator[int]:
    """Yield the numbers of warps that all get work, and that have VGPRs enough for the tiles."""
    target = kernel.target
    results = (value.type for op in kernel.ops for value in op.results)
    sizes = [prod(type.get_shape()) for type in results if isinstance(type, TensorType)]
    dot_sizes = [prod(op.d.type.get_shape()) for op in kernel.ops if isinstance(op, Dot)]
    if dot_sizes:
        most = max(max(dot_sizes) // _SMALLEST_MATRIX_TILE, target.simds)
    else:
        most = max(sizes, default=0) // target.lanes
    demand = RegisterPressure(kernel.module, target).demand() * kernel.warps
    for power in range(target.max_workgroup_warps.bit_length()):
        warps = 1 << power
        if warps < kernel.warps:
            if demand / warps < _HOPELESS_DEMAND * vgpr_budget(warps, target):
                yield warps
        elif warps <= most:
            yield warps


def _assumed_options(
    kernel: LdsKernel, original: Options, constants: Mapping[str, object]
) -> Iterator[tuple[str, str]]:
    """Yield each option whose value may be built into the kernel's TTIR, with the reason."""
    if any(isinstance(op, tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp) for op in kernel.ops):
        yield "num_warps", "the kernel has inline assembly, which may assume its warps"
    if body := KernelSource(kernel.module, ()).kernel:
        nodes = body_nodes(body.function)
        names = [last_name(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
    else:  # without the source, any constexpr may be in use
        names = list(constants)
    for name in filter(None, names):
        option = name.lower()
        if option not in Options._fields:
            continue
        # A launch passes one value to both the option and a parameter of exactly its name.
        value = getattr(original, option)
        if name == option or constants.get(name, value) == value:
            yield option, f"the kernel's source uses {name}"
