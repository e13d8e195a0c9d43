import pytest

from tests.browser import BROWSERS, Tab, started


@pytest.fixture(scope="session")
def chromium():
    with started("chromium") as browser:
        yield browser


@pytest.fixture(scope="session")
def firefox():
    with started("firefox") as browser:
        yield browser


@pytest.fixture(params=BROWSERS)
def tab(request, tmp_path):
    """In each browser. An error in the page's script fails the test."""
    yield (found := Tab(request.getfixturevalue(request.param), tmp_path))
    found.check()


@pytest.fixture
def one_tab(chromium, tmp_path):
    """For arithmetic over many dumps, where the browser makes no difference."""
    yield (found := Tab(chromium, tmp_path))
    found.check()
