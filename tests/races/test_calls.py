"""How ops are named in advice."""

from pathlib import Path

import gfxlds
from gfxlds.analysis.races import calls
from gfxlds.dialects import ttg
from tools.generators.rings import ring_kernel

GLUON = (Path(__file__).parent / "ring_wait_too_lax.ttgir").read_text()


def waits_of(text):
    return [op for op in gfxlds.parse(text).walk() if isinstance(op, ttg.WaitOp)]


def test_a_gluon_wait_is_named_by_its_python_line_and_call():
    advice = calls.count_change(waits_of(GLUON)[0], 1)
    assert advice == "kernels.py:43: change `tdm.async_wait(2)` to `tdm.async_wait(1)`"


def test_an_op_with_no_location_is_named_as_in_the_dump():
    text = ring_kernel("wait_group 2")
    line = text[: text.index("async_wait")].count("\n") + 1
    advice = calls.count_change(waits_of(text)[0], 1)
    assert (
        advice
        == f"line {line}: change `ttg.async_wait {{num = 2}}` to `ttg.async_wait {{num = 1}}`"
    )


def test_no_call_is_invented_for_a_jit_kernel():
    jit = GLUON.replace(', "ttg.total-num-warps" = 4 : i32', "")
    advice = calls.count_change(waits_of(jit)[0], 1)
    assert "Triton wrote this synchronisation, for kernels.py:43" in advice
    assert "tdm.async_wait(" not in advice


def test_the_ops_of_one_call_share_a_site():
    line = next(line for line in GLUON.splitlines(keepends=True) if "num = 2" in line)
    twice = GLUON.replace(line, line + line.replace("%", "%again"))
    first, again, last = map(calls.call_site, waits_of(twice))
    assert first == again != last
