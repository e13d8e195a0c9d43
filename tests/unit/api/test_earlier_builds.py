"""A build counts only for the TTGIR and the options that it was made from."""

import json
import os

import pytest

import gfxlds
from gfxlds.api import sources
from gfxlds.interop import building
from gfxlds.support.captures import digest
from tests.support import dump

GEMM = dump("naive_gemm_no_padding").read_text()
EDITED = GEMM.replace("warp = [[0, 1], [1, 0]]", "warp = [[0, 0], [1, 0]]")
ASSEMBLY = """gfx1250
  ds_load_tr16_b128 v[0:3], v4
.amdhsa_kernel gemm_tdm
.amdhsa_next_free_vgpr 252
.max_flat_workgroup_size: 128
.vgpr_count: 252
.vgpr_spill_count: 0
"""
SMALL = dump("gfx942/layernorm_rows")


@pytest.fixture(params=["capture", "cache"])
def built(request, tmp_path):
    """A dump with its build beside it, as `capture` or Triton's cache keeps them."""
    (path := tmp_path / "k.ttgir").write_text(GEMM)
    path.with_suffix(".amdgcn").write_text(ASSEMBLY)
    os.utime(path, (1, 1))
    os.utime(path.with_suffix(".amdgcn"), (2, 2))
    digests = {"sha256": digest(GEMM.encode()), "amdgcn_sha256": digest(ASSEMBLY.encode())}
    path.with_suffix(".json").write_text(json.dumps(digests if request.param == "capture" else {}))
    return path


def workgroups(report):
    return report.lds_map.occupancy.workgroups_per_wgp


def test_the_build_of_an_edited_dump_is_not_used(built):
    assert gfxlds.analyze(built).registers.source == "build"
    built.write_text(EDITED)
    report = gfxlds.analyze(built)
    assert report.registers.source == "estimate" and "out of date" in " ".join(str(report).split())
    assert gfxlds.tune(built, build=False).before.registers.source == "estimate"


def test_build_asks_triton_about_an_edited_dump(built, monkeypatch):
    registers = gfxlds.analyze(built).registers
    monkeypatch.setattr(building, "build", lambda *_: type(registers)(772, 0, "build"))
    built.write_text(EDITED)
    assert gfxlds.analyze(built, build=True).registers.vgprs == 772


@pytest.mark.parametrize("built", ["capture"], indirect=True)
def test_a_capture_goes_by_contents_and_not_by_times(built):
    built.write_text("\ufeff" + GEMM, newline="\r\n")
    assert gfxlds.analyze(built).registers.source == "build"
    built.with_suffix(".amdgcn").write_text(ASSEMBLY.replace("252", "100"))
    assert gfxlds.analyze(built).registers.source == "estimate"


@pytest.mark.parametrize(
    "options",
    [{"transposed_loads": False}, {"optimize": True}, {"options": {"waves_per_eu": 4}}],
    ids=str,
)
def test_a_build_is_not_used_for_other_options(built, options):
    assert gfxlds.analyze(built, **options).registers.source == "estimate"


@pytest.mark.parametrize(
    ("waves_per_eu", "expected"), [(0, 8), (1, 1), (2, 2), (7, 7), (9, 8), ("2", 8)]
)
def test_waves_per_eu_limits_occupancy(tmp_path, waves_per_eu, expected):
    (path := tmp_path / "k.ttgir").write_text(SMALL.read_text())
    path.with_suffix(".json").write_text(json.dumps({"options": {"waves_per_eu": waves_per_eu}}))
    report = gfxlds.analyze(path)
    assert (report.warps, workgroups(report)) == (4, expected)
    assert workgroups(gfxlds.diff(path, SMALL).after) == expected
    assert workgroups(gfxlds.tune(path, build=False).after) == expected


@pytest.mark.parametrize("built", ["cache"], indirect=True)
def test_the_assembly_alone_shows_the_padding_for_waves_per_eu(built):
    built.with_suffix(".amdgcn").write_text(ASSEMBLY.replace("free_vgpr 252", "free_vgpr 337"))
    report = gfxlds.analyze(built)
    assert (report.registers.vgprs, report.registers.waves_per_eu, workgroups(report)) == (
        252,
        2,
        2,
    )


@pytest.mark.parametrize(
    "report_of",
    [
        gfxlds.analyze,
        lambda path: gfxlds.tune(path, build=False).before,
        lambda path: gfxlds.diff(GEMM, path).after,
    ],
    ids=["analyze", "tune", "diff"],
)
def test_a_path_is_read_only_once(report_of, tmp_path, monkeypatch):
    """It may name a pipe, on which a second read would wait for ever."""
    (path := tmp_path / "k.ttgir").write_text(GEMM)
    reads, read_source = [], sources.read_source
    monkeypatch.setattr(
        sources, "read_source", lambda file: reads.append(file) or read_source(file)
    )
    assert report_of(path).lds_bytes == gfxlds.analyze(GEMM).lds_bytes
    assert reads == [path]
