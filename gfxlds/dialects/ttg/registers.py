"""The ops of the ttg dialect that work on registers, or on the workgroup as a whole."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Region
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import RegionBranchTerminatorOpTrait

from gfxlds.dialects.constraints import (
    ANY,
    ANY_TENSOR,
    BOOL,
    BYTE_TENSOR,
    COUNTER,
    FLOAT_TENSOR,
    I1,
    I32,
    INT,
    POINTER,
    STRING,
    TENSOR,
    UNIT_FLAG,
    VALUES,
    same_as,
)
from gfxlds.dialects.definition import PURE, TERMINATOR, Op, define, operand, require
from gfxlds.dialects.effects import BARRIER_EFFECT, LdsEffects, uses_scratch
from gfxlds.dialects.regions import EntryCondition, RegionOp, RegionTerminatorOp, check_region
from gfxlds.dialects.traits import (
    AllocatesResult,
    AnyWarpLayout,
    ControlFlow,
    PureIfMarked,
    Rearranges,
    UnswizzledWarpLayout,
)
from gfxlds.dialects.tt.shapes import RearrangeOp, require_axis, require_shape
from gfxlds.dialects.ttg.memory import require_encoding_if_used

_FENCES = {
    "local": 1,
    "global_read": 2,
    "global_write": 4,
    "tensor_read": 8,
    "tensor_write": 16,
}
_FENCE_SETS = {"none": 0, "all": 31}


@define(
    "ttg.convert_layout",
    PURE,
    LdsEffects.of(uses_scratch("conversion")),
    Rearranges(),
    AnyWarpLayout(),
)
class ConvertLayoutOp(RearrangeOp):
    src = operand(TENSOR)
    result = result_def(ANY_TENSOR)
    force_warp_shuffle = opt_prop_def(UNIT_FLAG)

    def check(self) -> None:
        require_encoding_if_used(self.result)
        super().check()


@define("ttg.fp4_to_fp", PURE, UnswizzledWarpLayout())
class Fp4ToFpOp(Op):
    src = operand(BYTE_TENSOR)
    result = result_def(FLOAT_TENSOR)
    axis = prop_def(INT)

    assembly_format = "$src attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        shape = list(self.src.type.get_shape())
        require_axis(self.axis.value.data, len(shape))
        shape[self.axis.value.data] *= 2
        require_shape("the result", self.result.type, shape)


@define("ttg.barrier", BARRIER_EFFECT)
class BarrierOp(Op):
    """A barrier for all warps, which also fences the address spaces in the bit set `addrSpace`."""

    addrSpace = prop_def(INT)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        bits, words = 0, _FENCES | _FENCE_SETS
        for word in parser.parse_list(
            parser.Delimiter.NONE, lambda: parser.parse_keyword_in(words), "|"
        ):
            bits |= words[word]
        properties: dict[str, IntegerAttr] = {"addrSpace": IntegerAttr(bits, i32)}
        return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        bits = self.addrSpace.value.data
        words = [word for word, value in _FENCE_SETS.items() if value == bits]
        words = words or [word for word, bit in _FENCES.items() if bits & bit]
        printer.print_string(f" {'|'.join(words)}")
        printer.print_op_attributes(self.attributes)

    def check(self) -> None:
        require(0 <= self.addrSpace.value.data <= _FENCE_SETS["all"], "unknown address space")


@define("ttg.warp_id", PURE)
class WarpIdOp(Op):
    result = result_def(I32)
    omitUniformHint = opt_prop_def(UNIT_FLAG)

    assembly_format = "attr-dict"


@define("ttg.global_scratch_alloc", AllocatesResult())
class GlobalScratchAllocOp(Op):
    result = result_def(POINTER)
    alignment = prop_def(INT)
    nbytes = prop_def(INT)
    shared_cluster_state = opt_prop_def(UNIT_FLAG)
    third_party_allocation = opt_prop_def(UNIT_FLAG)

    assembly_format = "attr-dict `:` type($result)"


@define("ttg.inline_asm", PureIfMarked())
class InlineAsmOp(Op):
    """Inline assembly whose arguments may be memdescs."""

    args = var_operand_def(ANY)
    outputs = var_result_def(VALUES)
    asm_string = prop_def(STRING)
    constraints = prop_def(STRING)
    pure = prop_def(BOOL)

    assembly_format = "$asm_string attr-dict ($args^)? `:` functional-type(operands, results)"


@define("ttg.mask.return", TERMINATOR, PURE, RegionBranchTerminatorOpTrait())
class MaskReturnOp(RegionTerminatorOp):
    pass


@define("ttg.mask", ControlFlow(1))
class MaskOp(RegionOp):
    """A region that runs only if `pred` holds. It shows in dumps from within Triton's pipeliner."""

    pred = operand(I1)
    outputs = var_result_def(ANY)
    body = region_def()

    def entry_condition(self, region: Region) -> EntryCondition | None:
        return EntryCondition.of_flag(self.pred, True)

    def check(self) -> None:
        check_region(self.body, (), MaskReturnOp, self.result_types)


@define("ttg.predicate_stage", PURE)
class PredicateStageOp(Op):
    iv = operand(COUNTER)
    ub = operand(same_as("iv"))
    step = operand(same_as("iv"))
    result = result_def(I1)
    maxStage = prop_def(INT)
    stage = prop_def(INT)

    assembly_format = (
        "$iv `,` $ub `,` $step `maxStage` $maxStage `stage` $stage attr-dict "
        "`:` type($iv) `->` type($result)"
    )
