"""The examples in the docstrings of the layout algebra and of the two algorithms are correct."""

import doctest
import importlib

import pytest


@pytest.mark.parametrize(
    "name",
    [
        "allocation",
        "layout.gf2",
        "layout.linear",
        "layout.registers",
        "layout.shared",
        "layout.tiling",
        "selection",
    ],
)
def test_examples(name):
    results = doctest.testmod(importlib.import_module(f"gfxlds.{name}"))
    assert results.attempted
    assert not results.failed
