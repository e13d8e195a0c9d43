# ruff: noqa
from gfxlds.transfer.async_copy import AsyncCopy  # FORWARD
from gfxlds.transfer.async_copy import AsyncPlan  # FORWARD
from gfxlds.transfer.async_copy import async_problems  # FORWARD
from gfxlds.transfer.async_copy import hint_problems  # FORWARD
from gfxlds.transfer.async_copy import plan_async  # FORWARD
