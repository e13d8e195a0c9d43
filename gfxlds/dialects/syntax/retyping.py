# ruff: noqa
from gfxlds.dialects.syntax.xdsl_internals import retype  # FORWARD
