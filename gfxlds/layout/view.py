# ruff: noqa
from gfxlds.layout.memdesc import View  # FORWARD
