"""Divides the tests into a quick tier, which plain `pytest` runs, and a slow one."""

from pathlib import Path

import pytest

SLOW_FOLDERS = [
    Path(__file__).parent / name for name in ("differential", "integration", "releases")
]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if any(item.path.is_relative_to(folder) for folder in SLOW_FOLDERS):
            item.add_marker(pytest.mark.slow)


def pytest_ignore_collect(collection_path, config):
    """Leave out the slow folders, unless the command names a path, a marker or a keyword."""
    has_paths = config.args_source is pytest.Config.ArgsSource.ARGS
    is_plain = not (has_paths or config.option.markexpr or config.option.keyword)
    return True if is_plain and collection_path in SLOW_FOLDERS else None
