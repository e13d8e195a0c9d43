"""Now `gfxlds.planning.scratch`."""

from __future__ import annotations

import sys

from gfxlds.planning import scratch

sys.modules[__name__] = scratch
