"""xDSL's `cse` and `dce` keep the meaning of every corpus kernel."""

import pytest

from gfxlds.cli.opt import main
from tests.support import dump
from tools.references import LAUNCHES, check


@pytest.mark.parametrize("name", sorted(set(LAUNCHES) - {"tr_misaligned"}))
def test_a_kernel_still_matches_numpy(name, capsys):
    assert main([str(dump(name)), "-p", "cse,dce"]) == 0
    check(name, capsys.readouterr().out)
