"""Each access as text that its chip's assembler accepts, with numbered registers."""

from gfxlds.execution.assembly.listings import AccessListing, Listing, listing

__all__ = ["AccessListing", "Listing", "listing"]
