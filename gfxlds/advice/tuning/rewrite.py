# ruff: noqa
from gfxlds.advice.tuning.versions import rewrite  # FORWARD
from gfxlds.advice.tuning.versions import split_allocs  # FORWARD
