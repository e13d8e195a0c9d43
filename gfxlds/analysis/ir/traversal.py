# ruff: noqa
from gfxlds.analysis.ir.control_flow import dominators_first  # FORWARD
from gfxlds.analysis.ir.control_flow import ops_in  # FORWARD
from gfxlds.analysis.ir.control_flow import ops_in_order  # FORWARD
from gfxlds.analysis.ir.control_flow import reachable_blocks  # FORWARD
from gfxlds.analysis.ir.control_flow import without_unreachable  # FORWARD
