"""The public layout algebra, and the tutorial's own kernels, against Triton."""

import itertools
import json
import random

import pytest

import gfxlds
from gfxlds import LinearLayout
from gfxlds.layout import gf2
from tests.differential.recorded import Recording
from tests.support import ROOT, sweep
from tools.oracle import digest

TRITON = Recording("algebra")
HARDWARE, TENSOR = ("register", "lane", "warp", "block"), ("dim0", "dim1", "dim2")
COUNT = sweep(quick=60, full=2000)


def some(rng, names):
    """Some of the names, in their order."""
    return [name for name in names if rng.random() < 0.6] or [rng.choice(names)]


def random_sizes(rng, names):
    return {name: 1 << rng.randint(0, 3) for name in some(rng, names)}


def random_layout(rng, in_sizes, out_sizes):
    bases = {
        name: [[rng.randrange(out) for out in out_sizes.values()] for _ in range(gf2.log2(size))]
        for name, size in in_sizes.items()
    }
    return LinearLayout.from_bases(bases, out_sizes)


def covering_layout(rng, out_sizes, copies):
    """A layout that reaches every element, and has `copies` more bases than it needs."""
    while True:
        in_sizes = dict.fromkeys(some(rng, HARDWARE), 1)
        for _ in range(sum(map(gf2.log2, out_sizes.values())) + copies):
            in_sizes[rng.choice([*in_sizes])] *= 2
        if (layout := random_layout(rng, in_sizes, out_sizes)).is_surjective():
            return layout


def draw(rng, method):
    """The layouts to call a method with, and the position to apply."""
    in_sizes, out_sizes = random_sizes(rng, HARDWARE), random_sizes(rng, TENSOR)
    layout = random_layout(rng, in_sizes, out_sizes)
    match method:
        case "apply":
            return [layout], {name: rng.randrange(size) for name, size in in_sizes.items()}
        case "__mul__":
            sizes = random_sizes(rng, HARDWARE), random_sizes(rng, TENSOR)
            return [layout, random_layout(rng, *sizes)], None
        case "compose":
            return [layout, random_layout(rng, out_sizes, random_sizes(rng, HARDWARE))], None
        case "invert":
            return [covering_layout(rng, out_sizes, copies=0)], None
        case "pseudo_invert":
            return [covering_layout(rng, out_sizes, copies=2)], None
        case "invert_and_compose":
            return [layout, covering_layout(rng, out_sizes, rng.randint(0, 2))], None
        case "__eq__":
            bases = {name: layout.bases(name) for name in layout.in_dims}
            reordered = LinearLayout.from_bases(dict(reversed(bases.items())), out_sizes)
            wider = LinearLayout.from_bases(bases, dict.fromkeys(out_sizes, 8))
            return [layout, rng.choice([layout, reordered, wider])], None


def as_json(value):
    if isinstance(value, LinearLayout):
        value = [[(name, value.bases(name)) for name in value.in_dims], [*value.out_sizes.items()]]
    return json.loads(json.dumps(value))


@pytest.mark.parametrize(
    "method",
    ["apply", "__mul__", "compose", "invert", "pseudo_invert", "invert_and_compose", "__eq__"],
)
def test_an_operation_gives_tritons_result(method):
    rng = random.Random(method)
    cases = [draw(rng, method) for _ in range(COUNT)]
    name = method.replace("pseudo_", "pseudo")
    questions = [(name, [*map(as_json, layouts)], position) for layouts, position in cases]
    theirs = TRITON.call(
        "tools.oracle.layouts:operate", questions, keep=lambda found: [*map(digest, found)]
    )
    for (layouts, position), expected in zip(cases, theirs, strict=True):
        ours = getattr(LinearLayout, method)(*layouts, **position or {})
        assert digest(as_json(ours)) == expected, layouts


def test_swizzled_encodings_have_tritons_bases():
    fields = itertools.product((1, 8), (1, 2), (1, 4, 16), ([0, 1], [1, 0]), ([32, 8], [16, 64]))
    cases = [*fields]
    questions = [(f"gl.SwizzledSharedLayout{case[:4]}", case[4]) for case in cases]
    theirs = TRITON.call(
        "tools.oracle.layouts:shared_bases", questions, keep=lambda found: [*map(digest, found)]
    )
    text = "#ttg.swizzled_shared<{{vec = {}, perPhase = {}, maxPhase = {}, order = {}}}>"
    for case, expected in zip(cases, theirs, strict=True):
        layout = gfxlds.layout_of(text.format(*case), case[4])
        assert digest([*map(layout.bases, layout.in_dims)]) == expected, case


@pytest.mark.parametrize("name", ["toy", "scrambled", "invalid", "allocation"])
def test_the_tutorials_kernels_get_tritons_offsets_and_instructions(name):
    text = (ROOT / "examples" / "article" / f"{name}.ttgir").read_text()
    theirs, ours = TRITON.ask(text), gfxlds.analyze(text).to_dict()
    for rows, field in ("buffers", "offsets"), ("accesses", "instructions"):
        assert [row[field] for row in ours[rows]] == [row[field] for row in theirs[rows]]


def test_the_toys_addr_layout_gives_tritons_addresses():
    text = (ROOT / "examples" / "article" / "toy.ttgir").read_text()
    ((_, (addresses,)),) = TRITON.ask(text, addresses=True)["accesses"][0]["addresses"]
    addr_layout = LinearLayout.from_bases({"lane": [[32], [64], [128], [8], [16]]}, {"offset": 256})
    assert addresses == [2 * addr_layout.apply(lane=lane)["offset"] for lane in range(32)]
