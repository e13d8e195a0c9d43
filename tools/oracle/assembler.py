"""Triton's assembler, for `tools.oracle.call`."""

from triton.backends.amd.compiler import assemble_amdgcn


def assemble(text: str) -> int:
    """The size of the object file. Raises if any line is not a gfx1250 instruction."""
    return len(assemble_amdgcn(text, "gfx1250", ""))
