"""Random warp pipelines: `random_pipeline_kernel(seed)` is TTGIR text.

Unlike those of `barriers`, their loops may also open or close with a wait or a written barrier,
their stages may have priorities, and they may stand inside another loop.
"""

from gfxlds.target import target_named
from tools.generators.allocation import POINTER, SCALARS, SWIZZLED, Scope, declared
from tools.generators.barriers import IN_STAGE, BarrierWriter
from tools.generators.registers import Launch


class PipelineWriter(BarrierWriter):
    def boundary(self, scope):
        if self.rng.random() < 0.6:
            self.wait(scope)
        else:
            scope.add(f"ttg.barrier {self.rng.choice(['local', 'all', 'global_read'])}")

    def stages(self, scope):
        """Triton refuses a loop that both opens and closes with a boundary."""
        end = self.rng.choice(["top", "top", "bottom", None])
        has_priorities = self.rng.random() < 0.3
        for number in range(self.rng.randint(2, 4)):
            if self.rng.random() < 0.25 if number else end == "top":
                self.boundary(scope)
            self.stage(scope, number, has_priorities)
        if end == "bottom":
            self.boundary(scope)

    def stage(self, scope, number, has_priority):
        inner = scope.inner(depth=IN_STAGE)
        for _ in range(self.rng.randint(0, 2)):
            self.rng.choice(self.accesses())(inner)
        inner.add(f"tt.store {scope.scalars['%p']}, {scope.scalars['%n']} : {POINTER}", "scf.yield")
        marks = f'triton.warp_pipeline.stage = "s{number}"'
        if has_priority:
            marks += f", triton.warp_pipeline.priority = {number % 2} : i32"
        scope.add("scf.execute_region no_inline {", *self.lines(inner), f"}} {{{marks}}}")

    def pipelined_loops(self, scope):
        self.use_slot(scope)
        for _ in range(self.rng.randint(1, 2)):
            self.ring_loop(scope, self.stages, "{triton.warp_pipeline.pipelined_for}")

    def kernel(self, name):
        scope = Scope([[]], warps=self.warps)
        for _ in range(self.rng.randint(1, 2)):
            if self.rng.random() < 0.25:
                self.ring_loop(scope, self.pipelined_loops)
            else:
                self.pipeline(scope)
            for _ in range(self.rng.randint(0, 2)):
                self.rng.choice([self.wait, self.use_slot, self.barrier])(scope)
        scope.add("tt.return")
        header = f"tt.func public {name}({declared(SCALARS.items())}) {{"
        self.functions += [header, *self.lines(scope), "}"]


def random_pipeline_kernel(seed):
    writer = PipelineWriter(seed)
    writer.warps = 8
    writer.kernel("@kernel")
    return Launch(warps=writer.warps).module("\n".join(writer.functions))


def attention_pipeline(chip, priorities, stores):
    """A loop of four stages for an MFMA chip. The even ones have a dot; `stores` write to LDS."""
    launch = Launch(8, chip=target_named(chip))
    mfma = (
        f"#ttg.amd_mfma<{{version = {launch.chip.mfma_version}, warpsPerCTA = [2, 4], "
        "instrShape = [16, 16, 16], isTransposed = true}>"
    )
    a, b = (
        f"tensor<64x64xf16, #ttg.dot_op<{{opIdx = {side}, parent = {mfma}, kWidth = 4}}>>"
        for side in (0, 1)
    )
    c = f"tensor<64x64xf32, {mfma}>"
    tile = f"!ttg.memdesc<64x64xf16, {SWIZZLED}, #ttg.shared_memory, mutable>"
    lines = [
        "tt.func public @kernel(%p: !tt.ptr<f32>, %n: i32, %f: f32, %h: f16) {",
        f"%a = tt.splat %h : f16 -> {a}",
        f"%b = tt.splat %h : f16 -> {b}",
        f"%c = tt.splat %f : f32 -> {c}",
        f"%at = tt.splat %n : i32 -> tensor<64x64xi32, {mfma}>",
        f"%tile = ttg.local_alloc : () -> {tile}",
        "%one = arith.constant 1 : i32",
        "scf.for %i = %one to %n step %one : i32 {",
    ]
    for number, priority in enumerate(priorities):
        lines += ["scf.execute_region no_inline {", "tt.store %p, %f : !tt.ptr<f32>"]
        if number % 2 == 0:
            lines.append(f"%d = tt.dot %a, %b, %c : {a} * {b} -> {c}")
            lines.append(f"amdg.buffer_store %d, %p[%at] : !tt.ptr<f32> -> {c}")
        if number in stores:
            lines.append(f"ttg.local_store %a, %tile : {a} -> {tile}")
        marks = f'triton.warp_pipeline.stage = "s{number}"'
        marks += f", triton.warp_pipeline.priority = {priority} : i32"
        lines += ["scf.yield", f"}} {{{marks}}}"]
    lines += ["} {triton.warp_pipeline.pipelined_for}", "tt.return", "}"]
    return launch.module("\n".join(lines))
