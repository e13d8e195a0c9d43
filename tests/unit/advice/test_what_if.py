"""Replacing aliases, pricing one access, and comparing two dumps."""

from types import SimpleNamespace

import numpy as np
import pytest

import gfxlds
from gfxlds.advice.tuning.gluon import gluon_of
from gfxlds.advice.what_if import encoding_from_gluon
from gfxlds.dialects.encodings import EncodingAttr
from gfxlds.dialects.syntax import aliases_of
from gfxlds.layout.registers import Linear
from tests.apart import imports_triton
from tests.commands import gfxlds as command
from tests.support import dump, dumps

NAIVE, TRANSPOSE = dump("naive_gemm_no_padding"), dump("naive_transpose_no_padding")
STANDARD, IDEAL = dump("blog_gemm_standard_padded"), dump("blog_gemm_swizzled_partitioned")
BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], "
    "order = [1, 0]}>"
)
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"


def padded(interval, pad, shape, order=(1, 0)):
    return f"#ttg.padded_shared<[{interval}:+{pad}] {{order = {[*order]}, shape = {shape}}}>"


def figures(row):
    return row.instructions, row.bank_cycles, row.cycles, row.ideal_cycles


def test_set_gives_what_editing_the_file_gives():
    new = padded(128, 32, [128, 128])
    old = next(line for line in STANDARD.read_text().split("\n") if line.startswith("#shared ="))
    edited = gfxlds.analyze(STANDARD.read_text().replace(old, f"#shared = {new}")).to_dict()
    outcome = command("report", STANDARD, "--json", "--set", f"#shared={new}").json
    assert (
        outcome["accesses"] == edited["accesses"] != gfxlds.analyze(STANDARD).to_dict()["accesses"]
    )


@pytest.mark.parametrize(("alias", "order"), [("#shared", (1, 0)), ("#shared1", (0, 1))])
def test_a_transposed_view_follows_its_source_and_the_reverse(alias, order):
    report = gfxlds.analyze(TRANSPOSE, overrides={alias: padded(64, 8, [64, 64], order)})
    assert report.lds_bytes == 64 * 72 * 2 - 16
    assert str(aliases_of(report.module)["#shared"]) == padded(64, 8, [64, 64])
    assert str(aliases_of(report.module)["#shared1"]) == padded(64, 8, [64, 64], (0, 1))


def test_reshapes_follow_and_a_reinterpreted_view_is_named():
    text = dump("memdesc_views").read_text().replace("xi32, #shared,", "xi32, #words,")
    text = f"#words = {PLAIN.replace('vec = 1', 'vec = 2')}\n{text}"
    overrides = {"#shared": padded(128, 8, [64, 128])}
    with pytest.raises(gfxlds.InputError, match="fix: set #words too"):
        gfxlds.analyze(text, overrides=overrides)
    report = gfxlds.analyze(text, overrides=overrides | {"#words": padded(64, 4, [64, 64])})
    assert str(aliases_of(report.module)["#shared3"]).startswith("#ttg.padded_shared<[128:+8]")


@pytest.mark.parametrize(
    ("path", "override", "complaint"),
    [
        (NAIVE, f"#nope={PLAIN}", "there is no alias #nope to replace"),
        (NAIVE, "#shared=#ttg.padded_shared<[", "<the new #shared>:1:"),
        (NAIVE, f"shared={padded(64, 8, [128, 64])}", "note: this is with #shared replaced"),
        (NAIVE, f"#shared={BLOCKED}", "must be a shared encoding"),
        (dump("memdesc_views"), f"#shared={padded(64, 8, [64, 64])}", "note: this is with #shared"),
    ],
)
def test_a_bad_override_is_located(path, override, complaint):
    outcome = command("report", path, "--set", override)
    assert outcome.code == 2 and complaint in outcome.err


@pytest.mark.parametrize("path", [NAIVE, TRANSPOSE, STANDARD, IDEAL], ids=lambda path: path.stem)
def test_one_access_costs_what_it_does_in_its_kernel(path):
    rows = [
        r for r in gfxlds.analyze(path).accesses if r.op in ("ttg.local_load", "ttg.local_store")
    ]
    assert len(rows) == 2
    for row in rows:
        explanation = gfxlds.explain(path, row.line)
        (transfer,) = explanation.transfers
        layouts = transfer.register_encoding, transfer.shared_encoding
        price = gfxlds.price_access(explanation.shape, "f16", *layouts, transfer.direction)
        assert figures(price) == figures(row)
        assert price.to_dict()["cycles"] == row.cycles


def test_text_may_be_copied_from_a_dump():
    mma, shared = (
        NAIVE.read_text().split(f"#{name} = ")[1].split("\n")[0] for name in ("mma", "shared")
    )
    operand = "#ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>"
    arguments = (64, 128), "f16", operand, f"#shared = {shared}"
    price = gfxlds.price_access(*arguments, aliases={"#mma": mma})
    assert (price.instructions, price.bank_conflict.degree) == ({"ds_load_tr16_b128": 16}, 8)
    price = gfxlds.price_access(*arguments, aliases={"#mma": mma}, transposed_loads=False)
    assert price.instructions == {"ds_load_u16": 128}


@pytest.mark.parametrize(
    ("element_type", "bits"),
    [
        *(("bf16", 16), ("fp16", 16), ("i8", 8), ("f8E4M3FN", 8), ("fp8e4nv", 8), ("f64", 64)),
        *(("torch.float8_e5m2", 8), (np.float32, 32), (np.dtype("uint16"), 16)),
    ],
)
def test_element_types(element_type, bits):
    assert gfxlds.price_access((64, 64), element_type, BLOCKED, PLAIN).buffer_bytes == 512 * bits


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (((64, 64), "f16", PLAIN, BLOCKED), "register layout must come first"),
        (((64, 64), "f17", BLOCKED, PLAIN), "not an element type"),
        (((64, 48), "f16", BLOCKED, PLAIN), "power"),
        (((2, 64, 64), "f16", BLOCKED, PLAIN), "rank"),
        (((), "f16", BLOCKED, PLAIN), "rank"),
        (("64x64", "f16", BLOCKED, PLAIN), "whole numbers"),
        (((1 << 20, 1 << 20), "f16", BLOCKED, PLAIN), "at most"),
        (((64, 64), "f16", BLOCKED.replace("[4, 8]", "[8, 8]"), PLAIN), "32 lanes"),
        (((64, 64), "f16", BLOCKED, padded(8, 8, [32, 32])), "tile"),
        (((64, 64), "f16", BLOCKED[:30], PLAIN), "<registers>:1:"),
        (((64, 64), "f16", "i32", PLAIN), "not an encoding"),
        (((64, 64), "f16", None, PLAIN), "neither TTGIR nor a layout"),
        (((64, 64), "f16", SimpleNamespace(size_per_thread=[1]), PLAIN), "cannot be read"),
        (((64, 64), "f16", BLOCKED, PLAIN, "read"), "direction"),
    ],
)
def test_a_bad_access_is_an_input_error(arguments, complaint):
    with pytest.raises(gfxlds.InputError, match=complaint):
        gfxlds.price_access(*arguments)


def test_layout_objects_are_known_by_their_fields():
    blocked = SimpleNamespace(
        size_per_thread=[1, 8], threads_per_warp=[4, 8], warps_per_cta=[4, 1], order=[1, 0]
    )
    plain = SimpleNamespace(vec=1, per_phase=1, max_phase=1, order=[1, 0])
    by_text = gfxlds.price_access((64, 64), "f16", BLOCKED, PLAIN)
    assert gfxlds.price_access([64, 64], "f16", blocked, plain) == by_text


@imports_triton
def test_gluons_own_objects_give_every_encoding_of_the_corpus():
    from triton.experimental.gluon import language as gl

    attributes = {
        attribute for path in dumps() for attribute in aliases_of(gfxlds.parse(path)).values()
    }
    encodings = [alias.data for alias in attributes if isinstance(alias, EncodingAttr)]
    assert len({type(encoding) for encoding in encodings}) >= 6
    for encoding in encodings:
        converted = encoding_from_gluon(gl.constexpr(eval(gluon_of(encoding), {"gl": gl})))
        assert (
            converted.bases == encoding.bases
            if isinstance(converted, Linear)
            else converted == encoding
        )


def test_diff_shows_what_changed():
    outcome = command("diff", STANDARD, IDEAL)
    assert outcome.code == 0
    assert "hot loop, modelled cycles 512 256 -256" in outcome.prose
    assert "LDS, B 71,632 101,352 +29,720" in outcome.prose
    assert "Findings that are gone remark: partition-conflict at gluon_gemm.py:" in outcome.prose
    data = command("diff", STANDARD, IDEAL, "--json").json
    assert data == gfxlds.diff(STANDARD, IDEAL).to_dict()
    assert [finding["code"] for finding in data["fixed"]] == ["partition-conflict"] * 2


def test_moved_lines_and_renamed_variables_are_no_difference():
    edited = "\n\n\n" + NAIVE.read_text().replace('"lhs"', '"left"')
    diff = gfxlds.diff(NAIVE, edited)
    assert not diff.changed and "No buffer, access or finding differs" in str(diff)
    assert all(pair.after.line == pair.before.line + 3 for pair in diff.accesses)


def test_an_access_in_one_version_only():
    diff = gfxlds.diff(TRANSPOSE, NAIVE)
    assert [p.before.op for p in diff.accesses if not p.after] == ["ttg.local_store"]
    assert "removed" in str(diff) and "added" in str(diff)


def test_diff_gates_on_new_findings_only():
    gate = "--fail-on", "partition-conflict"
    assert command("diff", IDEAL, STANDARD, *gate).code == 1
    assert command("diff", STANDARD, STANDARD, *gate).code == 0


def test_diff_of_one_file_is_without_and_with_set():
    data = command("diff", TRANSPOSE, "--json", "--set", f"#shared={padded(64, 8, [64, 64])}").json
    assert (data["before"]["lds_bytes"], data["after"]["lds_bytes"]) == (8192, 9200)
