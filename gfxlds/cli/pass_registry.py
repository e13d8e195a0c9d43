"""The passes that `gfxlds-opt` can run, and how the text of a pipeline becomes pass objects."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import MISSING, Field, fields
from typing import TYPE_CHECKING, Any

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline

from gfxlds.api.tune_lds import TuneLds
from gfxlds.passes.pipeline import PASSES, PIPELINES

if TYPE_CHECKING:
    from gfxlds.cli.plugins import PluginPass

# The passes of xDSL's that go only by traits. Its others match or create its own op classes.
XDSL_PASSES = {
    "cse": "Merge equal ops (xDSL's common subexpression elimination).",
    "dce": "Remove unused ops (xDSL's dead-code elimination).",
}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_STRING_OR_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|\s*+,\s*+')


class PassRegistry:
    """The passes and pipelines of gfxlds, those of the plugins, and xDSL's `cse` and `dce`."""

    def __init__(self, plugins: Mapping[str, PluginPass] | None = None) -> None:
        self._plugins = plugins or {}
        self._classes = {**PASSES, TuneLds.name: TuneLds}
        self._classes |= {name: plugin.pass_class for name, plugin in self._plugins.items()}
        self.names = [*PASSES, *PIPELINES, TuneLds.name, *self._plugins, *XDSL_PASSES]

    def members(self, name: str) -> tuple[str, ...]:
        """Return the passes that a name stands for. Raises ValueError if it is unknown."""
        if name in self.names:
            return PIPELINES.get(name, (name,))
        from xdsl.transforms import get_all_passes

        if name in get_all_passes():
            usable = " and ".join(XDSL_PASSES)
            raise ValueError(f"xDSL's pass {name} is not known to work on TTGIR; its {usable} do")
        hint = "" if self._plugins else ". For a pass of your own, add --load-pass-plugin FILE.py"
        raise ValueError(f"there is no pass {name}; there are {', '.join(self.names)}{hint}")

    def summary(self, name: str) -> str:
        if name in XDSL_PASSES:
            return XDSL_PASSES[name]
        if name in PIPELINES:
            return f"Run {', '.join(PIPELINES[name])}."
        pass_class = self._classes[name]
        text = inspect.cleandoc(pass_class.__doc__ or "")
        # A dataclass with no docstring has its signature as one.
        if not text or text.startswith(f"{pass_class.__name__}("):
            return f"A pass from {self._plugins[name].plugin}."
        return text.partition("\n")[0]

    def describe(self) -> str:
        lines: list[str] = []
        for name in self.names:
            lines.append(f"--{name}\n    {self.summary(name)}\n")
            options = self._options(name).items()
            lines += [f"    {option}={_default_text(field)}\n" for option, field in options]
        return "".join(lines)

    def parse(self, pipeline: str) -> list[ModulePass]:
        """Return the passes of a pipeline, which may stand in mlir-opt's `builtin.module(...)`."""
        if pipeline.startswith("builtin.module(") and pipeline.endswith(")"):
            pipeline = pipeline.removeprefix("builtin.module(")[:-1]
        # xDSL allows no spaces around a comma.
        pipeline = _STRING_OR_COMMA.sub(lambda match: match[1] or ",", pipeline.strip())
        return [made for spec in parse_pipeline(pipeline) for made in self._instantiate(spec)]

    def reporting_errors(self, name: str) -> AbstractContextManager[None]:
        """Return a context in which a plugin's exceptions are reported as errors in its code."""
        return self._plugins[name].reporting_errors() if name in self._plugins else nullcontext()

    def _options(self, name: str) -> dict[str, Field[Any]]:
        """Return the options of a pass, or of all the passes of a pipeline."""
        return {
            field.name.replace("_", "-"): field
            for member in self.members(name)
            if member in self._classes
            for field in fields(self._classes[member])
            if field.init and field.name != "name"
        }

    def _instantiate(self, spec: ArgSpec) -> list[ModulePass]:
        """Return the passes for `spec`. A pipeline gives each option to the passes that have it."""
        known = self._options(spec.name)
        values = {key.replace("_", "-"): value for key, value in spec.parameters.items()}
        for key, value in values.items():
            if key not in known:
                has = ", ".join(known) or "none"
                if not known and spec.name in self._plugins:
                    has += ". Options are the fields of a class marked @dataclass(frozen=True)"
                raise ValueError(f"{spec.name} has no option {key}; it has {has}")
            if isinstance(known[key].default, bool):
                if (word := ",".join(map(str, value)).lower() or "true") not in _BOOLEANS:
                    raise ValueError(f"the option {key} of {spec.name} must be true or false")
                values[key] = (_BOOLEANS[word],)
            elif not value and spec.name not in self._plugins:
                raise ValueError(f"the option {key} of {spec.name} needs a value")
        return [
            self._create(ArgSpec(name, {k: values[k] for k in self._options(name) if k in values}))
            for name in self.members(spec.name)
        ]

    def _create(self, spec: ArgSpec) -> ModulePass:
        if spec.name in XDSL_PASSES:
            from xdsl.transforms import get_all_passes

            return get_all_passes()[spec.name]()()
        with self.reporting_errors(spec.name):
            try:
                return self._classes[spec.name].from_spec(spec)
            except ValueError as error:
                reason = error
        raise ValueError(f"the options of {spec} cannot be used: {reason}; see --list-passes")


def _default_text(field: Field[Any]) -> str:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    if default is MISSING:
        return "(required)"
    if default is None or default == ():
        return "(not set)"
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return str(default).lower() if isinstance(default, bool) else str(default)
