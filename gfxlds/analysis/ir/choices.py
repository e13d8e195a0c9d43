# ruff: noqa
from gfxlds.analysis.ir.decisions import INSERTED  # FORWARD
from gfxlds.analysis.ir.decisions import ISSUES  # FORWARD
from gfxlds.analysis.ir.decisions import NOT_ANALYSED  # FORWARD
from gfxlds.analysis.ir.decisions import OUTSTANDING  # FORWARD
from gfxlds.analysis.ir.decisions import attribute_for  # FORWARD
from gfxlds.analysis.ir.decisions import outstanding  # FORWARD
from gfxlds.analysis.ir.decisions import why_not_analysed  # FORWARD
from gfxlds.analysis.ir.decisions import record_choice as record  # FORWARD
from gfxlds.analysis.ir.decisions import recorded_choice as recorded  # FORWARD
from gfxlds.analysis.ir.decisions import restore_plan as restored  # FORWARD
from gfxlds.analysis.ir.decisions import stale_plan_error as stale  # FORWARD
