# ruff: noqa
from gfxlds.analysis.ir.control_flow import ASSUMED_TRIPS  # FORWARD
from gfxlds.analysis.ir.control_flow import Loop  # FORWARD
from gfxlds.analysis.ir.control_flow import constant_trips  # FORWARD
