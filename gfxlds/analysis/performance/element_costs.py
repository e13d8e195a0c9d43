"""The estimated vector cycles that an elementwise op takes for each element that a lane holds.

The instruction counts follow what Triton 3.9.0 emits. A packed instruction, which computes two
elements, counts as half for each.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation

from gfxlds.analysis.performance.assembly import vector_cycles_of
from gfxlds.dialects import tt
from gfxlds.dialects.types import element_bits, element_of, is_float
from gfxlds.target.record import VectorUnit


class _Mix(NamedTuple):
    """The vector instructions that one element takes, counted by kind since their costs differ."""

    plain: float = 0
    transcendental: float = 0
    multiplies: float = 0

    def cycles(self, unit: VectorUnit) -> float:
        return (
            self.plain * unit.cycles
            + self.transcendental * unit.transcendental_cycles
            + self.multiplies * unit.integer_multiply_cycles
        )


def _table(rows: dict[str, _Mix]) -> dict[str, _Mix]:
    return {name: mix for names, mix in rows.items() for name in names.split()}


_FLOAT_MIXES = _table(
    {
        "negf absf fabs": _Mix(),  # modifiers of the next instruction's operand
        "addf subf mulf fma": _Mix(0.5),
        "cmpf maxnumf minnumf maximumf minimumf fmax fmin clampf copysign": _Mix(1),
        "floor ceil trunc rint nearbyint roundeven isnan isinf isfinite signbit ldexp": _Mix(1),
        "round": _Mix(6),
        "exp2 sqrt rsqrt": _Mix(0, 1),
        "fast_expf fast_fdividef": _Mix(1, 1),
        "exp": _Mix(5, 1),
        "log2": _Mix(5, 1),
        "log log10 exp10": _Mix(11, 1),
        "divf precise_divf": _Mix(9, 1),
        "precise_sqrt remf fmod": _Mix(16, 1),
        "tanh expm1": _Mix(22, 2),
        "erf erfc": _Mix(32, 1),
        "sin cos tan log1p pow powf": _Mix(110, 1),
    }
)
"""The instructions for one f32 element, by the name of an op or of a library function."""
_OTHER_FUNCTION = _Mix(30, 1)
_LIBRARY_FUNCTION = re.compile(r"__(?:ocml|ockl|triton_hip)_(\w+?)(?:_[fiu]\d+)?")
_F64_SERIES = 25
"""The instructions that replace a transcendental one in f64."""

_INTEGER_MIXES = _table(
    {
        "trunci extui index_cast index_castui int_to_ptr ptr_to_int": _Mix(),
        "muli mulhiui": _Mix(0, 0, 1),
        "divsi divui remsi remui ceildivsi ceildivui floordivsi": _Mix(12, 0, 2),
    }
)
"""The instructions for one 32-bit element. Any other op takes one plain instruction."""
_SINGLE_IN_64_BITS = ("addi", "addptr", "cmpi", "extsi", "shli", "shrsi", "shrui")

_CONVERSIONS = ("extf", "truncf", "fp_to_fp", "sitofp", "uitofp", "fptosi", "fptoui")
_SOFTWARE_BF16 = 5.5
_SOFTWARE_FP8_WIDENING, _SOFTWARE_FP8_NARROWING = 5, 30
_SOFTWARE_FP8_TO_F16 = {"f8E5M2": 1.5, "f8E4M3FN": 25}
_DIVISION_BY_CONSTANT = 3
_SOFTWARE_FP4 = 3


def element_cycles(op: Operation, unit: VectorUnit) -> float | None:
    """Return an elementwise op's vector cycles for one element, or None if they are unknown."""
    if isinstance(op, tt.ElementwiseInlineAsmOp):
        return inline_assembly_cycles(op, unit) / max(op.packed_element.value.data, 1)
    name = op.name.partition(".")[2]
    if isinstance(op, tt.ExternElementwiseOp):
        if not (function := _LIBRARY_FUNCTION.fullmatch(op.symbol.data)):
            return None
        name = function[1]
    result = _Element.of(op.results[0].type)
    source = _Element.of(op.operands[-1].type) if op.operands else result
    if name in _INTEGER_MIXES and _INTEGER_MIXES[name].multiplies and _ends_with_constant(op):
        shifts = 1 if name == "muli" else _DIVISION_BY_CONSTANT  # most are powers of two
        return shifts * unit.cycles
    return _cycles(name, source, result, unit)


def _ends_with_constant(op: Operation) -> bool:
    return bool(op.operands) and isinstance(op.operands[-1].owner, arith.ConstantOp)


def inline_assembly_cycles(op: Operation, unit: VectorUnit) -> float:
    code = op.properties.get("asm_string")
    return vector_cycles_of(code.data, unit) if isinstance(code, StringAttr) else 0


def scaled_cast_cycles(narrow_bits: int, wide: Attribute, unit: VectorUnit) -> float:
    """Return the cycles to convert one number between fp4 or fp8 and a wide type, with a scale."""
    if unit.has_scaled_conversions:
        return 0.5 * unit.cycles
    widening = _SOFTWARE_FP4 if narrow_bits == 4 else _SOFTWARE_FP8_WIDENING
    return (widening + 1.5 + _from_f32(_Element.of(wide), unit)) * unit.cycles


def fp4_cycles(unit: VectorUnit) -> float:
    """Return the cycles to widen one fp4 number, with no scale."""
    return (0.5 if unit.has_scaled_conversions else _SOFTWARE_FP4) * unit.cycles


def multiply_add_cycles(operand: Attribute, unit: VectorUnit) -> float:
    """Return the cycles of one multiply-add of a dot that runs on the vector unit."""
    element = _Element.of(operand)
    if element.bits == 64:
        return unit.f64_cycles
    # Packed and dot-product instructions take two floats, or four bytes, at once.
    return unit.cycles / (4 if element.bits == 8 else 2)


class _Element(NamedTuple):
    name: str
    bits: int
    is_float: bool

    @staticmethod
    def of(type: Attribute) -> _Element:
        element = element_of(type)
        return _Element(element.name, element_bits(element), is_float(element))


@lru_cache(maxsize=1024)
def _cycles(name: str, source: _Element, result: _Element, unit: VectorUnit) -> float:
    if name in _CONVERSIONS:
        if "f64" in (source.name, result.name):
            return unit.f64_cycles
        return _conversion_instructions(source, result, unit) * unit.cycles
    if result.bits == source.bits == 1:  # masks live in scalar registers
        return 0
    if name == "select":
        return max(result.bits // 32, 1) * unit.cycles
    if source.is_float:
        return _float_cycles(name, source, result, unit)
    mix = _INTEGER_MIXES.get(name, _Mix(1))
    if max(source.bits, result.bits) <= 32 or name in _SINGLE_IN_64_BITS:
        return mix.cycles(unit)
    return mix.cycles(unit) * (3 if mix.multiplies else 2)


def _float_cycles(name: str, source: _Element, result: _Element, unit: VectorUnit) -> float:
    mix = _FLOAT_MIXES.get(name, _OTHER_FUNCTION)
    if name == "tanh" and unit.has_tanh:
        mix = _Mix(0, 1)
    if source.bits == 64:
        series = 0 if "divf" in name else _F64_SERIES * mix.transcendental
        return max(mix.plain + series, 1) * unit.f64_cycles
    cycles = mix.cycles(unit)
    if source.name == "bf16" and cycles and not unit.computes_in_bf16:
        # Triton rounds these three in software, even on a chip that has an instruction for it.
        rounding = _SOFTWARE_BF16 if name in ("addf", "subf", "mulf") else _from_f32(result, unit)
        cycles += (1 + rounding) * unit.cycles
    return cycles


def _conversion_instructions(source: _Element, result: _Element, unit: VectorUnit) -> float:
    if source.name in unit.native_fp8:
        if unit.has_scaled_conversions:  # these give a 16-bit type directly
            return 0.5
    elif result.name == "f16" and source.name in _SOFTWARE_FP8_TO_F16:
        return _SOFTWARE_FP8_TO_F16[source.name]
    if source.is_float and source.bits == 8 and result.name == "bf16":
        return _to_f32(source, unit) + 0.5  # the number is exact, and needs no rounding
    return _to_f32(source, unit) + _from_f32(result, unit)


def _to_f32(element: _Element, unit: VectorUnit) -> float:
    if element.is_float and element.bits == 8:
        return 0.5 if element.name in unit.native_fp8 else _SOFTWARE_FP8_WIDENING
    return 0 if element.name == "f32" else 1


def _from_f32(element: _Element, unit: VectorUnit) -> float:
    if not element.is_float:
        return 1
    if element.bits == 8:
        return 0.5 if element.name in unit.native_fp8 else _SOFTWARE_FP8_NARROWING
    if element.bits == 32:
        return 0
    if unit.rounds_to_bf16:  # such a chip also rounds two numbers at once
        return 0.5
    return _SOFTWARE_BF16 if element.name == "bf16" else 1.5
