"""How many accesses a second `gfxlds.price_access` prices, from text that it has not seen."""

import random
import time

import gfxlds
from gfxlds.layout.registers import Blocked, DotOperand, Wmma
from gfxlds.layout.shared import Padded, Swizzled

_ELEMENTS = ("i8", "f16", "f32")


def random_access(rng: random.Random) -> tuple[tuple[int, int], str, str, str]:
    """A tile of a GEMM or attention kernel, with both layouts as text."""

    def power(low: int, high: int) -> int:
        return 1 << rng.randint(low, high)

    shape, order = (power(5, 8), power(5, 8)), rng.choice([(0, 1), (1, 0)])
    if rng.random() < 0.5:
        warps = tuple(rng.sample([(0, 1), (1, 0)], 2)) + rng.choice([(), ((2, 0),), ((0, 2),)])
        wmma = Wmma(3, rng.random() < 0.5, (), warps, (16, 16, power(5, 7)))
        registers = DotOperand(rng.randrange(2), wmma, power(2, 4))
    else:
        lanes, held = power(0, 5), (power(0, 3), power(0, 3))
        registers = Blocked(held, (lanes, 32 // lanes), (power(0, 2), power(0, 1)), (1, 0))
    if rng.random() < 0.5:
        shared = Padded.in_order(((power(4, 9), power(1, 5)),), order, shape)
    else:
        shared = Swizzled(power(0, 4), power(0, 3), power(0, 4), order)
    return shape, rng.choice(_ELEMENTS), str(registers), str(shared)


def prices_per_second(count: int = 3000) -> float:
    rng, by_layouts = random.Random(0), {}
    while len(by_layouts) <= count:
        access = random_access(rng)
        by_layouts[access[2:]] = access
    first, *rest = by_layouts.values()
    gfxlds.price_access(*first)  # imports
    start = time.perf_counter()
    for access in rest:
        gfxlds.price_access(*access)
    return count / (time.perf_counter() - start)
