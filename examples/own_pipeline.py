"""A pass of your own, which pads the rows of LDS buffers, in a pipeline with gfxlds's passes.

From Python:   python examples/own_pipeline.py [FILE.ttgir]
As a plugin:   gfxlds-opt FILE.ttgir --load-pass-plugin examples/own_pipeline.py -p pad-rows
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline

import gfxlds


@dataclass(frozen=True)
class PadRows(ModulePass):
    """Pad each row of every 2-D buffer, so that the next row starts in another bank."""

    name = "pad-rows"

    pad_bytes: int = 16

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for buffer in gfxlds.find_buffers(op):
            if len(buffer.shape) != 2 or buffer.padding:
                continue
            row = buffer.shape[buffer.order[0]]
            pad = self.pad_bytes // buffer.element_bytes
            tile = f"order = {list(buffer.order)}, shape = {list(buffer.shape)}"
            try:
                gfxlds.set_encoding(buffer, f"#ttg.padded_shared<[{row}:+{pad}] {{{tile}}}>")
            except gfxlds.InputError as error:
                reason = error.diagnostic
                gfxlds.emit_diagnostic(buffer, "warning", reason.message, reason.fix)


def main(path: Path) -> None:
    module = gfxlds.parse(path)
    before = gfxlds.analyze(module)
    passes = (PadRows(), gfxlds.AllocateLds(), gfxlds.SelectLdsInstructions())
    PassPipeline(passes, callback=gfxlds.verify_each).apply(gfxlds.context(), module)
    after = gfxlds.analyze(module)
    print(f"LDS bytes: {before.lds_bytes} -> {after.lds_bytes}")
    if before.hot_loop and after.hot_loop:
        print(f"modelled LDS cycles: {before.hot_loop.cycles} -> {after.hot_loop.cycles}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("naive_gemm.ttgir"))
