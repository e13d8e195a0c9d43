# ruff: noqa
from gfxlds.analysis.races.happens_before.faults import buffers_of as reserves  # FORWARD
from gfxlds.analysis.races.happens_before.faults import misplaced_accesses as misplaced  # FORWARD
from gfxlds.analysis.races.happens_before.faults import slot_at  # FORWARD
