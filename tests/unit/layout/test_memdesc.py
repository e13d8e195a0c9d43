"""Sizes and strides of buffers. The figures were observed with Triton 3.9.0."""

import pytest

from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.shared import Padded, Partitioned


def padded(shape, interval=64):
    return Padded.in_order(((interval, 8),), (1, 0), shape)


WHOLE = padded((128, 64))
SPLIT = Partitioned(2, 2, 0, padded((32, 64)))


@pytest.mark.parametrize(
    ("slots", "encoding", "size_bytes"),
    [((), WHOLE, 18416), ((3,), WHOLE, 55280), ((), SPLIT, 9208), ((3,), SPLIT, 27640)],
)
def test_a_buffer_omits_its_last_pad(slots, encoding, size_bytes):
    assert MemDesc((*slots, 128, 64), 16, encoding).buffer_bytes == size_bytes


@pytest.mark.parametrize(
    ("encoding", "starts"),
    [
        (WHOLE, [0, 18432, 36864]),
        (SPLIT, [0, 9216, 18432]),
        (padded((128, 64), 16384), [0, 16384, 32784]),
    ],
)
def test_ring_slots_are_padded_too(encoding, starts):
    ring = MemDesc((3, 128, 64), 16, encoding)
    assert [View().advanced(ring, slot).bases_bytes[0] for slot in range(3)] == starts


@pytest.mark.parametrize(("row", "start"), [(32, (1, 0)), (64, (0, 4608)), (96, (1, 4608))])
def test_bands_go_to_the_partitions_in_turn(row, start):
    tile = MemDesc((128, 64), 16, SPLIT)
    partition, offset = divmod(tile.place_of((row, 0)), tile.slot_elements)
    assert (partition, tile.byte_offset(offset)) == start
