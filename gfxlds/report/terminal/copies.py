# ruff: noqa
from gfxlds.report.terminal.tables import add_copy_details as add_copy_details  # FORWARD
