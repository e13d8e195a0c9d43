"""Random pipelined kernels, for testing the proof that a kernel is free of races.

Each kernel is first built to be safe for all sizes of at least 1 and all loaded values of at least
0. About half then get one mutation, which usually makes them race or hang for some inputs.

    kernel = random_kernel(seed)
    print(kernel)  # its features, its mutation and its statements
    for grid, args in random_inputs(kernel, 10):
        gfxlds.run(kernel.text, grid, args)
"""

import random
from dataclasses import dataclass

from gfxlds.target import GFX950, GFX1250
from tools.generators.registers import Launch
from tools.generators.rings import RingWriter
from tools.generators.statements import indented
from tools.generators.synchronised import prefetching, skewed, specialised, storing
from tools.generators.synchronised.draft import Draft, Mutation
from tools.generators.synchronised.inputs import ARGUMENTS, random_inputs
from tools.generators.synchronised.work import Work

__all__ = ["Kernel", "random_inputs", "random_kernel"]

_COPIES = "tdm", "tdm", "async"
_ANY_ENGINE = *_COPIES, *_COPIES, "async", "plain"
FAMILIES = {
    prefetching.per_tile_pipeline: (31, _ANY_ENGINE),
    prefetching.peeled_pipeline: (7, _COPIES),
    prefetching.continuous_pipeline: (12, _ANY_ENGINE),
    prefetching.free_slot_epilogue: (6, _COPIES),
    prefetching.correlated_branches: (5, _COPIES),
    storing.store_pipeline: (5, ["tdm"]),
    skewed.skewed_pipeline: (9, (*_COPIES, "plain")),
    specialised.partitions_with_tile_loops: (16, (*_COPIES, "plain")),
    specialised.partitions_within_a_tile: (5, (*_COPIES, "plain")),
    specialised.signalled_pipeline: (4, _COPIES),
}
"""Each function that writes a kind of kernel, with its percentage and the engines that it takes."""


@dataclass(frozen=True)
class Kernel:
    seed: int
    text: str
    """The TTGIR."""
    program: str
    """The statements that `text` was translated from."""
    features: tuple[str, ...]
    mutation: Mutation | None
    multiple: int
    """The divisibility of the argument `n`."""
    unit: int
    """How much `n` must grow to add an iteration to the inner loop."""

    def __str__(self):
        lines = [f"seed {self.seed}: {', '.join(self.features)}"]
        lines.append(f"mutation: {self.mutation or 'none'}")
        if self.multiple > 1:
            lines.append(f"n is divisible by {self.multiple}")
        return "\n".join([*lines, indented(self.program)])


def random_kernel(seed, is_mutated=None):
    """Return the kernel of a seed. `is_mutated` overrides the seed's choice, and nothing else."""
    rng = random.Random(seed)
    chooses_mutation = rng.random() < 0.5
    draft = Draft(rng)
    (family,) = rng.choices(list(FAMILIES), [share for share, _ in FAMILIES.values()])
    draft.note(f"family: {family.__name__.replace('_', ' ')}")
    engine = draft.pick("engine", *FAMILIES[family][1])
    needs_gfx1250 = engine == "tdm" or family.__module__ == specialised.__name__
    chip = GFX950 if not needs_gfx1250 and draft.maybe("gfx950", 0.4) else GFX1250
    work = Work(
        draft,
        # Partitions that each took tiles from a queue would get different ones.
        allows_queue=family is not specialised.partitions_with_tile_loops,
        # Its mutants are then safe under a condition on `n`.
        needs_size_argument=family is prefetching.peeled_pipeline,
    )
    family(draft, work, engine)
    warps = 8 if family is skewed.skewed_pipeline else specialised.WARPS
    rows = 2 * warps if draft.maybe("two instructions for each access", 0.2) else warps
    program, mutation = draft.finish(chooses_mutation if is_mutated is None else is_mutated)
    text = RingWriter(ARGUMENTS, Launch(warps, 1, chip), rows).kernel(program, draft.multiple)
    return Kernel(seed, text, program, tuple(draft.features), mutation, draft.multiple, work.unit)
