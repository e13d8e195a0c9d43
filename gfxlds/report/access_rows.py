# ruff: noqa
from gfxlds.report.rows import barrier_only_row as barrier_only_row  # FORWARD
