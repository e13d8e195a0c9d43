"""Which files a captured kernel replaces."""

import shutil
from pathlib import Path

import pytest

from gfxlds.capture.saving import KernelInfo, save
from gfxlds.support.structs import replace

INFO = KernelInfo("k", "gfx942", "k.py:1", {}, {}, None, "3.9.0", {"k.py": "first"}, "launch")
EDITED = replace(INFO, sources={"k.py": "second"})
OLD = {".ttgir": "old ttgir", ".ttir": "old ttir", ".amdgcn": "old amdgcn"}
NEW = {".ttgir": "new ttgir", ".ttir": "new ttir", ".amdgcn": "new amdgcn"}


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def drafts(tmp_path):
    """The drafts of a folder that holds one capture, `k`."""
    assert save(INFO, OLD, tmp_path / "drafts") == "k"
    return tmp_path / "drafts"


@pytest.mark.parametrize(
    ("info", "stages", "stem"),
    [
        (INFO, OLD, "k"),
        (EDITED, NEW, "k"),
        (INFO, NEW, "k-2"),  # as under another environment variable
        (replace(EDITED, launch_key="other"), NEW, "k-2"),
    ],
)
def test_only_the_same_kernel_or_its_outdated_version_is_replaced(drafts, info, stages, stem):
    assert save(info, stages, drafts) == stem
    assert (drafts.parent / f"{stem}.amdgcn").read_text() == stages[".amdgcn"]


@pytest.mark.parametrize("suffix", [".ttgir", ".ttir", ".amdgcn", ".json"])
def test_a_capture_with_an_edited_file_is_kept_whole(drafts, suffix):
    with (drafts.parent / f"k{suffix}").open("a") as file:
        file.write("\n")
    before = files(drafts.parent)
    assert save(EDITED, NEW, drafts) == "k-2"
    assert before.items() < files(drafts.parent).items()


@pytest.mark.parametrize("copy", ["baseline", "k-2", "k.before"])
def test_copies_are_kept(drafts, copy):
    for path in list(drafts.parent.glob("k.*")):
        shutil.copy(path, path.with_stem(copy))
    for path in drafts.parent.glob("k.*"):
        if path.stem == "k":
            path.unlink()
    before = files(drafts.parent)
    assert save(EDITED, NEW, drafts) == "k"
    assert before.items() < files(drafts.parent).items()


def test_a_kernel_that_no_longer_lowers_loses_its_old_assembly(drafts):
    assert save(EDITED, {".ttgir": "new ttgir"}, drafts) == "k"
    assert sorted(files(drafts.parent)) == ["k.json", "k.ttgir"]


def test_a_full_disk_changes_no_file(drafts, monkeypatch):
    before, write = files(drafts.parent), Path.write_bytes

    def write_until_full(path, content):
        return write(Path("/dev/full") if path.suffix == ".json" else path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(OSError):
        save(EDITED, NEW, drafts)
    assert files(drafts.parent) == before
