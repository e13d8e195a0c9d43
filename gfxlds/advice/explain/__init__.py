"""`gfxlds explain`: how one access got its instruction, and which layouts would improve it."""

from gfxlds.advice.explain.build import Explanation, explain_line

__all__ = ["Explanation", "explain_line"]
