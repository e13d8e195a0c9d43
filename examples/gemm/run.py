"""Price the forms of the article's GEMM, tune the standard one, and run them all against numpy.

docs/examples.md explains the tables.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np

import gfxlds

HERE = Path(__file__).parent
FORMS = ("standard", "swizzle_only", "swizzled", "coarse")
BLOCK = 128
M, N, K = 256, 256, 384


def regenerate():
    import kernel  # needs Triton, unlike the rest

    for name, (arguments, options) in kernel.FORMS.items():
        text = gfxlds.compile_kernel(kernel.gemm, arguments, **options).asm["ttgir"]
        without_folders = re.sub(r'loc\("[^"]*/', 'loc("', text)
        (HERE / f"{name}.ttgir").write_text(without_folders)


def print_table(title, rows):
    """`rows` maps each form to a dict from heading to cell."""
    headings = ["form", *next(iter(rows.values()))]
    lines = [headings, ["---"] * len(headings)]
    lines += [[f"`{name}`", *cells.values()] for name, cells in rows.items()]
    print(f"{title}\n")
    for line in lines:
        print("|", " | ".join(f"{c:,}" if isinstance(c, int) else c for c in line), "|")
    print()


def loop_accesses(report):
    return [row for row in report.accesses if row.loop_line == report.hot_loop.line]


def cycle_cells(report):
    load_a, load_b = loads = [row for row in loop_accesses(report) if not row.copies]
    return {
        "load of A": load_a.cycles,
        "load of B": load_b.cycles,
        "iteration": report.hot_loop.cycles,
        "in the worst slot": report.hot_loop.worst_cycles,
        "ideal": report.hot_loop.ideal_cycles,
        "partition conflicts": ", ".join(r.name for r in loads if r.partition_conflict) or "none",
    }


def price_cells(report):
    copy_a, copy_b = (row.copies[0] for row in loop_accesses(report) if row.copies)
    return {
        "TDM instructions, A + B": " + ".join(
            str(sum(copy.instructions.values())) for copy in (copy_a, copy_b)
        ),
        "row of B, bytes": copy_b.row_bytes,
        "cache line used": f"{copy_b.cache_line_use:.0%}",
        "LDS, bytes": report.lds_bytes,
        "of which gaps": report.lds_map.gap_bytes,
        "workgroups on a WGP": report.lds_map.occupancy.workgroups_per_wgp,
    }


def run_cells(name, source):
    """Small integers make every sum exact in fp16, so the product must equal numpy's."""
    random = np.random.default_rng(0)
    a, b = random.integers(-2, 3, (M, K)), random.integers(-2, 3, (K, N))
    c = np.full((M, N), np.nan, np.float16)
    arguments = [a.astype(np.float16), b.astype(np.float16), c, M, N, K]
    totals = gfxlds.run(source, (M // BLOCK, N // BLOCK), arguments)
    if wrong := np.count_nonzero(c != a @ b):
        sys.exit(f"{name}: {wrong} elements of C differ from numpy's")
    return {
        "LDS cycles, modelled": totals.cycles,
        "TDM instructions": totals.instructions["tensor_load_to_lds"],
        "global bytes read": totals.global_bytes_read,
        "written": totals.global_bytes_written,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--regenerate", action="store_true", help="first compile kernel.py afresh; needs Triton"
    )
    if parser.parse_args().regenerate:
        regenerate()

    sources = {name: HERE / f"{name}.ttgir" for name in FORMS}
    tuning = gfxlds.tune(sources["standard"], fewest_cycles=True, build=False)
    sources["tuned"] = gfxlds.tune(sources["standard"], build=False).ttgir
    sources["fewest"] = tuning.ttgir
    reports = {name: gfxlds.analyze(source) for name, source in sources.items()}

    print_table(
        "Modelled LDS cycles in one iteration",
        {name: cycle_cells(report) for name, report in reports.items()},
    )
    print_table(
        "What each form pays in copies and LDS",
        {name: price_cells(report) for name, report in reports.items()},
    )
    print("What --fewest-cycles changes in the standard form\n")
    print(*(f"- `{change.name}`: {change.summary}" for change in tuning.changes), "", sep="\n")
    print_table(
        f"Totals for M = {M}, N = {N} and K = {K}; every product equals numpy's",
        {name: run_cells(name, source) for name, source in sources.items()},
    )


if __name__ == "__main__":
    main()
