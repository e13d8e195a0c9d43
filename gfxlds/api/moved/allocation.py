"""Now `gfxlds.planning.allocation`."""

from __future__ import annotations

import sys

from gfxlds.planning import allocation

sys.modules[__name__] = allocation
