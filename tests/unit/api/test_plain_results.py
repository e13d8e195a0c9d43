"""Results cross process boundaries, and a parsed module serves as a source."""

import pickle

import pytest

import gfxlds
from tests.support import dump

GEMM, PADDED = dump("naive_gemm_no_padding"), dump("blog_gemm_standard_padded")
RESULTS = {
    "report": lambda: gfxlds.analyze(dump("nested_calls")),
    "tuning": lambda: gfxlds.tune(GEMM),
    "explanation": lambda: gfxlds.explain(GEMM, 52),
    "diff": lambda: gfxlds.diff(GEMM, PADDED),
    "verdict": lambda: gfxlds.verify(dump("tr_misaligned")),
}


def round_trip(result):
    return pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_survives_pickle(name):
    result = RESULTS[name]()
    copy = round_trip(round_trip(result))
    assert type(copy) is type(result) and copy == result
    assert (str(copy), copy.to_dict()) == (str(result), result.to_dict())


def test_an_unpickled_report_still_has_its_module_and_its_page():
    report = gfxlds.analyze(GEMM)
    copy = round_trip(report)
    assert gfxlds.print_module(copy.module) == gfxlds.print_module(report.module)
    assert copy._repr_html_() == report._repr_html_()


def test_a_program_survives_pickle():
    program = gfxlds.compile(dump("tr_misaligned"))
    copy = round_trip(program)
    assert (str(copy), copy.diagnostics) == (str(program), program.diagnostics)


@pytest.mark.parametrize("function", [gfxlds.analyze, gfxlds.verify, gfxlds.tune, gfxlds.compile])
def test_a_parsed_module_gives_its_files_result_and_stays_as_it_is(function):
    module = gfxlds.parse(GEMM)
    before = gfxlds.print_module(module)
    assert str(function(module)) == str(function(GEMM))
    assert gfxlds.print_module(module) == before
