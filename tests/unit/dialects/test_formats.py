"""Assembly formats are compiled on first use, so a mistake in one would show only then."""

import pytest

from gfxlds.dialects import context
from gfxlds.dialects.assembly_format import AssemblyFormat
from gfxlds.dialects.syntax import parse_module
from gfxlds.support.diagnostics import InputError


def test_every_format_compiles():
    ctx = context()
    for name in list(ctx.registered_dialect_names):
        ctx.load_registered_dialect(name)
    declarative = [op for op in ctx.loaded_ops if op.assembly_format is not None]
    assert len(declarative) > 150
    for op in declarative:
        AssemblyFormat(op.assembly_format, op.get_irdl_definition())


def test_an_optional_operand_is_required_once_its_group_has_begun():
    with pytest.raises(InputError, match="expected a value, but found ':'"):
        parse_module("tt.func @f(%p: !tt.ptr<i32>) { tt.load %p, : !tt.ptr<i32> tt.return }")
