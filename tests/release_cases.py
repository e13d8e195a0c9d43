"""Small kernels on which the releases of Triton differ, with the figures that each one gave."""

import re
from typing import NamedTuple

from gfxlds.target.releases import RELEASES
from tests.kernels import kernel
from tools.generators.pipelines import attention_pipeline
from tools.generators.rings import ring_kernel

FLAT = "!ttg.memdesc<256xi32, #flat, #smem, mutable>"
HALF = "!ttg.memdesc<128xi32, #flat, #smem, mutable, 256>"
POINTERS = "[256x!tt.ptr<i32>]"


class Case(NamedTuple):
    text: str
    counts: tuple[int | None, ...]
    """The figure under each release, oldest first, or None where Triton cannot read the kernel."""

    def count_under(self, release):
        return self.counts[RELEASES.index(release)]


def _atomic(ordering):
    atomic = f"%r = tt.atomic_rmw add, {ordering}, gpu, %p, %n : (!tt.ptr<i32>, i32) -> i32"
    return kernel("%p: !tt.ptr<i32>, %n: i32", atomic)


def _with_tdm(program):
    """Return a ring kernel whose copies can also be written with offsets, as in Triton 3.7."""
    return re.sub(r"(add_offsets = .* pred = \S+)", r"\1 {clamp_bounds}", ring_kernel(program))


_SUBSLICES = kernel(
    "%n: i32",
    f"""%m = ttg.local_alloc : () -> {FLAT}
%v = tt.splat %n : i32 -> [128xi32]
%low = ttg.memdesc_subslice %m[0] : {FLAT} -> {HALF}
%high = ttg.memdesc_subslice %m[128] : {FLAT} -> {HALF}
ttg.local_store %v, %low : [128xi32] -> {HALF}
ttg.local_store %v, %high : [128xi32] -> {HALF}""",
)
_STORE = f"""%m = ttg.local_alloc : () -> {FLAT}
%v = tt.splat %n : i32 -> [256xi32]
ttg.local_store %v, %m : [256xi32] -> {FLAT}
"""
_CALLEE = f"tt.func private @f(%n: i32) attributes {{noinline = true}} {{\n{_STORE}tt.return\n}}"
_CALL_BESIDE_A_BUFFER = kernel(
    "%n: i32", f"{_STORE}tt.call @f(%n) : (i32) -> ()\nttg.local_dealloc %m : {FLAT}", _CALLEE
)
_CALL_WITH_A_BARRIER = kernel(
    "%n: i32",
    f"{_STORE}tt.call @f(%n) : (i32) -> ()\nttg.local_store %v, %m : [256xi32] -> {FLAT}",
    "tt.func private @f(%n: i32) attributes {noinline = true} {\nttg.barrier all\ntt.return\n}",
)
_PIPELINE = attention_pipeline("gfx950", (0, 1, 0, 1), stores=(1, 3))
_FIRST_STAGE = "scf.execute_region"
_PIPELINE_WITH_A_WAIT = _PIPELINE.replace(
    _FIRST_STAGE, f"%w = ttg.async_wait {{num = 0 : i32}}\n{_FIRST_STAGE}", 1
)

BARRIERS = {
    "ring slots": Case(ring_kernel("write 0; write 1"), (1, 1, 1, 0)),
    "subslices": Case(_SUBSLICES, (1, 0, 0, 0)),
    "a copy after a copy": Case(ring_kernel("copy 0; copy 0"), (1, 1, 1, 0)),
    "a copy after an awaited load": Case(ring_kernel("read 0 rows relaxed; copy 0"), (0, 0, 0, 1)),
    "two waits": Case(ring_kernel("copy 0; commit; wait_group 0; wait_group 0"), (2, 2, 1, 1)),
    "a TDM wait": Case(_with_tdm("fill 0 a>0; wait 0"), (0, 1, 1, 1)),
    "a TDM copy's signal": Case(_with_tdm("fill 0 a>0 0; poll 0 0"), (0, 0, 1, 1)),
    "an ordered atomic": Case(_atomic("acq_rel"), (0, 0, 0, 2)),
    "a callee's offset": Case(_CALL_BESIDE_A_BUFFER, (1, 1, 0, 0)),
    "a callee's barrier": Case(_CALL_WITH_A_BARRIER, (2, 2, 2, 1)),
    "an attention pipeline": Case(_PIPELINE, (None, 7, 7, 8)),
    "a pipeline with a wait": Case(_PIPELINE_WITH_A_WAIT, (None, 4, 7, 8)),
}
"""The figure is the number of barriers."""


def two_copies(chip, hint=1, mask="", size=256):
    """Return a kernel that awaits the first of two copies, and reads its buffer."""
    memdesc, pointers = FLAT.replace("256", str(size)), POINTERS.replace("256", str(size))
    copy = f"{{contiguity = {hint} : i32}} : {pointers} -> {memdesc}"
    body = f"""%first = ttg.local_alloc : () -> {memdesc}
%second = ttg.local_alloc : () -> {memdesc}
%at = tt.splat %p : !tt.ptr<i32> -> {pointers}
%i = tt.make_range {{start = 0 : i32, end = {size} : i32}} : [{size}xi32]
%bound = tt.splat %n : i32 -> [{size}xi32]
%inside = arith.cmpi slt, %i, %bound : [{size}xi32]
%a = ttg.async_copy_global_to_local %at, %first {copy}
%g = ttg.async_commit_group
%b = ttg.async_copy_global_to_local %at, %second {mask} {copy}
%h = ttg.async_commit_group
%w = ttg.async_wait {{num = 1 : i32}}
%v = ttg.local_load %first : {memdesc} -> [{size}xi32]
%x = ttg.async_wait {{num = 0 : i32}}
%out = tt.splat %q : !tt.ptr<i32> -> {pointers}
%to = tt.addptr %out, %i : {pointers}, [{size}xi32]
tt.store %to, %v : {pointers}
ttg.local_dealloc %second : {memdesc}"""
    text = kernel("%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %n: i32", body, chip=chip)
    return text.replace("sizePerThread = [1],", f"sizePerThread = [{hint}],")


WAITS = {
    "a contiguity hint": Case(two_copies("gfx1250", hint=4, size=512), (4, 4, 1, 1)),
    "a direct load with a hint": Case(two_copies("gfx950", hint=4, size=1024), (4, 4, 1, 1)),
    "a copy that some warps skip": Case(two_copies("gfx1250", size=64), (1, 1, 0, 0)),
}
"""The figure is the number of instructions that the first wait leaves in flight."""
