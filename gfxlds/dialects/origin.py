# ruff: noqa
from gfxlds.dialects.common import origin_of  # FORWARD
