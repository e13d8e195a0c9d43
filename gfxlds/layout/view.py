"""A memdesc's value: where it points, and how each kind of view moves that."""

from __future__ import annotations

from dataclasses import dataclass

from gfxlds.layout.memdesc import MemDesc


@dataclass(frozen=True, slots=True)
class View:
    """Transposes and reshapes only rename elements, so they leave a view as it is."""

    bases_bytes: tuple[int, ...] = (0,)
    """One base pointer per logical partition."""
    origin: int = 0
    """The place of a subslice's first element, which XORs into every other place."""

    @staticmethod
    def apart(count: int, size_bytes: int, partition_bytes: int, start_bytes: int = 0) -> View:
        """`count` buffers of this size, no two of which share a physical partition."""
        stride = (
            -(-(start_bytes % partition_bytes + size_bytes) // partition_bytes) * partition_bytes
        )
        return View(tuple(start_bytes + index * stride for index in range(count)))

    def advanced(self, ring: MemDesc, slots: int) -> View:
        step = ring.byte_offset(slots * ring.slot_elements)
        return View(tuple([base + step for base in self.bases_bytes]), self.origin)

    def sliced(self, place: int) -> View:
        return View(self.bases_bytes, self.origin ^ place)

    def rebased(self, source: MemDesc) -> View:
        """The same first byte with no origin, ready to be read under another layout."""
        (base,) = self.bases_bytes  # a partitioned buffer cannot be reinterpreted
        return View((base + source.byte_offset(self.origin),))
