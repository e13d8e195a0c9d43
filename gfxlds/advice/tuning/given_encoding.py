"""Gives a buffer an encoding that the user chose, under the tuner's rules of what is legal."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from gfxlds.advice.tuning.buffer_classes import BufferClass, Retyping
from gfxlds.advice.tuning.in_place import adopt_layouts, undecided_copy
from gfxlds.advice.tuning.legality import objections, pointer_encodings
from gfxlds.advice.tuning.names import mention
from gfxlds.advice.tuning.regressions import faults
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.versions import rewrite
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import position_of
from gfxlds.dialects.target_checks import unsupported_encoding
from gfxlds.dialects.types import MemDescType
from gfxlds.dialects.verification import verify_module
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.shared import Partitioned, SharedEncoding
from gfxlds.passes.pipeline import deciding_passes, run_passes
from gfxlds.support.diagnostics import Diagnostic, InputError
from gfxlds.support.phrases import shape_text
from gfxlds.support.structs import replace


class Refusal(Exception):
    """The reason why a buffer cannot take an encoding, and what to do instead."""

    def __init__(self, reason: str, fix: str, op: Operation | None = None) -> None:
        super().__init__(reason)
        self.reason, self.fix, self.op = reason, fix, op
        """`op` is the op that stands in the way, if one does."""


def apply_encoding(module: ModuleOp, value: SSAValue, encoding: SharedEncoding) -> None:
    """Give the memdesc `value` an encoding, and derive those of all the values tied to it.

    If that is impossible, raise Refusal or InputError, and leave `module` as it is.
    """
    copies: dict[SSAValue, SSAValue] = {}
    original = undecided_copy(module, copies)
    space = SearchSpace(LdsKernel(original))
    _require_fit(value, encoding, space)
    buffers = _class_of(copies[value], space)
    if isinstance(encoding, Partitioned) and (op := buffers.refuses_partitions):
        reason = f"{mention(op)} cannot use a partitioned buffer"
        raise Refusal(reason, "choose a padded or swizzled encoding", op)
    try:
        # The verifier compares the views' bytes, so their encodings need not be written alike.
        seed = {buffers.tied.leaders[copies[value]]: encoding}
        retyping = Retyping(buffers, buffers.tied.spread(seed, agree=lambda *_: True))
        pointer_refusal = _adapt_pointers(space, retyping)
        changed, _ = rewrite(original, [retyping])
    except (LayoutError, VerifyException) as error:
        reason = f"its views and descriptors cannot follow it: {error}"
        fix = "keep the order of its elements and change only the padding, or remove the view"
        raise Refusal(reason, fix) from None
    verify_module(changed)
    fault = _new_fault(original, changed, buffers)
    # The fix of an uncoalesced load is to change its pointers, which has just been tried.
    if fault and not (pointer_refusal and fault.code == "direct-load-not-coalesced"):
        raise InputError(replace(fault, severity="error"))
    if pointer_refusal:
        raise pointer_refusal
    try:
        objection = next(objections(space, retyping, space.target, may_be_slower=True), None)
    except LayoutError as error:
        raise Refusal(str(error), "keep the order of its elements, and only pad them") from None
    if objection:
        raise Refusal(*objection)
    adopt_layouts(module, changed)


def _require_fit(value: SSAValue, encoding: SharedEncoding, space: SearchSpace) -> None:
    old = memdesc_of(value)
    if lack := unsupported_encoding(encoding, space.target):
        raise Refusal(*lack)
    fix = f"write the encoding for one {shape_text(old.tile_shape)} tile"
    if encoding.rank != old.encoding.rank:
        raise Refusal(f"it has rank {encoding.rank}, not {old.encoding.rank}", fix)
    try:
        new = replace(old, encoding=encoding)
    except LayoutError as error:
        raise Refusal(str(error), fix) from None
    if new.layout.bases("block") != old.layout.bases("block"):
        reason = "it splits the tile among the cluster's workgroups in another way"
        raise Refusal(reason, f"keep the CGALayout or the block bases of {old.encoding}")


def _class_of(value: SSAValue, space: SearchSpace) -> BufferClass:
    assert isinstance(value.type, MemDescType)
    for buffers in space.buffer_classes:
        if value in buffers.tied.leaders:
            if buffers.why_fixed:
                raise Refusal(buffers.why_fixed, "leave this buffer as it is")
            return buffers
    reason = "it does not come from a ttg.local_alloc"
    raise Refusal(reason, "choose one of the buffers that gfxlds.find_buffers returns")


def _adapt_pointers(space: SearchSpace, retyping: Retyping) -> Refusal | None:
    """Give the pointers of direct-to-LDS loads the layouts that they need, or return why not.

    The refusal is not raised yet, since instruction selection usually has a more exact one.
    """
    try:
        retyping.pointers = pointer_encodings(space, retyping)
    except LayoutError:
        load = space.direct_loads[retyping.buffers][0].op
        reason = "a direct-to-LDS load cannot fill it, if each lane is to load as much as before"
        fix = "keep the contiguous dimension, and pad only between the loads of two warps"
        return Refusal(reason, fix, load)
    return None


def _new_fault(original: ModuleOp, changed: ModuleOp, buffers: BufferClass) -> Diagnostic | None:
    """Return a finding that Triton would now refuse or miscompile one of the buffers' ops."""
    positions = {position_of(op) for op in buffers.tied.ops}
    found = [fault for fault in _faults_of(changed) if fault.position in positions]
    if not found:
        return None
    earlier = {(fault.code, fault.position) for fault in _faults_of(original)}
    return next((fault for fault in found if (fault.code, fault.position) not in earlier), None)


def _faults_of(module: ModuleOp) -> list[Diagnostic]:
    _, diagnostics = run_passes(module, deciding_passes())
    # A kernel that is too large now may fit once another buffer has changed too.
    return [fault for fault in faults(diagnostics) if fault.code != "lds-overflow"]
