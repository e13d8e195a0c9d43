# ruff: noqa
from gfxlds.dialects.target_checks import launch_of  # FORWARD
