# ruff: noqa
from gfxlds.advice.tuning.records import tuning_page  # FORWARD
