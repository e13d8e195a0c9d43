"""The table of diagnostic codes against the source and the docs."""

import ast
import re

from gfxlds.passes.pipeline import PASSES, PIPELINES
from gfxlds.support import codes
from tests.support import ROOT
from tools import diagnostics_page

KEBAB = re.compile(r"[a-z]+(-[a-z]+)+")
NOT_CODES = {*PASSES, *PIPELINES, "tune-lds", "attr-dict", "gfxlds-opt", "tdm-pad", "warp-states"}
NOT_CODES |= {"num-ctas", "num-warps", "ping-pong", "offload-arch", "amdgpu-arch"}
CODE_ARGUMENT = {"Diagnostic": 1, "Fault": 0, "Finding": 0, "Refuted": 0, "error_at": 2, "fail": 2}


def codes_in_source():
    """Every kebab-case string, and any other that stands where a code does.

    The tuner's obstacles have codes of their own, and the HTML has class names.
    """
    for path in (ROOT / "gfxlds").rglob("*.py"):
        if path.name in ("codes.py", "obstacles.py") or path.parent.name == "html":
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and KEBAB.fullmatch(str(node.value)):
                yield node.value
            elif isinstance(node, ast.Call):
                at = CODE_ARGUMENT.get(ast.unparse(node.func).rpartition(".")[2], len(node.args))
                given = [
                    *node.args[at : at + 1],
                    *(k.value for k in node.keywords if k.arg == "code"),
                ]
                yield from (each.value for each in given if isinstance(each, ast.Constant))


def test_the_table_has_exactly_the_codes_of_the_source():
    assert set(codes_in_source()) - NOT_CODES == set(codes.CODES)


def test_no_code_is_in_two_tables():
    tables = (codes.FINDINGS, codes.REFUSALS, codes.FAILED_CHECKS, codes.FAULTS)
    assert sum(map(len, tables)) == len(codes.CODES)


def test_the_page_is_current():
    assert diagnostics_page.PAGE.read_text() == diagnostics_page.page()
