"""The cost model restated slowly, from its definition and with none of gfxlds's code."""

import re
from collections import Counter


def reference_cycles(issued):
    """(bank_cycles, cycles) of (mnemonic, [warp][lane] addresses) pairs."""
    bank_cycles = cycles = 0
    for mnemonic, warps in issued:
        width = int(re.search(r"\d+$", mnemonic)[0]) // 8
        totals, touched = [0, 0], [set(), set()]
        for warp, lanes in enumerate(warps):
            split = width == 16 or ("_tr" in mnemonic and any(at % width for at in lanes))
            for group in (lanes[:16], lanes[16:]) if split else (lanes,):
                dwords = {byte // 4 for at in group for byte in range(at, at + width)}
                totals[warp % 2] += max(Counter(dword % 64 for dword in dwords).values())
                touched[warp % 2] |= {dword // 16384 for dword in dwords}
        bank_cycles += sum(totals)
        cycles += sum(totals) if touched[0] & touched[1] else max(totals)
    return bank_cycles, cycles
