# ruff: noqa
from gfxlds.scratch import BROADCAST  # FORWARD
from gfxlds.scratch import ScratchAccess  # FORWARD
from gfxlds.scratch import ScratchSteps  # FORWARD
from gfxlds.scratch import conversion_traffic  # FORWARD
from gfxlds.scratch import gather_traffic  # FORWARD
from gfxlds.scratch import histogram_traffic  # FORWARD
from gfxlds.scratch import reduction_traffic  # FORWARD
from gfxlds.scratch import scan_traffic  # FORWARD
