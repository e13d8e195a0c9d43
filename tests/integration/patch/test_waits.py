"""A patch gives the tuned launch its looser waits, and leaves every other launch as it was."""

import pytest

import gfxlds
from tests.integration.patch.kernels import HEAD
from tests.support import needs_triton

pytestmark = needs_triton

RING = f"""{HEAD}

@gluon.jit
def settle(COUNT: ttgl.constexpr):
    tdm.async_wait(COUNT)


@aggregate
class Waiter:
    count: ttgl.constexpr

    @gluon.constexpr_function
    def __init__(self, count):
        self.count = ttgl.constexpr(count)

    @gluon.jit
    def settle(self):
        tdm.async_wait(self.count)


@gluon.jit
def kernel(x, y, n, step, SLOTS: ttgl.constexpr):
    SMEM: ttgl.constexpr = ttgl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    USE: ttgl.constexpr = ttgl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    desc = tdm.make_tensor_descriptor(x, [4096, 32], [32, 1], [32, 32], SMEM)
    ring = ttgl.allocate_shared_memory(ttgl.float32, [SLOTS, 32, 32], SMEM)
    for slot in ttgl.static_range(SLOTS - 1):
        tdm.async_load(desc, [slot * 32, 0], ring.index(slot))
    total = ttgl.zeros([32, 32], ttgl.float32, USE)
    for i in range(n):
        tdm.async_load(desc, [(i + SLOTS - 1) * 32 * step, 0], ring.index((i + SLOTS - 1) % SLOTS))
        WAIT
        total += ring.index(i % SLOTS).load(USE)
    tdm.async_wait(0)
    rows = ttgl.arange(0, 32, ttgl.SliceLayout(1, USE))
    ttgl.store(y + rows[:, None] * 32 + ttgl.arange(0, 32, ttgl.SliceLayout(0, USE))[None, :], total)
"""  # noqa: E501
LAUNCH = {"x": "*fp32", "y": "*fp32", "n": 64, "step": 2, "SLOTS": 4}


def tuned(project, wait, launch=LAUNCH):
    project.write(RING.replace("WAIT", wait))
    return gfxlds.tune(project.compile(launch), build=False)


def counts(project, launch=LAUNCH):
    report = gfxlds.analyze(project.compile(launch))
    assert report.synchronisation == "proved"
    return [row.count for row in report.waits]


@pytest.mark.parametrize(
    "wait",
    [
        "tdm.async_wait(0)",
        "tdm.async_wait()",
        "tdm.async_wait(num_outstanding=SLOTS - SLOTS)",
        "settle(0)",
    ],
)
def test_only_the_tuned_launch_gets_the_count(project, wait):
    project.apply(tuned(project, wait))
    assert counts(project) == [3, 0]
    assert counts(project, {**LAUNCH, "SLOTS": 2}) == [0, 0]


def test_counts_that_differ_all_rise_by_as_much(project):
    twice = "for k in ttgl.static_range(2):\n            tdm.async_wait(2 - k)"
    project.apply(tuned(project, twice))
    assert counts(project) == [4, 3, 0]
    assert counts(project, {**LAUNCH, "SLOTS": 3}) == [2, 1, 0]


def test_an_argument_that_was_1_must_be_1(project):
    project.apply(tuned(project, "tdm.async_wait(0)", {**LAUNCH, "step": 1}))
    assert counts(project, {**LAUNCH, "step": 1}) == [3, 0]
    assert counts(project) == [0, 0]


def test_a_count_that_rests_on_divisibility_is_not_patched(project):
    wait = "tdm.async_wait(0)\n        total += ring.index((i + n % 2) % SLOTS).load(USE)"
    tuning = tuned(project, wait)
    assert [wait.after for wait in tuning.waits] == [3]
    assert "every value of the integer arguments" in tuning.not_patched


def test_a_wait_that_cannot_be_patched_leaves_the_layouts_patch(project):
    source = RING.replace("[1, 4], [4, 8], [4, 1]", "[1, 4], [32, 1], [1, 4]")
    project.write(source.replace("WAIT", "Waiter(0).settle()"))
    tuning = gfxlds.tune(project.compile(LAUNCH), build=False)
    assert tuning.changes
    assert "settle cannot be told" in tuning.waits[0].not_patched
    assert "--patch leaves it as it is" in str(tuning)
    project.apply(tuning)
    assert counts(project) == [0, 0]


def test_a_count_that_was_edited_since_is_not_patched(project):
    project.write(RING.replace("WAIT", "tdm.async_wait(0)"))
    compiled = project.compile(LAUNCH)
    project.write(RING.replace("WAIT", "tdm.async_wait(1)"))
    assert "edited since" in gfxlds.tune(compiled, build=False).not_patched
