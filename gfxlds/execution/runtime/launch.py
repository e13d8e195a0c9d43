"""Runs the programs of a grid, and detects deadlocks."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import islice

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import tt
from gfxlds.dialects.common import error_at, num_ctas, num_warps, position_of, target_of
from gfxlds.execution.runtime import blas
from gfxlds.execution.runtime.arguments import (
    Arguments,
    InlineAsm,
    bind,
    checked_functions,
    checked_grid,
    program_numbers,
)
from gfxlds.execution.runtime.control import run_region
from gfxlds.execution.runtime.effects import range_checks
from gfxlds.execution.runtime.poison import MaskedCopies, PoisonTracker
from gfxlds.execution.runtime.preparation import KernelContext, prepare
from gfxlds.execution.runtime.races import RaceDetector
from gfxlds.execution.runtime.rounding import FloatMode
from gfxlds.execution.runtime.totals import Meter, Totals
from gfxlds.execution.runtime.warp_group import (
    LaunchState,
    Pause,
    ProgramInstance,
    Running,
    WarpGroup,
    keys_of,
    merged,
)
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.machine import Machine
from gfxlds.passes.lowering import lower_kernel
from gfxlds.support.collector import collector_paused
from gfxlds.support.diagnostics import KernelFault
from gfxlds.support.progress import progress_bar
from gfxlds.support.structs import replace

STEP_LIMIT = 1_000_000
"""The default limit on the ops that one program may execute.

It allows some thousands of iterations of a GEMM's main loop.
"""
MAX_RESIDENT = 1024
"""The most programs of a grid that may be started but unfinished at one time.

This bounds memory use, since each has its own simulated LDS.
"""
_BAR_DELAY_SECONDS = 2

Progress = Callable[[int, int], object]
"""A callback that gets the number of programs finished, and the total."""


class Executable:
    """A kernel that is lowered once, and can then be run on the CPU any number of times.

    Its barriers must already have been inserted.
    """

    @collector_paused()
    def __init__(self, analysed: LdsKernel, inline_asm: InlineAsm | None = None) -> None:
        self._kernel = kernel = _kernel_of(analysed.module)
        self._triton = analysed.triton
        self._races = races = RaceDetector(analysed)
        mode = FloatMode.of(analysed.target.floats, analysed.ops)
        has_dots = any(isinstance(op, tt.DotOp | tt.DotScaledOp) for op in analysed.ops)
        self._blas_limit = blas.one_thread if has_dots else nullcontext
        self._masked_copies = MaskedCopies(analysed)
        lowered = lower_kernel(analysed)
        self._masked_copies.note_lowering(lowered)
        races.note_lowering(lowered)
        functions = checked_functions(kernel, {} if inline_asm is None else inline_asm)
        context = KernelContext(races, functions, mode, range_checks(lowered.ops_of.values()))
        with np.errstate(all="ignore"):
            self._code = prepare(kernel, lowered, context)

    def launch(
        self,
        grid: int | Sequence[int],
        args: Arguments,
        step_limit: int = STEP_LIMIT,
        progress: bool | Progress | None = None,
        memory: GlobalMemory | None = None,
        program_id: int | Sequence[int] | None = None,
    ) -> Totals:
        """Run the kernel on a grid, and return its counts of instructions, cycles and bytes.

        The arrays in `args` are updated only if no program faults. If `program_id` is given, only
        that program of the grid runs.
        """
        kernel, memory = self._kernel, memory or GlobalMemory()
        if not isinstance(step_limit, int | float) or not step_limit > 0:  # pyright: ignore
            raise error_at(kernel, "step_limit must be a positive number", code="bad-argument")
        meter = Meter(memory, num_ctas(kernel), target_of(kernel))
        sizes = checked_grid(kernel, grid)
        numbers = program_numbers(kernel, sizes, program_id)
        run = LaunchState(
            self._code,
            sizes,
            numbers.stop - numbers.start,
            memory,
            meter,
            self._races,
            self._masked_copies,
            step_limit,
        )
        with np.errstate(all="ignore"):
            parameters, values = kernel.body.blocks[0].args, bind(kernel, args, memory)
            self._races.global_races.watch(memory, dict(zip(parameters, values)))
            run.invariants.update(zip(keys_of(parameters), values))
            for step in self._code.invariant:
                operands = map(run.invariants.__getitem__, step.operands)
                run.invariants[step.results[0]] = step.function(*operands)
            with _reporting(kernel.sym_name.data, progress) as report, self._blas_limit():
                _Scheduler(run, kernel).run_all(numbers, report)
        memory.commit()
        return replace(meter.totals(len(numbers)), triton=self._triton)


@contextmanager
def _reporting(title: str, progress: bool | Progress | None) -> Generator[Progress]:
    """Yield a progress callback. By default, a long run on a terminal shows a bar."""
    if progress is not None or not (sys.stderr and sys.stderr.isatty()):
        with progress_bar(title, bool(progress) and not callable(progress)) as bar:
            yield progress if callable(progress) else bar
        return
    due = time.monotonic() + _BAR_DELAY_SECONDS
    bars: list[Progress] = []

    def report(finished: int, total: int) -> None:
        if not bars and time.monotonic() >= due:
            bars.append(stack.enter_context(progress_bar(title, True, transient=True)))
        for bar in bars:
            bar(finished, total)

    with ExitStack() as stack:
        yield report


def _kernel_of(module: ModuleOp) -> tt.FuncOp:
    functions = [op for op in module.ops if isinstance(op, tt.FuncOp) and op.body.first_block]
    kernels = [function for function in functions if function.is_public]
    if len(kernels) != 1:
        message = f"a run needs exactly one public function, and this module has {len(kernels)}"
        raise error_at(kernels[1] if kernels else module, message, code="cannot-run")
    return kernels[0]


class _Scheduler:
    """Runs the programs of a grid one after another, with the x index varying fastest.

    It interleaves several only while a program polls global memory, and so may be waiting for
    another.
    """

    def __init__(self, run: LaunchState, kernel: tt.FuncOp) -> None:
        self.run = run
        self.kernel = kernel
        self.warps = num_warps(kernel)
        self.idle_machines: list[Machine] = []

    def run_all(self, numbers: range, report: Progress) -> None:
        total, finished = len(numbers), 0
        unstarted = self.programs(numbers)
        resident: dict[ProgramInstance, Running[None]] = {}
        while finished < total:
            resident = resident or dict(islice(unstarted, 1))
            changes = self.run.changes
            paused = {p: pause for p, steps in resident.items() if (pause := next(steps, None))}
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
                self.check_trace(next(iter(paused)), has_hung=not overall.polling)
                raise _deadlock(paused, total - finished)

    def programs(self, numbers: range) -> Iterator[tuple[ProgramInstance, Running[None]]]:
        width, height, _ = self.run.grid
        for number in numbers:
            rows, x = divmod(number, width)
            machine = self.machine()
            poison = PoisonTracker(machine, self.run.masked_copies.address_masks)
            program = ProgramInstance((x, rows % height, rows // height), machine, poison)
            yield program, self.start(program)

    def machine(self) -> Machine:
        if self.idle_machines:
            return self.idle_machines.pop()
        machine = Machine(
            target_of(self.kernel), num_ctas(self.kernel), self.run.memory, self.run.meter.observe
        )
        machine.keeping_copies = self.run.masked_copies.keeping
        return machine

    def start(self, program: ProgramInstance) -> Running[None]:
        group = WarpGroup(self.run, program, program.machine.warps(self.warps))
        try:
            yield from run_region(group, self.kernel.body)
        except KernelFault:
            self.check_trace(program)  # a race may be the cause
            raise
        group.end()
        self.check_trace(program)
        program.machine.reset()
        self.idle_machines.append(program.machine)

    def check_trace(self, program: ProgramInstance, has_hung: bool = False) -> None:
        """Fault if the program's trace so far has a race or another synchronisation error."""
        for writer in program.writers:
            writer.flush()
            writer.warp_trace.is_cut &= not has_hung
        if failure := self.run.races.first_fault(
            program.writers[0].warp_trace, program.global_uses
        ):
            op, error = failure
            raise program.fault(
                op, Fault(error.code, error.message, error.fix), error.notes
            ) from None


def _deadlock(paused: dict[ProgramInstance, Pause], unfinished: int) -> KernelFault:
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
