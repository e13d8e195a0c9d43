# ruff: noqa
from gfxlds.transfer.multicast import Multicast  # FORWARD
