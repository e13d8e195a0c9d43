"""The largest input that gfxlds reads. Each limit is far above what Triton writes."""

from __future__ import annotations

from enum import Enum


class Limit(Enum):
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
    RESULTS = 4096, "results of one op"
    WARPS = 64, "warps in a workgroup"
    CTAS = 16, "workgroups in a cluster"

    def __init__(self, most: int, counted: str) -> None:
        self.most, self.counted = most, counted
        self.refusal = f"gfxlds reads at most {most:,} {counted}"
