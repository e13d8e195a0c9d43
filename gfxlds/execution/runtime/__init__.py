"""Runs a whole kernel on the CPU, for `gfxlds run`: LDS ops on the simulator, the rest in numpy.

Read it in this order:

1. `launch`: runs the programs of a grid, after `arguments` has checked what the user passed.
2. `preparation`: chooses the function that executes each op, and `simplification` removes
   needless ones. `warp_group` has the loop that calls these functions.
3. The functions: `elementwise`, `rounding` and `tensors` compute values, with help from `numbers`
   and `blas`; `effects` accesses global memory; `control` runs regions.
4. `races` traces and checks the LDS accesses, and `global_races` adds those of global memory.
   `poison` follows the elements that hold no meaningful data, by the rules in `poison_rules`.
5. `totals` counts the accesses. `fusion` replays a repeated sequence of LDS ops as one step, which
   is faster.
"""

from gfxlds.execution.runtime.launch import STEP_LIMIT, Executable
from gfxlds.execution.runtime.totals import LineTotals, Totals

__all__ = ["STEP_LIMIT", "Executable", "LineTotals", "Totals"]
