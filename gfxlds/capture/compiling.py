"""Stands in for `triton.compile` in the captured program, and saves each kernel."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from threading import RLock
from typing import Any

from gfxlds.capture.callers import with_launch_site
from gfxlds.capture.journal import Failure, Saved, Settings
from gfxlds.capture.saving import describe, save
from gfxlds.interop.refusals import position_of_function, refusal
from gfxlds.interop.worker import Outcome, call_in_fork
from gfxlds.support.captures import DIGEST_FIELDS, digest
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import Target, find_target

Rehearsed = dict[str, Outcome]
"""The outcomes of compilations that succeeded in another process, by `_rehearsal_key`."""


class _RehearsalOver(BaseException):
    """Stops a rehearsal. It passes through the `except Exception` of Triton and of the program."""

    def __init__(self, compiled: Rehearsed) -> None:
        self.compiled = compiled


class Compiler:
    """Triton's compiler, run in a fork so that an abort loses only one kernel."""

    def __init__(self, real_compile: Callable[..., Any], settings: Settings) -> None:
        self._real_compile, self._settings = real_compile, settings
        self.kernels: dict[str, Any] = {}
        """The compiled kernels, by Triton's hash."""
        self.refusals: dict[BaseException, Diagnostic] = {}
        """The diagnostic for each exception that Triton raised on rejecting a kernel."""
        self.lock = RLock()
        """Held while compiling or executing, since a fork must not copy half-done work."""
        self.rehearsed: Rehearsed = {}
        """What workers have compiled ahead, until the program asks for it."""
        self._errors: dict[str, BaseException] = {}
        self._is_rehearsing = False

    def rehearse(self, launch: Callable[[], object]) -> Rehearsed:
        """Call `launch` until it has compiled a kernel, and return that compilation if it worked.

        This is for a worker process. Nothing is saved or recorded, since the program's own process
        makes the same call afterwards, and meets any error then.
        """
        self._is_rehearsing = True
        try:
            with suppress(Exception, SystemExit):
                launch()
        except _RehearsalOver as ending:
            return ending.compiled
        return {}

    def end_any_rehearsal(self) -> None:
        if self._is_rehearsing:
            raise _RehearsalOver({})

    def compile(self, src: Any, target: Any = None, options: Any = None, **rest: Any) -> Any:
        target = target or import_module("triton").runtime.driver.active.get_current_target()
        compile_kernel = partial(self._real_compile, src, target, options, **rest)
        if not (chip := find_target(getattr(target, "arch", None))):
            return compile_kernel()
        with self.lock:
            request = f"{src if isinstance(src, str) else src.hash()} {target} {options}"
            if request in self._errors:
                raise self._errors[request]
            backend = _prepared_backend(target)
            outcome, early_stages = self._compile_in_fork(request, compile_kernel, backend)
            if isinstance(outcome.error, OSError | MemoryError):  # not the kernel's fault
                raise outcome.error
            if outcome.error:
                self._record_refusal(src, chip, outcome.error, outcome.stderr)
                if not isinstance(src, str):  # a file may change
                    self._errors[request] = outcome.error
                if ".ttgir" in early_stages:  # `report` may explain why its lowering failed
                    self._save(digest(request.encode()), src, backend, options, early_stages)
                raise outcome.error

            if _has_hooks() or isinstance(src, str):  # a hook's effects belong in this process
                compiled = compile_kernel()
            else:
                sys.stderr.write(outcome.stderr)
                compiled = import_module("triton.compiler").CompiledKernel(src, *outcome.result)
            if compiled.hash not in self.kernels and "ttgir" in compiled.asm:
                stages = {f".{stage}": text for stage, text in compiled.asm.items()}
                self._save(compiled.hash, src, backend, options, stages, compiled.metadata.shared)
            self.kernels[compiled.hash] = compiled
            return compiled

    def _compile_in_fork(
        self, request: str, compile_kernel: Callable[[], Any], backend: Any
    ) -> tuple[Outcome, dict[str, str]]:
        """Return how the compilation ended, and if it failed, the TTIR and TTGIR that it made."""
        key = _rehearsal_key(request)
        if outcome := self.rehearsed.pop(key, None):
            sys.stdout.write(outcome.stdout)
            return outcome, {}
        outcome, stages = self._try(compile_kernel, backend, with_hooks=False)
        if self._is_rehearsing:
            raise _RehearsalOver({} if outcome.error else {key: outcome})
        if outcome.error and _has_hooks():  # a hook may fix the kernel
            return self._try(compile_kernel, backend, with_hooks=True)
        return outcome, stages

    def _try(
        self, compile_kernel: Callable[[], Any], backend: Any, with_hooks: bool
    ) -> tuple[Outcome, dict[str, str]]:
        with tempfile.TemporaryDirectory(dir=self._settings.folder) as name:
            folder = Path(name)
            work = partial(_compile_keeping_stages, compile_kernel, backend, folder, with_hooks)
            outcome = call_in_fork(work, folder)
            sys.stdout.write(outcome.stdout)
            files = folder.glob("stage.*") if outcome.error else ()
            return outcome, {file.suffix: file.read_text(encoding="utf-8") for file in files}

    def _record_refusal(self, src: Any, chip: Target, error: BaseException, stderr: str) -> None:
        name = Path(src).name if isinstance(src, str) else src.name
        found = refusal(name, position_of_function(getattr(src, "fn", None)), chip, error, stderr)
        error.add_note(str(found))
        vars(error)["stderr"] = stderr  # for `compile_kernel`, which makes its own diagnostic
        self.refusals[error] = with_launch_site(found)
        self._settings.record(Failure(self.refusals[error]))

    def _save(
        self,
        key: str,
        src: Any,
        backend: Any,
        options: Any,
        stages: dict[str, str],
        shared: int | None = None,
    ) -> None:
        if self._settings.drafts is None:
            return
        drafts = Path(self._settings.drafts)
        stages = {suffix: text for suffix, text in stages.items() if suffix in DIGEST_FIELDS}
        info = describe(src, backend, options, stages, shared)
        try:
            stem = save(info, stages, drafts)
        except OSError as error:
            message = f"cannot save {info.name}: {(error.strerror or str(error)).lower()}"
            fix = "make room here, or choose another folder with -o"
            found = Diagnostic("error", "unwritable", message, Position(str(drafts.parent)), fix)
            self._settings.record(Failure(found, is_fatal=True))
            raise InputError(found) from None
        ttgir_digest = digest(stages[".ttgir"].encode(errors="backslashreplace"))
        self._settings.record(Saved(key, stem, ttgir_digest))


def _rehearsal_key(request: str) -> str:
    """Return a digest of a compilation, and of the environment, which holds Triton's settings."""
    return digest(ascii((request, sorted(os.environ.items()))).encode())


def _has_hooks() -> bool:
    knobs = import_module("triton.knobs")
    return bool(knobs.runtime.add_stages_inspection_hook or knobs.compilation.listener)


def _prepared_backend(target: Any) -> Any:
    """Return Triton's backend for `target`, with its imports and hashes already cached.

    Otherwise every forked compilation would repeat that work.
    """
    import_module("triton.runtime.cache").triton_key()
    import_module("triton.compiler.code_generator")
    backend = import_module("triton.compiler").make_backend(target)
    backend.hash()
    return backend


def _compile_keeping_stages(
    compile_kernel: Callable[[], Any], backend: Any, folder: Path, with_hooks: bool
) -> tuple[Any, str]:
    """Compile in a fork, and write the TTIR and TTGIR into a folder before Triton can abort."""
    if not with_hooks:
        knobs = import_module("triton.knobs")
        knobs.runtime.add_stages_inspection_hook = knobs.compilation.listener = None
    add_stages = type(backend).add_stages

    def run_and_keep(name: str, stage: Callable[..., Any], *args: Any) -> Any:
        module = stage(*args)
        (folder / f"stage.{name}").write_text(str(module), encoding="utf-8")
        return module

    def add_kept_stages(self: Any, stages: dict[str, Any], *args: Any) -> None:
        add_stages(self, stages, *args)
        for name in stages.keys() & {"ttir", "ttgir"}:
            stages[name] = partial(run_and_keep, name, stages[name])

    type(backend).add_stages = add_kept_stages
    compiled = compile_kernel()
    return compiled.metadata_group, compiled.hash
