"""gfxlds and Triton accept the same LDS ops, views and encodings. `tools.validity` runs more."""

import re
from collections import Counter

from gfxlds.dialects.amdg import AMDG
from gfxlds.dialects.ttg import TTG, MemDescType
from gfxlds.layout.shared import Swizzled
from gfxlds.support.structs import replace
from tests.differential.recorded import Recording
from tests.support import sweep
from tools import validity
from tools.generators.accesses import memdesc_type
from tools.generators.tdm import ELEMENTS, random_tdm_kernel
from tools.generators.validity import random_op_kernel
from tools.oracle import digest

TRITON = Recording("validity")
COPIES = "tools.oracle.copies:copies_in"
SEEDS = range(sweep(quick=600, full=12_000))


def test_mutated_ops_are_accepted_as_triton_accepts_them():
    outcomes = {seed: validity.compare(random_op_kernel(seed), TRITON.call) for seed in SEEDS}
    assert {seed: each for seed, each in outcomes.items() if each.startswith("DIFFER")} == {}
    counts = Counter(outcomes.values())
    assert min(counts[validity.ACCEPTED], counts[validity.REFUSED]) > len(SEEDS) // 3
    assert counts[validity.ACCEPTED] + counts[validity.REFUSED] > 0.92 * len(SEEDS)


def test_the_seeds_reach_every_op_that_takes_a_memdesc():
    known = {
        op.name
        for op in (*TTG.operations, *AMDG.operations)
        if any(slot.kind.base is MemDescType for slot in op.SIGNATURE.operands)
    }
    tried = set(re.findall(r"(?:ttg|amdg)\.\w+", "".join(map(random_op_kernel, SEEDS))))
    assert known - tried == {"amdg.buffer_load_to_local"}  # which gfx1250 lacks


def test_a_taller_buffer_changes_no_tdm_instruction_but_a_stores():
    kinds = set()
    for kernel in map(random_tdm_kernel, range(150)):
        memdesc = kernel.copy.memdesc
        is_plain = isinstance(memdesc.encoding, Swizzled) and kernel.launch.ctas == 1
        if is_plain and kernel.copy.block_shape == memdesc.alloc_shape:
            taller = replace(
                memdesc, shape=(2 * memdesc.shape[0], *memdesc.shape[1:]), alloc_shape=()
            )
            element = ELEMENTS[memdesc.element_bits]
            text = kernel.text.replace(*(memdesc_type(each, element) for each in (memdesc, taller)))
            if validity.first_error(kernel.text) is None:
                old, new = (TRITON.call(COPIES, each, keep=digest) for each in (kernel.text, text))
                assert (validity.first_error(text) is None) == (old == new)
                kinds.add((kernel.copy.kind, old == new))
    assert kinds >= {("load", True), ("gather", True), ("store", False)}
