# ruff: noqa
from gfxlds.dialects.syntax.source import PASS_TTGIR  # FORWARD
