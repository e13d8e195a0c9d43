# ruff: noqa
from gfxlds.dialects.traits import must_be_kept as has_effect  # FORWARD
