"""The condition `TUNED`, which holds only for the specialisation of the kernel that was tuned.

Any constexpr may change the accesses, the registers or the LDS in use, so all are tested. So are
the arguments' element types, the number of warps and the chip.
"""

from __future__ import annotations

import ast
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.dot_classes import Dot, encoding_of
from gfxlds.advice.tuning.editing.launch import RecordedLaunch
from gfxlds.advice.tuning.editing.patch import CannotPatch
from gfxlds.advice.tuning.editing.sites import Encoding, Site, encoding_in
from gfxlds.advice.tuning.editing.source import (
    Expression,
    KernelSource,
    body_nodes,
    callee,
    is_call_to,
    parameters,
    reads,
    writes,
)
from gfxlds.analysis.triton import copies
from gfxlds.dialects.common import num_ctas, num_warps, target_of
from gfxlds.dialects.types import PointerType, TensorDescType
from gfxlds.layout.registers import Mfma, Wmma
from gfxlds.layout.shared import Padded
from gfxlds.target import TARGETS

_ASKS_FOR_THE_CHIP = re.compile(r"target_info|current_target|get_arch|is_hip")
_CURRENT_TARGET = "current_target"

_FLOAT_TYPES = {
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
    **{name.replace("bfloat", "bf").replace("float", "fp"): name for name in _FLOAT_TYPES.values()},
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
"""For each Gluon layout class, its module and its number of required parameters."""
_DEFAULTS = ("[]", "rank=2", "element_bitwidth=32", "tiles_per_warp=[1, 1]", "alignment=16")
"""The default arguments of Gluon's layout classes, as text.

They are left out when a layout is written into the generated `TUNED` condition.
"""
_JIT_FUNCTION = re.compile(r"JITFunction\(.*[:.](\w+)\)")


class TunedGuard:
    """Builds `TUNED`, a Gluon condition that holds only for the launch that was tuned.

    `alias` is the name under which the kernel's file imports Gluon's language module. With
    `tests_ones`, it also tests the integer arguments that Triton turned into the constant 1. A
    looser wait needs that, since its proof covers no other value of them.
    """

    def __init__(
        self,
        source: KernelSource,
        sites: Sequence[Site],
        launch: RecordedLaunch,
        alias: str,
        tests_ones: bool = False,
    ) -> None:
        self._tests_ones = tests_ones
        assert source.kernel is not None
        self._source, self._launch, self._alias = source, launch, alias
        self._kernel, self._function = source.kernel, source.kernel.function
        self.target = target_of(source.module)
        self._sites = [site for site in sites if site.call.op]

    def conditions(self) -> list[str]:
        """Return the terms of the `TUNED` condition, to be joined with `and`.

        The tests of constexprs come first: with other constexpr values an argument may be of
        another kind, and its test might not compile. Raises CannotPatch if a value is not known or
        cannot be tested.
        """
        module = self._source.module
        terms = sorted(self._constexpr_conditions(), key=lambda term: "Layout" in term)
        terms += self._argument_conditions()
        terms.append(f"{self._alias}.num_warps() == {num_warps(module)}")
        if any("num_ctas(" in file.text for file in self._source.files):
            terms.append(f"{self._alias}.num_ctas() == {num_ctas(module)}")
        if self.chip_test == _CURRENT_TARGET:
            terms.append(f'{_CURRENT_TARGET}().arch == "{self.target.arch}"')
        elif self.chip_test:
            terms.append(f"{self.chip_test}()")
        return terms

    @cached_property
    def chip_test(self) -> str | None:
        """The function of Triton's `target_info` that tests for the chip, if a test is needed."""
        newest_mfma = max(chip.mfma_version or 0 for chip in TARGETS.values())
        needs_this_chip = any(isinstance(op, copies.TdmOp) for op in self._source.ops)
        for dot in (op for op in self._source.ops if isinstance(op, Dot)):
            matrix = encoding_of(dot.d)
            # A chip also runs the MFMA instructions of the chips before it.
            is_newest_mfma = isinstance(matrix, Mfma) and matrix.version == newest_mfma
            needs_this_chip |= isinstance(matrix, Wmma) or is_newest_mfma
        adapts = any(_ASKS_FOR_THE_CHIP.search(file.text) for file in self._source.files)
        if needs_this_chip and not adapts:
            return None
        test = self.target.triton_test
        return _CURRENT_TARGET if test in self.target.triton.missing_chip_tests else test

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The value of each parameter or global that the source uses as an extent of a shape."""
        extents = (pair for site in self._sites for pair in site.call.sized_extents)
        sizes = {self._outside_name(extent.origin()): size for size, extent in extents}
        return {name: size for name, size in sizes.items() if name}

    def _outside_name(self, expression: Expression) -> str | None:
        """Return the expression's name if it is a parameter or a global of the kernel."""
        body, node = expression
        if body is self._kernel and isinstance(node, ast.Name):
            return None if writes(body.function, node.id) else node.id
        return None

    def _constexpr_conditions(self) -> Iterator[str]:
        nodes = (node for file in self._source.files for node in file.nodes)
        values = (node.value for node in nodes if isinstance(node, ast.Constant))
        strings = {value for value in values if isinstance(value, str)}
        names = self._constexprs()
        recorded = {name: value for name, value in self._recorded().items() if name in names}
        conditions = _ConstexprTests(self._alias, recorded, strings)
        origins = (site.steps[-1] for site in self._sites)
        layouts = {self._outside_name(step.expression): step.old for step in origins}
        unknown: list[str] = []
        for name in names:
            if name in recorded:
                if (terms := conditions.equal(name, recorded[name])) is None:
                    raise CannotPatch(f"Gluon cannot test that {name} has the value that was tuned")
                yield from terms
            elif name in self.sizes:
                yield f"{name} == {self.sizes[name]}"
            elif name in layouts:
                yield f"{name} == {self._gluon_of(layouts[name])}"
            else:
                unknown.append(name)
        if unknown:
            are_parameters = set(unknown) <= parameters(self._function).keys()
            raise CannotPatch(
                "the new layouts were checked only for this launch, and the dump does not tell "
                f"its value of {', '.join(unknown)}",
                "tune a dump from `gfxlds capture`, which records the constexprs"
                if are_parameters
                else "make each a constexpr parameter of the kernel, and capture it again",
            )

    def _constexprs(self) -> list[str]:
        """Return the names that the kernel reads and whose values another launch may change."""
        names = [
            name
            for name, parameter in parameters(self._function).items()
            # Triton also records an ordinary argument that happens to be 1 or None.
            if _is_constexpr(parameter) or self._launch.constants.get(name) not in (None, 1)
        ]
        for outer in self._kernel.file.ancestors(self._function):
            if isinstance(outer, ast.FunctionDef):
                names += _closure_variables(outer, self._function)
        names += self.sizes
        return [name for name in dict.fromkeys(names) if reads(self._function, name)]

    def _recorded(self) -> dict[str, object]:
        """Return the value of each constexpr parameter in the captured launch, by name.

        A parameter that the launch did not pass gets its default, if that is known to apply.
        """
        values = dict(self._launch.constants)
        # A second decorator, such as `heuristics`, may pass values of its own.
        if self._launch.passed is not None and len(self._function.decorator_list) == 1:
            signature = self._function.args
            positional = reversed([*signature.posonlyargs, *signature.args])
            keyword_only = zip(signature.kwonlyargs, signature.kw_defaults)
            for parameter, default in (*zip(positional, signature.defaults[::-1]), *keyword_only):
                if isinstance(default, ast.Constant) and parameter.arg not in self._launch.passed:
                    values[parameter.arg] = default.value
        return values

    def _argument_conditions(self) -> Iterator[str]:
        if self._function.args.vararg:
            raise CannotPatch(f"Gluon cannot test the types of *{self._function.args.vararg.arg}")
        constexprs = self._constexprs()
        for name, parameter in parameters(self._function).items():
            if _is_constexpr(parameter) or name in constexprs or not reads(self._function, name):
                continue
            values = {
                path: value
                for path, value in self._source.arguments.items()
                if path.partition(".")[0] == name
            }
            if values:
                yield from self._passed_conditions(parameter, values)
                continue
            # Triton leaves an argument out of the dump if it is None, or the number 1.
            is_recorded = name in self._launch.constants
            is_none = self._launch.constants.get(name) is None
            if is_none and self._is_tested(name, _compared_with_none, in_helpers=is_recorded):
                yield f"{name} is None"
            elif self._tests_ones and not is_none:
                yield f"isinstance({name}, int)"  # any other value is a tensor
            elif self._tests_ones and not is_recorded:
                yield f"({name} is None or isinstance({name}, int))"

    def _passed_conditions(self, parameter: ast.arg, values: dict[str, SSAValue]) -> Iterator[str]:
        """Yield conditions that a kernel parameter has the same type as in the tuned launch.

        `values` holds the IR arguments that the parameter became, by names such as `a.shape.0`.
        """
        name = parameter.arg
        typed = {
            path: value
            for path, value in values.items()
            if isinstance(value.type, PointerType | TensorDescType) and value.uses
        }
        if self._is_tested(name, _compared_with_none, in_helpers=bool(typed)):
            yield f"{name} is not None"
        if not typed or self._has_fixed_type(parameter):
            return
        if name not in typed:
            raise CannotPatch(f"Gluon cannot safely test the types in the tuple {name}")
        kind = typed[name].type
        if isinstance(kind, PointerType):
            if self._is_tested(name, _passed_to_isinstance, in_helpers=True):
                yield f"{name}.dtype.is_ptr()"  # another launch may pass a descriptor
            yield self._has_type(f"{name}.dtype.element_ty", kind.pointee_type)
        elif isinstance(kind, TensorDescType):
            yield self._has_type(f"{name}.dtype", kind.element_type)
            yield f"{name}.block_shape == {list(kind.get_shape())}"
            if layout := encoding_in(typed[name]):
                yield f"{name}.layout == {self._gluon_of(layout)}"

    def _gluon_of(self, encoding: Encoding) -> str:
        return gluon.gluon_of(encoding, self.target.triton, alias=self._alias)

    def _has_type(self, dtype: str, element: Attribute) -> str:
        if isinstance(element, IntegerType):  # the dump does not tell signed from unsigned
            return f"{dtype}.primitive_bitwidth == {element.bitwidth}"
        if str(element) not in _FLOAT_TYPES:
            raise CannotPatch(f"Gluon cannot test that {dtype} is {element}")
        return f"{dtype} == {self._alias}.{_FLOAT_TYPES[str(element)]}"

    def _has_fixed_type(self, parameter: ast.arg) -> bool:
        """Return whether the parameter is annotated with a pointer type, which Triton then uses."""
        if not parameter.annotation:
            return False
        value = Expression(self._kernel, parameter.annotation).global_value_or_node()
        return callee(value) == "pointer_type"

    def _is_tested(
        self, name: str, tested_in: Callable[[ast.FunctionDef], set[str]], in_helpers: bool
    ) -> bool:
        """Return whether the kernel may apply a certain test, such as `is None`, to an argument.

        `tested_in` returns the names to which a function applies that test. With `in_helpers`,
        passing the argument on also counts, if any helper has such a test.
        """
        if name in tested_in(self._function):
            return True
        helpers = {body.function for body in self._source.bodies} - {self._function}
        if not in_helpers or not any(map(tested_in, helpers)):
            return False
        parents = (self._kernel.file.parents[use] for use in reads(self._function, name))
        return any(isinstance(parent, ast.Call | ast.keyword | ast.Tuple) for parent in parents)


def _is_constexpr(parameter: ast.arg) -> bool:
    return parameter.annotation is not None and "constexpr" in ast.unparse(parameter.annotation)


def _closure_variables(outer: ast.FunctionDef, kernel: ast.FunctionDef) -> list[str]:
    """Return the variables of an enclosing function that the kernel does not bind itself."""
    stores = (node for node in body_nodes(outer) if isinstance(node, ast.Name))
    names = [*parameters(outer), *(node.id for node in stores if isinstance(node.ctx, ast.Store))]
    shadowed = parameters(kernel)
    return [name for name in names if name not in shadowed and not writes(kernel, name)]


def _compared_with_none(function: ast.FunctionDef) -> set[str]:
    tests = (node for node in body_nodes(function) if isinstance(node, ast.Compare))
    simple = (test for test in tests if len(test.comparators) == 1)
    return {ast.unparse(test.left) for test in simple if ast.unparse(test.comparators[0]) == "None"}


def _passed_to_isinstance(function: ast.FunctionDef) -> set[str]:
    calls = (node for node in body_nodes(function) if is_call_to(node, ["isinstance"]))
    return {ast.unparse(call.args[0]) for call in calls}


class _ConstexprTests:
    """Writes Gluon conditions that hold when a constexpr has the value that a launch recorded."""

    def __init__(self, alias: str, constants: Mapping[str, object], strings: set[str]) -> None:
        """Prepare to write Gluon conditions that compare constexprs with recorded values.

        `alias` is the name under which the source imports Gluon, `constants` holds the recorded
        values, and `strings` holds the string literals of the kernel's source.
        """
        self._alias, self._strings = alias, strings
        self._named = {value: name for name, value in constants.items() if isinstance(value, str)}

    def equal(self, name: str, value: object) -> list[str] | None:
        """Return Gluon conditions that hold when the constexpr `name` equals `value`.

        Return None if Gluon cannot test for that value.
        """
        if value is None:
            return [f"{name} is None"]
        if isinstance(value, bool):
            return [name if value else f"not {name}"]
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return [f"{name} == {value}"]
        return self._equal_to_text(name, str(value))

    def _equal_to_text(self, name: str, text: str) -> list[str] | None:
        """Return Gluon conditions that hold when `name` has the value recorded as `text`.

        The value may have been a string, or an object such as a dtype or layout whose `str` was
        recorded. Return None if Gluon cannot test for it.
        """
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
        """Yield Gluon conditions that hold when `name` equals the value written as `node`.

        Raises ValueError unless `node` is a layout, a tuple, a list or a named tuple.
        """
        if callee(node) in _LAYOUTS or isinstance(node, ast.Tuple | ast.List):
            yield f"{name} == {self._value(node)}"
        elif isinstance(node, ast.Call) and node.keywords and not node.args:  # a named tuple
            yield f"{name} is not None"
            for field in node.keywords:
                if isinstance(field.value, ast.Constant):
                    conditions = self.equal(f"{name}.{field.arg}", field.value.value)
                    if conditions is None:
                        raise ValueError("Gluon cannot test this field")
                    yield from conditions
                else:
                    yield f"{name}.{field.arg} == {self._value(field.value)}"
        else:
            raise ValueError("neither a layout nor a tuple")

    def _value(self, node: ast.expr) -> str:
        """Return Gluon source text for a parsed layout, a literal, or a list of those.

        Raises ValueError for any other expression.
        """
        if is_call_to(node, _LAYOUTS):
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
