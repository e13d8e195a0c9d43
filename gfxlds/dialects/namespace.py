"""The pseudo-ISA is one dialect for all chips. In text it goes by the name of the module's."""

from gfxlds.target import TARGETS, Target

ISA = "gfx1250"
"""Its name in memory, and in IR for the first chip that it served."""


def canonical(name: str) -> str:
    """`gfx950.vgpr` -> `gfx1250.vgpr`. Names of other dialects stay."""
    chip, dot, rest = name.partition(".")
    return f"{ISA}.{rest}" if dot and chip in TARGETS else name


def spelt_for(target: Target, name: str) -> str:
    """The inverse of `canonical`."""
    dialect, dot, rest = name.partition(".")
    return f"{target.name}.{rest}" if dot and dialect == ISA else name
