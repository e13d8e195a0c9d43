"""Report on the forms of an attention decode kernel, and run them all against numpy.

docs/examples.md explains the tables.
"""

import argparse
import importlib
import math
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

import gfxlds

HERE = Path(__file__).parent
FORMS = ("double", "triple", "paged", "cluster", "four_stage", "split_k")
PAGED = ("paged", "cluster")

# As in the kernels, which cannot be imported without Triton.
HEAD_SIZE, BLOCK_TOKENS, PAGE_TOKENS, QUERIES_PER_WORKGROUP = 128, 128, 16, 32
SPLITS = 4

# Published by AMD, in "Attention Decode on AMD MI450 GPUs: A Gluon Kernel Optimization Guide".
AMD_HBM_BYTES_PER_SECOND = 19.6e12
AMD_INSTRUCTIONS = {"tensor_load_to_lds": 2, "ds_load_b128": 32, "ds_load_tr8_b64": 64}
AMD_MATRIX_CYCLES, AMD_VECTOR_CYCLES, AMD_COMPUTE_CYCLES = 128, 288, 320
AMD_EXPOSED_CYCLES = {2: 680, 3: 360}  # by the number of buffers

# One context goes twice round the longest ring and ends within a row; one is shorter than a block.
LENGTHS = (701, 40)
# The kernel rounds its softmax weights to fp8, each by up to this share.
TOLERANCE = 2**-4


def regenerate():
    for file in ("kernel", "four_stage", "split_k"):
        module = importlib.import_module(file)  # needs Triton, unlike the rest
        for name, (arguments, options) in module.FORMS.items():
            text = gfxlds.compile_kernel(module.decode, arguments, **options).asm["ttgir"]
            without_folders = re.sub(r'loc\("[^"]*/', 'loc("', text)
            (HERE / f"{name}.ttgir").write_text(without_folders)


def print_table(title, rows):
    """Each row is a dict from heading to cell."""
    print(f"{title}\n")
    for line in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("|", " | ".join(f"{c:,}" if isinstance(c, int) else c for c in line), "|")
    print()


def loop_accesses(report):
    return [row for row in report.accesses if row.loop_line == report.hot_loop.line]


def loop_copies(report):
    """The loop's copies of K and of V."""
    return [copy for row in loop_accesses(report) for copy in row.copies]


def kv_bytes_per_iteration(report):
    return sum(copy.bytes for copy in loop_copies(report))


def budget_row(name, report):
    data_bytes = sum(ring.bytes - ring.padding_bytes for ring in report.buffers)
    buffers = data_bytes // kv_bytes_per_iteration(report)
    workgroups = report.lds_map.occupancy.workgroups_per_wgp
    capacity_bytes = report.lds_map.capacity_bytes
    return {
        "form": f"`{name}`",
        "buffers": buffers,
        "K and V, bytes": data_bytes,
        "padding": sum(ring.padding_bytes for ring in report.buffers),
        "LDS": report.lds_bytes,
        f"share of {capacity_bytes // 1024} KiB": f"{report.lds_bytes / capacity_bytes:.0%}",
        "workgroups on a WGP": workgroups,
        "bytes they fetch ahead": workgroups * (buffers - 1) * kv_bytes_per_iteration(report),
    }


def instruction_row(name, report):
    counts = sum((Counter(row.instructions) for row in loop_accesses(report)), Counter())
    return {
        "form": f"`{name}`",
        **{f"`{mnemonic}`": counts.pop(mnemonic, 0) for mnemonic in AMD_INSTRUCTIONS},
        "others": counts.total(),
        "LDS cycles, modelled": report.hot_loop.cycles,
        "ideal": report.hot_loop.ideal_cycles,
    }


def amd_instruction_row(headings):
    published = {f"`{mnemonic}`": count for mnemonic, count in AMD_INSTRUCTIONS.items()}
    return dict.fromkeys(headings, "-") | {"form": "published by AMD"} | published


def traffic_row(name, report):
    copies = loop_copies(report)
    into_lds_bytes = report.workgroups * kv_bytes_per_iteration(report)
    saved_bytes = sum(copy.multicast_saved_bytes for copy in copies)
    return {
        "form": f"`{name}`",
        "copy": copies[0].kind,
        "TDM row, bytes": copies[0].row_bytes,
        "workgroups": report.workgroups,
        "KV bytes into LDS": into_lds_bytes,
        "saved by multicast": saved_bytes,
        "read from memory": into_lds_bytes - saved_bytes,
    }


def latency_rows(reports):
    """AMD's model of each ring, and then ours for the forms that have as many buffers."""
    headings = ["form", "buffers", "matrix cycles", "vector cycles", "barriers", "exposed cycles"]
    rows = []
    for buffers, exposed in AMD_EXPOSED_CYCLES.items():
        rows.append(["AMD's model", buffers, AMD_MATRIX_CYCLES, AMD_VECTOR_CYCLES, "-", exposed])
        for name, report in reports.items():
            loop = report.hot_loop
            if loop.prefetch.depth == buffers and name not in PAGED:
                work = [loop.matrix_cycles, loop.vector_cycles, loop.barriers]
                rows.append([f"`{name}`", buffers, *work, loop.prefetch.exposed_cycles])
    return [dict(zip(headings, row)) for row in rows]


def hbm_row(report, tokens, caches):
    """The kernel reads whole blocks of each cache, once."""
    iterations = math.ceil(tokens / BLOCK_TOKENS)
    kv_bytes = caches * iterations * kv_bytes_per_iteration(report)
    return {
        "context, tokens": tokens,
        "iterations": iterations,
        "KV bytes": kv_bytes,
        "least time, microseconds": f"{kv_bytes / AMD_HBM_BYTES_PER_SECOND * 1e6:,.1f}",
    }


def attention(q, k, v):
    """The reference for one KV head, in float64 and with no blocks."""
    q, k, v = (array.astype(np.float64) for array in (q, k, v))
    weights = np.exp(q @ k.T / math.sqrt(HEAD_SIZE))
    return weights / weights.sum(axis=1, keepdims=True) @ v


def make_inputs(random, lengths, queries):
    """Return random q, k and v. The cache's capacity is a whole number of blocks for each split."""

    def normal(rows):
        return random.standard_normal((len(lengths), rows, HEAD_SIZE)).astype(float8_e4m3fn)

    step = SPLITS * BLOCK_TOKENS
    capacity = math.ceil(max(lengths) / step) * step
    q, k, v = normal(queries), normal(capacity), normal(capacity)
    for head, length in enumerate(lengths):
        v[head, length:] = 448  # fp8's largest, so that one unused token would spoil the result
    return q, k, v


def shuffle_pages(random, k, v):
    """The arguments for the same cache, with its pages in random places."""
    k, v = (cache.reshape(-1, PAGE_TOKENS, HEAD_SIZE) for cache in (k, v))
    places = random.permutation(len(k)).astype(np.int32)
    return {"k": k[np.argsort(places)], "v": v[np.argsort(places)], "page_table": places}


def workspace(heads, queries):
    """The arrays through which the workgroups of `split_k` exchange their results."""
    rows = (heads, SPLITS, queries)
    shapes = {"accs": (*rows, HEAD_SIZE), "peaks": rows, "totals": rows}
    return {name: np.full(shape, np.nan, np.float32) for name, shape in shapes.items()}


def make_launch(name, report, lengths):
    """Return a form's arguments, and the output that numpy expects."""
    random = np.random.default_rng(0)
    queries = QUERIES_PER_WORKGROUP * (1 if name == "split_k" else report.workgroups)
    q, k, v = make_inputs(random, lengths, queries)
    arguments = {
        "q": q,
        "k": k,
        "v": v,
        "out": np.full(q.shape, np.nan, bfloat16),
        "lengths": np.int32(lengths),
        "capacity": k.shape[1],
        "scale": math.log2(math.e) / math.sqrt(HEAD_SIZE),
    }
    if name in PAGED:
        arguments |= shuffle_pages(random, k, v)
    if name == "split_k":
        arguments |= workspace(len(lengths), queries)
    expected = np.stack([attention(q[h], k[h, :n], v[h, :n]) for h, n in enumerate(lengths)])
    return arguments, expected


def run_row(name, report, lengths=LENGTHS):
    arguments, expected = make_launch(name, report, lengths)
    totals = gfxlds.run(HERE / f"{name}.ttgir", len(lengths), arguments)
    distance = np.linalg.norm(arguments["out"].astype(np.float64) - expected, axis=-1)
    error = (distance / np.linalg.norm(expected, axis=-1)).max()
    if not error <= TOLERANCE:
        sys.exit(f"{name}: a query's output differs from numpy's by {error:.0%}")
    copy_lines = {row.line for row in report.accesses if row.copies}
    return {
        "form": f"`{name}`",
        "queries for each KV head": expected.shape[1],
        "KV bytes read": sum(x.global_bytes_read for x in totals.lines if x.line in copy_lines),
        "bytes written": totals.global_bytes_written,
        "LDS cycles, modelled": totals.cycles,
        "error of the worst query": f"{error:.0%}",
    }


def positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{number} is not positive")
    return number


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tokens", nargs="*", type=positive, default=[4096, 65536, 2**20], help="context lengths")
    add("--batch", type=positive, default=64, help="sequences (default: %(default)s)")
    add("--kv-heads", type=positive, default=2, help="for each sequence (default: %(default)s)")
    add("--regenerate", action="store_true", help="first compile the kernels; needs Triton")
    return parser.parse_args()


def main():
    options = parse_arguments()
    if options.regenerate:
        regenerate()
    reports = {
        name: gfxlds.analyze(HERE / f"{name}.ttgir", compute_cycles=AMD_COMPUTE_CYCLES)
        for name in FORMS
    }

    print_table("The LDS budget", [budget_row(name, reports[name]) for name in FORMS[:2]])
    rows = [instruction_row(*form) for form in reports.items()]
    print_table("What each warp issues in one iteration", [amd_instruction_row(rows[0]), *rows])
    print_table("KV traffic in one iteration", [traffic_row(*form) for form in reports.items()])
    print_table(
        "Work in one iteration, and the wait that is left if the work takes "
        f"{AMD_COMPUTE_CYCLES} cycles",
        latency_rows(reports),
    )
    caches = options.batch * options.kv_heads
    print_table(
        f"One layer's decode step, batch {options.batch} x {options.kv_heads} KV heads, "
        f"at the {AMD_HBM_BYTES_PER_SECOND / 1e12} TB/s that AMD publishes",
        [hbm_row(reports["triple"], tokens, caches) for tokens in options.tokens],
    )
    print_table(
        f"Totals for two KV heads, with {LENGTHS[0]} and {LENGTHS[1]} tokens",
        [run_row(*form) for form in reports.items()],
    )


if __name__ == "__main__":
    main()
