"""TDM plans and legality, against the hardware descriptors that Triton builds."""

import numpy as np
import pytest

from gfxlds.layout import gf2
from gfxlds.transfer import first_error
from gfxlds.transfer.tdm import plan_tdm, split_as_triton
from gfxlds.transfer.tdm_checks import descriptor_problems, tdm_problems
from tests.differential.recorded import Recording
from tests.support import sweep
from tools.generators.tdm import random_tdm_kernel
from tools.oracle import TritonRefused, digest

TRITON = Recording("tdm")
PARTITION_BYTES = 64 * 1024


def moved_by(kernel, descriptor):
    """The (LDS address, global address) pairs of one hardware descriptor, as the ISA reads it."""
    copy, size = kernel.copy, kernel.copy.memdesc.element_bytes
    rank = len(copy.block_shape)
    extents = descriptor["extents"][:rank][::-1]
    coordinates = np.indices(extents).reshape(rank, -1)
    if copy.rows:
        indices = np.array(descriptor["indices"], "<u4").view(f"<u{copy.rows.index_bits // 8}")
        coordinates[0] = indices[coordinates[0]]
    stream = np.arange(coordinates.shape[1]) * size
    if copy.is_load and descriptor["pad_bytes"]:
        stream = stream + stream // descriptor["interval_bytes"] * descriptor["pad_bytes"]
    addresses = descriptor["global"] + size * (np.array(kernel.strides) @ coordinates)
    inside = coordinates[-1] < descriptor["row_bound"]
    return set(zip((descriptor["lds"] + stream)[inside].tolist(), addresses[inside].tolist()))


def cannot_pad(kernel, descriptor):
    """Whether a pad falls inside a tile whose rows are not whole dwords."""
    size, extents = kernel.copy.memdesc.element_bytes, descriptor["extents"]
    tile_bytes = size * np.prod(extents[: len(kernel.copy.block_shape)])
    is_padded = descriptor["pad_bytes"] and tile_bytes > descriptor["interval_bytes"]
    return kernel.copy.is_load and descriptor["enabled"] and is_padded and extents[0] * size % 4


def wanted_by(kernel, workgroup):
    """The same pairs for all that a workgroup holds, from the shared layout alone."""
    memdesc, layout = kernel.copy.memdesc, kernel.copy.memdesc.layout
    first = gf2.apply(layout.columns("block"), workgroup)
    apart_bytes = -(-memdesc.buffer_bytes // PARTITION_BYTES) * PARTITION_BYTES
    pairs = set()
    for place, image in enumerate(
        gf2.images(layout.columns("offset") + layout.columns("partition"))
    ):
        at = np.subtract(layout.unpack(image ^ first), kernel.offsets)
        if ((at >= 0) & (at < memdesc.shape)).all():
            partition, offset = divmod(place, memdesc.slot_elements)
            address = int(at @ kernel.strides[-len(at) :]) * memdesc.element_bytes
            pairs.add((partition * apart_bytes + memdesc.byte_offset(offset), address))
    return pairs


def judge(kernel, instructions):
    """What the test keeps of Triton's answer: is it right, and how does it split the copy?"""
    by_workgroup = list(zip(*(descriptors for _, descriptors in instructions)))
    is_right = not any(cannot_pad(kernel, d) for issue in by_workgroup[0] for d in issue) and all(
        {pair for issue in issues for d in issue if d["enabled"] for pair in moved_by(kernel, d)}
        == wanted_by(kernel, workgroup)
        for workgroup, issues in enumerate(by_workgroup)
    )
    starts = [
        [(warp, d["global"]) for warp, d in enumerate(issue) if d["enabled"]]
        for issue in by_workgroup[0]
    ]
    masks = [issues[0][0]["multicast"] for issues in by_workgroup]
    return {"right": is_right, "count": len(instructions), "starts": digest(starts), "masks": masks}


def starts_of(kernel, plan):
    split, size = plan.split, kernel.copy.memdesc.element_bytes

    def address(issue, warp):
        start = plan.start(issue ^ gf2.apply(split.warp, warp ^ split.first_warp))
        return 0 if kernel.copy.rows else int(np.dot(start, kernel.strides)) * size

    return [
        [(w, address(issue, w)) for w in plan.active_warps] for issue in gf2.images(split.issue)
    ]


@pytest.mark.parametrize("seed", range(sweep(120, 3000)))
def test_a_random_copy_is_judged_and_split_as_by_triton(seed):
    kernel = random_tdm_kernel(seed)
    copy = kernel.copy
    problems = [*descriptor_problems(kernel.described, copy)]
    problems += tdm_problems(copy, any(kernel.offsets))
    try:
        triton = TRITON.call(
            "tools.oracle.copies:copies_in",
            kernel.text,
            keep=lambda found: judge(kernel, found[str(kernel.line)]),
        )
    except TritonRefused:
        assert first_error(problems)
        return
    assert split_as_triton(copy).count == triton["count"]
    is_flagged = first_error(problems) or any(p.code == "tdm-subslice" for p in problems)
    assert is_flagged or triton["right"]
    # Triton does find some subslices of partitioned buffers, but all of them get the warning.
    if not (copy.memdesc.is_subslice and copy.memdesc.partitions > 1):
        assert not (is_flagged and triton["right"]), problems
    if not is_flagged:
        plan = plan_tdm(copy)
        assert plan.count == triton["count"]
        assert digest(starts_of(kernel, plan)) == triton["starts"]
        assert list(plan.multicast.masks or [0] * kernel.launch.ctas) == triton["masks"]
