"""References for the kernels that move data through LDS, and for the files in cases/."""

import numpy as np

from tools.references.launch import F16, F32, Launch, blank, normal, reference, small, wide


@reference("padded_ring_slot")
@reference("tr_gap_inside_read")
@reference("tr_misaligned")
@reference("split_long_halves", shape=(64, 128), dtype=F32)
def copy(rng, shape=(32, 64), dtype=F16):
    src = normal(rng, shape, dtype)
    return Launch((1,), {"src": src, "dst": blank(shape, dtype)}, {"dst": src})


@reference("picked_buffer_lives")
def picked(rng, flag=1):
    src = small(rng, (32, 64), F16, 100)
    args = {"src": src, "dst": blank(src.shape, F16), "flag": flag}
    return Launch((1,), args, {"dst": src + 2 if flag else 3})


@reference("tdm_lower_half")
def lower_half(rng):
    src = normal(rng, (32, 64), F16)
    expected = np.vstack([np.zeros_like(src), src])
    return Launch((1,), {"src": src, "dst": blank((64, 64), F16)}, {"dst": expected})


@reference("naive_transpose_no_padding", names=("src", "dst"), dtype=F16, grid=(2, 4))
@reference("transpose_fp32", names=("x", "y"), dtype=F32, grid=(2, 2))
def transpose(rng, names, dtype, grid):
    src = normal(rng, (128, 256), dtype)
    args = {names[0]: src, names[1]: blank((256, 128), dtype), "M": 128, "N": 256}
    return Launch(grid, args, {names[1]: src.T})


@reference("memdesc_views")
def views(rng):
    src = normal(rng, (64, 128), F16)
    expected = {
        "shuffled": src.reshape(4, 16, 8, 16).swapaxes(1, 2).reshape(64, 128),
        "words": src.view(np.int32),
        "lower": src[32:],
    }
    outputs = {name: blank(value.shape, value.dtype) for name, value in expected.items()}
    return Launch((1,), {"src": src} | outputs, expected)


@reference("tdm_every_rank")
def every_rank(rng):
    src, dst = normal(rng, 1024), blank((4, 4096))
    expected = dst.copy()
    tensors = [(200,), (5, 6, 24), (2, 5, 3, 16), (3, 2, 3, 4, 8)]
    blocks = [np.s_[2:], np.s_[2:], np.s_[:, 2:], np.s_[1:, :, 2:]]
    for row, shape, block in zip(expected, tensors, blocks):
        count = np.prod(shape)
        row[:count].reshape(shape)[block] = src[:count].reshape(shape)[block]
    return Launch((1,), {"src": src, "dst": dst, "at": 2}, {"dst": expected})


@reference("tdm_gather_scatter_i32", index=np.int32, count=64)
@reference("tdm_gather_scatter_i16", index=np.int16, count=16)
def moved_rows(rng, index, count):
    """The last source and the last target are out of bounds."""
    src, dst = normal(rng, (100, 128), F16), blank((100, 128), F16)
    sources, targets = (np.sort(rng.permutation(100)[:count]).astype(index) for _ in range(2))
    sources[-2:], targets[-1] = 100, 100
    expected = dst.copy()
    expected[targets[:-2], :64] = src[sources[:-2], 32:96]
    expected[targets[-2], :64] = 0
    args = {"src": src, "dst": dst, "sources": sources, "targets": targets}
    return Launch((1,), args | {"rows": 100, "column": 32}, {"dst": expected})


@reference("tdm_fused_prefetch")
def fused(rng):
    a, b = small(rng, (2, 3, 32, 64), F16)
    args = {"a": a, "b": b, "out": blank((32, 64)), "steps": 3}
    return Launch((1,), args, {"out": (wide(a) * b).sum(0)})


@reference("tdm_ping_pong_host_descriptor")
def ping_pong(rng):
    src = small(rng, (160, 64), F32)
    args = {"src": src, "out": blank((32, 64)), "steps": 5}
    return Launch((1,), args, {"out": src.reshape(5, 32, 64).sum(0)})


@reference("tdm_mbarrier")
def doubled(rng):
    src = normal(rng, (96, 64), F16)
    return Launch((1,), {"src": src, "dst": blank(src.shape, F16), "steps": 3}, {"dst": src * 2})


@reference("tdm_cluster_of_four")
def cluster(rng):
    x, bias = small(rng, (64, 128), F16, 500), small(rng, (16, 128), F16, 500)
    args = {"x": x, "bias": bias, "y": blank((80, 128), F16)}
    return Launch((1,), args, {"y": np.vstack([x + 1, bias + 2])})


@reference("async_copy_round_trip")
def round_trip(rng):
    src, expected = normal(rng, (20, 64)), blank((32, 64))
    expected[:20, :48], expected[20:, :48] = src[:, :48], -1
    return Launch((1,), {"src": src, "dst": blank((32, 64)), "rows": 20}, {"dst": expected})


@reference("async_copy_mbarrier")
def copy_with_barrier(rng):
    case = copy(rng, dtype=F32)
    return Launch((1,), case.args | {"phases": blank(1, np.int32)}, case.expected | {"phases": 1})


@reference("lds_gather_scatter")
def permuted(rng):
    src = normal(rng, (32, 64), F16)
    index = rng.random((32, 64)).argsort(0).astype(np.int32)
    args = {"src": src, "index": index}
    args |= {"gathered": blank(src.shape, F16), "scattered": blank(src.shape, F16)}
    expected = {
        "gathered": np.take_along_axis(src, index, 0),
        "scattered": np.take_along_axis(src, index.argsort(0), 0),
    }
    return Launch((1,), args, expected)


@reference("lds_atomics")
def bin_statistics(rng):
    bins, weights = rng.integers(0, 128, 512).astype(np.int32), small(rng, 512, F32)
    args = {"bins": bins, "weights": weights, "sums": blank(128), "peaks": blank(128, np.int32)}
    expected = {
        "sums": np.bincount(bins[:400], weights[:400], 128),
        "peaks": [max(np.flatnonzero(bins == slot), default=-1) for slot in range(128)],
    }
    return Launch((1,), args | {"count": 400}, expected)
