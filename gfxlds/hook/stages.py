"""The hooks that analyse and tune each kernel, between `enable` and `disable`.

Tuning wraps the TTGIR stage. Findings come from Triton's listener, which also hears of the kernels
that it takes from its cache.
"""

from __future__ import annotations

import hashlib
import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from gfxlds import api
from gfxlds.api.sources import Dump
from gfxlds.hook.caches import is_keyed_for_tuning
from gfxlds.report.build import Report
from gfxlds.report.findings import ranked_findings
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.escapes import one_line
from gfxlds.support.structs import replace
from gfxlds.target import find_target
from gfxlds.target.prediction import Prediction

_TUNED, _UNTUNED = "gfxlds_tuned", "gfxlds_untuned"
"""The keys under which a kernel's metadata says what tuning gained, or why it failed.

Triton caches the metadata with the kernel.
"""
_LONGEST_FILE_NAME = 150
"""How much of a kernel's name Triton keeps in the names of its cached files."""


class Hooks:
    """The compile-stage hook and the compilation listener that `enable` installs in Triton.

    Each also calls the hook that it replaced, if there was one.
    """

    def __init__(self, triton: Any, tunes: bool) -> None:
        self.tunes = tunes
        self.is_quiet = False
        """Whether another process reports on the kernels that this one compiles."""
        self._knobs = knobs = triton.knobs
        self._version: str = triton.__version__
        self._prediction = Prediction.of_version(self._version)
        self._is_on = True
        self._heard: set[str] = set()
        self._warned: set[object] = set()
        self._earlier_stages = knobs.runtime.add_stages_inspection_hook
        self._earlier_listener = knobs.compilation.listener
        knobs.runtime.add_stages_inspection_hook = self.inspect_stages
        knobs.compilation.listener = self.listen

    def remove(self) -> None:
        """Restore the hooks that Triton had before `enable`.

        If other code has replaced one of ours since, its hook stays. Should that hook call ours,
        ours only forwards the call to the hook that it replaced.
        """
        self._is_on = self.tunes = False
        if self._knobs.runtime.add_stages_inspection_hook == self.inspect_stages:
            self._knobs.runtime.add_stages_inspection_hook = self._earlier_stages
        if self._knobs.compilation.listener == self.listen:
            self._knobs.compilation.listener = self._earlier_listener

    def tuning_key(self) -> str:
        """Return what to add to a cache's key, which is nothing unless kernels may be tuned."""
        hook = self._knobs.runtime.add_stages_inspection_hook
        if not (self.tunes and hook):
            return ""
        if hook == self.inspect_stages:
            return _own_key()
        # A hook that has replaced ours may or may not call it, so it gets entries of its own.
        named = hook if hasattr(hook, "__qualname__") else type(hook)
        return f"{_own_key()}-{named.__module__}.{named.__qualname__}"

    def inspect_stages(self, *args: Any) -> Any:
        """Wrap Triton's TTGIR stage, so that gfxlds can check or tune the module that it makes.

        Triton also calls this with no arguments, to get strings to add to the keys of its two
        kernel caches. Ours are added by `caches`, for every release alike.
        """
        earlier = self._earlier_stages(*args) if self._earlier_stages else None
        if all(arg is None for arg in args):
            return earlier or ("", "")
        backend, stages, options, *_ = args
        if self._is_on and "ttgir" in stages and self._knows(getattr(options, "arch", None)):
            make = stages["ttgir"]
            # The key decides, since another thread may have called `enable` after it was made.
            tunes = is_keyed_for_tuning(backend)

            def make_ttgir(source: Any, about: dict[str, Any]) -> Any:
                return self._stage(make(source, about), about, options, tunes)

            stages["ttgir"] = make_ttgir
        return earlier

    def listen(self, **event: Any) -> None:
        """Report on a kernel that Triton has compiled, or has taken from its cache."""
        if self._earlier_listener:
            self._earlier_listener(**event)
        self._announce(event["metadata"], event["metadata_group"])

    def hear_of(self, kernel_hash: str, name: str) -> None:
        """Report on a kernel in Triton's cache, unless the listener has already heard of it."""
        if kernel_hash in self._heard:
            return
        cache = import_module("triton.runtime.cache").get_cache_manager(kernel_hash)
        description = f"{name[:_LONGEST_FILE_NAME]}.json"
        files = cache.get_group(description) or {}
        if description in files:
            self._announce(json.loads(Path(files[description]).read_bytes()), files)

    def _announce(self, about: Mapping[str, Any], files: Mapping[str, str]) -> None:
        """Print what tuning gained, and warn of the findings, given a kernel's metadata."""
        if self.is_quiet or not (self._is_on and self._knows(about.get("arch"))):
            return
        self._heard.add(about["hash"])
        dumps = [Path(path) for name, path in files.items() if name.endswith(".ttgir")]
        if gain := about.get(_TUNED):
            message = f"gfxlds: tuned {about['name']}: {gain} (predicts {self._prediction})"
            print(one_line(message), file=sys.stderr)
        if cause := about.get(_UNTUNED):
            self._warn_once(f"gfxlds left {about['name']} as it was: {cause}", cause)
        elif dumps:
            self._report(lambda: api.analyze(dumps[0], triton=self._version), about["name"])

    def _knows(self, chip: object) -> bool:
        is_known = find_target(chip) is not None
        if not is_known:
            self._warn_once(f"gfxlds does not know {chip}, so its kernels are compiled without it")
        return is_known

    def _stage(self, module: Any, about: dict[str, Any], options: Any, tunes: bool) -> Any:
        """Check the module that Triton's TTGIR stage produced, or tune it.

        Return the module for Triton to compile further: the tuned one, or else the original. The
        outcome is noted in `about`, the kernel's metadata.
        """
        dump = Dump(str(module), f"<{module.get_entry_func_name()}.ttgir>", triton=self._version)
        if tunes and not options.instrumentation_mode:
            try:
                if found := _tuned(module, dump, options):
                    module, about[_TUNED] = found
                    return module
            except Exception as error:
                about[_UNTUNED] = _cause(error)
                return module
        # Triton may abort on these, and then its listener hears nothing.
        self._report(lambda: api.analyze(dump), module.get_entry_func_name(), only_errors=True)
        return module

    def _report(self, analyze: Callable[[], Report], name: str, only_errors: bool = False) -> None:
        try:
            groups = ranked_findings(analyze())
        except Exception as error:
            self._warn_once(f"gfxlds cannot analyse {name}: {_cause(error)}", _cause(error))
            return
        for group in groups:
            for diagnostic in group.diagnostics:
                if diagnostic.severity == "error" or not only_errors:
                    self._warn_of(diagnostic)

    def _warn_of(self, diagnostic: Diagnostic) -> None:
        """Issue a diagnostic as a Python warning at a line of the kernel's source, once."""
        file, line = one_line(diagnostic.place.file), diagnostic.place.line
        key = file, line, diagnostic.code, diagnostic.message
        if key in self._warned:
            return
        self._warned.add(key)
        notes = (*diagnostic.notes, f"this predicts {self._prediction}")
        text = str(replace(diagnostic, notes=notes)).removeprefix(f"{diagnostic.place}: ")
        warnings.warn_explicit(f"gfxlds: {text}", UserWarning, file, line, module="gfxlds")

    def _warn_once(self, message: str, key: object = None) -> None:
        if (key := key or message) not in self._warned:
            self._warned.add(key)
            warnings.warn_explicit(one_line(message), UserWarning, "<gfxlds>", 1, module="gfxlds")


def _tuned(module: Any, dump: Dump, options: Any) -> tuple[Any, str] | None:
    """Return Triton's module with better layouts and the gain in words, or None if there is no
    gain.
    """
    # All the workgroups of a cooperative grid must be resident at once. Triton's builds of the
    # candidates start after the TTGIR stage, in other processes, so they never come back here.
    is_resident = options.launch_cooperative_grid
    # The waits stay, since their proof rests on assumptions that the user has not been shown.
    tuning = api.tune(
        dump,
        keep_occupancy=is_resident,
        keep_arguments=True,
        keep_waits=True,
        options=vars(options),
        jobs=2,  # Inductor may be compiling another kernel on each core
    )
    if not tuning.changed:
        return None
    with tempfile.TemporaryDirectory(prefix="gfxlds-") as folder:
        (path := Path(folder, "tuned.ttgir")).write_text(tuning.ttgir, encoding="utf-8")
        tuned = import_module("triton._C.libtriton").ir.parse_mlir_module(str(path), module.context)
    tuned.context = module.context
    if _launchers_view(tuned) != _launchers_view(module):
        raise ValueError("its better layouts would change an argument that the launcher encodes")
    before, after = tuning.figures_before, tuning.figures_after
    gain = f"{before.lds_bytes:,} -> {after.lds_bytes:,} B of LDS"
    if before.hot_loop_cycles and after.hot_loop_cycles:
        cycles = f"{before.hot_loop_cycles:,} -> {after.hot_loop_cycles:,}"
        gain = f"{cycles} modelled LDS cycles in the hot loop, {gain}"
    return tuned, gain


def _launchers_view(module: Any) -> object:
    """Return what a kernel's launcher depends on: its signature, descriptors and workgroup size."""
    kernel = module.get_function(module.get_entry_func_name())
    sizes = [module.get_int_attr(f"ttg.{size}") for size in ("num-warps", "num-ctas")]
    return module.get_function_signature(kernel), module.get_tensordesc_metadata(), sizes


def _cause(error: Exception) -> str:
    found = getattr(error, "diagnostic", None)
    return f"{found.message} [{found.code}]" if found else f"{type(error).__name__}: {error}"


@cache
def _own_key() -> str:
    """Return a digest of gfxlds's source for Triton's cache key, since any change may alter the
    tuning.
    """
    files = sorted(Path(api.__file__).parents[1].rglob("*.py"))
    return f"gfxlds-{hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:16]}"
