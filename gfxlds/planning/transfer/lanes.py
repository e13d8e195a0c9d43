"""Asynchronous copies in which each lane moves one run between global memory and LDS."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Partitioned
from gfxlds.planning.selection.access import Access
from gfxlds.planning.selection.divide import distinct_registers, plan_with
from gfxlds.planning.selection.plan import Plan, Rejection
from gfxlds.planning.transfer.cluster import Multicast
from gfxlds.planning.transfer.direct import DirectLoad
from gfxlds.planning.transfer.finding import Finding, first_error
from gfxlds.target import Target
from gfxlds.target.copies import LOAD_BYTES, STORE_BYTES, async_instruction, direct_instruction


@dataclass(frozen=True)
class AsyncCopy:
    """What must move, before a width is chosen."""

    is_load: bool
    pointers: LinearLayout
    memdesc: MemDesc
    contiguity: int = LOAD_BYTES[0]
    """How many of a lane's first elements are known to lie together, aligned, under one mask."""
    is_buffer: bool = False
    """Whether `pointers` are offsets from one scalar base."""
    is_offset: bool = True
    """Whether a subslice may start anywhere but at its buffer's first element."""
    may_multicast: bool = True

    @cached_property
    def access(self) -> Access:
        """As LDS sees it: a load from global memory is a store."""
        return Access.between("store" if self.is_load else "load", self.pointers, self.memdesc)

    def direct(self, target: Target) -> DirectLoad | None:
        """None on a chip whose lanes each have an LDS address."""
        if not target.direct_load_bytes:
            return None
        return DirectLoad(self.pointers, self.memdesc, self.contiguity, target, self.is_offset)

    @property
    def multicast(self) -> Multicast:
        blocks = self.pointers.columns("block")
        is_shared = self.is_load and self.may_multicast
        return Multicast.of(blocks) if is_shared else Multicast(1 << len(blocks))

    def idle_bits(self, level: str) -> int:
        """A lane, warp or workgroup with one of these bits in its id only repeats another."""
        levels = self.pointers.in_dims
        lower = [c for name in levels[: levels.index(level)] for c in self.pointers.columns(name)]
        is_needed = level == "block" and self.is_load
        return 0 if is_needed else gf2.redundant_bits(self.pointers.columns(level), lower)


@dataclass(frozen=True)
class AsyncPlan:
    copy: AsyncCopy
    plan: Plan
    """The LDS side. Its instruction is as wide as a lane's run."""
    direct: DirectLoad | None = None
    """Where there is one, `plan` says where the lanes land, without the swizzle."""

    @property
    def run_bytes(self) -> int:
        return self.plan.instruction.bytes

    @property
    def instruction_bytes(self) -> int:
        """There is no 16-bit store, so such a run takes two instructions."""
        return self.run_bytes if self.run_bytes in STORE_BYTES else 1

    @property
    def count(self) -> int:
        return self.plan.count * self.run_bytes // self.instruction_bytes

    @property
    def mnemonic(self) -> str:
        return self.plan.instruction.mnemonic

    @property
    def issued(self) -> Plan:
        """`plan`, at the width of one instruction."""
        instruction = replace(self.plan.instruction, bytes=self.instruction_bytes)
        return replace(self.plan, instruction=instruction)


def plan_async(copy: AsyncCopy, target: Target) -> AsyncPlan:
    """The widest run that both sides allow, with the reasons against wider ones.

    A load narrower than `LOAD_BYTES` is no instruction: `async_problems` reports it.
    """
    if direct := copy.direct(target):
        return _plan_direct(copy, direct)
    access, size = copy.access, copy.memdesc.element_bytes
    rejections: list[Rejection] = []
    for like in target.plain(access.direction):
        instruction = async_instruction(like, copy.multicast.recipients > 1)
        if like.bytes > copy.contiguity * size:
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
    like = direct.target.plain_of("store", direct.run_bytes)
    instruction, landing = direct_instruction(like, copy.is_buffer), direct.landing
    plan = plan_with(landing, instruction, distinct_registers(landing))
    if isinstance(plan, Rejection):
        raise LayoutError(plan.reason)
    return AsyncPlan(copy, plan, direct)


def async_problems(copy: AsyncCopy, target: Target) -> list[Finding]:
    """Every finding about a copy."""
    if direct := copy.direct(target):
        return list(direct.problems())
    problems = list(_placement(copy))
    if not first_error(problems):
        problems += _width(plan_async(copy, target))
        problems += copy.multicast.problems()
    return problems


def hint_problems(copy: AsyncCopy, hint: int, target: Target) -> Iterator[Finding]:
    """Triton takes a copy's contiguity hint as it is, even past the widest instruction."""
    size, widest = copy.memdesc.element_bytes, target.plain_of(copy.access.direction, LOAD_BYTES[0])
    most = widest.bytes if copy.is_load else 2 * widest.bytes  # it may cut a store in two
    if hint * size > most and not target.direct_load_bytes:
        too_wide = replace(widest, bytes=2 * most)
        if isinstance(plan_with(copy.access, too_wide, distinct_registers(copy.access)), Plan):
            yield Finding(
                "async-copy-wide",
                f"Triton 3.9.0 aborts on this copy: contiguity = {hint} asks for {hint * size} "
                f"bytes a lane, and it can move at most {most}",
                f"set the contiguity to {widest.bytes // size}",
            )


def _placement(copy: AsyncCopy) -> Iterator[Finding]:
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


def _width(chosen: AsyncPlan) -> Iterator[Finding]:
    copy, least = chosen.copy, LOAD_BYTES[-1]
    if copy.is_load and chosen.run_bytes < least:
        if copy.contiguity * copy.memdesc.element_bytes < least:
            fix = "state the alignment with multiple_of and max_contiguous, and align the mask"
        else:
            fix = "give the buffer the order of the pointers' layout, and a coarser swizzle or pad"
        reason = chosen.plan.rejections[len(LOAD_BYTES) - 1].reason
        message = f"an async load moves at least {least} bytes a lane, and this cannot: {reason}"
        yield Finding("async-copy-narrow", message, fix)
