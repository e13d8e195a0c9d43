"""Applies the simplifications until none is left."""

from __future__ import annotations

from gfxlds.analysis.triton.cfg.branches import tidy_branches
from gfxlds.analysis.triton.cfg.dead_code import sweep
from gfxlds.analysis.triton.cfg.folding import FOLDS, fold
from gfxlds.analysis.triton.cfg.graph import Region
from gfxlds.analysis.triton.cfg.identical_blocks import merge_identical_blocks

# Real kernels settle in one to three rounds. Triton gives up too, and stopping early is safe.
_MOST_ROUNDS = 40


def simplify(body: Region) -> None:
    regions, uses = sweep(body)
    for _ in range(_MOST_ROUNDS):
        branching = [region for region in regions if len(region) > 1]
        changed = (
            sum(map(_fold_all, regions))
            or sum(tidy_branches(region, uses) for region in branching)
            or sum(merge_identical_blocks(region, uses) for region in branching)
        )
        if not changed:
            return
        regions, uses = sweep(body)


def _fold_all(region: Region) -> int:
    return sum([fold(node) for block in region for node in block.nodes if node.name in FOLDS])
