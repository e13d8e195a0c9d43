"""`tune` names a kernel's races, and cites only the options that it was given."""

import pytest

from tests.commands import gfxlds
from tests.support import ROOT

RACES = ROOT / "tests" / "races"


def tune(name, *options):
    return gfxlds("tune", RACES / f"{name}.ttgir", "--no-build", *options)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("ring_wait_too_lax", "lds-copy-not-awaited"),
        ("stages_halves_exchange", "lds-race"),
        ("copies_never_committed", "lds-copy-not-awaited"),
    ],
)
def test_a_race_is_named_in_every_output(name, code):
    text = tune(name).prose
    assert "Fix the kernel's synchronisation first" in text and f"[{code}]" in text
    assert "Leave it" not in text
    assert code in {race["code"] for race in tune(name, "--json").json["races"]}
    assert f"[{code}]" in tune(name, "--patch").err
    assert f"[{code}]" in tune(name, "-o", "-").err


def test_a_kernel_without_a_race_may_be_left_alone():
    text = tune("ring_correct").prose
    assert "Leave it as it is" in text and "synchronisation" not in text
    assert tune("ring_correct", "--json").json["races"] == []


def test_keep_occupancy_is_cited_only_if_it_was_given():
    assert "Occupancy falls" in tune("ring_correct").prose
    assert "--keep-occupancy" not in tune("ring_correct").out + tune("ring_correct", "--json").out


def test_a_limit_on_lds_says_whose_it_is():
    assert "within the chip's 327,680 bytes" in tune("skewed_bare_barrier").prose
    assert "that keep the occupancy" in tune("skewed_bare_barrier", "--keep-occupancy").prose


def test_a_buffer_that_was_left_out_is_not_called_hopeless():
    example = ROOT / "examples" / "naive_gemm.ttgir"
    text = gfxlds("tune", example, "--no-build", "--only", "a_ring").prose
    assert "was not among those that could change" in text and "none within" not in text
