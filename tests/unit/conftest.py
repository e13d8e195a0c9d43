import pytest

from gfxlds.interop import building


@pytest.fixture(autouse=True)
def without_builds(monkeypatch):
    """The quick tier gives the same results whether Triton is installed or not."""
    monkeypatch.setattr(building, "has_triton", lambda: False)
