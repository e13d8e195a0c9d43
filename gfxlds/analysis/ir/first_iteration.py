# ruff: noqa
from gfxlds.analysis.ir.scalars import Evaluator as FirstIteration  # FORWARD
