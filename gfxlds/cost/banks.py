# ruff: noqa
from gfxlds.cost.model import BankConflict  # FORWARD
from gfxlds.cost.model import bank_loads  # FORWARD
