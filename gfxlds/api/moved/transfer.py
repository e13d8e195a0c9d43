"""Now `gfxlds.planning.transfer`."""

from __future__ import annotations

import sys

from gfxlds.planning import transfer
from gfxlds.planning.transfer import tdm, tdm_checks

sys.modules[__name__] = transfer
sys.modules.update({f"{__name__}.tdm": tdm, f"{__name__}.tdm_checks": tdm_checks})
