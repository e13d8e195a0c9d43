"""The condition that holds only for the specialisation of the kernel that was tuned.

Any constexpr may change the accesses, the registers or the LDS in use, so all are tested. So are
the arguments' element types, the number of warps and the chip.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue

from gfxlds.advice.tuning import gluon
from gfxlds.advice.tuning.dot_classes import Dot, encoding_of
from gfxlds.advice.tuning.editing.conditions import FLOAT_TYPES, Conditions
from gfxlds.advice.tuning.editing.launch import Launch
from gfxlds.advice.tuning.editing.program import Expression, Program
from gfxlds.advice.tuning.editing.refusal import CannotPatch
from gfxlds.advice.tuning.editing.sites import Encoding, Site, encoding_in, shape_in
from gfxlds.advice.tuning.editing.sources import body_nodes, callee, default_of, parameters, uses
from gfxlds.analysis.triton import copies
from gfxlds.dialects.common import num_ctas, num_warps, target_of
from gfxlds.dialects.types import PointerType, TensorDescType
from gfxlds.layout.registers import Mfma, Wmma
from gfxlds.target import TARGETS

_ASKS_FOR_THE_CHIP = re.compile(r"target_info|current_target|get_arch|is_hip")


class Guard:
    def __init__(self, program: Program, sites: Sequence[Site], launch: Launch, alias: str) -> None:
        """`alias` is the name of Gluon's language module in the kernel's file."""
        assert program.kernel is not None
        self._program, self._launch, self._alias = program, launch, alias
        self._kernel, self._function = program.kernel, program.kernel.function
        self._files = [file for file in program.files.values() if file]
        self._sites = [site for site in sites if site.call.op]

    def conditions(self) -> list[str]:
        """Return the terms to join with `and`. Raises CannotPatch if a value is not known.

        The constexprs come first: under other values, an argument may have another kind.
        """
        module = self._program.module
        terms = sorted(self._constexpr_conditions(), key=lambda term: "Layout" in term)
        terms += self._argument_conditions()
        terms.append(f"{self._alias}.num_warps() == {num_warps(module)}")
        if any("num_ctas(" in file.text for file in self._files):
            terms.append(f"{self._alias}.num_ctas() == {num_ctas(module)}")
        if self.chip_test:
            terms.append(f"{self.chip_test}()")
        return terms

    @cached_property
    def chip_test(self) -> str | None:
        """The function of Triton's `target_info` to call. None if no other chip runs the kernel."""
        target = target_of(self._program.module)
        newest_mfma = max(chip.mfma_version or 0 for chip in TARGETS.values())
        is_bound = any(isinstance(op, copies.TdmOp) for op in self._program.ops)
        for dot in (op for op in self._program.ops if isinstance(op, Dot)):
            matrix = encoding_of(dot.d)
            # A chip also runs the MFMA instructions of the chips before it.
            is_newest_mfma = isinstance(matrix, Mfma) and matrix.version == newest_mfma
            is_bound |= isinstance(matrix, Wmma) or is_newest_mfma
        adapts = any(_ASKS_FOR_THE_CHIP.search(file.text) for file in self._files)
        return None if is_bound and not adapts else target.triton_test

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The values of the kernel's names that the source uses as whole extents of a shape."""
        found: dict[str, int] = {}
        for site in self._sites:
            assert site.call.op is not None
            for size, extent in zip(reversed(shape_in(site.call.op)), reversed(site.call.extents)):
                if name := self._outside_name(Expression(site.call.body, extent).origin()):
                    found[name] = size
        return found

    @cached_property
    def _layouts(self) -> dict[str, Encoding]:
        """The values of the kernel's names that the source uses as layouts."""
        origins = (site.links[-1] for site in self._sites)
        return {name: link.old for link in origins if (name := self._outside_name(link.expression))}

    def _outside_name(self, expression: Expression) -> str | None:
        """Return its name if the kernel gets it from outside, as a parameter or a global."""
        body, node = expression
        if body is self._kernel and isinstance(node, ast.Name):
            return None if uses(body.function, node.id, ast.Store) else node.id
        return None

    def _constexpr_conditions(self) -> Iterator[str]:
        nodes = (node for file in self._files for node in file.nodes)
        values = (node.value for node in nodes if isinstance(node, ast.Constant))
        strings = {value for value in values if isinstance(value, str)}
        names = self._constexprs()
        recorded = {name: value for name, value in self._recorded().items() if name in names}
        conditions = Conditions(self._alias, recorded, strings)
        unknown: list[str] = []
        for name in names:
            if name in recorded:
                if (terms := conditions.equal(name, recorded[name])) is None:
                    raise CannotPatch(f"Gluon cannot test that {name} has the value that was tuned")
                yield from terms
            elif name in self.sizes:
                yield f"{name} == {self.sizes[name]}"
            elif name in self._layouts:
                yield f"{name} == {gluon.gluon_of(self._layouts[name], alias=self._alias)}"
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
        return [name for name in dict.fromkeys(names) if uses(self._function, name)]

    def _recorded(self) -> dict[str, object]:
        found = dict(self._launch.constants)
        # A second decorator, such as `heuristics`, may pass values of its own.
        if self._launch.passed is not None and len(self._function.decorator_list) == 1:
            for name in parameters(self._function).keys() - self._launch.passed:
                if isinstance(default := default_of(self._function, name), ast.Constant):
                    found[name] = default.value
        return found

    def _argument_conditions(self) -> Iterator[str]:
        if self._function.args.vararg:
            raise CannotPatch(f"Gluon cannot test the types of *{self._function.args.vararg.arg}")
        constexprs = self._constexprs()
        for name, parameter in parameters(self._function).items():
            if _is_constexpr(parameter) or name in constexprs or not uses(self._function, name):
                continue
            values = {
                path: value
                for path, value in self._program.arguments.items()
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

    def _passed_conditions(self, parameter: ast.arg, values: dict[str, SSAValue]) -> Iterator[str]:
        """`values` holds the dump's arguments for the parameter, such as `a` or `a.shape.0`."""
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
            if self._is_tested(name, _asked_for_its_class, in_helpers=True):
                yield f"{name}.dtype.is_ptr()"  # another launch may pass a descriptor
            yield self._has_type(f"{name}.dtype.element_ty", kind.pointee_type)
        elif isinstance(kind, TensorDescType):
            yield self._has_type(f"{name}.dtype", kind.element_type)
            yield f"{name}.block_shape == {list(kind.get_shape())}"
            if layout := encoding_in(typed[name]):
                yield f"{name}.layout == {gluon.gluon_of(layout, alias=self._alias)}"

    def _has_type(self, dtype: str, element: Attribute) -> str:
        if isinstance(element, IntegerType):  # the dump does not tell signed from unsigned
            return f"{dtype}.primitive_bitwidth == {element.bitwidth}"
        if str(element) not in FLOAT_TYPES:
            raise CannotPatch(f"Gluon cannot test that {dtype} is {element}")
        return f"{dtype} == {self._alias}.{FLOAT_TYPES[str(element)]}"

    def _has_fixed_type(self, parameter: ast.arg) -> bool:
        """Whether its annotation is a pointer type, which Triton puts before the argument's."""
        if not (annotation := parameter.annotation):
            return False
        value = Expression(self._kernel, annotation).global_value() or annotation
        return callee(value) == "pointer_type"

    def _is_tested(
        self, name: str, tested_in: Callable[[ast.FunctionDef], set[str]], in_helpers: bool
    ) -> bool:
        """Whether the kernel tests the argument, or hands it to a helper that may test it."""
        if name in tested_in(self._function):
            return True
        helpers = {body.function for body in self._program.bodies} - {self._function}
        if not in_helpers or not any(map(tested_in, helpers)):
            return False
        parents = (self._kernel.file.parents[use] for use in uses(self._function, name))
        return any(isinstance(parent, ast.Call | ast.keyword | ast.Tuple) for parent in parents)


def _is_constexpr(parameter: ast.arg) -> bool:
    return parameter.annotation is not None and "constexpr" in ast.unparse(parameter.annotation)


def _closure_variables(outer: ast.FunctionDef, kernel: ast.FunctionDef) -> list[str]:
    """Return the variables of a function that makes the kernel, but for the kernel's own."""
    stores = (node for node in body_nodes(outer) if isinstance(node, ast.Name))
    names = [*parameters(outer), *(node.id for node in stores if isinstance(node.ctx, ast.Store))]
    own = parameters(kernel)
    return [name for name in names if name not in own and not uses(kernel, name, ast.Store)]


def _compared_with_none(function: ast.FunctionDef) -> set[str]:
    found: set[str] = set()
    for node in body_nodes(function):
        match node:
            case ast.Compare(left=left, comparators=[ast.Constant(value=None)]):
                found.add(ast.unparse(left))
            case _:
                pass
    return found


def _asked_for_its_class(function: ast.FunctionDef) -> set[str]:
    calls = (node for node in body_nodes(function) if isinstance(node, ast.Call))
    return {ast.unparse(call.args[0]) for call in calls if callee(call) == "isinstance"}
