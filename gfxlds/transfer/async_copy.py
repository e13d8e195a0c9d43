"""Plans and checks the async copies between global memory and LDS, other than TDM.

In one instruction, each lane moves a *run*: elements that are contiguous both in global memory and
in LDS.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Partitioned
from gfxlds.selection.access import Access
from gfxlds.selection.plan import Plan, Rejection, distinct_registers, plan_with
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.target.copies import LOAD_BYTES, STORE_BYTES, async_instruction, direct_instruction
from gfxlds.transfer import Finding, first_error
from gfxlds.transfer.direct import DirectLoad
from gfxlds.transfer.multicast import Multicast


class AsyncCopy(Struct, frozen=True, dict=True):
    """An asynchronous copy between global memory and LDS, before its width is chosen."""

    is_load: bool
    pointers: LinearLayout
    """The register layout of the tensor of global pointers."""
    memdesc: MemDesc
    contiguity: int = LOAD_BYTES[0]
    """The most elements that a lane can access as one vector in global memory.

    They are known to be contiguous and aligned, and to have the same mask value.
    """
    is_buffer: bool = False
    """Whether `pointers` are offsets from one scalar base."""
    is_offset: bool = True
    """Whether the memdesc may be a subslice that starts after its buffer's first element."""
    may_multicast: bool = True

    @cached_property
    def access(self) -> Access:
        """The copy's access to LDS: a store if it reads global memory, and otherwise a load."""
        return Access.between("store" if self.is_load else "load", self.pointers, self.memdesc)

    def direct(self, target: Target) -> DirectLoad | None:
        """Return the copy as a direct-to-LDS load, or None if the chip has no such loads."""
        if target.async_copy != "direct":
            return None
        return DirectLoad(self.pointers, self.memdesc, self.contiguity, target, self.is_offset)

    @property
    def multicast(self) -> Multicast:
        blocks = self.pointers.columns("block")
        is_shared = self.is_load and self.may_multicast
        return Multicast.of(blocks) if is_shared else Multicast(1 << len(blocks))

    def idle_bits(self, level: str) -> int:
        """Return a mask of the lane, warp or workgroup id bits that the copy broadcasts over.

        An id with one of these bits set would only move the same data as another. `level` is
        "lane", "warp" or "block".
        """
        if level == "block" and self.is_load:
            return 0  # every workgroup must fill its own LDS
        levels = self.pointers.in_dims
        lower = [c for name in levels[: levels.index(level)] for c in self.pointers.columns(name)]
        return gf2.redundant_bits(self.pointers.columns(level), lower)


class AsyncPlan(Struct, frozen=True):
    """The instructions chosen for an asynchronous copy."""

    copy: AsyncCopy
    plan: Plan
    """The plan of the copy's LDS access, with one instruction for each contiguous vector."""
    direct: DirectLoad | None = None
    """The copy as a CDNA direct-to-LDS load, or None on a chip without such loads.

    If it is set, `plan` ignores the buffer's swizzle, which is applied to the global pointers.
    """

    @property
    def run_bytes(self) -> int:
        return self.plan.instruction.bytes

    @property
    def instruction_bytes(self) -> int:
        """The bytes that a lane moves in one instruction.

        There is no 2-byte async store, so two contiguous bytes take two 1-byte stores.
        """
        return self.run_bytes if self.run_bytes in STORE_BYTES else 1

    @property
    def count(self) -> int:
        """The number of instructions that one warp issues."""
        return self.plan.count * self.run_bytes // self.instruction_bytes

    @property
    def mnemonic(self) -> str:
        return self.plan.instruction.mnemonic

    @property
    def issued(self) -> Plan:
        """`plan` with its instruction's width set to the width that the hardware really uses.

        The two differ for a 2-byte store, which is issued as two 1-byte stores.
        """
        instruction = replace(self.plan.instruction, bytes=self.instruction_bytes)
        return replace(self.plan, instruction=instruction)


def plan_async(copy: AsyncCopy, target: Target) -> AsyncPlan:
    """Plan a copy with the widest instruction that both global memory and LDS allow.

    The plan keeps the reasons against wider instructions. A load may come out narrower than any
    real instruction, which `async_problems` reports.
    """
    if direct := copy.direct(target):
        return _plan_direct(copy, direct)
    access = copy.access
    size = copy.memdesc.element_bytes
    rejections: list[Rejection] = []
    for ds_instruction in target.plain(access.direction):
        instruction = async_instruction(ds_instruction, copy.multicast.recipients > 1)
        if ds_instruction.bytes > copy.contiguity * size:
            reason = f"its pointers and mask hold together for only {copy.contiguity * size} bytes"
            outcome = Rejection(instruction.mnemonic, reason)
        else:
            outcome = plan_with(access, instruction, distinct_registers(access))
        if isinstance(outcome, Plan):
            return AsyncPlan(copy, replace(outcome, rejections=tuple(rejections)))
        rejections.append(outcome)
    raise LayoutError(f"no instruction copies {8 * size}-bit elements")


def _plan_direct(copy: AsyncCopy, direct: DirectLoad) -> AsyncPlan:
    if error := first_error(direct.problems()):
        raise LayoutError(error.message)
    ds_instruction = direct.target.plain_of("store", direct.run_bytes)
    instruction = direct_instruction(ds_instruction, copy.is_buffer)
    plan = plan_with(direct.landing, instruction, distinct_registers(direct.landing))
    if isinstance(plan, Rejection):
        raise LayoutError(plan.reason)
    return AsyncPlan(copy, plan, direct)


def async_problems(copy: AsyncCopy, target: Target) -> list[Finding]:
    """Return the errors, warnings and remarks about an asynchronous copy."""
    if direct := copy.direct(target):
        return list(direct.problems())
    problems = list(_buffer_problems(copy))
    if not first_error(problems):
        problems += _width_problems(plan_async(copy, target))
        problems += copy.multicast.problems()
    return problems


def hint_problems(copy: AsyncCopy, hint: int, target: Target) -> Iterator[Finding]:
    """Yield an error if the op's `contiguity` attribute, `hint`, makes Triton abort.

    That happens when it leads Triton to choose a wider vector than it can emit.
    """
    size = copy.memdesc.element_bytes
    widest = target.plain_of(copy.access.direction, LOAD_BYTES[0])
    most = widest.bytes if copy.is_load else 2 * widest.bytes  # Triton may split a store in two
    if hint * size > most and target.async_copy == "per_lane":
        too_wide = replace(widest, bytes=2 * most)
        if isinstance(plan_with(copy.access, too_wide, distinct_registers(copy.access)), Plan):
            yield Finding(
                "async-copy-wide",
                f"Triton aborts on this copy: contiguity = {hint} asks for {hint * size} "
                f"bytes a lane, and it can move at most {most}",
                f"set the contiguity to {widest.bytes // size}",
            )


def _buffer_problems(copy: AsyncCopy) -> Iterator[Finding]:
    if isinstance(copy.memdesc.encoding, Partitioned):
        yield Finding(
            "async-copy-partitioned",
            "an async copy cannot use a partitioned buffer",
            "fill it with a TDM load or a local_store, or drop the partitions",
        )
    elif copy.pointers.bases("block") != copy.memdesc.layout.bases("block"):
        yield Finding(
            "async-copy-cluster",
            "the workgroups split the pointers and the buffer differently",
            "give both layouts the same cga_layout",
        )


def _width_problems(chosen: AsyncPlan) -> Iterator[Finding]:
    copy = chosen.copy
    least = LOAD_BYTES[-1]
    if copy.is_load and chosen.run_bytes < least:
        if copy.contiguity * copy.memdesc.element_bytes < least:
            fix = "state the alignment with multiple_of and max_contiguous, and align the mask"
        else:
            fix = "give the buffer the order of the pointers' layout, and a coarser swizzle or pad"
        reason = chosen.plan.rejections[len(LOAD_BYTES) - 1].reason
        message = f"an async load moves at least {least} bytes a lane, and this cannot: {reason}"
        yield Finding("async-copy-narrow", message, fix)
