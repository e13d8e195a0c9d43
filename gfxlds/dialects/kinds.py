# ruff: noqa
from gfxlds.dialects.constraints import MEMDESC  # FORWARD
from gfxlds.dialects.constraints import TENSOR  # FORWARD
