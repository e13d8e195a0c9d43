"""Ask real Triton what it does with the LDS of a TTGIR module. Needs no GPU.

    python -m tools.oracle FILE.ttgir [--addresses] [--allocate-only]

The answer is JSON. Every `line` is a line of the input. Triton drops dead ops first: keep a
loaded value alive with a tt.store.

    lds_bytes   the module's ttg.shared
    buffers     each op that Triton's allocator gave an offset: local_alloc and scratch;
                a local_alloc also has `bytes`, the size of what lies at each offset
    accesses    each op that reads or writes LDS: instructions per warp, counted in
                Triton's LLVM dialect, before LLVM pairs or drops any; a vector wider
                than 128 bits counts as the b128 instructions that LLVM makes of it
    barriers    each op that causes workgroup barriers, with their `count`. A warp pipeline's
                own count on its loop's line; those of a warp_specialize are left out.
                This is before LLVM, which removes them all if there is only one warp
    dots        each op that becomes matrix instructions, with their number per warp

The chip is the module's `ttg.target`. The release is the one that Python imports, and the text
must be in its syntax.

--addresses adds, for each instruction, the byte address that each [warp][lane] issues,
found by evaluating Triton's own address arithmetic. A run-time value (kernel argument,
program id, loaded data) counts as 0, and a loop is seen in its first iteration.
"""

from tools.oracle.client import TritonRefused, ask, call, digest

__all__ = ["TritonRefused", "ask", "call", "digest"]
