"""Triton in the captured program: its compiler is watched, and its launches come here."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, wraps
from importlib import import_module
from pathlib import Path
from threading import RLock
from types import TracebackType
from typing import Any

from gfxlds import api
from gfxlds.analysis.registers import Registers
from gfxlds.api.interop.capture import timing
from gfxlds.api.interop.capture.callers import is_awaited, launch_site
from gfxlds.api.interop.capture.isolation import apart
from gfxlds.api.interop.capture.journal import Failure, Kernel, Ran, Settings, settings
from gfxlds.api.interop.driver import AbsentChip
from gfxlds.api.interop.refusals import position_of_function, refusal
from gfxlds.support.diagnostics import Diagnostic, GfxldsError
from gfxlds.target import TARGETS

_ALWAYS_SHOWN = ("num_warps", "num_stages", "num_ctas")


def set_up(triton: Any) -> None:
    knobs, session = triton.knobs, Session(settings())
    knobs.cache.dir = session.settings.cache
    knobs.cache.manager_class = knobs.runtime.override_arch = None
    knobs.runtime.interpret = knobs.compilation.store_binary_only = False
    triton.runtime.driver.set_active(session)
    triton.runtime.driver._default = session  # what `reset_active` goes back to

    compiler: Any = import_module("triton.compiler.compiler")
    watched = wraps(compiler.compile)(partial(session.compile, compiler.compile))
    triton.compile = triton.compiler.compile = compiler.compile = watched
    function = triton.runtime.JITFunction
    function.run = _surviving(function.run, session, triton.OutOfResources)
    kernel = compiler.CompiledKernel
    kernel.launch_metadata = _noting(kernel.launch_metadata, session)
    timing.set_up(triton, session.settings)
    sys.excepthook = partial(_end_quietly, sys.excepthook)


class Session(AbsentChip):
    """The whole driver."""

    def __init__(self, given: Settings) -> None:
        super().__init__(TARGETS[given.target])
        self.settings = given
        self._compiled: dict[str, Any] = {}
        self._executables: dict[str, Any] = {}
        self._failed: dict[str, BaseException] = {}
        self._refusals: dict[BaseException, Diagnostic] = {}
        self.last_asked: Any = None
        """The kernel that a launch last asked for, whether or not it could be loaded."""
        self._lock = RLock()

    def compile(
        self,
        real: Callable[..., Any],
        src: Any,
        target: Any = None,
        options: Any = None,
        **rest: Any,
    ) -> Any:
        compiler, knobs = import_module("triton.compiler.compiler"), import_module("triton.knobs")
        target = target or self.get_current_target()
        if getattr(target, "arch", None) not in TARGETS:
            return real(src, target, options, **rest)
        is_hooked = knobs.runtime.add_stages_inspection_hook or knobs.compilation.listener

        def work(with_hooks: bool = False) -> tuple[Any, str]:
            if not with_hooks:
                knobs.runtime.add_stages_inspection_hook = knobs.compilation.listener = None
            compiled = real(src, target, options, **rest)
            return compiled.metadata_group, compiled.hash

        with self._lock:
            # Triton computes these once in a process, and they must outlive the child.
            import_module("triton.runtime.cache").triton_key()
            import_module("triton.compiler.code_generator")
            backend = compiler.make_backend(target)
            backend.hash()
            asked = f"{src if isinstance(src, str) else src.hash()} {target} {options}"
            if asked in self._failed:
                raise self._failed[asked]
            outcome = apart(work)
            if outcome.error and is_hooked:  # a hook may mend the kernel
                outcome = apart(partial(work, with_hooks=True))
            if outcome.error:
                vars(outcome.error)["printed"] = outcome.printed
                self._refused(src, outcome.error)
                if not isinstance(src, str):  # a file may change
                    self._failed[asked] = outcome.error
                raise outcome.error
            if is_hooked or isinstance(src, str):  # a hook's effects belong in this process
                compiled = real(src, target, options, **rest)
            else:
                sys.stderr.write(outcome.printed)
                compiled = compiler.CompiledKernel(src, *outcome.result)
            if compiled.hash not in self._compiled and "ttgir" in compiled.asm:
                self.settings.record(_described(compiled, backend.parse_options({})))
            self._compiled[compiled.hash] = compiled
            return compiled

    def has_refused(self, error: BaseException) -> bool:
        return error in self._refusals

    def hold_against_run(self, error: BaseException) -> None:
        self.settings.record(Failure(self._refusals[error], is_fatal=True))

    def _refused(self, src: Any, error: BaseException) -> None:
        name = Path(src).name if isinstance(src, str) else src.name
        found = refusal(name, position_of_function(getattr(src, "fn", None)), error)
        error.add_note(str(found))
        self._refusals[error] = _with_site(found)
        self.settings.record(Failure(self._refusals[error]))

    def load_binary(self, name: str, binary: bytes, *_: object) -> tuple[int, int, int, int, int]:
        """The module, the function, its VGPRs and spills, and the most threads."""
        texts = (each.asm["amdgcn"] for each in self._compiled.values() if each.kernel == binary)
        found = Registers.in_assembly(next(texts, ""))
        vgprs, spills = (found.vgprs, found.spills or 0) if found else (0, 0)
        return 1, 1, vgprs, spills, self.target.max_workgroup_warps * self.target.lanes

    def unload_module(self, module: object) -> None:
        pass

    def get_benchmarker(self) -> Callable[..., Any]:
        return timing.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        return import_module("torch").empty(0, device="cuda")

    def clear_cache(self, cache: object) -> None:
        pass

    def launcher_cls(self, src: Any, metadata: Any) -> Callable[..., None]:
        def launch(*given: Any) -> None:
            grid, (about, enter, leave), args = given[:3], given[6:9], given[9:]
            if enter is not None:
                enter(about)
            if self.settings.run and timing.results_matter():
                self._run(self._compiled[metadata.hash], src, grid, args)
            if leave is not None:
                leave(about)

        return launch

    @cached_property
    def _assembly(self) -> Any:
        file = self.settings.inline_asm
        return runpy.run_path(file).get("INLINE_ASM") if file else None

    def _run(self, compiled: Any, src: Any, grid: tuple[Any, ...], args: tuple[Any, ...]) -> None:
        from gfxlds.api.interop.launches import launched_arguments, memory_at
        from gfxlds.execution.runtime import STEP_LIMIT
        from gfxlds.execution.simulator.global_memory import GlobalMemory

        key = compiled.hash
        try:
            with self._lock:
                if is_first := key not in self._executables:
                    self._executables[key] = api.executable(compiled, inline_asm=self._assembly)
                values = launched_arguments(src, compiled.metadata, args)
                limit = self.settings.step_limit or STEP_LIMIT
                sizes = tuple(size.__index__() for size in grid)
                memory = GlobalMemory(memory_at, self.settings.allows_overreads)
                self._executables[key].launch(sizes, values, limit, memory=memory)
        except GfxldsError as error:
            found = _with_site(error.diagnostic)
            self.settings.record(Failure(found, key, is_fatal=True))
            raise type(error)(found) from None
        if is_first:
            self.settings.record(Ran(key))


def _noting(launch_metadata: Callable[..., Any], session: Session) -> Callable[..., Any]:
    """Every launch begins with this call, before Triton checks that the kernel fits."""

    @wraps(launch_metadata)
    def noting(compiled: Any, *args: Any) -> Any:
        session.last_asked = compiled
        return launch_metadata(compiled, *args)

    return noting


def _surviving(run: Callable[..., Any], session: Session, overflow: Any) -> Callable[..., Any]:
    """With nothing executed, a launch that fails need not end the program and lose later ones."""

    @wraps(run)
    def surviving(*args: Any, **keywords: Any) -> Any:
        try:
            return run(*args, **keywords)
        except Exception as error:
            is_known = session.has_refused(error) or isinstance(error, overflow)
            if not is_known or session.settings.run or timing.is_trial() or is_awaited(error):
                raise
            return None

    return surviving


def _end_quietly(
    hook: Callable[..., Any], kind: type, error: BaseException, trace: TracebackType | None
) -> None:
    """`gfxlds capture` prints a fault itself, once the TTGIR that it names has a file."""
    recorded = (each.diagnostic for each in settings().events() if isinstance(each, Failure))
    if not (isinstance(error, GfxldsError) and error.diagnostic in recorded):
        hook(kind, error, trace)


def _with_site(found: Diagnostic) -> Diagnostic:
    site = launch_site()
    return replace(found, notes=(*found.notes, f"launched from {site}")) if site else found


def _described(compiled: Any, defaults: Any) -> Kernel:
    function, given = getattr(compiled.src, "fn", None), compiled.metadata._asdict()
    constants = {
        function.arg_names[first] + "".join(f"[{index}]" for index in rest): _plain(value)
        for (first, *rest), value in getattr(compiled.src, "constants", {}).items()
        if function
    }
    options = {
        name: given[name]
        for name, default in vars(defaults).items()
        if isinstance(default, int | str) and name in given
        if name in _ALWAYS_SHOWN or given[name] != default
    }
    place = position_of_function(function)
    return Kernel(
        compiled.hash,
        compiled.name,
        compiled.metadata.target.arch,
        f"{place.file}:{place.line}",
        constants,
        options,
        compiled.asm["ttgir"],
        compiled.asm["amdgcn"],
    )


def _plain(value: Any) -> object:
    value = value.value if type(value).__name__ == "constexpr" else value
    is_plain = value is None or type(value) in (bool, int, str)
    return value if is_plain or (type(value) is float and value - value == 0) else str(value)
