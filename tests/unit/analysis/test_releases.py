"""The barriers, wait counts and placements that differ between the releases of Triton."""

import numpy as np
import pytest

import gfxlds
from gfxlds.allocation import Buffer, Problem, place
from gfxlds.target.releases import RELEASES
from tests.kernels import kernel
from tests.release_cases import BARRIERS, FLAT, WAITS, two_copies
from tests.support import ROOT
from tools.generators.rings import SHARED, ring_arguments, ring_kernel


def cases_of(table):
    return [
        pytest.param(case.text, release.version, count, id=f"{name}-{release.version}")
        for name, case in table.items()
        for release in RELEASES
        if (count := case.count_under(release)) is not None
    ]


@pytest.mark.parametrize(("text", "version", "count"), cases_of(BARRIERS))
def test_barriers(text, version, count):
    assert sum(row.count for row in gfxlds.analyze(text, triton=version).barriers) == count


@pytest.mark.parametrize(("text", "version", "count"), cases_of(WAITS))
def test_wait_counts(text, version, count):
    assert gfxlds.analyze(text, triton=version).waits[0].outstanding == count


def status_under(version, text):
    return gfxlds.analyze(text, triton=version).synchronisation


@pytest.mark.parametrize(
    ("text", "older", "newer"),
    [
        (
            ring_kernel("write 0; read 0 columns relaxed; copy 0; commit; wait_group 0"),
            "3.8",
            "3.9",
        ),
        (WAITS["a contiguity hint"].text, "3.7", "3.8"),
        (WAITS["a direct load with a hint"].text, "3.7", "3.8"),
    ],
    ids=["no barrier before a copy", "a count that is too high", "the same on CDNA"],
)
def test_a_race_that_only_an_older_release_has(text, older, newer):
    assert status_under(older, text) == "failed"
    assert status_under(newer, text) == "proved"


def test_a_copy_that_is_switched_off_is_not_counted_by_3_7():
    program = "copy 0; commit; copy second[0] a>0 n; commit; wait_group 1; read 0; wait_group 0"
    text = ring_kernel(f"buffers second 1; {program}")
    assert status_under("3.7", text) == "failed"
    assert status_under("3.8", text) == "proved"
    gfxlds.run(gfxlds.parse(text, triton="3.7"), 1, ring_arguments(a=1))
    gfxlds.run(gfxlds.parse(text, triton="3.8"), 1, ring_arguments(a=0))
    with pytest.raises(gfxlds.KernelFault, match="wait"):
        gfxlds.run(gfxlds.parse(text, triton="3.7"), 1, ring_arguments(a=0))


def test_a_wait_that_counts_a_masked_copy_is_not_proved_under_3_7():
    text = two_copies("gfx950", mask="mask %inside other %bound")
    (gap,) = gfxlds.analyze(text, triton="3.7").unchecked
    assert "a warp may skip it" in gap.reason
    assert status_under("3.8", text) == "proved"
    arguments = [np.zeros(256, np.int32), np.zeros(256, np.int32), 256]
    gfxlds.run(gfxlds.parse(text, triton="3.7"), 1, arguments)


MASKED_BUFFER_LOAD = kernel(
    "%p: !tt.ptr<i32>, %n: i32",
    f"""%m = ttg.local_alloc : () -> {FLAT}
%i = tt.make_range {{start = 0 : i32, end = 256 : i32}} : [256xi32]
%bound = tt.splat %n : i32 -> [256xi32]
%on = arith.cmpi slt, %i, %bound : [256xi32]
%t = amdg.buffer_load_to_local %p[%i] mask = %on other = %bound into %m \
: !tt.ptr<i32>[[256xi32]] [256xi32] -> {FLAT}
%g = ttg.async_commit_group
%w = ttg.async_wait {{num = 0 : i32}}""",
    chip="gfx950",
)


@pytest.mark.parametrize(("version", "is_lost"), [("3.6", True), ("3.7", True), ("3.8", False)])
def test_the_other_of_a_buffer_load(version, is_lost):
    report = gfxlds.analyze(MASKED_BUFFER_LOAD, triton=version)
    assert any(finding.code == "direct-load-other" for finding in report.diagnostics) == is_lost
    assert report.synchronisation == ("unknown" if is_lost else "proved")


def test_no_advice_to_tell_slots_apart_under_a_release_that_cannot():
    report = gfxlds.analyze(ring_kernel("for; write i%2; write (i+1)%2; end"), triton="3.8")
    remark = next(finding for finding in report.diagnostics if finding.code == "needless-barrier")
    assert "Triton 3.8.0 does not tell a ring's slots apart" in remark.message
    assert remark.fix is None


@pytest.mark.parametrize(("is_whole", "offsets"), [(True, (20464, 86000)), (False, (40928, 86000))])
def test_partitioned_buffers(is_whole, offsets):
    buffers = Buffer(17392, 0, 2, siblings=2), Buffer(20464, 0, 2, siblings=2)
    assert place(Problem(buffers, 65536, is_whole)) == (offsets, (0, 65536))


def test_buffers_that_triton_3_8_never_finishes_placing():
    plain = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
    fields = f"numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = {plain}"
    encoding = f"#ttg.partitioned_shared<{{{fields}}}>"
    rings = {
        name: f"!ttg.memdesc<{slots}x64x128xf16, {encoding}, #smem, mutable>"
        for name, slots in [("a", 4), ("b", 5)]
    }
    lines = [f"%{name} = ttg.local_alloc : () -> {ring}" for name, ring in rings.items()]
    lines += [f"ttg.local_dealloc %{name} : {ring}" for name, ring in rings.items()]
    text = kernel("", "\n".join(lines))
    for version, hangs in [("3.8", True), ("3.9", False)]:
        codes = {finding.code for finding in gfxlds.analyze(text, triton=version).diagnostics}
        assert ("allocator-hangs" in codes) == hangs


def test_a_gather_that_signals_is_not_proved_under_3_7():
    report = gfxlds.analyze(ROOT / "tests" / "older_dumps" / "copies_3_7.ttgir", triton="3.7")
    reasons = [gap.reason for gap in report.unchecked if gap.op == "amdg.async_tdm_gather"]
    assert any("every warp repeats it" in reason for reason in reasons)


@pytest.mark.parametrize(("version", "is_refused"), [("3.7", False), ("3.8", True)])
def test_a_descriptor_without_a_layout(version, is_refused):
    text = ring_kernel("fill 0; wait 0").replace(f"<32x32xi32, {SHARED}>", "<32x32xi32>")
    codes = {finding.code for finding in gfxlds.analyze(text, triton=version).diagnostics}
    assert ("tdm-layout-mismatch" in codes) == is_refused
