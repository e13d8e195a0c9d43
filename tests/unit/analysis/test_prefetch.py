"""The Prefetch line and its record."""

import pytest

import gfxlds
from tests.support import ROOT, dump

DRAINED = ROOT / "tests/launches/wait_drains_ring.ttgir"


def words(report):
    return " ".join(str(report).split())


def test_a_drained_ring_hides_nothing_and_the_safe_count_is_named():
    report = gfxlds.analyze(DRAINED)
    ring = report.hot_loop.prefetch
    assert (ring.depth, ring.bytes_in_flight, ring.exposed_cycles) == (3, 0, 1000)
    assert (ring.safe_count, ring.advised_depth) == (4, None)
    assert (
        "the wait at gemm3_wait0.py:26 leaves nothing in flight, so the ring of 3 hides no "
        "latency. A count of 4 TDM ops is safe"
    ) in words(report)


def test_the_safe_count_keeps_two_slots_in_flight():
    ring = gfxlds.analyze(DRAINED.read_text().replace("{num = 0", "{num = 4", 1)).hot_loop.prefetch
    assert (ring.lead_iterations, ring.bytes_in_flight) == (2, 65536)


def test_buffers_that_are_awaited_at_once_have_nothing_in_flight():
    assert gfxlds.analyze(dump("blog_attention_fwd_d256")).hot_loop.prefetch.bytes_in_flight == 0


def test_a_consumer_is_credited_with_its_producers_ring():
    ring = gfxlds.analyze(dump("gemm_warp_specialized_mbarrier")).hot_loop.prefetch
    assert (ring.depth, ring.lead_iterations) == (4, 3)


@pytest.mark.parametrize(
    ("name", "cycles", "depth", "limit", "text"),
    [
        ("decode_gqa_triple_buffered", 400, 4, None, "A ring of 4 (288,768 B) would hide it all"),
        ("decode_gqa_triple_buffered", 100, 4, "lds", "a deeper one would not fit"),
        ("matmul_descriptor", 30, 5, "tdm-in-flight", "more TDM instructions in flight"),
        ("naive_gemm_no_padding", 100, None, "occupancy", "room for fewer workgroups"),
        ("naive_gemm_no_padding", 400, None, "workgroups", "3 other workgroups"),
        ("gemm_warp_pipelined", 400, None, "waits", "No deeper ring helps"),
    ],
)
def test_a_deeper_ring_is_advised_only_if_it_does_no_harm(name, cycles, depth, limit, text):
    report = gfxlds.analyze(dump(name), compute_cycles=cycles)
    ring = report.hot_loop.prefetch
    assert (ring.advised_depth, ring.depth_limit) == (depth, limit)
    assert text in words(report)
