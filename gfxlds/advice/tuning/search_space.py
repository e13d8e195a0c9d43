"""Step 1 of the tuner: groups a kernel's buffers and dots, and finds their accesses.

The members of a group, which is called a class, must change layout together.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.buffer_classes import BufferClass, find_buffer_classes
from gfxlds.advice.tuning.dot_classes import DotClass, find_dot_classes, find_tensor_classes
from gfxlds.advice.tuning.encoding_classes import EncodingClass
from gfxlds.analysis.ir.decisions import is_dropped, recorded_size_bytes
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.registers import RegisterPressure
from gfxlds.analysis.races.calls import is_gluon
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.axis_info import AxisInfoAnalysis
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.frames.buffers import Frame, find_buffers
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.effects import Mechanism
from gfxlds.layout import gf2
from gfxlds.layout.linear import Basis
from gfxlds.layout.registers import RegisterEncoding

Choice = BufferClass | DotClass
"""A group of buffers or of dots, for which the tuner chooses one layout."""


class TensorTransfer(Struct, frozen=True, eq=False, dict=True):
    """A load, store or async copy that accesses an LDS buffer.

    `tensor` is the data of a load or store, and the global pointers or offsets of an async copy.
    """

    event: LdsEvent
    tensor: SSAValue
    memdesc: SSAValue
    contiguity: int
    """How many elements of an async copy are contiguous in global memory."""

    @property
    def op(self) -> Operation:
        return self.event.op

    @property
    def is_direct(self) -> bool:
        """Whether the transfer is a direct-to-LDS load, whose cycles are not modelled."""
        return self.event.mechanism is Mechanism.ASYNC and bool(self.event.target.direct_load_bytes)

    @cached_property
    def origins(self) -> list[Basis]:
        """The coordinates of the first element of each view that the transfer may use."""
        layout = memdesc_of(self.memdesc).layout
        places = layout.columns("offset") + layout.columns("partition")
        return [
            layout.unpack(gf2.apply(places, place.view.origin)) for place in self.event.locations
        ]


class SearchSpace:
    """What the tuner can change in a kernel: its groups of buffers and its groups of dots.

    The members of a group, which is called a class, must change layout together.
    """

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel, self.target, self.ops = kernel, kernel.target, kernel.ops
        self.buffer_classes = list(find_buffer_classes(self.ops))
        self._contiguity = AxisInfoAnalysis()
        self.transfers: dict[BufferClass, list[TensorTransfer]] = {}
        """The loads, stores and async copies of each group of buffers that share a layout.

        Direct-to-LDS loads are left out, since the cost model gives them no cycles.
        """
        self.direct_loads: dict[BufferClass, list[TensorTransfer]] = {}
        for buffers in self.buffer_classes:
            transfers = list(self._transfers(buffers))
            self.transfers[buffers] = [t for t in transfers if not t.is_direct]
            self.direct_loads[buffers] = [t for t in transfers if t.is_direct]

    @cached_property
    def dot_classes(self) -> list[DotClass]:
        return list(find_dot_classes(self._tensor_classes))

    @cached_property
    def _tensor_classes(self) -> list[EncodingClass[RegisterEncoding]]:
        return find_tensor_classes(self.ops)

    @cached_property
    def _dot_class_of(self) -> dict[SSAValue, DotClass]:
        return {value: dots for dots in self.dot_classes for value in dots.tied.leaders}

    @property
    def is_gluon(self) -> bool:
        return is_gluon(self.kernel.module)

    @cached_property
    def pressure(self) -> RegisterPressure:
        return RegisterPressure(self.kernel.module, self.target)

    @cached_property
    def scratch_users(self) -> list[ttg.ConvertLayoutOp | tt.ReduceOp]:
        """The ops whose need for scratch can change when a dot gets a new ctaLayout."""
        ops = (op for op in self.ops if isinstance(op, ttg.ConvertLayoutOp | tt.ReduceOp))
        return [op for op in ops if not is_dropped(op)]

    @cached_property
    def frames(self) -> Sequence[Frame]:
        """The LDS buffers that the allocator must place, for each function.

        An op that has no scratch now, but may need some under a new ctaLayout, gets a one-byte
        placeholder.
        """
        scratch_users = set[Operation](self.scratch_users)

        def size_of(op: Operation) -> int:
            may_grow = op in scratch_users and any(
                map(self.dot_class_of, (*op.operands, *op.results))
            )
            return recorded_size_bytes(op) or int(may_grow)

        return find_buffers(self.kernel.module, size_of).frames

    @cached_property
    def counts_tdm_instructions(self) -> bool:
        """Whether some wait counts TDM instructions, so that their number must not change."""
        return any(isinstance(op, amdg.AsyncTDMIntrinsicWaitOp) for op in self.ops)

    @cached_property
    def counts_async_instructions(self) -> bool:
        return any(isinstance(op, amdg.AsyncWaitOp) for op in self.ops)

    @cached_property
    def has_tdm_barriers(self) -> bool:
        return any(copies.signalled_barrier(op) for op in self.ops if isinstance(op, copies.TdmOp))

    def dot_class_of(self, tensor: SSAValue) -> DotClass | None:
        return self._dot_class_of.get(tensor)

    def tensor_class_of(self, tensor: SSAValue) -> EncodingClass[RegisterEncoding]:
        return next(tied for tied in self._tensor_classes if tensor in tied.leaders)

    def _transfers(self, buffers: BufferClass) -> Iterator[TensorTransfer]:
        for event in (event for op in buffers.tied.ops for event in self.kernel.events_of(op)):
            if event.has_lanes and event.tensor and event.memdesc:
                is_async = event.mechanism is Mechanism.ASYNC
                contiguity = copies.contiguity_of(event.op, self._contiguity) if is_async else 0
                yield TensorTransfer(event, event.tensor, event.memdesc, contiguity)
