"""Lists each LDS access as text that the chip's assembler accepts, for `gfxlds asm`.

Read `listings` first: it cuts an access out of the lowered module and prints it. `instructions`
gives the assembly of each op, and `registers` assigns the registers.
"""

from gfxlds.execution.assembly.listings import AccessListing, Listing, listing

__all__ = ["AccessListing", "Listing", "listing"]
