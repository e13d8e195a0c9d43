"""Triton reads what gfxlds prints, gfxlds reads what Triton prints, and both refuse alike."""

import re

import pytest

from gfxlds.dialects.common import OpaqueOp, source_of
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.support.diagnostics import InputError, collecting
from gfxlds.target.releases import NEWEST
from tests.differential.recorded import Recording
from tests.support import ROOT, dumps, needs_triton, sweep
from tools.generators.views import random_view
from tools.oracle import TritonRefused, call

TRITON = Recording("reading")
REPRINT = "tools.oracle.reading:reprint"
DUMPS = [path for group in ("core", "cases", "extra") for path in dumps(group)]
DIALECTS = [
    ROOT / "tests" / "filecheck" / "dialects" / f"{name}.mlir"
    for name in ("amdg", "arith", "control_flow", "encodings", "math", "upstream", "tt", "ttg")
]
OLDER = sorted((ROOT / "tests" / "older_dumps").glob("*.ttgir"))


def meaning(module):
    """The text without the names of values, which Triton chooses afresh."""
    text = print_module(module, aliases={}, locations=False, syntax=NEWEST)
    numbers = {}
    for function in module.ops:
        for op in function.walk():
            arguments = [a for region in op.regions for block in region.blocks for a in block.args]
            numbers.update(
                {value: len(numbers) + i for i, value in enumerate([*op.results, *arguments])}
            )
    uses = [[numbers[operand] for operand in op.operands] for op in module.walk()]
    return re.sub(r"(%[\w#:.$-]+(, )?)+", "%", text), uses


def stem(path):
    return path.stem


@needs_triton
@pytest.mark.parametrize("path", DUMPS + DIALECTS + OLDER, ids=stem)
def test_triton_reads_our_print_and_we_read_its_generic_form(path):
    with collecting():
        module = parse_module(path.read_text())
    generic = call(REPRINT, print_module(module, syntax=NEWEST), True)
    assert '"builtin.module"' in generic
    reread = parse_module(generic)
    assert meaning(reread) == meaning(module)
    for ours, theirs in zip(module.walk(), reread.walk()):
        assert source_of(ours).file is None or source_of(ours) == source_of(theirs)


@needs_triton
@pytest.mark.parametrize("path", DIALECTS, ids=stem)
def test_triton_reads_our_generic_form(path):
    module = parse_module(path.read_text())
    assert meaning(parse_module(call(REPRINT, print_module(module, generic=True)))) == meaning(
        module
    )


@needs_triton
@pytest.mark.parametrize("path", DUMPS[:: sweep(quick=4, full=1)], ids=stem)
def test_ir_after_tritons_allocator_is_read(path):
    module = parse_module(call("tools.oracle.questions:allocated_ir", path.read_text()))
    assert "ttg.shared" in module.attributes
    assert not any(isinstance(op, OpaqueOp) for op in module.walk())


def test_views_are_refused_as_triton_refuses_them():
    verdicts = []
    for seed in range(sweep(quick=120, full=3000)):
        text = random_view(seed)
        try:
            TRITON.call(REPRINT, text, keep=bool)
        except TritonRefused:
            theirs = False
        else:
            theirs = True
        try:
            ours = bool(parse_module(text))
        except InputError as error:
            assert not theirs, f"seed {seed}: {error}"
            ours = False
        verdicts.append((ours, theirs))
    # Triton also aborts on a few sound views, such as some transposes of a slice.
    assert verdicts.count((True, False)) <= len(verdicts) // 50
    assert min(verdicts.count((True, True)), verdicts.count((False, False))) > len(verdicts) // 4
