"""A library of one Triton op, with a planted bug. docs/guides/test-without-a-gpu.md finds it."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    inside = columns < width
    row = tl.load(x + offsets, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + offsets, weights / tl.sum(weights))


def softmax(x):
    """Return the softmax of each row of a contiguous matrix."""
    height, width = x.shape
    out = torch.empty_like(x)
    softmax_kernel[(height,)](x, out, width, BLOCK=triton.next_power_of_2(width))
    return out
