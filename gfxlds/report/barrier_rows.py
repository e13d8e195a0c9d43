# ruff: noqa
from gfxlds.report.rows import barrier_rows  # FORWARD
