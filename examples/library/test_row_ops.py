"""Ordinary tests for a GPU. Nothing here knows of gfxlds."""

import pytest
import torch

from examples.library.row_ops import softmax


@pytest.mark.parametrize("width", [1024, 1000])
def test_softmax(width):
    x = torch.randn(8, width, device="cuda")
    torch.testing.assert_close(softmax(x), torch.softmax(x, dim=1))
