# ruff: noqa
from gfxlds.analysis.ir.call_graph import callee_name  # FORWARD
from gfxlds.analysis.ir.call_graph import callee_of  # FORWARD
from gfxlds.analysis.ir.call_graph import calls_to  # FORWARD
from gfxlds.analysis.ir.call_graph import enclosing_function  # FORWARD
from gfxlds.analysis.ir.call_graph import forget_calls  # FORWARD
from gfxlds.analysis.ir.call_graph import function_name  # FORWARD
from gfxlds.analysis.ir.call_graph import is_private  # FORWARD
