"""What was written against a release, or stored with it, still works. Each folder is a release."""

import json
import re
from pathlib import Path

import pytest

import gfxlds
from tests.commands import gfxlds as command
from tests.compat.surface import output, paths, surface

RELEASE = Path(__file__).parent / "085e592"
RELEASED = json.loads((RELEASE / "surface.json").read_text())
DUMPS = sorted(RELEASE.glob("*.ttgir"))
by_name = pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
CORRECTED = re.compile(r".*\.bytes_over_next: int")
"""It is null, as it always could be, where registers turn out to limit occupancy."""
REMOVED = {"LowerToGfx1250", "--lower-to-gfx1250", "--gfx1250-pipeline", "gfxlds.allocation.Strand"}
"""Names that were removed on purpose. The changelog gives their replacements."""


def lost(old, new):
    return {name for name in set(old) - set(new) - REMOVED if not CORRECTED.fullmatch(name)}


@pytest.fixture(scope="module")
def today():
    return surface()


@pytest.mark.parametrize("part", ["members", "flags", "codes", "json"])
def test_nothing_is_gone(part, today):
    gone = {
        name: lost(old, today[part][name])
        for name, old in RELEASED[part].items()
        if name not in REMOVED
    }
    assert any(RELEASED[part].values())
    assert {name: each for name, each in gone.items() if each} == {}


@pytest.mark.parametrize("name", sorted(RELEASED["parameters"].keys() - REMOVED))
def test_every_call_still_binds(name, today):
    old, new = RELEASED["parameters"][name], today["parameters"][name]
    positional = [each[:2] for each in old if each[1] == "POSITIONAL_OR_KEYWORD"]
    assert [each[:2] for each in new[: len(positional)]] == positional
    assert {each[0] for each in old} <= {each[0] for each in new}
    required = {each[0] for each in new if not each[2]}
    assert required <= {each[0] for each in old if not each[2]}


@by_name
@pytest.mark.parametrize("stage", ["decided", "lowered"])
def test_stored_ir_is_read_whole(dump, stage):
    stored = dump.with_suffix(f".{stage}.mlir")
    assert gfxlds.print_module(gfxlds.parse(stored)) == stored.read_text()


@by_name
def test_stored_decisions_lower_to_the_stored_code(dump):
    lowered = output("opt", dump.with_suffix(".decided.mlir"), "--lower-to-isa")
    stored = dump.with_suffix(".lowered.mlir").read_text()
    if "exec:" in lowered:  # the release turned lanes off by their addresses
        instructions = re.compile(r"gfx1250\.(?:ds|tensor|s_wait|s_barrier|poll)\w*").findall
        lowered, stored = instructions(lowered), instructions(stored)
    assert lowered == stored


@by_name
def test_a_stored_report_has_the_fields_and_figures_of_a_new_one(dump):
    old = json.loads(dump.with_suffix(".json").read_text())
    new = command("report", dump, "--json").json
    assert not lost(paths(old), paths(new))
    assert (old["schema"], old["buffers"]) == (new["schema"], new["buffers"])
    for before, after in zip(old["accesses"], new["accesses"], strict=True):
        assert before == {field: after[field] for field in before}


def test_a_stored_capture_keeps_its_build():
    captured = Path(__file__).parent / "32a9eb0" / "tr.ttgir"
    stored = json.loads(captured.with_suffix(".json").read_text())["registers"]
    registers = gfxlds.analyze(captured).registers
    assert (registers.vgprs, registers.source) == (stored["vgprs"], "build")
