"""Dominators against their definition, on random graphs."""

import random

from xdsl.dialects import cf
from xdsl.ir import Block, Region

from gfxlds.dialects.dominance import Dominators


def reachable(entry, without):
    seen, pending = set(), [entry]
    while pending:
        if (block := pending.pop()) is not without and block not in seen:
            seen.add(block)
            pending += block.last_op.successors
    return seen


def test_a_block_dominates_what_cannot_be_reached_without_it():
    for seed in range(300):
        rng = random.Random(seed)
        blocks = [Block() for _ in range(rng.randint(2, 12))]
        for block in blocks:
            block.add_op(
                cf.SwitchOp.create(successors=rng.choices(blocks[1:], k=rng.randint(1, 3)))
            )
        dominators = Dominators(Region(blocks))
        for a in blocks:
            avoiding = reachable(blocks[0], without=a)
            assert [dominators.dominates(a, b) for b in blocks] == [
                b not in avoiding for b in blocks
            ]
