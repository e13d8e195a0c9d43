"""What Triton does differently for `gfx1250-strict`."""

import pytest

import gfxlds
from tests.support import dump, needs_triton
from tools import oracle
from tools.generators.lanes import random_async_kernel

pytestmark = needs_triton


def strict(text):
    return text.replace("hip:gfx1250", "hip:gfx1250-strict")


@pytest.mark.parametrize("name", ["matmul_nn_fp16", "matmul_tn_fp8", "gemm_mxfp4"])
def test_a_narrow_dot_is_refused_by_both(name):
    text = strict(dump(name).read_text())
    assert gfxlds.analyze(text).has_errors
    with pytest.raises(gfxlds.InputError, match="not supported on gfx1250-strict"):
        gfxlds.analyze(text, build=True)


def test_a_tdm_load_is_not_multicast():
    def masks(text):
        found = oracle.call("tools.oracle.copies:copies_in", text)
        loads = (
            detail for copies in found.values() for name, detail in copies if "load_to" in name
        )
        return {warp["multicast"] for detail in loads for workgroup in detail for warp in workgroup}

    text = dump("tdm_cluster_of_four").read_text()
    assert any(masks(text))
    assert masks(strict(text)) == {0}


def test_an_async_load_is_not_multicast():
    texts = (random_async_kernel(seed) for seed in range(400))
    text = next(text for text in texts if "cluster_load" in str(gfxlds.analyze(text).accesses))
    found = oracle.call("tools.oracle.copies:copies_in", strict(text))
    names = {name for copies in found.values() for name, _ in copies if "async_to_lds" in name}
    rows = gfxlds.analyze(strict(text)).accesses
    assert names == {name for row in rows for copy in row.copies for name in copy.instructions}
    assert names and not any("cluster" in name for name in names)
