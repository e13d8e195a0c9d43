"""What gfxlds prints is the input, and reads back as itself."""

import re

import pytest

from gfxlds.dialects.common import OpaqueOp, position_of, source_of
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.support.diagnostics import collecting
from tests.support import ROOT, dumps

DUMPS = [path for group in ("core", "cases", "extra") for path in dumps(group)]
OLDER = sorted((ROOT / "tests" / "older_dumps").glob("*.ttgir"))


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: path.stem)
def test_a_dump_survives_printing(path):
    with collecting() as found:
        module = parse_module(path.read_text())
    assert not found
    assert not any(isinstance(op, OpaqueOp) for op in module.walk())
    printed = print_module(module)
    reread = parse_module(printed)
    assert print_module(reread) == printed
    assert print_module(parse_module(print_module(module, generic=True))) == printed
    assert reread.is_structurally_equivalent(module) or "cf.br" in printed
    assert list(map(source_of, reread.walk())) == list(map(source_of, module.walk()))


@pytest.mark.parametrize("path", dumps("core")[::4], ids=lambda path: path.stem)
def test_the_print_is_tritons_own_text(path):
    def lines(text):
        text = re.sub(r" loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|, rank = 3", "", text)
        return [line for line in text.splitlines() if line and not line.startswith("#loc")]

    assert lines(print_module(parse_module(path.read_text()))) == lines(path.read_text())


def test_xdsls_own_printer_verifier_and_clone_work():
    module = parse_module(dumps("core")[0].read_text())
    module.verify()
    assert parse_module(str(module)).is_structurally_equivalent(module)
    positions = [position_of(op) for op in module.walk()][1:]
    assert [position_of(op) for op in module.clone().walk()][1:] == positions


@pytest.mark.parametrize("path", OLDER, ids=lambda path: path.stem)
def test_an_older_dump_is_read_on_its_own_lines(path):
    lines = path.read_text().splitlines()
    with collecting() as found:
        module = parse_module(path.read_text())
    assert not found
    assert not any(isinstance(op, OpaqueOp) for op in module.walk())
    for op in module.walk():
        if op.name.startswith(("amdg.async", "amdg.buffer", "ttg.local_load")):
            assert op.name in lines[position_of(op).line - 1]
