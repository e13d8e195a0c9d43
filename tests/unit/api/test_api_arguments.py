"""The arguments that the public functions take besides the kernel."""

import json

import numpy as np
import pytest

import gfxlds
from tests.support import dump

KERNEL = dump("blog_lds_bandwidth_plain")


def test_numpys_integers_count_as_integers():
    assert json.dumps(gfxlds.explain(KERNEL, np.int64(25)).to_dict())
    assert gfxlds.tune(KERNEL, max_lds=np.int64(65536)).after.lds_bytes == 65536


@pytest.mark.parametrize(
    "call",
    [
        lambda: gfxlds.explain(KERNEL, "25"),
        lambda: gfxlds.explain(KERNEL, None),
        lambda: gfxlds.tune(KERNEL, max_lds="64K"),
        lambda: gfxlds.analyze(KERNEL, overrides={"#shared": object()}),
    ],
    ids=["line as text", "no line", "size as text", "override as an object"],
)
def test_a_wrong_type_is_an_input_error(call):
    with pytest.raises(gfxlds.InputError, match="bad-argument"):
        call()
