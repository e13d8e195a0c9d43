"""Diagnostics point at the user's Python code, and give the place in the dump as a note."""

import numpy as np
import pytest

import gfxlds
from gfxlds.cli import opt
from gfxlds.support.diagnostics import Position
from tests.commands import gfxlds as command
from tests.kernels import kernel, line_of

RING = "!ttg.memdesc<2x128xf32, #flat, #smem, mutable>"
SLOT = "!ttg.memdesc<128xf32, #flat, #smem, mutable>"
PLACE = 'loc("gemm.py":26:9)'


def bad_slots(*locations, function_column=1):
    """A kernel with a `slot-out-of-range` warning for each location."""
    lines = [f"%ring = ttg.local_alloc : () -> {RING}", "%two = arith.constant 2 : i32"]
    for index, location in enumerate(locations):
        lines.append(f"%s{index} = ttg.memdesc_index %ring[%two] : {RING} -> {SLOT} {location}")
    text = kernel("", "\n".join(lines))
    return text.replace("tt.return\n}", f'tt.return\n}} loc("gemm.py":20:{function_column})')


def warnings_in(outcome):
    return [found for found in outcome.json["diagnostics"] if found["severity"] == "warning"]


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "k.ttgir").write_text(text)
        return command("report", "k.ttgir", *options)

    return run


def test_the_dump_is_a_note(report):
    text = bad_slots(PLACE)
    headline, note, *_ = report(text).err.splitlines()
    assert headline.startswith("gemm.py:26:9: warning: slot 2 is outside")
    assert note == f"  note: in the TTGIR at k.ttgir:{line_of(text, '%s0')}:1"


def test_json_and_the_position_keep_the_dumps_line(report):
    text = bad_slots(PLACE, "")
    located, bare = warnings_in(report(text, "--json"))
    fields = ("line", "column", "source_file", "source_line", "source_column")
    assert [located[name] for name in fields] == [line_of(text, "%s0"), 1, "gemm.py", 26, 9]
    assert [bare[name] for name in fields] == [line_of(text, "%s1"), 1, None, None, None]
    diagnostic = next(found for found in gfxlds.analyze(text).diagnostics if found.source)
    assert diagnostic.position == Position("<input>", line_of(text, "%s0"), 1)
    assert diagnostic.source == Position("gemm.py", 26, 9)


@pytest.mark.parametrize(
    "location",
    ["", 'loc("k.mlir":3:4)', 'loc("x")', 'loc("/lib/triton/language/standard.py":3:4)'],
)
def test_with_no_python_of_the_users_it_stays_at_the_dump(report, location):
    text = bad_slots(location)
    told = report(text).err
    assert told.startswith(f"k.ttgir:{line_of(text, '%s0')}:1: ") and "in the TTGIR" not in told


def test_an_error_in_the_dumps_own_text_stays_there(report):
    text = bad_slots(PLACE).replace(f"-> {SLOT}", f"-> {SLOT.replace('128', '64')}")
    assert report(text).err.startswith(f"k.ttgir:{line_of(text, '%s0')}:1: error: ")


def test_repeats_at_one_python_line_are_printed_once(report):
    text = bad_slots(PLACE, PLACE, 'loc("gemm.py":27:9)', PLACE)
    told, first = report(text).err, line_of(text, "%s0")
    assert told.count("gemm.py:26:9: ") == told.count("gemm.py:27:9: ") == 1
    assert f"k.ttgir:{first}:1, and again on lines {first + 1}, {first + 3}\n" in told
    assert len(warnings_in(report(text, "--json"))) == 4


def test_columns_that_count_from_0_are_shown_from_1(report):
    assert report(bad_slots(PLACE, function_column=0)).err.startswith("gemm.py:26:10: ")


def test_a_path_cannot_affect_the_terminal_or_forge_a_line(report):
    told = report(bad_slots(r'loc("a\1B[2J\0Ab.py":26:9)')).err
    assert told.startswith(r"a\x1b[2J\nb.py:26:9: warning: ")


def test_a_fault_of_run_points_at_python():
    body = "%at = arith.constant 9 : i32\n%p = tt.addptr %x, %at : !tt.ptr<i32>, i32\n"
    text = kernel("%x: !tt.ptr<i32>", f"{body}tt.store %p, %at : !tt.ptr<i32> {PLACE}")
    with pytest.raises(gfxlds.KernelFault, match=r"^gemm\.py:26:9: error: ") as fault:
        gfxlds.run(text, 1, [np.zeros(4, np.int32)])
    assert fault.value.line == line_of(text, "tt.store")


def test_gfxlds_opt_points_at_the_ir(tmp_path, capsys):
    (path := tmp_path / "k.ttgir").write_text(text := bad_slots(PLACE))
    opt.main([str(path), "--allocate-lds", "--select-lds-instructions"])
    told = capsys.readouterr().err
    assert told.startswith(f"{path}:{line_of(text, '%s0')}:1: ") and "gemm.py" not in told
