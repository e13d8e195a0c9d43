"""Reads the tables of measurements, and pairs each problem with the configs that compete for it."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from math import ceil
from pathlib import Path
from typing import NamedTuple

from benchmarks.measured.gemm import Config, Product

_BLOCKS = 16, 32, 64, 128, 256
_MI355X_TILES = [
    *((m, n, 64) for m, n in product((64, 128, 256), repeat=2)),
    *((128, 128, 32), (128, 256, 32), (256, 256, 32)),
]
_SHORTEST_SECONDS = 50e-6
"""The MI355X times include Python's launch, so the winners of shorter runs are noise."""
_CONFIG_COLUMNS = Config._fields[2:]


class Contest(NamedTuple):
    """A problem of which only the fastest tile is known."""

    products: tuple[Product, ...]
    """The launches that make up the problem. One config serves them all."""
    tiles: dict[tuple[int, ...], list[Config]]
    winner: tuple[int, ...]


class Sweep(NamedTuple):
    """A problem on which each config was timed."""

    product: Product
    times_us: dict[Config, float]


def read_tables(folder: Path) -> dict[str, list[Contest] | Sweep]:
    return {
        "tune_gemm": list(_tune_gemm(folder)),
        "vLLM": list(_vllm(folder)),
        "MI355X": list(_mi355x(folder)),
        **_sweeps(folder),
    }


def configs_of(table: list[Contest] | Sweep) -> set[Config]:
    if isinstance(table, Sweep):
        return set(table.times_us)
    return {config for contest in table for tile in contest.tiles.values() for config in tile}


def _rows(file: Path) -> Iterator[dict]:
    with file.open(newline="") as lines:
        for row in csv.DictReader(lines):
            yield {name: int(cell) if cell.isdigit() else cell for name, cell in row.items()}


def _gfx942_tiles(b_contiguous: str) -> dict[tuple[int, ...], list[Config]]:
    """Return the configs of each tile that fit in LDS, and whose accumulator fits in registers."""
    tiles: dict[tuple[int, ...], list[Config]] = defaultdict(list)
    for m, n, k, warps in product(_BLOCKS, _BLOCKS, (32, 64, 128, 256), (2, 4, 8)):
        tile_bytes = 2 * (m + n) * k
        has_work_for_each_warp = warps <= max(m * n // 256, 4)
        if 8192 < tile_bytes <= 65536 and has_work_for_each_warp and m * n // (64 * warps) <= 256:
            tiles[m, n].append(Config("gfx942", b_contiguous, m, n, k, warps, 2, 16, 2))
    return tiles


def _tune_gemm(folder: Path) -> Iterator[Contest]:
    for row in _rows(folder / "tune_gemm_gfx942_winners.csv"):
        if row["split_k"] == 1 and row["K"] % 64 == 0:
            sizes = Product(row["M"], row["N"], row["K"])
            winner = row["block_m"], row["block_n"]
            yield Contest((sizes,), _gfx942_tiles(row["b_contiguous"]), winner)


def _vllm(folder: Path) -> Iterator[Contest]:
    """Yield each MoE layer as two batched products, with its tokens spread evenly."""
    for row in _rows(folder / "vllm_moe_gfx942_winners.csv"):
        tokens, experts, top_k = row["M"], row["experts"], row["top_k"]
        used = round(experts * (1 - (1 - top_k / experts) ** tokens))
        rows = ceil(tokens * top_k / used)
        up = Product(rows, 2 * row["N"], row["K"], used)
        down = Product(rows, row["K"], row["N"], used)
        yield Contest((up, down), _gfx942_tiles("K"), (row["block_m"], row["block_n"]))


def _mi355x(folder: Path) -> Iterator[Contest]:
    tiles = {tile: [Config("gfx950", "N", *tile, 8, 3, 16, 1)] for tile in _MI355X_TILES}
    for row in _rows(folder / "perfmodel_mi355x_pairs.csv"):
        if row["rank"] == 1:
            most_flops = (row["tflops"] + 0.5) * 1e12  # the table rounds them
            seconds = 2 * row["M"] * row["N"] * row["K"] / most_flops
            if seconds >= _SHORTEST_SECONDS:
                winner = row["block_m"], row["block_n"], row["block_k"]
                yield Contest((Product(row["M"], row["N"], row["K"]),), tiles, winner)


def _sweeps(folder: Path) -> dict[str, Sweep]:
    """Return the timed sweeps. A config's time is its least over the options that we ignore."""
    sweeps: dict[str, Sweep] = {}
    for row in _rows(folder / "tritonblas_mi300x_times.csv"):
        if row["source"] == "tritonblas-kloop" and row["waves_per_eu"] < 2:
            sizes = Product(row["M"], row["N"], row["K"])
            times = sweeps.setdefault(f"{row['M']}^3", Sweep(sizes, {})).times_us
            config = Config("gfx942", row["b_contiguous"], *map(row.get, _CONFIG_COLUMNS))
            times[config] = min(float(row["time_us"]), times.get(config, float("inf")))
    return sweeps
