"""The corpus's kernels with other tiles, warps and stages, each built by Triton."""

import json
import random
from contextlib import suppress
from pathlib import Path

from tools import oracle

NOT_SIZES = ("SPLITS", "BINS", "PICKS")


def compiled(seed: int, target: str) -> tuple[str, str, str]:
    """The kernel's function, its TTGIR and its assembly. Runs in the oracle's process."""
    import gfxlds
    from tools.corpus import CORPUS
    from tools.corpus.kernels import GROUPS, cases
    from tools.oracle.compiling import own_cache

    rng, pool = random.Random(seed), []
    for group in GROUPS:
        for name, case in cases(group).items():
            has_dot = "tt.dot" in (CORPUS / group / f"{name}.ttgir").read_text()
            pool += [case] * (0 if case[0].is_gluon() else 4 if has_dot else 1)
    kernel, arguments, options = rng.choice(pool)
    for key, value in arguments.items():
        if type(value) is int and key.isupper() and key not in NOT_SIZES and value >= 16:
            arguments = arguments | {key: max(int(value * rng.choice([0.5, 1, 1, 2])), 16)}
    options = options | {"num_warps": rng.choice([2, 4, 4, 8]), "num_stages": rng.choice([1, 2, 3])}
    with own_cache():
        chip = {} if target == "gfx1250" else {"target": target}
        stages = gfxlds.compile_kernel(kernel, arguments, **options, **chip).asm
        return kernel.__name__, stages["ttgir"], stages["amdgcn"]


def variants(folder: Path, count: int, target: str) -> list[tuple[str, str, str]]:
    """As `compiled` gives them, without those that Triton refuses."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{target}_{seed}.json" for seed in range(count)]
    for seed, path in enumerate(paths):
        if not path.exists():
            found = None
            with suppress(oracle.TritonRefused):
                found = oracle.call(f"{__name__}:compiled", seed, target)
            path.write_text(json.dumps(found))
    return [tuple(found) for path in paths if (found := json.loads(path.read_text()))]
