"""gfxlds-opt's plugins, with the mistakes that a first pass makes."""

import sys
from textwrap import indent

import pytest

from gfxlds.cli.opt import main
from tests.support import ROOT

KERNEL = str(ROOT / "examples" / "naive_gemm.ttgir")
HEAD = """\
import gfxlds, sys
from dataclasses import dataclass
from xdsl.dialects import arith, builtin, func, memref, scf, test
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
"""
PASS = """\
class Mine(ModulePass):
    name = "mine"
    def apply(self, ctx, module):
        alloc = gfxlds.find_buffers(module)[0].op
        add = lambda op: Rewriter.insert_op(op, InsertPoint.after(alloc))
"""
"""Lines 7 to 11 of a plugin."""


@pytest.fixture
def opt(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(plugin, *flags):
        (tmp_path / "mine.py").write_text(HEAD + plugin)
        try:
            code = main([KERNEL, "--load-pass-plugin", "mine.py", *flags])
        except SystemExit as exit:
            code = exit.code
        return code, *capsys.readouterr()

    return run


def with_body(body):
    return PASS + indent(body, " " * 8)


@pytest.mark.parametrize("flags", ["-p mine,cse,lds-pipeline", "--mine", "-mine"])
def test_a_plain_class_is_a_pass(opt, flags):
    code, out, err = opt(
        with_body('module.attributes["seen"] = builtin.UnitAttr()'), *flags.split()
    )
    assert (code, err) == (0, "") and "seen" in out


def test_options_and_help(opt):
    plugin = """
@dataclass(frozen=True)
class Say(ModulePass):
    "Says 100% of a text."
    name = "say"
    text: str
    loud: bool = False
    def apply(self, ctx, module):
        gfxlds.emit_diagnostic(module, "error" if self.loud else "warning", self.text)
"""
    assert (
        "--say\n    Says 100% of a text.\n    text=(required)\n" in opt(plugin, "--list-passes")[1]
    )
    assert "Says 100% of a text." in opt(plugin, "--help")[1]
    code, _, err = opt(plugin, "-p", 'say{text="A, b" loud}')
    assert code == 1 and err.endswith("error: A, b [user-pass]\n")
    code, _, err = opt(plugin, "--say")
    assert code == 2 and 'requires argument "text"' in err


def test_two_plugins_and_a_file_beside_them(opt, tmp_path):
    (tmp_path / "beside_the_plugin.py").write_text("NAME = 'other'")
    other = "import beside_the_plugin\n" + PASS.replace('"mine"', "beside_the_plugin.NAME")
    (tmp_path / "other.py").write_text(HEAD + other)
    flags = "--load-pass-plugin=other.py --load-pass-plugin ./mine.py -p mine,other"
    assert opt(PASS, *flags.split())[0] == 0


def test_the_output_does_not_replace_a_plugin(opt):
    assert opt(PASS, "-o", "mine.py")[0] == 2


@pytest.mark.parametrize(
    ("plugin", "said"),
    [
        ("", "mine.py:1:1: error: this plugin defines no pass"),
        ("def f(:", "mine.py:7:7: error: this is not valid Python"),
        ("import absent", "mine.py:7:1: error: loading the plugin raised ModuleNotFoundError"),
        ("sys.exit(0)", "mine.py:7:1: error: loading the plugin raised SystemExit"),
        (PASS.replace("name =", "title ="), "mine.py:7:1: error: Mine has no name"),
        (PASS.replace('"mine"', '"my pass"'), "mine.py:7:1: error: Mine has no name"),
        (PASS.replace("apply", "run"), "mine.py:7:1: error: the pass mine has no method `apply`"),
        (PASS.replace('"mine"', '"cse"'), "mine.py:7:1: error: another pass or a flag"),
        (PASS.replace('"mine"', '"timing"'), "mine.py:7:1: error: another pass or a flag"),
        (PASS.replace("ctx, ", ""), "mine.py:7:1: error: the pass mine raised TypeError"),
        (with_body("x = alloc.shape"), "mine.py:12:13: error: the pass mine raised AttributeError"),
        (with_body("open('absent')"), "mine.py:12:9: error: the pass mine raised FileNotFound"),
        (with_body("Rewriter.erase_op(alloc)"), "mine.py:12:9: error: the pass mine raised"),
        (with_body("add(test.TestTermOp()); module.verify()"), "mine.py:12:33: error: the pass"),
        (with_body("gfxlds.set_encoding('a', '')"), "mine.py:12:9: error: the first argument"),
        (with_body("gfxlds.set_encoding(alloc, '#x')"), "raised by the pass mine, at mine.py:12:9"),
    ],
)
def test_a_failure_is_reported_at_the_plugins_line(opt, plugin, said):
    code, out, err = opt(plugin, "-p", "mine")
    assert (code, out) == (2, "")
    assert said in err and len(err) < 600


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("Rewriter.replace_value_with_new_type(alloc.result, builtin.i32)", "'result' must be"),
        ("Rewriter.erase_op(alloc, safe_erase=False)", "uses %a_ring, which was erased"),
        ("alloc.detach()", "%a_ring is not defined on every path"),
        (
            "last = alloc.parent.last_op; alloc.detach()\n"
            "Rewriter.insert_op(alloc, InsertPoint.before(last))",
            "%a_ring is not defined on every path",
        ),
        ("Rewriter.erase_op(alloc.parent.last_op)", "must end with tt.return"),
        ("add(test.TestOp())", "test.op is not an op of TTGIR"),
        ("add(func.CallOp('f', [], []))", "func.call is not an op of TTGIR"),
        ("add(scf.YieldOp())", 'get_op("scf.yield")'),
        ("alloc.parent.insert_arg(memref.MemRefType(builtin.f32, [4]), 0)", "not a type of TTGIR"),
        ("Rewriter.replace_value_with_new_type(alloc.result, 'f16')", "f16 is not a type"),
        ("alloc.attributes['pad'] = 8", "'pad' is a Python int"),
        ("alloc.location = 'here'", "location"),
        ("add(arith.AddiOp(alloc, alloc))", "arith.addi"),
        ("add(ctx.get_op('ttg.local_load').create())", "ttg.local_load"),
        ("add(ctx.get_op('scf.for').create())", "scf.for"),
        ("add(ctx.get_op('arith.addi').create())", "arith.addi"),
    ],
)
def test_invalid_ir_names_the_pass(opt, body, said):
    code, out, err = opt(with_body(body), "-p", "mine,lds-pipeline")
    assert (code, out) == (2, "")
    assert err.startswith(KERNEL) and "error: the pass mine left invalid IR: " in err
    assert said in err and len(err) < 600


def test_xdsls_own_arithmetic_can_be_added(opt):
    body = """\
one = arith.ConstantOp.from_int_and_width(1, 32)
add([one, arith.AddiOp(one, one), arith.CmpiOp(one, one, "eq")])
tensor = next(op for op in module.walk() if op.name == "tt.dot").results[0].type
add(arith.ConstantOp(builtin.DenseIntOrFPElementsAttr.from_list(tensor, [0.0])))
"""
    code, _, err = opt(with_body(body), "-p", "mine,tune-lds{fewest-cycles},lds-pipeline")
    assert (code, err) == (0, "")
