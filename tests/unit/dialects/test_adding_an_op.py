"""The architecture page's recipe for a new op, run as it stands."""

import re

import pytest
from xdsl.irdl import result_def

import gfxlds
from gfxlds.dialects import ttg
from gfxlds.dialects.constraints import MEMDESC, TENSOR
from gfxlds.dialects.definition import DIALECTS, Op, define, operand
from gfxlds.passes.lowering import driver
from tests.proving import ROUND_TRIP
from tests.support import ROOT


@pytest.fixture
def my_load():
    """Run each code block of "Adding things" among the names of the file that it is for."""
    section = (ROOT / "docs" / "architecture.md").read_text().partition("## Adding things")[2]
    definition, rule = re.findall(r"(?s)```text\n(.*?)```", section)[:2]
    names = dict(vars(ttg.memory))
    exec(definition, names)
    ttg.MyLoadOp = op_class = names["MyLoadOp"]  # as the package's `import *` would
    driver.RULES.update(eval(f"{{{rule}}}", vars(driver)))
    yield op_class
    del ttg.MyLoadOp, driver.RULES[op_class]
    DIALECTS["ttg"][0].remove(op_class)


def test_a_new_op_takes_one_definition_and_one_rule(my_load):
    text = ROUND_TRIP.replace("ttg.local_load", "ttg.my_load")
    module = gfxlds.parse(text)
    assert sum(isinstance(op, my_load) for op in module.walk()) == 1
    assert "= ttg.my_load %" in gfxlds.print_module(module)
    row, expected = (gfxlds.analyze(source).accesses[-1] for source in (text, ROUND_TRIP))
    assert (row.op, row.instructions) == ("ttg.my_load", {"ds_load_b128": 2})
    assert row.cycles == expected.cycles
    assert gfxlds.explain(text, row.line).transfers[0].instruction == "ds_load_b128"
    verdict = gfxlds.verify(text)
    assert [checked.op for checked in verdict.checked] == ["ttg.local_store", "ttg.my_load"]


@define("test.undeclared")
class UndeclaredOp(Op):
    buffer = operand(MEMDESC)
    tile = result_def(TENSOR)

    assembly_format = "$buffer attr-dict `:` type($buffer) `->` type($tile)"


def test_the_proof_notices_an_op_of_a_new_dialect_that_declares_nothing():
    module = gfxlds.parse(ROUND_TRIP.replace("ttg.local_load", "test.undeclared"))
    assert any(isinstance(op, UndeclaredOp) for op in module.walk())
    assert "test.undeclared" in [unchecked.op for unchecked in gfxlds.verify(module).unchecked]
