# ruff: noqa
from gfxlds.dialects.target_checks import CLUSTERS  # FORWARD
from gfxlds.dialects.target_checks import unsupported_encoding as lacking_for_encoding  # FORWARD
