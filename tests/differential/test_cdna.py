"""gfx950 and gfx942 against Triton: every dump, and a share of `python -m tools.cdna`."""

import json
from collections import Counter

import pytest

import gfxlds
from gfxlds.support.codes import RACES
from gfxlds.target import GFX942, GFX950
from tests.differential.recorded import Recording
from tests.support import cdna_dumps, needs_triton, sweep
from tools.cdna.comparison import ours, tritons
from tools.cdna.sweeps import SWEEPS, outcome

TRITON = Recording("cdna")
each_chip = pytest.mark.parametrize("chip", [GFX950, GFX942], ids=lambda chip: chip.name)
each_dump = pytest.mark.parametrize(
    "path", cdna_dumps(), ids=lambda path: f"{path.parent.name}/{path.stem}"
)


@each_dump
def test_a_dump_has_tritons_offsets_instructions_barriers_and_dots(path):
    report = gfxlds.analyze(path)
    assert not report.has_errors
    assert ours(report) == tritons(json.loads(path.with_suffix(".triton.json").read_text()))


@each_dump
def test_a_dump_has_tritons_addresses(path):
    assert outcome(path.read_text(), True, TRITON.ask) == "equal"


@each_chip
@pytest.mark.parametrize("name", [name for name in SWEEPS if name != "kernels"])
def test_random_modules(name, chip):
    generate, seeds, has_addresses = SWEEPS[name]
    outcomes = Counter()
    for seed in range(sweep(max(seeds // 10, 2), seeds)):
        outcomes[found := outcome(generate(seed, chip), has_addresses, TRITON.ask)] += 1
        assert not found.startswith("differs"), f"seed {seed}"
    assert outcomes["equal"] >= outcomes.total() / 5


@needs_triton
@each_chip
@pytest.mark.parametrize("seed", [0, 2, 9])
def test_an_ordinary_kernel(chip, seed):
    assert outcome(SWEEPS["kernels"].generate(seed, chip), False) == "equal"


@needs_triton
def test_the_barrier_amid_a_split_dot_is_counted_and_orders_the_halves():
    text = SWEEPS["kernels"].generate(10, GFX950)
    assert outcome(text, False) == "equal"

    def races(text):
        return {each.code for each in gfxlds.analyze(text).diagnostics} & set(RACES)

    assert not races(text)
    assert races(text.replace(", pingpong_2step", "")) == {"lds-copy-not-awaited"}
