"""Triton's core dialect."""

# Every op of the modules below is offered here, so that a new one needs no listing.
# ruff: noqa: F403

from gfxlds.dialects.definition import dialect
from gfxlds.dialects.tt.collective import *
from gfxlds.dialects.tt.elementwise import *
from gfxlds.dialects.tt.functions import *
from gfxlds.dialects.tt.memory import *
from gfxlds.dialects.tt.shapes import *
from gfxlds.dialects.types import PointerType, TensorDescType

TT = dialect("tt", PointerType, TensorDescType)
