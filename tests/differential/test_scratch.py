"""Scratch sizes, and the instructions and addresses of convert_layout, against Triton's."""

import json
import random
from collections import Counter

import pytest

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.frames.buffers import find_buffers
from gfxlds.analysis.triton.scratch import conversion_of, scratch_bytes
from gfxlds.dialects.common import num_ctas, num_warps, position_of
from gfxlds.dialects.syntax import parse_module
from gfxlds.layout.memdesc import View
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.triton import select_plain
from gfxlds.target import GFX1250
from tests.differential.recorded import Recording
from tests.support import CORPUS, sweep
from tools.generators import scratch as generators
from tools.generators.registers import Launch
from tools.oracle import TritonRefused, digest

TRITON = Recording("scratch")
DUMPS = sorted(CORPUS.glob("*/*.ttgir"))


def triton_bytes(text):
    return TRITON.ask(text, allocate_only=True, keep=lambda answer: answer["lds_bytes"])


def issued(conversion):
    """[mnemonic, addresses by warp and lane] of each instruction, in no particular order."""
    instructions = []
    for each in LdsKernel(conversion.get_toplevel_object()).events_of(conversion):
        plan = select_plain(each.access, GFX1250)
        addresses = traffic_of(plan, View()).addresses.tolist()
        instructions += [[plan.instruction.mnemonic, one] for one in addresses] * each.rounds
    return instructions


def summary(instructions):
    return [dict(Counter(mnemonic for mnemonic, _ in instructions)), digest(sorted(instructions))]


def conversions_in(answer):
    rows = [row for row in answer["accesses"] if row["op"] == "ttg.convert_layout"]
    return [summary(row["addresses"]) for row in rows]


@pytest.mark.parametrize(
    ("generate", "seeds"),
    [
        (generators.random_reduction, sweep(150, 1000)),
        (generators.random_scan, sweep(150, 1000)),
        (generators.random_gather, sweep(40, 500)),
        (generators.random_histogram, sweep(40, 500)),
        (generators.random_atomic, sweep(80, 1000)),
    ],
)
def test_random_scratch_users_have_tritons_size(generate, seeds):
    sizes = set()
    for seed in range(seeds):
        text = generate(random.Random(seed))
        size_bytes = scratch_bytes(generators.subject(text))
        assert size_bytes == triton_bytes(text), text
        sizes.add(size_bytes)
    assert 0 in sizes
    assert len(sizes) > 3


def test_random_conversions_have_tritons_size():
    paths = Counter()
    for seed in range(sweep(530, 2100)):
        text = generators.random_conversion(random.Random(seed))
        conversion = conversion_of(generators.subject(text))
        if "rounds" in (conversion.triton_abort or ""):
            assert conversion.scratch_bytes > triton_bytes(text), text
        else:
            assert conversion.scratch_bytes == triton_bytes(text), text
            paths[conversion.path] += 1
    assert paths.total() >= 500
    assert min(paths[path] for path in ("registers", "shuffle", "lds")) >= 20


def test_random_conversions_issue_tritons_instructions_at_tritons_addresses():
    outcomes = Counter()
    for seed in range(sweep(120, 2100)):
        text = generators.random_conversion(random.Random(seed))
        op = generators.subject(text)
        conversion = conversion_of(op)
        outcomes[conversion.triton_abort or conversion.path] += 1
        if conversion.triton_abort:
            with pytest.raises(TritonRefused):
                TRITON.ask(text, addresses=True, keep=conversions_in)
            continue
        ours = [summary(issued(op))] if conversion.staging else []
        assert ours == TRITON.ask(text, addresses=True, keep=conversions_in), text
    assert len(outcomes) == 5, "three paths, and both reasons to abort"


def scratch_users(path):
    """Each op of a dump that has scratch, by line."""
    frames = find_buffers(parse_module(path.read_text())).frames
    ops = [each.op for frame in frames for each in frame.buffers if each.kind == "scratch"]
    return {position_of(op).line: op for op in ops}


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: path.stem)
def test_corpus_scratch_is_tritons(path):
    recorded, users = json.loads(path.with_suffix(".triton.json").read_text()), scratch_users(path)
    others = ("ttg.local_alloc", "ttg.warp_specialize", "tt.call")
    assert set(users) == {row["line"] for row in recorded["buffers"] if row["op"] not in others}

    counts = {row["line"]: row["instructions"] for row in recorded["accesses"]}
    sizes = users and dict(TRITON.call("tools.oracle.scratch:sizes_by_line", path.read_text()))
    for line, op in users.items():
        assert scratch_bytes(op) == sizes[line]
        if op.name == "ttg.convert_layout":
            ours = summary(issued(op))
            assert ours[0] == counts[line]
            # On its own, since evaluating a whole kernel's addresses is slow.
            launch = Launch(num_warps(op), num_ctas(op))
            alone = generators.conversion(launch, str(op.src.type), str(op.result.type))
            assert [ours] == TRITON.ask(alone, addresses=True, keep=conversions_in)
