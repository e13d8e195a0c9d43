# ruff: noqa
from gfxlds.transfer import Finding  # FORWARD
from gfxlds.transfer import first_error  # FORWARD
