"""Runs a test that imports Triton in a process of its own.

Triton aborts on some input, and its bindings print warnings about leaks as their process ends.
"""

import functools
import os
import pickle
import pkgutil
import tempfile

import pytest

from tests.support import needs_triton
from tools import oracle


def imports_triton(test):
    """Skips the test without Triton. Its fixtures and parameters must be picklable."""

    @functools.wraps(test)
    def apart(**arguments):
        name = f"{test.__module__}:{test.__name__}"
        try:
            oracle.call(f"{__name__}:_run", name, pickle.dumps(arguments).hex())
        except oracle.TritonRefused as failure:
            pytest.fail(failure.stderr, pytrace=False)

    return needs_triton(apart)


def _run(name, arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        pkgutil.resolve_name(name).__wrapped__(**pickle.loads(bytes.fromhex(arguments)))
