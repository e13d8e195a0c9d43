"""Triton's GPU dialect: encodings, LDS and warps."""

# Every op of the modules below is offered here, so that a new one needs no listing.
# ruff: noqa: F403

from gfxlds.dialects.definition import dialect
from gfxlds.dialects.encodings import ENCODINGS
from gfxlds.dialects.ttg.memory import *
from gfxlds.dialects.ttg.registers import *
from gfxlds.dialects.ttg.specialization import *
from gfxlds.dialects.ttg.views import *
from gfxlds.dialects.types import AsyncTokenType, MemDescType, SharedMemoryAttr

TTG = dialect("ttg", *ENCODINGS, AsyncTokenType, MemDescType, SharedMemoryAttr)
