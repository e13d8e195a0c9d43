"""No text that the library gives lets a kernel's names steer a terminal."""

import pytest

import gfxlds
from gfxlds.execution.proof import Unchecked
from gfxlds.support.diagnostics import Diagnostic, Position
from gfxlds.support.progress import progress_bar

HOSTILE, SPELT = "a\x1b[2J\u202e", r"a\x1b[2J\u202e"
DIAGNOSTIC = Diagnostic("error", "syntax", HOSTILE, Position(HOSTILE), HOSTILE, (HOSTILE,))


@pytest.mark.parametrize(
    ("record", "places"),
    [
        (DIAGNOSTIC, 4),
        (gfxlds.InputError(DIAGNOSTIC), 4),
        (gfxlds.Verdict(unchecked=(Unchecked(1, HOSTILE, HOSTILE),)), 2),
    ],
    ids=["diagnostic", "exception", "verdict"],
)
def test_str_spells_control_characters_out(record, places):
    assert str(record).count(SPELT) == places


def test_so_does_the_title_of_a_progress_bar(capsys):
    with progress_bar(HOSTILE, is_shown=True) as progress:
        progress(1, 1)
    assert SPELT in capsys.readouterr().err
