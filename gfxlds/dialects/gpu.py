"""The barrier of Tritons before `ttg.barrier`."""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.irdl import opt_prop_def

from gfxlds.dialects.attributes import verbatim
from gfxlds.dialects.definition import Op, define, defined_in
from gfxlds.dialects.effects import BARRIER_EFFECT
from gfxlds.dialects.kinds import ANY


@define("gpu.barrier", "attr-dict", BARRIER_EFFECT)
class GpuBarrierOp(Op):
    scope = opt_prop_def(ANY, verbatim("#gpu.barrier_scope<workgroup>"))


GPU = Dialect("gpu", defined_in(globals(), "gpu"))
