# ruff: noqa
from gfxlds.passes.lowering.context import Reference  # FORWARD
