"""Triton's driver in the captured program, which executes each launch on the CPU."""

from __future__ import annotations

import runpy
import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cached_property, partial, wraps
from importlib import import_module
from threading import Timer
from types import TracebackType
from typing import Any

from gfxlds import api
from gfxlds.analysis.performance.registers import Registers
from gfxlds.capture import autotuning
from gfxlds.capture.callers import is_awaited, with_launch_site
from gfxlds.capture.compiling import Compiler
from gfxlds.capture.journal import Failure, Raised, Ran, Settings, settings
from gfxlds.capture.launches import Recorder
from gfxlds.interop.driver import AbsentChip
from gfxlds.interop.refusals import position_of_function
from gfxlds.support.diagnostics import Diagnostic, GfxldsError, InputError
from gfxlds.support.launches import Launch
from gfxlds.target import target_named

_PATIENCE_SECONDS = 5
"""The total time that kernels may execute before gfxlds suggests `--no-run`."""


def set_up(triton: Any) -> None:
    """Make a freshly imported Triton compile and launch through gfxlds."""
    compiler: Any = import_module("triton.compiler.compiler")
    session = Session(settings(), Compiler(compiler.compile, settings()))
    _pin_cache(triton.knobs.cache, session.settings.cache)
    triton.knobs.runtime.override_arch = None
    triton.knobs.runtime.interpret = triton.knobs.compilation.store_binary_only = False
    triton.runtime.driver.set_active(session)
    triton.runtime.driver._default = session  # what `reset_active` goes back to

    watched = wraps(compiler.compile)(partial(session.compiler.compile))
    triton.compile = triton.compiler.compile = compiler.compile = watched
    function = triton.runtime.JITFunction
    function.run = _surviving(function.run, session)
    kernel = compiler.CompiledKernel
    kernel.launch_metadata = _noting(kernel.launch_metadata, session)
    kernel.__getitem__ = _noting_grid(kernel.__getitem__, session)
    autotuning.set_up(triton, session.settings)
    sys.excepthook = partial(_end_quietly, sys.excepthook, session)


class Session(AbsentChip):
    """A driver for Triton that launches kernels in gfxlds's simulator."""

    def __init__(self, given: Settings, compiler: Compiler) -> None:
        super().__init__(target_named(given.target))
        self.settings, self.compiler = given, compiler
        self.last_asked: Any = None
        """The compiled kernel of the latest launch, even if Triton then failed to load it."""
        self.last_launch: Launch | None = None
        self._recorder = Recorder(given.folder)
        self._executables: dict[str, Any] = {}
        self._seconds_running = 0.0

    def explain(self, error: BaseException) -> Diagnostic | None:
        """Return the diagnostic for a kernel that Triton refused to compile or to load."""
        if isinstance(error, import_module("triton").OutOfResources) and self.last_asked:
            kernel = self.last_asked
            message = f"Triton cannot launch {kernel.name}: {error}"
            position = position_of_function(getattr(kernel.src, "fn", None))
            return with_launch_site(Diagnostic("error", "out-of-resources", message, position))
        return self.compiler.refusals.get(error)

    def record_launch(self, compiled: Any, grid: Any, args: tuple[Any, ...]) -> None:
        self.compiler.end_any_rehearsal()
        if compiled is not None and self.settings.drafts is not None:
            is_counted = not autotuning.is_trial()
            self.last_launch = self._recorder.record(compiled, grid, args, is_counted)

    def load_binary(self, name: str, binary: bytes, *_: object) -> tuple[int, int, int, int, int]:
        """Pretend to load a kernel's binary, and return what Triton expects from a driver.

        That is dummy module and function handles, the VGPR count, the spill count, and the most
        threads that a workgroup may have.
        """
        kernels = self.compiler.kernels.values()
        assembly = next((kernel.asm["amdgcn"] for kernel in kernels if kernel.kernel == binary), "")
        found = Registers.in_assembly(assembly, self.target)
        vgprs, spills = (found.vgprs, found.spills or 0) if found else (0, 0)
        return 1, 1, vgprs, spills, self.target.max_workgroup_warps * self.target.lanes

    def unload_module(self, module: object) -> None:
        pass

    def get_benchmarker(self) -> Callable[..., Any]:
        return autotuning.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        return import_module("torch").empty(0, device="cuda")

    def clear_cache(self, cache: object) -> None:
        pass

    def launcher_cls(self, src: Any, metadata: Any) -> Callable[..., None]:
        def launch(*given: Any) -> None:
            grid, (about, enter, leave), args = given[:3], given[6:9], given[9:]
            self.record_launch(self.compiler.kernels.get(metadata.hash), grid, args)
            if enter is not None:
                enter(about)
            if self.settings.run and autotuning.results_matter():
                self._run(self.compiler.kernels[metadata.hash], src, grid, args)
            if leave is not None:
                leave(about)

        return launch

    @cached_property
    def _assembly(self) -> Any:
        file = self.settings.inline_asm
        return runpy.run_path(file).get("INLINE_ASM") if file else None

    def _run(self, compiled: Any, src: Any, grid: tuple[Any, ...], args: tuple[Any, ...]) -> None:
        from gfxlds.execution.runtime import STEP_LIMIT
        from gfxlds.execution.simulator.global_memory import GlobalMemory
        from gfxlds.interop.launches import launched_arguments, memory_at

        key = compiled.hash
        try:
            with self.compiler.lock, self._watching_the_clock():
                if is_first := key not in self._executables:
                    self._executables[key] = api.executable(compiled, inline_asm=self._assembly)
                values = launched_arguments(src, compiled.metadata, args)
                limit = self.settings.step_limit or STEP_LIMIT
                sizes = tuple(size.__index__() for size in grid)
                memory = GlobalMemory(memory_at, self.settings.allows_overreads)
                self._executables[key].launch(sizes, values, limit, memory=memory)
        except GfxldsError as error:
            found = with_launch_site(error.diagnostic)
            is_unsupported = isinstance(error, InputError) or found.code == "step-limit"
            self.settings.record(Failure(found, key, is_fatal=True, is_unsupported=is_unsupported))
            raise type(error)(found) from None
        if is_first:
            self.settings.record(Ran(key))

    @contextmanager
    def _watching_the_clock(self) -> Generator[None]:
        """Time a launch, and flag it if all launches so far exceed `_PATIENCE_SECONDS`.

        The flag is a marker file. When the parent process sees that file, it suggests `--no-run` to
        the user.
        """
        if self._seconds_running > _PATIENCE_SECONDS:
            yield
            return
        timer = Timer(_PATIENCE_SECONDS - self._seconds_running, self.settings.slow_marker.touch)
        start = time.monotonic()
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            self._seconds_running += time.monotonic() - start
            if self._seconds_running > _PATIENCE_SECONDS:
                self.settings.slow_marker.touch()


def _pin_cache(cache_knobs: Any, folder: str) -> None:
    """Force Triton to use the cache in `folder`, whatever the program sets afterwards.

    Otherwise a later run on a real GPU would reuse what the capture left in the user's cache, such
    as an autotuner's choice.
    """
    cache_knobs.dir = folder  # this sets the environment variable too

    def fixed(value: object) -> property:
        return property(lambda knobs: value, lambda knobs, other: None, lambda knobs: None)

    type(cache_knobs).dir = fixed(folder)
    type(cache_knobs).manager_class = fixed(None)


def _noting(launch_metadata: Callable[..., Any], session: Session) -> Callable[..., Any]:
    """Wrap `launch_metadata` to record the kernel being launched in `session.last_asked`.

    Triton calls it before checking that the kernel fits. The launch of a kernel that does not fit
    is recorded here, since it never reaches the launcher.
    """
    out_of_resources = import_module("triton").OutOfResources

    @wraps(launch_metadata)
    def noting(compiled: Any, grid: Any, stream: Any, *args: Any) -> Any:
        session.last_asked = compiled
        try:
            compiled._init_handles()
        except out_of_resources:
            session.record_launch(compiled, grid, args)
            raise
        return launch_metadata(compiled, grid, stream, *args)

    return noting


def _noting_grid(get_runner: Callable[..., Any], session: Session) -> Callable[..., Any]:
    """Wrap `compiled[grid]` to record the grid of a kernel that does not fit.

    Triton refuses it before Python evaluates the launch's arguments, so they stay unknown.
    """
    out_of_resources = import_module("triton").OutOfResources

    @wraps(get_runner)
    def noting(compiled: Any, grid: Any) -> Any:
        try:
            return get_runner(compiled, grid)
        except out_of_resources:
            session.record_launch(compiled, grid, ())
            raise

    return noting


def _surviving(run: Callable[..., Any], session: Session) -> Callable[..., Any]:
    """Wrap `JITFunction.run` so that, under `--no-run`, a rejected kernel is skipped.

    The failure is recorded and the program goes on, so its later kernels are still captured. If the
    program or the autotuner would catch the error, it is raised as usual.
    """

    @wraps(run)
    def surviving(*args: Any, **keywords: Any) -> Any:
        try:
            return run(*args, **keywords)
        except Exception as error:
            found = session.explain(error)
            if not found or autotuning.is_trial():
                raise
            vars(error)["gfxlds_diagnostic"] = found  # later, the launch's frames are gone
            if session.settings.run or is_awaited(error):
                raise
            session.settings.record(Failure(found, is_fatal=True))
            return None

    return surviving


def _end_quietly(
    hook: Callable[..., Any],
    session: Session,
    kind: type,
    error: BaseException,
    trace: TracebackType | None,
) -> None:
    """Print no traceback for Ctrl-C, or for an error that `gfxlds capture` will diagnose."""
    journal = session.settings
    journal.record(Raised(isinstance(error, AssertionError)))
    if found := vars(error).get("gfxlds_diagnostic") or session.compiler.refusals.get(error):
        journal.record(Failure(found, is_fatal=True))
        return
    if isinstance(error, KeyboardInterrupt) and hook is sys.__excepthook__:
        return
    recorded = (event.diagnostic for event in journal.events() if isinstance(event, Failure))
    if not (isinstance(error, GfxldsError) and error.diagnostic in recorded):
        hook(kind, error, trace)
