"""Which Triton is predicted, how outputs name it, and the check against Triton's own total."""

import json
import os
import pickle
from collections import namedtuple
from types import SimpleNamespace

import pytest

import gfxlds
from gfxlds.support.captures import digest
from tests.commands import gfxlds as command
from tests.support import ROOT, dump

OLDER = ROOT / "tests" / "older_dumps"
GEMM = dump("naive_gemm_no_padding").read_text()
GEMM_BYTES = 65536


def cached(folder, text=GEMM, **metadata):
    (path := folder / "k.ttgir").write_text(text)
    path.with_suffix(".json").write_text(json.dumps(metadata))
    return path


def compiled(**metadata):
    fields = namedtuple("Metadata", metadata)(**metadata)
    return SimpleNamespace(asm={"ttgir": GEMM}, metadata=fields, name="gemm")


def codes(report):
    return {diagnostic.code for diagnostic in report.diagnostics}


@pytest.mark.parametrize(
    ("path", "release"),
    [
        (OLDER / "gemm_3_6.ttgir", "3.6.0"),
        (OLDER / "copies_3_7.ttgir", "3.7.1"),
        (OLDER / "copies_3_8.ttgir", "3.8.0"),
        (dump("gfx942/matmul_nn_fp16"), "3.9.0"),
    ],
)
def test_the_syntax_gives_a_guess(path, release):
    report = gfxlds.analyze(path)
    assert (report.predicts, report.predicts_is_guess) == (f"Triton {release}", True)
    assert f"predict Triton {release}. The version is a guess" in " ".join(str(report).split())
    assert "older-triton" not in codes(report)


def test_columns_from_zero_show_an_older_release_even_in_a_source_with_tabs():
    locations = '#loc900 = loc("k.py":3:0)\n#loc901 = loc("k.py":4:1)\n'
    assert (
        gfxlds.analyze(dump("attention_bwd_d64").read_text() + locations).predicts == "Triton 3.7.1"
    )


def test_the_order_of_the_sources(tmp_path):
    stated = gfxlds.print_module(gfxlds.parse(GEMM, triton="3.6"))
    assert gfxlds.analyze(stated).predicts == "Triton 3.6.0"
    path = cached(tmp_path, stated, triton_version="3.7.1")
    report = gfxlds.analyze(path)
    assert (report.predicts, report.predicts_is_guess) == ("Triton 3.7.1", False)
    assert "guess" not in str(report).rpartition("Offsets")[2]
    assert gfxlds.analyze(path, triton="3.8").predicts == "Triton 3.8.0"
    assert gfxlds.analyze(compiled(triton_version="3.8.0")).predicts == "Triton 3.8.0"


def test_the_version_survives_edits_copies_and_pickles(tmp_path):
    path = cached(tmp_path, triton_version="3.8.0")
    swizzle = "#ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>"
    report = gfxlds.analyze(path)
    sources = [gfxlds.parse(path).clone(), pickle.loads(pickle.dumps(report)).module]
    sources.append(gfxlds.tune(path, build=False).ttgir)
    assert {gfxlds.analyze(source).predicts for source in sources} == {"Triton 3.8.0"}
    assert gfxlds.analyze(path, overrides={"#shared": swizzle}).predicts == "Triton 3.8.0"


@pytest.mark.parametrize(
    ("version", "release"),
    [("3.8.0+amd.git1a2b3c", "3.8.0"), ("3.7.0", "3.7.1"), ("3.10.0", "3.9.0"), ("4.0", "3.9.0")],
)
def test_other_versions_get_the_nearest_rules(tmp_path, version, release):
    path = cached(tmp_path, triton_version=version)
    prose = command("report", path).prose
    assert f"predict Triton {release}. Those are the nearest known rules to {version}." in prose
    assert f"(Triton {release}, the nearest to {version})" in command("verify", path).out


def test_a_dump_from_an_unsupported_release(tmp_path):
    report = gfxlds.analyze(cached(tmp_path, triton_version="3.5.1"))
    assert report.predicts == "Triton 3.6.0" and "older-triton" in codes(report)
    without_k = dump("gfx942/matmul_nn_fp16").read_text().replace("[32, 32, 8]", "[32, 32]")
    with pytest.raises(gfxlds.InputError, match=r"from Triton 3\.5 or older"):
        gfxlds.analyze(without_k)


@pytest.mark.parametrize("version", ["3.5", "3", "latest", "", 3.7, "3.7\x1b[0m"])
def test_a_bad_version(tmp_path, version):
    with pytest.raises(gfxlds.InputError, match="triton must be a version"):
        gfxlds.analyze(GEMM, triton=version)
    if version not in ("3.5", 3.7):
        assert command("report", cached(tmp_path), "--triton", version).code == 2
        assert gfxlds.analyze(cached(tmp_path, triton_version=version)).predicts_is_guess


@pytest.mark.parametrize(
    "words",
    [
        ["report"],
        ["verify"],
        ["asm"],
        ["tune", "--no-build"],
        ["explain", "--line", "{line}"],
        ["diff", "{path}"],
    ],
    ids=lambda words: words[0],
)
def test_every_command_names_the_version(tmp_path, words):
    path, line = cached(tmp_path), gfxlds.analyze(GEMM).accesses[-1].line
    words = [word.format(path=path, line=line) for word in words]
    assert "a guess" in command(*words, path).prose
    assert "Triton 3.8.0" in command(*words, path, "--triton", "3.8").prose
    data = command(*words, path, "--triton", "3.8", "--json").json
    assert (data["predicts"], data["predicts_is_guess"]) == ("Triton 3.8.0", False)


def test_a_folder_of_several_releases():
    prose = command("report", OLDER).prose
    assert "copies_3_7 (3.7.1?)" in prose and "gemm_3_6 (3.6.0?)" in prose


def test_an_edited_copy_takes_the_originals_version_if_its_syntax_allows(tmp_path):
    text = (OLDER / "copies_3_7.ttgir").read_text()
    original = cached(tmp_path, text, triton_version="3.7.0")
    assert gfxlds.diff(original, text).after.triton_version == "3.7.0"
    assert gfxlds.diff(original, OLDER / "copies_3_8.ttgir").after.predicts == "Triton 3.8.0"


def test_agreement_with_tritons_total_changes_nothing(tmp_path):
    path = cached(tmp_path, shared=GEMM_BYTES)
    report = gfxlds.analyze(path)
    assert report.triton_lds_bytes == GEMM_BYTES and report.complete and gfxlds.verify(path).ok


@pytest.mark.parametrize("kind", ["cache", "capture", "compiled"])
def test_another_total_in_triton_ends_the_proof(tmp_path, kind):
    digests = {"sha256": digest(GEMM.encode())} if kind == "capture" else {}
    total = {"shared": 2 * GEMM_BYTES}
    source = compiled(**total) if kind == "compiled" else cached(tmp_path, **total, **digests)
    report = gfxlds.analyze(source)
    assert "triton-disagrees" in codes(report) and "131,072 of" in str(report)
    assert (report.lds_bytes, report.fits, report.synchronisation) == (GEMM_BYTES, True, "unknown")
    assert report.lds_map.occupancy.workgroups_per_wgp == 2
    assert gfxlds.verify(source).status == "unknown"
    assert "triton-disagrees" in codes(gfxlds.tune(source, build=False).before)
    assert "triton-disagrees" not in codes(gfxlds.analyze(source, optimize=True))


def test_tritons_total_decides_whether_a_kernel_fits(tmp_path):
    too_large = cached(tmp_path, shared=1 << 20)
    assert not gfxlds.analyze(too_large).fits and command("report", too_large).code == 1
    assert [failure.code for failure in gfxlds.verify(too_large).failures] == ["lds-overflow"]
    many_slots = GEMM.replace("<2x128x64x", "<64x128x64x")
    assert not gfxlds.analyze(many_slots).fits
    report = gfxlds.analyze(cached(tmp_path, many_slots, shared=GEMM_BYTES))
    assert report.fits and "lds-overflow" not in codes(report)


def test_the_total_of_an_edited_dump_is_not_used(tmp_path):
    path = cached(tmp_path, shared=1)
    os.utime(path.with_suffix(".json"), (1, 1))
    assert gfxlds.verify(path).ok
    assert gfxlds.verify(cached(tmp_path, shared=1, sha256=digest(b"other text"))).ok
