"""The ways in which the TTGIR of older releases of Triton is written differently."""

from enum import Enum, auto


class OldSyntax(Enum):
    """One difference from the newest syntax. `dialects/syntax` rewrites each in both directions."""

    UNTYPED_BUFFER_OPS = auto()
    """A buffer op does not state its pointer's type."""
    CACHE_KEYWORDS = auto()
    """`cacheModifier` and `evictionPolicy` stand for the attribute `cachePolicy`."""
    NUMBERED_ADDRESS_SPACES = auto()
    NUMBERED_SCHEDULING_MASKS = auto()
    MISSPELT_TRANSPOSED = auto()
    """`amdg.local_load_packed_transposed` lacks an s."""
    TOKENLESS_TDM_STORES = auto()
    POSITIONED_TDM_COPIES = auto()
    """A TDM copy takes offsets and a predicate, as there is no `update_tensor_descriptor`."""
    NESTED_DESCRIPTOR_TYPES = auto()
    """A descriptor's type holds a tensor type."""
    COLUMNS_FROM_ZERO = auto()
    """A function's location has column 0. This only tells the releases apart."""
    BOOLEAN_TDM_PREDICATES = auto()
    WMMA_WARP_COUNTS = auto()
    """A WMMA encoding has `warpsPerCTA` and `tilesPerWarp`, and no `ctaLayout`."""
    SEPARATE_BARRIER_OPS = auto()
    """`ttg.local_barrier` and `gpu.barrier` stand for `ttg.barrier`."""
