"""The bandwidth experiment of AMD's LDS article, under gfxlds's cost model.

Four warps each read their own row of a tensor, from one buffer and then from two partitions. As
the article does, this sweeps the burst length and fits cycles = fixed + bytes / rate.

python examples/lds_bandwidth.py
"""

import numpy as np

import gfxlds

ROW_MAJOR = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
LAYOUTS = {
    "plain": ROW_MAJOR,
    "partitioned": "#ttg.partitioned_shared<{numPartitions = 2, numGroups = 2, partitionDim = 0, "
    f"partitionLayout = {ROW_MAJOR}}}>",
}
LOADS_PER_WARP = (2, 4, 8, 16, 32)
BYTES_PER_LOAD = 4 * 32 * 16

# Published by AMD, for 32 loads a warp.
AMD_CYCLES = {"plain": 323, "partitioned": 196}
AMD_RATES = {"plain": 255.4, "partitioned": 509.8}

KERNEL = """
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#lds = LAYOUT
!buffer = !ttg.memdesc<4xCOLUMNSxf16, #lds, #ttg.shared_memory, mutable>
tt.func public @read_rows(%out: tensor<4xCOLUMNSx!tt.ptr<f16>, #rows>) {
  %rows = ttg.local_alloc : () -> !buffer
  %data = ttg.local_load %rows : !buffer -> tensor<4xCOLUMNSxf16, #rows>
  tt.store %out, %data : tensor<4xCOLUMNSx!tt.ptr<f16>, #rows>
  tt.return
}
"""  # noqa: E501


def analyse(layout, loads):
    return gfxlds.analyze(KERNEL.replace("LAYOUT", layout).replace("COLUMNS", str(256 * loads)))


def main():
    reports = {name: [analyse(each, n) for n in LOADS_PER_WARP] for name, each in LAYOUTS.items()}
    bursts = {name: np.array([r.accesses[0].cycles for r in rs]) for name, rs in reports.items()}
    # The model has no latency, so the fixed cost is fitted: what AMD's two rows have beyond it.
    fixed = np.mean([AMD_CYCLES[name] - burst[-1] for name, burst in bursts.items()])
    totals = {name: burst + fixed for name, burst in bursts.items()}

    print("| layout | LDS | B/cycle, predicted | B/cycle, AMD | burst cycles, predicted |", end=" ")
    print("with the fitted fixed cost | cycles, AMD |\n|---|---|---|---|---|---|---|")
    for name, cycles in totals.items():
        slope, _ = np.polyfit(BYTES_PER_LOAD * np.array(LOADS_PER_WARP), cycles, deg=1)
        print(
            f"| {name} | {reports[name][-1].lds_bytes // 1024} KiB | {1 / slope:.1f} "
            f"| {AMD_RATES[name]} | {bursts[name][-1]} | {cycles[-1]:.1f} | {AMD_CYCLES[name]} |"
        )
    ours = totals["plain"][-1] / totals["partitioned"][-1]
    print(
        f"\nSpeed-up: {ours:.2f}x with the fitted fixed cost; "
        f"AMD measured {AMD_CYCLES['plain'] / AMD_CYCLES['partitioned']:.2f}x.\n"
        "The rates are predictions. "
        f"The fixed cost, {fixed:.1f} cycles, is fitted to AMD's two rows."
    )


if __name__ == "__main__":
    main()
