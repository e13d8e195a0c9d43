"""Triton's assembler, for `tools.oracle.call`."""

from triton.backends.amd.compiler import assemble_amdgcn


def assemble(text: str, chip: str = "gfx1250") -> int:
    """The size of the object file. Raises if any line is not an instruction of that chip."""
    return len(assemble_amdgcn(text, chip, ""))
