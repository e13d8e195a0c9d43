"""`set_encoding` and `TuneLds` keep the meaning of the corpus's kernels, and Triton takes them."""

import pytest

import gfxlds
from tests.support import HAS_TRITON, dump, sweep
from tools.oracle import ask
from tools.references import LAUNCHES, check

NAMES = sorted(set(LAUNCHES) - {"tr_misaligned"})[:: sweep(8, 1)]


def padded(buffer):
    row, pad = buffer.shape[buffer.order[0]], 32 // buffer.element_bytes
    tile = f"order = {list(buffer.order)}, shape = {list(buffer.shape)}"
    return f"#ttg.padded_shared<[{row}:+{pad}] {{{tile}}}>"


def swizzled(buffer):
    order = list(buffer.order)
    return f"#ttg.swizzled_shared<{{vec = 16, perPhase = 1, maxPhase = 4, order = {order}}}>"


def transposed(buffer):
    order = list(reversed(buffer.order))
    return f"#ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = {order}}}>"


@pytest.mark.filterwarnings("ignore:.*the host makes it")
@pytest.mark.parametrize("encoding_for", [padded, swizzled, transposed])
@pytest.mark.parametrize("name", NAMES)
def test_a_change_is_refused_whole_or_keeps_the_numbers(name, encoding_for):
    module = gfxlds.parse(dump(name))
    text = original = gfxlds.print_module(module)
    for buffer in gfxlds.find_buffers(module):
        encoding = encoding_for(buffer)
        try:
            gfxlds.set_encoding(buffer, encoding)
        except gfxlds.InputError as error:
            assert error.diagnostic.fix and error.diagnostic.position.file == str(dump(name))
            assert gfxlds.print_module(module) == text
        else:
            assert buffer.encoding == encoding
            text = gfxlds.print_module(module)
    if text != original and (report := gfxlds.analyze(text)).fits:
        check(name, text)
        assert not HAS_TRITON or ask(text)["lds_bytes"] == report.lds_bytes


@pytest.mark.parametrize("name", ["naive_gemm_no_padding", "naive_transpose_no_padding"])
def test_the_pass_gives_the_tuners_kernel(name):
    module = gfxlds.parse(dump(name))
    gfxlds.TuneLds(fewest_cycles=True).apply(gfxlds.context(), module)
    tuning = gfxlds.tune(dump(name), fewest_cycles=True, build=False)
    assert tuning.changed
    assert gfxlds.print_module(module) == tuning.ttgir
    check(name, module)
