"""gfxlds's passes inside an xDSL pipeline of your own, with a pass of your own between them.

python examples/own_pipeline.py [FILE.ttgir]
"""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline

import gfxlds


@dataclass(frozen=True)
class CountDsInstructions(ModulePass):
    name = "count-ds-instructions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        counts = Counter(each.name for each in op.walk() if each.name.startswith("gfx1250.ds_"))
        for name, count in counts.items():
            print(count, name)


def main(path: Path) -> None:
    module = gfxlds.parse(path)
    passes = (
        gfxlds.AllocateLds(),
        gfxlds.SelectLdsInstructions(transposed_loads=True),
        gfxlds.LowerToIsa(),
        CountDsInstructions(),
    )
    pipeline = PassPipeline(passes, callback=lambda before, module, after: module.verify())
    pipeline.apply(gfxlds.context(), module)
    print(f"{len(gfxlds.print_module(module).splitlines())} lines of lowered IR")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("naive_gemm.ttgir"))
