"""Gluon conditions that hold when a constexpr has the value that a launch recorded."""

from __future__ import annotations

import ast
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.editing.sources import callee
from gfxlds.layout.shared import Padded

FLOAT_TYPES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "f8E4M3FN": "float8e4nv",
    "f8E4M3FNUZ": "float8e4b8",
    "f8E5M2": "float8e5",
    "f8E5M2FNUZ": "float8e5b16",
}
"""Gluon's name for each of MLIR's float types."""

_DTYPES = {
    **{name.replace("bfloat", "bf").replace("float", "fp"): name for name in FLOAT_TYPES.values()},
    **{f"{kind}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
"""Gluon's name for each dtype, by the dtype's `str`."""

_LAYOUTS: dict[str | None, tuple[str, int]] = {
    "BlockedLayout": ("", 4),
    "SliceLayout": ("", 2),
    "DotOperandLayout": ("", 3),
    "DistributedLinearLayout": ("", 5),
    "SwizzledSharedLayout": ("", 4),
    "PaddedSharedLayout": ("", 4),
    "SharedLinearLayout": ("", 1),
    "AMDWMMALayout": ("amd.", 3),
    "AMDMFMALayout": ("amd.", 4),
    "PartitionedSharedLayout": ("amd.gfx1250.", 4),
}
"""Each layout class, with its module and the number of its parameters that have no default."""
_DEFAULTS = ("[]", "rank=2", "element_bitwidth=32", "tiles_per_warp=[1, 1]", "alignment=16")
_JIT_FUNCTION = re.compile(r"JITFunction\(.*[:.](\w+)\)")


class Conditions:
    def __init__(self, alias: str, constants: Mapping[str, object], strings: set[str]) -> None:
        """`strings` holds the string literals of the kernel's source."""
        self._alias, self._strings = alias, strings
        self._named = {value: name for name, value in constants.items() if isinstance(value, str)}

    def equal(self, name: str, value: object) -> list[str] | None:
        """Return the conditions under which `name` has this value, or None if there are none."""
        if value is None:
            return [f"{name} is None"]
        if isinstance(value, bool):
            return [name if value else f"not {name}"]
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return [f"{name} == {value}"]
        return self._equal_to_text(name, str(value))

    def _equal_to_text(self, name: str, text: str) -> list[str] | None:
        """The text is either a string, or the `str` of some other value."""
        as_string = f"{name} == {json.dumps(text)}"
        if text in _DTYPES:
            as_dtype = f"{name} == {self._alias}.{_DTYPES[text]}"
            return [f"({as_dtype} or {as_string})" if text in self._strings else as_dtype]
        if text in ("inf", "-inf"):
            return [f'{name} == float("{text}")']
        if text.isidentifier() or text in self._strings:
            return [as_string]
        if function := _JIT_FUNCTION.fullmatch(text):
            return [f'getattr({name}, "__name__", None) == "{function[1]}"']
        with suppress(SyntaxError, ValueError, TypeError, KeyError, RecursionError):
            return list(self._equal_to_parsed(name, ast.parse(text, mode="eval").body))
        # Triton can format an enum as a string, but not a tuple of unknown things.
        if text.endswith(")") or " at 0x" in text:
            return None
        return [f'f"{{{name}}}" == {json.dumps(text)}']

    def _equal_to_parsed(self, name: str, node: ast.expr) -> Iterator[str]:
        if callee(node) in _LAYOUTS or isinstance(node, ast.Tuple | ast.List):
            yield f"{name} == {self._value(node)}"
        elif isinstance(node, ast.Call) and node.keywords and not node.args:  # a named tuple
            yield f"{name} is not None"
            for field in node.keywords:
                if isinstance(field.value, ast.Constant):
                    yield from self.equal(f"{name}.{field.arg}", field.value.value) or ()
                else:
                    yield f"{name}.{field.arg} == {self._value(field.value)}"
        else:
            raise ValueError("neither a layout nor a tuple")

    def _value(self, node: ast.expr) -> str:
        """Return Gluon for a layout or a literal. Raises ValueError for anything else."""
        if isinstance(node, ast.Call) and callee(node) in _LAYOUTS:
            return self._layout(node)
        if isinstance(node, ast.Tuple | ast.List) and node.elts:
            return f"[{', '.join(map(self._value, node.elts))}]"
        return ascii(ast.literal_eval(node))

    def _layout(self, call: ast.Call) -> str:
        fields = {field.arg: field.value for field in call.keywords}
        if callee(call) == "PaddedSharedLayout":
            padding, offset, cga, shape = map(ast.literal_eval, fields.values())
            padded = Padded(tuple(map(tuple, padding)), tuple(map(tuple, offset)), (), len(shape))
            if not cga and padded.is_in_order:
                return gluon.gluon_of(padded, alias=self._alias)
        module, required = _LAYOUTS[callee(call)]
        arguments: list[str] = []
        for index, (keyword, value) in enumerate(fields.items()):
            # A parent that is passed as a constexpr of its own is called by that name.
            parent = self._named.get(ast.unparse(value)) if keyword == "parent" else None
            text = parent or self._value(value)
            if index < required:
                arguments.append(text)
            elif text not in _DEFAULTS and f"{keyword}={text}" not in _DEFAULTS:
                arguments.append(f"{keyword}={text}")
        return f"{self._alias}.{module}{callee(call)}({', '.join(arguments)})"
