# ruff: noqa
from gfxlds.advice.tuning.editing.patch import CannotPatch  # FORWARD
