# ruff: noqa
from gfxlds.selection.addressing import likely_instructions  # FORWARD
