# ruff: noqa
from gfxlds.advice.tuning.versions import report_of  # FORWARD
