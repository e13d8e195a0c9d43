"""Recognises IR that was dumped before Triton's last LDS pass, ReduceDataDuplication.

The LDS of such IR is not the finished kernel's. A hand-written file is taken as final, unless it
has an op that only an earlier stage can have.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp, TensorType
from xdsl.ir import Attribute, Operation

from gfxlds.analysis.ir.call_graph import callee_of, is_private
from gfxlds.analysis.ir.control_flow import reachable_blocks
from gfxlds.analysis.triton.frames.inlining import is_inlinable
from gfxlds.analysis.triton.scratch import scratch_bytes
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import origin_of, position_of
from gfxlds.dialects.encodings import BlockedAttr, DotOperandAttr, MfmaAttr, WmmaAttr
from gfxlds.dialects.syntax.source import PASS_TTGIR
from gfxlds.support.diagnostics import Diagnostic

EARLY_STAGE = "early-stage"

_DESCRIPTOR_OPS = frozenset(
    {
        tt.DescriptorLoadOp,
        tt.DescriptorStoreOp,
        tt.DescriptorReduceOp,
        tt.DescriptorGatherOp,
        tt.DescriptorScatterOp,
    }
)
_PIPELINER_OPS = (ttg.MaskOp, ttg.PredicateStageOp)
_PIPELINER_ATTRIBUTE = "tt.scheduled_max_stage"
_GLUON_FILES = (".source", ".glir")
_GLUON_IS_FINISHED = "ttg.total-num-warps"
_LAST_LDS_PASS = "TritonGPUReduceDataDuplication"
_EARLIER_PASSES = frozenset(
    {
        "ConvertTritonToTritonGPU",
        "TritonGPUCoalesce",
        "TritonGPUF32DotTC",
        "TritonGPURemoveLayoutConversions",
        "TritonGPUOptimizeThreadLocality",
        "TritonAMDGPUAccelerateMatmul",
        "TritonAMDGPUOptimizeEpilogue",
        "TritonAMDGPUOptimizeDotOperands",
        "TritonAMDGPUHoistLayoutConversions",
        "TritonAMDGPUSinkLayoutConversions",
        "TritonGPUFuseNestedLoops",
        "TritonLoopInvariantCodeMotion",
        "TritonAMDGPUOptimizeDescriptorEncoding",
        "TritonAMDGPUScheduleLoops",
        "TritonAMDGPUPipeline",
        "TritonAMDGPUCoalesceAsyncCopy",
        "TritonAMDGPUConvertToTensorOps",
    }
)
_BEFORE_LDS_PASSES = "TTGIR from before Triton's LDS passes"
_FRONT_END = "Gluon's .source or .glir stage, from before inlining and clean-up"


class StageEvidence(NamedTuple):
    """An op that shows the IR to be from an early stage of Triton's pipeline."""

    op: Operation
    stage: str
    evidence: str

    @property
    def reason(self) -> str:
        return f"this is {self.stage}: {self.evidence}"

    @property
    def diagnostic(self) -> Diagnostic:
        message = f"{self.reason}, so the finished kernel's use of LDS may differ"
        return Diagnostic("warning", EARLY_STAGE, message, position_of(self.op), PASS_TTGIR)


def early_signs(module: ModuleOp, ops: Sequence[Operation]) -> list[StageEvidence]:
    """Return evidence that the IR was dumped before Triton's LDS passes finished, if any.

    Every descriptor op that has yet to become a TDM copy is listed. If there is none, only the
    first other piece of evidence is.
    """
    copies = [
        StageEvidence(
            op, _BEFORE_LDS_PASSES, f"this {op.name} has yet to get its buffer and its TDM copy"
        )
        for op in ops
        if type(op) in _DESCRIPTOR_OPS
    ]
    return copies or list(islice(_other_signs(module, ops), 1))


def _other_signs(module: ModuleOp, ops: Sequence[Operation]) -> Iterator[StageEvidence]:
    origin = origin_of(module)
    if origin.banner:
        when, name = origin.banner
        if name in _EARLIER_PASSES or origin.banner == ("Before", _LAST_LDS_PASS):
            stage = f"TTGIR from {when.lower()} the pass {name}"
            yield StageEvidence(module, stage, "Triton has LDS passes left to run")
    for op in ops:
        if type(op) in _PIPELINER_OPS or _PIPELINER_ATTRIBUTE in op.attributes:
            stage = "TTGIR from within Triton's pipeliner"
            yield StageEvidence(op, stage, "a loop is scheduled, but not yet pipelined")
        elif type(op) is tt.DotScaledOp and not isinstance(
            _encoding(op.d.type), WmmaAttr | MfmaAttr
        ):
            stage = "TTGIR from before Triton chooses matrix instructions"
            yield StageEvidence(op, stage, "this tt.dot_scaled has no WMMA or MFMA layout")
    if _GLUON_IS_FINISHED in module.attributes:
        return
    if position_of(module).file.endswith(_GLUON_FILES):
        yield StageEvidence(module, _FRONT_END, "the file's name says so")
    if any(map(_is_from_python, module.ops)):
        yield from _signs_in_a_dump(ops, bool(origin.syntax.old_syntax))


def _signs_in_a_dump(ops: Sequence[Operation], is_older: bool) -> Iterator[StageEvidence]:
    """Yield evidence of an early compiler stage that is valid only for IR that Triton dumped.

    A hand-written file may have the same features, such as a repeated constant, and still be final.
    """
    for op in ops:
        if type(op) is tt.CallOp and _awaits_inlining(callee_of(op)):
            yield StageEvidence(op, _FRONT_END, "this call has yet to be inlined")
    # An older Gluon, which keeps such conversions, does not mark its modules as finished.
    if not is_older:
        for op in ops:
            if type(op) is ttg.ConvertLayoutOp and _feeds_dot_through_lds(op):
                yield StageEvidence(
                    op, _BEFORE_LDS_PASSES, "this operand of a dot has yet to get its buffer"
                )
    locations: dict[object, Attribute] = {}
    for op in ops:
        if not isinstance(op, arith.ConstantOp) or not _has_location(op):
            continue
        if locations.setdefault((op.parent, op.value), op.location) != op.location:
            stage = "IR from before Triton's clean-up passes, as in Gluon's .source or .glir"
            yield StageEvidence(op, stage, "this constant is defined twice")


def _awaits_inlining(callee: Operation) -> bool:
    """Return whether a callee shows that Triton's inliner has not run yet.

    A call alone does not show it: finished TTGIR keeps a call in a loop or an `if` if the callee
    had an early return. Such a callee is recognised by having several blocks, or by the AxisInfo
    hints that Triton's TTGIR passes put on its arguments.
    """
    if not is_inlinable(callee) or not _has_location(callee):
        return False
    hints = getattr(callee, "arg_attrs", None) or ()
    is_analysed = any("tt.constancy" in argument.data for argument in hints)
    return not is_analysed and len(reachable_blocks(callee.regions[0])) == 1


def _is_from_python(function: Operation) -> bool:
    # Triton's front end states `noinline` even on the kernel.
    return not is_private(function) and function.get_attr_or_prop("noinline") is not None


def _has_location(op: Operation) -> bool:
    # An op that someone has added to a dump has no location.
    return op.location != UNKNOWN_LOC


def _feeds_dot_through_lds(op: ttg.ConvertLayoutOp) -> bool:
    source, result = _encoding(op.src.type), _encoding(op.result.type)
    is_operand = isinstance(source, BlockedAttr) and isinstance(result, DotOperandAttr)
    return is_operand and scratch_bytes(op) > 0


def _encoding(type: Attribute) -> Attribute | None:
    return type.encoding if isinstance(type, TensorType) else None
