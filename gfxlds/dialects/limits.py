"""The largest input that gfxlds reads. Each limit is far above what Triton writes."""

from __future__ import annotations

from enum import Enum


class _LimitEnum(Enum):
    def __init__(self, maximum: int, counted: str) -> None:
        self.maximum, self.counted = maximum, counted
        self.message = f"gfxlds reads at most {maximum:,} {counted}"


class Limit(_LimitEnum):
    """A limit on the size of the input. Each has a `maximum` and an error `message`."""

    FILE_BYTES = 16 << 20, "bytes in a file"
    REGION_DEPTH = 64, "levels of nested regions"
    ATTRIBUTE_DEPTH = 64, "levels of nested attributes, types or locations"
    CALL_DEPTH = 64, "levels of nested calls"
    ALIAS_CHARACTERS = 1 << 20, "characters in an attribute once its aliases are expanded"
    RANK = 32, "dimensions"
    BASES = 64, "bases in one list of an encoding"
    TENSOR_ELEMENTS = 1 << 20, "elements in a tensor"
    MEMDESC_ELEMENTS = 1 << 24, "elements in a memdesc or a descriptor's block"
    ENCODING_NUMBER = 1 << 24, "as a number in an encoding"
    NUMBER_DIGITS = 64, "digits in a number"
    INTEGER_BITS = 128, "bits in an integer type"
    RESULTS = 1 << 17, "results, summed over the ops that have several"
    WARPS = 64, "warps in a workgroup"
    CTAS = 16, "workgroups in a cluster"
    BLOCKS = 8192, "blocks in a region"
    PARTITIONS = 64, "partitions of a buffer"


class WorkLimit(_LimitEnum):
    """A limit on how much work the passes may do for one kernel.

    The messages call each buffer or ring slot that an access may touch a "place".
    """

    BUFFERS = 4096, "local_alloc ops"
    OP_ELEMENTS = 1 << 21, "elements, copies included, in the registers that one op moves via LDS"
    LANE_ELEMENTS = 1 << 20, "elements that a lane moves, summed over accesses and their places"
    PLACES = 1 << 15, "places, summed over accesses"
    ROUTE_STEPS = 1 << 12, "views and merges behind one memdesc"
    STEPS = 1 << 18, "views and merges, summed over accesses and their places"
