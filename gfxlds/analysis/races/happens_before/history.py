# ruff: noqa
from gfxlds.analysis.races.happens_before.schedule import History  # FORWARD
