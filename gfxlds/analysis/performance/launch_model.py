"""The estimate of a whole launch, from each loop's work and how often it runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf
from typing import Any, NamedTuple

from xdsl.ir import Block, Operation, Region

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.warp_roles import partition_around
from gfxlds.analysis.performance.occupancy import occupancy
from gfxlds.analysis.performance.timing import FITTED, Constants, Crowd, Limit, Time, time_of
from gfxlds.analysis.performance.work import KernelWork, Transfer, Work, block_of
from gfxlds.dialects.common import num_ctas, position_of
from gfxlds.support.launches import Launch
from gfxlds.support.plain import plain

_UNLUCKY_INDICES = 8
"""About how much slower than random indices those are that all fall in one bank."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The estimated cycles of a whole launch, and what limits it. Nothing in it is measured."""

    cycles: float
    """A whole number, or infinity if the kernel does not fit in LDS."""
    limited_by: Limit
    cycles_with_ideal_lds: float
    """What `cycles` would be if every access to LDS ran at the full rate."""
    unit_cycles: Mapping[Limit, int]
    """How long each unit of the busiest WGP or CU works. They overlap, so their sum is no time."""
    grid: tuple[int, int, int] | None
    """The launch's grid, or None if one that fills the chip is assumed."""
    args: Mapping[str, int | float]
    busy_units: int
    """The WGPs or CUs that get a workgroup."""
    resident_workgroups: int
    """The workgroups that run at once on the busiest of them."""
    guessed_loop_lines: tuple[int, ...]
    """The loops whose trip counts depend on a value that the launch does not give."""
    guessed_branch_lines: tuple[int, ...]
    unpriced_lines: tuple[int, ...]
    """The ops whose work is not known, or depends so much on the data that it may be the limit.

    If there are any, `limited_by` is "unknown".
    """

    @property
    def has_guessed_trips(self) -> bool:
        return bool(self.guessed_loop_lines)

    @property
    def conflict_share(self) -> float:
        """The share of the launch's cycles that ideal accesses to LDS would save."""
        return 1 - self.cycles_with_ideal_lds / self.cycles if 0 < self.cycles < inf else 0

    def to_dict(self) -> dict[str, Any]:
        """Return the estimate as JSON data."""
        return plain(self)


class Iteration(NamedTuple):
    """One iteration of a loop without the loops inside it, or the code outside all loops."""

    work: Work
    stalls: list[tuple[float, float]]
    """How often each stall on global memory occurs, and its `Stall.lead`."""


Edit = Callable[[Loop | None, Iteration], Iteration]
"""A function that changes each loop's iteration, to ask what that would gain."""


def with_ideal_lds(_: Loop | None, iteration: Iteration) -> Iteration:
    work = iteration.work
    ideal = min(work.ideal_cycles, work.lds_cycles)
    return iteration._replace(work=work._replace(lds_cycles=ideal))


class LaunchModel:
    """A kernel's work in one launch. With no launch, it assumes a grid that fills the chip."""

    def __init__(
        self,
        work: KernelWork,
        launch: Launch | None,
        is_streaming: bool = False,
        constants: Constants = FITTED,
    ) -> None:
        kernel = work.kernel
        self.work, self.launch, self.constants = work, launch, constants
        self._kernel, self.is_streaming = kernel, is_streaming
        is_analysed = launch == kernel.launch
        self.frequencies = kernel.frequencies if is_analysed else kernel.frequencies_in(launch)
        self.occupancy = self.occupancy_with(more_lds_bytes=0)
        filling = kernel.target.units * max(self.occupancy, 1)
        self._workgroups = launch.programs * num_ctas(kernel.module) if launch else filling
        self.iterations = self._iterations()

    def occupancy_with(self, more_lds_bytes: int) -> int:
        """Return how many workgroups would fit on a WGP or CU if each took more LDS."""
        kernel, registers = self._kernel, self.work.registers
        lds_bytes, waves = kernel.required_lds_bytes + more_lds_bytes, registers.waves_per_eu
        room = occupancy(lds_bytes, kernel.warps, kernel.target, registers.vgprs, waves)
        return room.workgroups_per_wgp

    def _iterations(self) -> dict[Loop | None, Iteration]:
        work = self.work
        parts: dict[Loop | None, list[tuple[float, Work]]] = {loop: [] for loop in work.loops}
        for block, part in (*work.blocks.items(), *self._traffic()):
            parts[work.loop_of(block)].append((self._share(block), part))
        for block, count in work.barriers.items():  # the count covers all of a function's calls
            parts[work.loop_of(block)].append((min(self._share(block), 1), Work(barriers=count)))
        iterations = {loop: Iteration(Work.total(terms), []) for loop, terms in parts.items()}
        for op, lead in work.stalls:
            iterations[self._kernel.loop_of(op)].stalls.append((self._share(block_of(op)), lead))
        return iterations

    def _share(self, block: Block) -> float:
        return self.frequencies.share(block, self.work.loop_of(block))

    def _traffic(self) -> Iterator[tuple[Block, Work]]:
        """Yield the bytes that each block really fetches, and how many of them come from HBM."""
        by_arrays = defaultdict[object, list[Transfer]](list)
        for transfer in self.work.transfers:
            by_arrays[transfer.arrays, transfer.is_load].append(transfer)
        for transfers in by_arrays.values():
            size_bytes = self._size_of(transfers[0])
            fetched = [self._unmasked_bytes(transfer, size_bytes) for transfer in transfers]
            runs = (self.frequencies.mean.get(transfer.block, 0) for transfer in transfers)
            moved_bytes = self._workgroups * sum(n * part for n, part in zip(runs, fetched))
            if self.is_streaming:
                missed = 1
            elif size_bytes is None:  # a dot's operands are taken to be shared among programs
                missed = 0 if transfers[0].is_load and self.work.has_dots else 1
            else:
                missed = size_bytes / moved_bytes if moved_bytes > size_bytes else 1
            for transfer, part in zip(transfers, fetched):
                yield transfer.block, Work(fetched_bytes=part, hbm_bytes=part * missed)

    def _size_of(self, transfer: Transfer) -> int | None:
        known = self.launch.array_bytes if self.launch else {}
        names = [name for name in transfer.arrays if name is not None and name in known]
        is_known = names and len(names) == len(transfer.arrays)
        return sum(known[name] for name in names) if is_known else None

    def _unmasked_bytes(self, transfer: Transfer, array_bytes: int | None) -> float:
        """Return a transfer's bytes. What one pass of its loop asks beyond the array is masked."""
        if array_bytes is None:
            return transfer.size_bytes
        trips = self.frequencies.trips(self.work.loop_of(transfer.block))
        return min(transfer.size_bytes, array_bytes / max(trips * self._share(transfer.block), 1))

    def time_of(self, iteration: Iteration, occupancy: int | None = None) -> Time:
        """Estimate an iteration, if there is room for `occupancy` workgroups or for the usual."""
        return time_of(*iteration, self._crowd(occupancy), self.constants)

    def _crowd(self, occupancy: int | None) -> Crowd:
        target = self._kernel.target
        resident = max(self.occupancy if occupancy is None else occupancy, 1)
        if self.launch:
            resident = min(resident, self._most_on_one_unit)
        return Crowd(target, self._kernel.warps, resident, min(self._workgroups, target.units))

    @property
    def _most_on_one_unit(self) -> int:
        return ceil(self._workgroups / self._kernel.target.units)

    @cached_property
    def times(self) -> dict[Loop | None, Time]:
        """The estimate of one iteration of each loop."""
        return {loop: self.time_of(iteration) for loop, iteration in self.iterations.items()}

    def limit_of(self, loop: Loop | None) -> Limit | None:
        """Return what limits a loop, or None if it does no work."""
        work, time = self.iterations[loop].work, self.times[loop]
        if work.unpriced_ops or _depends_on_indices(time, work.indexed_cycles):
            return "unknown"
        return time.busiest if time.cycles else None

    @cached_property
    def hot_loop(self) -> Loop | None:
        """The loop on tensors that takes the most cycles in all, or None if no such loop runs."""
        totals = {
            loop: self.times[loop].cycles * self.frequencies.iterations(loop)
            for loop, iteration in self.iterations.items()
            if loop and self.frequencies.iterations(loop) and iteration.work.is_on_tensors
        }
        return max(totals, key=totals.__getitem__, default=None)

    def cycles(self, edit: Edit | None = None, occupancy: int | None = None) -> float:
        """Return the cycles of the launch, or what they would be after a change."""
        iterations = self.iterations
        if edit:
            iterations = {loop: edit(loop, iteration) for loop, iteration in iterations.items()}
        shared = {loop: self.time_of(part, occupancy) for loop, part in iterations.items()}
        cycles = self._most_on_one_unit * self._program(shared, self.frequencies.mean).cycles
        if self.frequencies.longest == self.frequencies.mean:
            return cycles
        alone = {loop: self.time_of(part, 1) for loop, part in iterations.items()}
        return max(cycles, self._program(alone, self.frequencies.longest).cycles)

    @property
    def is_small(self) -> bool:
        """Whether the launch leaves more than three quarters of the chip idle."""
        return 4 * self._workgroups < self._kernel.target.units

    def cycles_on_full_chip(self) -> float:
        """Return the cycles that the launch's programs would add to a grid that fills the chip."""
        target = self._kernel.target
        crowd = Crowd(target, self._kernel.warps, max(self.occupancy, 1), target.units)
        times = {loop: time_of(*it, crowd, self.constants) for loop, it in self.iterations.items()}
        return self._program(times, self.frequencies.mean).cycles * self._workgroups / target.units

    def _program(self, times: Mapping[Loop | None, Time], runs: Mapping[Block, float]) -> Time:
        """Add up one program's loops. The partitions of a `warp_specialize` run side by side."""
        by_partition = defaultdict[Region | None, float](float)
        by_unit = defaultdict[Limit, float](float)
        for loop, time in times.items():
            count = runs.get(loop.body, 0) if loop else 1
            by_partition[partition_around(loop.head) if loop else None] += count * time.cycles
            for unit, cycles in time.by_unit.items():
                by_unit[unit] += count * cycles
        in_series = by_partition.pop(None) + max(by_partition.values(), default=0)
        busy = (cycles for unit, cycles in by_unit.items() if unit != "latency")
        return Time(max(in_series, *busy), by_unit)

    @property
    def total_work(self) -> Work:
        """The work of all the launch's workgroups."""
        return Work.total(
            (self._workgroups * self.frequencies.iterations(loop), iteration.work)
            for loop, iteration in self.iterations.items()
        )

    @cached_property
    def estimate(self) -> Estimate:
        frequencies, launch = self.frequencies, self.launch
        program = self._program(self.times, frequencies.mean)
        loop_heads = {loop.head for loop in self.iterations if loop}
        unpriced = [op for op in self.work.unpriced if frequencies.runs(op)]
        if _depends_on_indices(program, self.total_work.indexed_cycles / self._workgroups):
            unpriced += filter(frequencies.runs, self.work.indexed)
        crowd = self._crowd(None)
        return Estimate(
            cycles=round(self.cycles()) if self.occupancy else inf,
            limited_by="unknown" if unpriced else program.busiest if self.occupancy else "lds",
            cycles_with_ideal_lds=round(self.cycles(with_ideal_lds)) if self.occupancy else inf,
            unit_cycles={
                unit: round(cycles * self._most_on_one_unit)
                for unit, cycles in program.by_unit.items()
            },
            grid=launch.grid if launch else None,
            args=dict(launch.args) if launch else {},
            busy_units=crowd.busy_units,
            resident_workgroups=crowd.resident,
            guessed_loop_lines=_lines(frequencies.guessed & loop_heads),
            guessed_branch_lines=_lines(frequencies.guessed - loop_heads),
            unpriced_lines=_lines(unpriced),
        )


def _depends_on_indices(time: Time, indexed_cycles: float) -> bool:
    """Return whether LDS is not the limit with random indices, but would be with unlucky ones."""
    worst_cycles = time.by_unit["lds"] + (_UNLUCKY_INDICES - 1) * indexed_cycles
    return time.busiest != "lds" and worst_cycles > time.by_unit[time.busiest]


def _lines(ops: Iterable[Operation]) -> tuple[int, ...]:
    return tuple(sorted({position_of(op).line for op in ops}))
