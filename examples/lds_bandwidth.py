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
AMD_KIB = {"plain": 64, "partitioned": 96}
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
    sweeps = {
        name: [analyse(layout, loads) for loads in LOADS_PER_WARP]
        for name, layout in LAYOUTS.items()
    }
    bursts = {
        name: [report.accesses[0].cycles for report in reports] for name, reports in sweeps.items()
    }
    burst_bytes = BYTES_PER_LOAD * np.array(LOADS_PER_WARP)
    rates = {name: 1 / np.polyfit(burst_bytes, cycles, deg=1)[0] for name, cycles in bursts.items()}
    longest = {name: cycles[-1] for name, cycles in bursts.items()}
    # The model has no latency, so the fixed cost is fitted: what AMD's two rows have beyond it.
    fixed = np.mean([AMD_CYCLES[name] - longest[name] for name in LAYOUTS])
    totals = {name: cycles + fixed for name, cycles in longest.items()}
    kib = {name: reports[-1].lds_bytes // 1024 for name, reports in sweeps.items()}

    print(f"{'':20}{'plain':>7}{'partitioned':>13}  kind of figure")
    for label, figures, kind in (
        ("LDS, KiB", kib, "matches Triton"),
        ("", AMD_KIB, "published by AMD"),
        ("steady B/cycle", rates, "modelled"),
        ("", AMD_RATES, "measured by AMD"),
        ("cycles for 32 loads", longest, "modelled, with no fixed cost"),
        ("", totals, f"modelled, plus a fitted fixed cost of {fixed:g}"),
        ("", AMD_CYCLES, "measured by AMD"),
    ):
        print(f"{label:20}{figures['plain']:7g}{figures['partitioned']:13g}  {kind}")
    print(
        f"\nSpeed-up: {totals['plain'] / totals['partitioned']:.2f}x with the fitted fixed cost; "
        f"AMD measured {AMD_CYCLES['plain'] / AMD_CYCLES['partitioned']:.2f}x."
    )


if __name__ == "__main__":
    main()
