# ruff: noqa
from gfxlds.advice.tuning.candidates import CandidateSets  # FORWARD
