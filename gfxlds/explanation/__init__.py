"""One access, derived step by step, with checked fixes where a better instruction was rejected."""

from gfxlds.explanation.build import explain_line
from gfxlds.explanation.records import Explanation

__all__ = ["Explanation", "explain_line"]
