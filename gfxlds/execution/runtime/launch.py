"""Runs the programs of a grid, and finds those that wait for ever."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import tt
from gfxlds.dialects.common import error_at, num_ctas, num_warps, position_of, target_of
from gfxlds.execution.runtime.arguments import Arguments, bind, checked_grid
from gfxlds.execution.runtime.control import run_region
from gfxlds.execution.runtime.poison import PoisonTracker
from gfxlds.execution.runtime.preparation import prepare
from gfxlds.execution.runtime.races import RaceDetector
from gfxlds.execution.runtime.totals import Meter, Totals
from gfxlds.execution.runtime.warp_group import Pause, Program, Run, Running, WarpGroup, merged
from gfxlds.execution.simulator.descriptor import Descriptor
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.machine import Machine
from gfxlds.passes.lowering import lower_kernel
from gfxlds.support.diagnostics import KernelFault
from gfxlds.support.progress import progress_bar

STEP_LIMIT = 1_000_000
"""Ops per program: some thousands of turns of a GEMM's main loop."""
MAX_RESIDENT = 1024
"""The programs that may wait for one another at a time. Each holds an LDS."""

Progress = Callable[[int, int], object]
"""Told how many programs have finished, and of how many."""


def run_kernel(
    analysed: LdsKernel,
    grid: int | Sequence[int],
    args: Arguments,
    *,
    step_limit: int = STEP_LIMIT,
    progress: bool | Progress | None = None,
) -> Totals:
    """Lower a kernel that has its barriers, and run it. Arrays are written only if all is well."""
    kernel, races = _kernel_of(analysed.module), RaceDetector(analysed)
    copied = [
        at for at, each in enumerate(kernel.body.blocks[0].args) if each in races.copied_arrays
    ]
    races.note(lower_kernel(analysed))
    if not isinstance(step_limit, int | float) or not step_limit > 0:  # pyright: ignore
        raise error_at(kernel, "step_limit must be a positive number", code="bad-argument")
    with np.errstate(all="ignore"):
        code, memory = prepare(kernel, races), GlobalMemory()
        meter = Meter(memory, num_ctas(kernel), target_of(kernel))
        run = Run(code, checked_grid(kernel, grid), memory, meter, races, step_limit)
        values = bind(kernel, args, memory)
        for array in map(values.__getitem__, copied):
            memory.watch(array.base if isinstance(array, Descriptor) else int(array))
        with progress_bar(kernel.sym_name.data, bool(progress) and not callable(progress)) as bar:
            _Launch(run, kernel, values).run_all(progress if callable(progress) else bar)
    memory.commit()
    return meter.totals(prod(run.grid))


def _kernel_of(module: ModuleOp) -> tt.FuncOp:
    functions = [op for op in module.ops if isinstance(op, tt.FuncOp) and op.body.first_block]
    kernels = [function for function in functions if function.is_public]
    if len(kernels) != 1:
        message = f"a run needs exactly one public function, and this module has {len(kernels)}"
        raise error_at(kernels[1] if kernels else module, message, code="cannot-run")
    return kernels[0]


class _Launch:
    """Programs run one by one, x first. More start only while one polls global memory."""

    def __init__(self, run: Run, kernel: tt.FuncOp, values: list[Any]) -> None:
        self.run = run
        self.kernel = kernel
        self.values = values
        self.idle_machines: list[Machine] = []

    def run_all(self, report: Progress) -> None:
        total, finished = prod(self.run.grid), 0
        unstarted = self.programs()
        resident: dict[Program, Running[None]] = {}
        while finished < total:
            resident = resident or dict(islice(unstarted, 1))
            changes = self.run.changes
            paused = {p: pause for p, each in resident.items() if (pause := next(each, None))}
            if len(paused) < len(resident):
                finished += len(resident) - len(paused)
                resident = {program: resident[program] for program in paused}
                report(finished, total)
                continue
            overall = merged(list(paused.values()))
            if overall.polling:
                room = min(len(resident), MAX_RESIDENT - len(resident))
                resident.update(islice(unstarted, room))
            if overall.stuck and len(resident) == len(paused) and self.run.changes == changes:
                self.judge(next(iter(paused)), has_hung=not overall.polling)
                raise _deadlock(paused, total - finished)

    def programs(self) -> Iterator[tuple[Program, Running[None]]]:
        width, height, _ = self.run.grid
        for number in range(prod(self.run.grid)):
            rows, x = divmod(number, width)
            machine = self.machine()
            program = Program((x, rows % height, rows // height), machine, PoisonTracker(machine))
            yield program, self.start(program)

    def machine(self) -> Machine:
        if self.idle_machines:
            return self.idle_machines.pop()
        return Machine(
            target_of(self.kernel), num_ctas(self.kernel), self.run.memory, self.run.meter.observe
        )

    def start(self, program: Program) -> Running[None]:
        group = WarpGroup(self.run, program, program.machine.warps(num_warps(self.kernel)))
        try:
            yield from run_region(group, self.kernel.body, self.values)
        except KernelFault:
            self.judge(program)  # a race may be the cause
            raise
        group.end()
        self.judge(program)
        program.machine.reset()
        self.idle_machines.append(program.machine)

    def judge(self, program: Program, has_hung: bool = False) -> None:
        """Fault on what its trace so far shows."""
        for writer in program.writers:
            writer.flush()
            writer.strand.is_cut &= not has_hung
        if found := self.run.races.judge(program.writers[0].strand, program.global_uses):
            op, said = found
            raise program.fault(op, Fault(said.code, said.message, said.fix), said.notes) from None


def _deadlock(paused: dict[Program, Pause], unfinished: int) -> KernelFault:
    (program, pause), *others = paused.items()
    first, *siblings = pause.ops
    notes = [f"other warps wait on line {position_of(op).line}" for op in siblings]
    if others:
        notes.append(f"{len(others)} other programs wait too")
    if not pause.polling:
        message = "this barrier can never complete: every warp that could arrive waits or has ended"
        fix = "check the barrier's count, and the phase that is waited for"
        return program.fault(first, Fault("deadlock", message, fix), notes)
    if unfinished > len(paused):
        notes.append(f"no more than {MAX_RESIDENT} programs run at once")
    message = "this wait can never end: nothing is left to change what it depends on"
    return program.fault(first, Fault("deadlock", message), notes)
