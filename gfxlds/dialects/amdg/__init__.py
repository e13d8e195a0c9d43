"""Triton's dialect for AMD GPUs."""

# Every op of the modules below is offered here, so that a new one needs no listing.
# ruff: noqa: F403

from gfxlds.dialects.amdg.buffers import *
from gfxlds.dialects.amdg.registers import *
from gfxlds.dialects.amdg.synchronization import *
from gfxlds.dialects.amdg.tdm import *
from gfxlds.dialects.definition import dialect

AMDG = dialect("amdg")
