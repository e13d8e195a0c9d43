"""A slow reference for gfx1250's cost model, written from its definition without gfxlds's code."""

import re
from collections import Counter


def reference_cycles(issued):
    """Return (bank_cycles, cycles) for a list of (mnemonic, addresses[warp][lane]) pairs."""
    bank_cycles = cycles = 0
    for mnemonic, warps in issued:
        width = int(re.search(r"\d+$", mnemonic)[0]) // 8
        # Even warps use one port, and odd warps the other.
        totals = [0, 0]
        touched = [set(), set()]
        for warp, lanes in enumerate(warps):
            split = width == 16 or ("_tr" in mnemonic and any(at % width for at in lanes))
            for group in (lanes[:16], lanes[16:]) if split else (lanes,):
                dwords = {byte // 4 for at in group for byte in range(at, at + width)}
                totals[warp % 2] += max(Counter(dword % 64 for dword in dwords).values())
                touched[warp % 2] |= {dword // 16384 for dword in dwords}
        bank_cycles += sum(totals)
        cycles += sum(totals) if touched[0] & touched[1] else max(totals)
    return bank_cycles, cycles
