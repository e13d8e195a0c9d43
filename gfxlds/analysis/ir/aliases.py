# ruff: noqa
from gfxlds.analysis.ir.memdesc import allocations  # FORWARD
from gfxlds.analysis.ir.memdesc import is_view  # FORWARD
from gfxlds.analysis.ir.memdesc import AliasAnalysis as Tracer  # FORWARD
