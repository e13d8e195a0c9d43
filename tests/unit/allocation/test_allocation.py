"""The allocator on plain records."""

import itertools
import random

import pytest

from gfxlds.allocation import (
    Buffer,
    ConcurrentRegion,
    InvalidPlacement,
    Problem,
    live_peak,
    lower_bound_bytes,
    place,
    tighten,
    trace,
    validate,
)
from tests.support import sweep

KIB = 1024
PARTITION = 64 * KIB


def problem_of(*buffers, partition_bytes=PARTITION):
    return Problem(buffers, partition_bytes)


def tiny_problem(rng, most_buffers):
    """Partitions of 8 bytes, so that every placement can be tried."""
    buffers = []
    for _ in range(rng.randint(1, most_buffers)):
        start = rng.randrange(6)
        strand = rng.choice(
            [None, None, ConcurrentRegion(0, 0), ConcurrentRegion(0, 1), ConcurrentRegion(1, 0)]
        )
        shape = rng.choice([1, 1, 2, 4]), rng.choice([1, 1, 2]), strand
        buffers.append(Buffer(rng.randint(1, 9), start, start + rng.randint(1, 4), *shape))
    return problem_of(*buffers, partition_bytes=8)


def is_legal(problem, placement):
    """The rules, pair by pair and byte by byte."""
    pieces = [
        (index, buffer, at, set(range(at, at + buffer.size_bytes)))
        for index, (buffer, offsets) in enumerate(zip(problem.buffers, placement))
        for at in offsets
    ]
    for (i, one, _, ours), (j, other, _, theirs) in itertools.combinations(pieces, 2):
        if i == j:
            ours, theirs = ({b // problem.partition_bytes for b in side} for side in (ours, theirs))
        together = one.start < other.end and other.start < one.end
        if one.strand and other.strand and one.strand != other.strand:
            together |= one.strand.fork == other.strand.fork
        if together and ours & theirs:
            return False
    return all(at % buffer.alignment_bytes == 0 for _, buffer, at, _ in pieces)


def fits(problem, height_bytes, placed=()):
    if len(placed) == len(problem.buffers):
        return True
    buffer = problem.buffers[len(placed)]
    starts = range(0, height_bytes - buffer.size_bytes + 1, buffer.alignment_bytes)
    return any(
        is_legal(problem, (*placed, offsets)) and fits(problem, height_bytes, (*placed, offsets))
        for offsets in itertools.combinations(starts, buffer.siblings)
    )


def test_nothing_to_place():
    assert place(problem_of()) == ()
    assert lower_bound_bytes(problem_of()) == 0


def test_largest_goes_first_and_disjoint_lifetimes_share():
    problem = problem_of(Buffer(100, 1, 5), Buffer(400, 2, 4), Buffer(300, 6, 8))
    assert place(problem) == ((400,), (0,), (0,))


def test_the_microbenchmark_takes_64_kib_whole_and_96_kib_partitioned():
    whole, halves = problem_of(Buffer(64 * KIB, 1, 2)), problem_of(Buffer(32 * KIB, 1, 2, 16, 2))
    assert whole.height_bytes(place(whole)) == 64 * KIB
    assert halves.height_bytes(place(halves)) == lower_bound_bytes(halves) == 96 * KIB


STRADDLING = problem_of(Buffer(56 * KIB, 1, 4), Buffer(16 * KIB, 2, 3, siblings=2))


def test_a_straddling_sibling_claims_both_partitions():
    assert place(STRADDLING) == ((0,), (57344, 131072))


def test_search_avoids_the_straddle():
    assert STRADDLING.height_bytes(tighten(STRADDLING, place(STRADDLING))) == 88 * KIB


def test_trace_shows_the_slot_rising():
    steps = [step for step in trace(STRADDLING) if step.action != "close"]
    assert [(step.action, step.offset_bytes) for step in steps] == [
        ("place", 0),
        ("place", 57344),
        ("raise", 131072),
        ("place", 131072),
    ]


def test_replaying_a_trace_gives_the_placement():
    stages = set()
    for seed in range(100):
        problem = tiny_problem(random.Random(seed), 8)
        steps = trace(problem)
        moves = [(step.piece, step.offset_bytes) for step in steps if step.piece]
        assert problem.placement(moves) == place(problem)
        stages |= {step.stage for step in steps}
    assert stages == {1, 2}


def test_concurrent_regions_are_at_their_peaks_together():
    problem = problem_of(
        Buffer(16, 0, 9),
        Buffer(64, 1, 2, strand=ConcurrentRegion(0, 0)),
        Buffer(48, 3, 4, strand=ConcurrentRegion(0, 0)),
        Buffer(32, 5, 6, strand=ConcurrentRegion(0, 1)),
    )
    assert live_peak(problem) == (112, 1, (0, 1, 3))


@pytest.mark.parametrize(
    ("placement", "complaint"),
    [
        (((0,), (16, PARTITION)), r"a at \[0, 32\) and b at \[16, 48\) overlap at time 1"),
        (((0,), (32, 64)), "siblings b at .* share a partition"),
        (((0,), (PARTITION - 16, PARTITION + 32)), "share a partition"),
        (((8,), (64, PARTITION)), "a at .* is not aligned to 16 B"),
        (((0,), (32,)), "one offset for each sibling"),
    ],
)
def test_validator_names_the_buffers(placement, complaint):
    problem = problem_of(Buffer(32, 0, 2, name="a"), Buffer(32, 1, 3, siblings=2, name="b"))
    with pytest.raises(InvalidPlacement, match=complaint):
        validate(problem, placement)


def test_validator_agrees_with_checking_every_pair():
    verdicts = set()
    for seed in range(sweep(1500, 20000)):
        rng = random.Random(seed)
        problem = tiny_problem(rng, 6)
        placement = [list(offsets) for offsets in place(problem)]
        assert is_legal(problem, placement)
        rng.choice(placement)[0] = rng.randrange(24)
        try:
            validate(problem, placement)
            accepted = True
        except InvalidPlacement:
            accepted = False
        assert accepted == is_legal(problem, placement), seed
        verdicts.add(accepted)
    assert verdicts == {True, False}


@pytest.mark.parametrize("seed", range(sweep(40, 400)))
def test_search_is_legal_repeatable_and_between_its_bounds(seed):
    problem = tiny_problem(random.Random(seed), 7)
    triton = place(problem)
    tight = tighten(problem, triton)
    assert is_legal(problem, tight)
    assert lower_bound_bytes(problem) <= problem.height_bytes(tight) <= problem.height_bytes(triton)
    assert tighten(problem, triton) == tight


def test_search_is_optimal_on_problems_small_enough_to_enumerate():
    for seed in range(sweep(60, 300)):
        problem = tiny_problem(random.Random(seed), 3)
        height_bytes = problem.height_bytes(tighten(problem, place(problem)))
        assert not fits(problem, height_bytes - 1), seed


@pytest.mark.parametrize(
    ("buffers", "offsets"),
    [
        ([(16, 3, 5), (64, 1, 4), (48, 4, 8), (48, 5, 6), (64, 5, 9)], [64, 0, 112, 64, 0]),
        (
            [(64, 4, 5), (64, 0, 1), (48, 0, 4), (48, 2, 5), (32, 5, 8), (16, 0, 1)],
            [0, 0, 64, 112, 0, 112],
        ),
    ],
)
def test_the_time_left_beside_a_buffer_stays_open_and_widens(buffers, offsets):
    problem = Problem(tuple(Buffer(*fields) for fields in buffers), 65536)
    assert place(problem) == tuple((offset,) for offset in offsets)
