"""One access, derived step by step, with checked fixes where a better instruction was rejected."""

from gfxlds.advice.explain.build import Explanation, explain_line

__all__ = ["Explanation", "explain_line"]
