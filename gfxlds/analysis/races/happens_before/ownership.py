"""Accesses that leave their buffer, or that read what was written through another.

Neither depends on timing, so each strand is read in program order, and workers where they start.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.faults import Moment, Overlap, Stray
from gfxlds.analysis.races.happens_before.trace import Fork, Mode, Reserve, Strand, Touch
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Footprint, byte_run


def misplaced(trace: Strand) -> Iterator[Stray | Overlap]:
    return _Owners().follow(trace)


def reserves(trace: Strand) -> dict[Operation, Reserve]:
    strands = (trace, *trace.workers)
    return {step.op: step for each in strands for step in each.steps if type(step) is Reserve}


def slot_at(buffer: Reserve, byte: int) -> int | None:
    """Counted from the nearest partition's start. None unless the buffer is a ring."""
    span = min(buffer.spans, key=lambda each: max(each.start - byte, byte - each.stop + 1))
    return (byte - span.start) // buffer.slot_bytes if buffer.slot_bytes else None


class _Owners:
    def __init__(self) -> None:
        self._buffers: dict[Operation, Reserve] = {}
        self._spoilt: dict[Operation, dict[Footprint, Moment]] = {}
        """For each buffer, the writes through others that reached into it since it began."""
        self._homes: dict[Touch, list[Reserve]] = {}
        self._neighbours: dict[Touch, list[Operation]] = {}

    def follow(self, strand: Strand) -> Iterator[Stray | Overlap]:
        for at, step in enumerate(strand.steps):
            if type(step) is Touch and step.footprint and not step.array:
                if fault := self._access(step, step.footprint, Moment(strand, at)):
                    yield fault
            elif type(step) is Reserve:
                if self._buffers.get(step.op) is not step:
                    self._homes, self._neighbours = {}, {}
                self._buffers[step.op], self._spoilt[step.op] = step, {}
            elif type(step) is Fork:
                for worker in step.workers:
                    yield from self.follow(worker)

    def _access(self, access: Touch, touched: Footprint, now: Moment) -> Stray | Overlap | None:
        if access not in self._homes:
            meant = [self._buffers[op] for op in access.buffers if op in self._buffers]
            found = _homes(meant, touched)
            self._homes[access] = found or []
            if found is None:
                return _stray(now, meant[0], touched)
        homes = self._homes[access]
        if access.mode is Mode.READ:
            found = ((self._spoiler(each, touched), each.op) for each in homes)
            return next((Overlap(now, write, op) for write, op in found if write), None)
        if access not in self._neighbours:
            others = (each for op, each in self._buffers.items() if op not in access.buffers)
            self._neighbours[access] = [each.op for each in others if _meets(each, touched)]
        for op in self._neighbours[access]:
            self._spoilt[op][touched] = now
        for home in homes:
            self._spoilt[home.op].clear()
        return None

    def _spoiler(self, buffer: Reserve, read: Footprint) -> Moment | None:
        writes = self._spoilt[buffer.op].items()
        return next((when for written, when in writes if written.clash(read, -1, -1)), None)


def _homes(meant: Sequence[Reserve], touched: Footprint) -> list[Reserve] | None:
    """Those that it lies in. A fused copy lies in several; None if some byte lies in none."""
    spans = [span for each in meant for span in each.spans]
    is_inside = any(span.start <= touched.start and touched.end <= span.stop for span in spans)
    if meant and not is_inside and _outside(spans, touched):
        return None
    return [each for each in meant if _meets(each, touched)]


def _outside(spans: Sequence[range], touched: Footprint) -> int:
    held = gf2.support(byte_run(span.start, span.stop) for span in spans)
    return gf2.support(touched.by_warp) & ~held


def _meets(buffer: Reserve, touched: Footprint) -> bool:
    return any(span.start < touched.end and touched.start < span.stop for span in buffer.spans)


def _stray(now: Moment, buffer: Reserve, touched: Footprint) -> Stray:
    outside = _outside(buffer.spans, touched)
    slots = -(-len(buffer.spans[0]) // buffer.slot_bytes) if buffer.slot_bytes else 1
    return Stray(now, buffer.op, slot_at(buffer, outside.bit_length() - 1), slots)
