"""Names an op as the kernel's author wrote it: by its Python line, and as a Gluon call.

The Python file may be absent, so a call's text is made from the op alone.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.triton.wait_counts import stated_count
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import name_of, own_frames, position_of, source_of, target_of
from gfxlds.dialects.intrinsics import GpuBarrierOp
from gfxlds.support.escapes import one_line
from gfxlds.support.source_files import base_name, is_gluon_function

_CALLS: dict[type[Operation], str] = {
    amdg.AsyncTDMWaitOp: "tdm.async_wait({count})",
    ttg.AsyncWaitOp: "async_copy.wait_group({count})",
    ttg.AsyncCommitGroupOp: "async_copy.commit_group()",
    amdg.InitBarrierOp: "mbarrier.init(..., {count})",
    amdg.WaitBarrierOp: "mbarrier.wait",
    amdg.ArriveBarrierOp: "mbarrier.arrive",
    amdg.AsyncCopyMbarrierArriveOp: "async_copy.mbarrier_arrive",
    amdg.AsyncTDMCopyGlobalToLocalOp: "tdm.async_load",
    amdg.AsyncTDMCopyLocalToGlobalOp: "tdm.async_store",
    amdg.BufferLoadToLocalOp: "async_copy.buffer_load_to_shared",
    ttg.AsyncCopyGlobalToLocalOp: "async_copy.global_to_shared",
    amdg.AsyncCopyLocalToGlobalOp: "async_copy.shared_to_global",
    ttg.ConvertLayoutOp: "gl.convert_layout",
    ttg.LocalLoadOp: "load",
    ttg.LocalStoreOp: "store",
    amdg.AsyncTDMGatherOp: "tdm.async_gather",
    amdg.ClusterBarrierArriveOp: "cluster.arrive()",
    amdg.ClusterBarrierWaitOp: "cluster.wait()",
}


def is_gluon(op: Operation) -> bool:
    """Return whether an op is in a Gluon kernel.

    Only Gluon's dumps have `ttg.total-num-warps`. Where a release does not write that attribute,
    the decorator in the kernel's Python source decides.
    """
    module = cast(Operation, op.get_toplevel_object())
    if "ttg.total-num-warps" in module.attributes:
        return True
    if not isinstance(module, ModuleOp) or target_of(module).triton.marks_gluon:
        return False
    definitions = (source_of(function) for function in module.ops)
    dump = position_of(module).file
    return any(
        is_gluon_function(at.file, at.line, dump) for at in definitions if at.file and at.line
    )


def is_from_jit(op: Operation) -> bool:
    """Return whether an op is in a `triton.jit` kernel, whose waits and rings Triton wrote."""
    return not is_gluon(op) and source_of(op).file is not None


def gluon_barrier(op: Operation) -> str:
    """Return Gluon's call for a workgroup barrier, in backquotes, as the op's release names it."""
    return f"`gl.{target_of(op).triton.gluon_barrier}()`"


def place_of(op: Operation) -> str:
    """Return an op's Python line, as in "gemm.py:26", or else its line in the dump."""
    source = source_of(op)
    return f"{one_line(base_name(source.file))}:{source.line}" if source.file else dump_line_of(op)


def caller_of(op: Operation) -> str | None:
    """Return the kernel's line that calls the helper which an op is from, if it is from one."""
    callers = list(own_frames(op))[1:]
    return f"{base_name(callers[-1].file or '')}:{callers[-1].line}" if callers else None


def buffer_text(alloc: Operation) -> str:
    """Return a buffer's variable, or else the line of the kernel that makes it."""
    variable = source_of(alloc).variable
    return f"'{variable}'" if variable else f"the buffer of {caller_of(alloc) or place_of(alloc)}"


def dump_line_of(op: Operation) -> str:
    return f"line {position_of(op).line}"


def call_site(op: Operation) -> Hashable:
    """Return a key that is equal for the ops of one call, as in a helper or an unrolled loop."""
    source = source_of(op)
    if source.file is None or not is_gluon(op):
        return op
    return type(op), source.file, source.line, source.column


def count_of(op: Operation) -> int | None:
    """Return the count that was written for a wait or an `mbarrier.init`, or None for other ops."""
    return stated_count(op) if isinstance(op, ttg.WaitOp | amdg.InitBarrierOp) else None


def call_text(op: Operation, count: int | None = None, kernel_op: Operation | None = None) -> str:
    """Return an op's call in backquotes, with `count` in place of its own if that is given.

    An op that no Gluon call makes, or that is not in a Gluon kernel, is named as in TTGIR. If `op`
    is in no module yet, `kernel_op` is any op of the kernel that it is meant for.
    """
    count = count_of(op) if count is None else count
    if isinstance(op, ttg.BarrierOp | GpuBarrierOp) and is_gluon(kernel_op or op):
        return gluon_barrier(kernel_op or op)
    if type(op) in _CALLS and is_gluon(kernel_op or op):
        if isinstance(op, ttg.AsyncCopyGlobalToLocalOp) and target_of(op).async_copy == "direct":
            return "`async_copy.global_load_to_shared`"
        return f"`{_CALLS[type(op)].format(count=count)}`"
    if isinstance(op, ttg.WaitOp):
        return f"`{name_of(op)} {{{next(iter(op.properties))} = {count}}}`"
    if isinstance(op, amdg.InitBarrierOp):
        return f"`{name_of(op)} ..., {count}`"
    return "`ttg.barrier local`" if isinstance(op, ttg.BarrierOp) else f"`{name_of(op)}`"


def advice_at(op: Operation, change: str) -> str:
    """Return a change to the synchronisation at an op, after the place where it is to be made."""
    if is_from_jit(op):
        return (
            f"{dump_line_of(op)} of the TTGIR: {change} (Triton wrote this synchronisation, "
            f"for {place_of(op)}, so the Python has no such call)"
        )
    return f"{place_of(op)}: {change}"


def count_change(op: Operation, count: int) -> str:
    """Return the advice to give a wait or an `mbarrier.init` another count."""
    return advice_at(op, f"change {call_text(op)} to {call_text(op, count)}")


def assumption_advice(function: Operation, conditions: Sequence[str]) -> str:
    """Return the advice to state some conditions on the arguments of a kernel."""
    language = "tl" if is_from_jit(function) else "gl"
    assumes = " and ".join(f"`{language}.assume({condition})`" for condition in conditions)
    option = f"--assume '{' and '.join(conditions)}'"
    return f"if the kernel is never launched otherwise, start it with {assumes}, or pass `{option}`"
