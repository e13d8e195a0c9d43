# ruff: noqa
from gfxlds.dialects.common import name_for_target as spelt_for  # FORWARD
