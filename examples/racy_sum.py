"""A double-buffered Gluon kernel with a planted race. docs/guides/find-a-race.md finds it."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.gfx1250 import tdm


@gluon.jit
def sum_tiles(x: gl.pointer_type(gl.float32), out: gl.pointer_type(gl.float32), tiles):
    """Add up the 32x64 tiles of x. TDM fills one slot of the ring while the other is read."""
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0])
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    source = tdm.make_tensor_descriptor(x, [tiles * 32, 64], [64, 1], [32, 64], shared)
    ring = gl.allocate_shared_memory(gl.float32, [2, 32, 64], shared)
    total = gl.zeros([32, 64], gl.float32, layout)
    tdm.async_load(source, [0, 0], ring.index(0))
    for step in range(tiles):
        ahead = step + 1
        tdm.async_load(source, [ahead * 32, 0], ring.index(ahead % 2), pred=ahead < tiles)
        tdm.async_wait(2)
        total += ring.index(step % 2).load(layout)
    rows = gl.arange(0, 32, gl.SliceLayout(1, layout))
    columns = gl.arange(0, 64, gl.SliceLayout(0, layout))
    gl.store(out + rows[:, None] * 64 + columns[None, :], total)


if __name__ == "__main__":
    import torch

    x = torch.randn(5, 32, 64, device="cuda")
    out = torch.empty(32, 64, device="cuda")
    sum_tiles[(1,)](x, out, 5)
    torch.testing.assert_close(out, x.sum(0))
    print("the sum is right")
