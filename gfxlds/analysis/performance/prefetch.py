# ruff: noqa
from gfxlds.analysis.performance.bounds import Prefetch  # FORWARD
