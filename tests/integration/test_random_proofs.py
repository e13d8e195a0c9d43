"""`verify` against `run` on random pipelined kernels, with and without unsound shortcuts."""

import pytest

from gfxlds.analysis.races import control, invariants
from gfxlds.analysis.races.happens_before import snapshots
from gfxlds.analysis.symbolic import inputs, ranges
from tests.support import sweep
from tools.sweep_proofs import check_seed


@pytest.mark.parametrize("seed", range(sweep(quick=30, full=2000)))
def test_verify_and_run_agree(seed):
    assert check_seed(seed).disagreements == ()


def never_widen(monkeypatch):
    """An invariant keeps its first values, so only the first iterations are covered."""
    widen = invariants.InvariantSearch._widen

    def once(self, node, *arguments):
        return node not in self._invariants and widen(self, node, *arguments)

    monkeypatch.setattr(invariants.InvariantSearch, "_widen", once)


def forget_copies(monkeypatch):
    """A snapshot forgets the copies in flight."""
    select = snapshots._Saver._select

    def only_finished(self, channel, known_to_all):
        select(self, channel, channel.issued if channel.in_flight else known_to_all)

    monkeypatch.setattr(snapshots._Saver, "_select", only_finished)


def take_one_side(monkeypatch):
    """A condition inside a loop is taken to be false."""
    edges = control.Automaton.edges

    def first_only(self, state):
        found = edges(self, state)
        return found[:1] if state.block.loops and not state.block.is_header else found

    monkeypatch.setattr(control.Automaton, "edges", first_only)


def assume_one_program(monkeypatch):
    """Only every 1,024th program is covered."""
    create = inputs.Inputs.__init__

    def first_programs(self, *arguments, **options):
        create(self, *arguments, **options)
        self.program_ids[0].range = ranges.Range(0, 1 << 20, 1 << 10, 0)

    monkeypatch.setattr(inputs.Inputs, "__init__", first_programs)


SHORTCUTS = {never_widen: 63, forget_copies: 4, take_one_side: 14, assume_one_program: 85}
"""Each shortcut, with a seed that shows it."""


@pytest.mark.parametrize(("plant", "seed"), SHORTCUTS.items(), ids=[f.__name__ for f in SHORTCUTS])
def test_the_comparison_notices_an_unsound_shortcut(monkeypatch, plant, seed):
    assert check_seed(seed).disagreements == ()
    plant(monkeypatch)
    assert any(found.startswith("proved") for found in check_seed(seed).disagreements)
