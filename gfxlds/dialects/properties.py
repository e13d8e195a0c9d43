# ruff: noqa
from gfxlds.dialects.constraints import Keywords  # FORWARD
from gfxlds.dialects.attributes import i32_array  # FORWARD
