"""Helpers that format numbers and lists consistently in all messages."""

from collections.abc import Iterable, Mapping, Sequence

_MOST_LISTED = 6


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, as in `1 warp` or `1,024 warps`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """Return a noun with its numbers, as in `line 4` or `lines 4, 9`. A long list is cut short."""
    shown = ", ".join(map(str, numbers[:_MOST_LISTED]))
    more = f" and {len(numbers) - _MOST_LISTED} more" if len(numbers) > _MOST_LISTED else ""
    return f"{noun if len(numbers) == 1 else noun + 's'} {shown}{more}"


def shape_text(sizes: Iterable[object]) -> str:
    """Return a shape as in `128x64`."""
    return "x".join(map(str, sizes))


def issued(instructions: Mapping[str, int]) -> str:
    """Return instruction counts as in `2 tensor_load_to_lds, 16 ds_load_b128`."""
    return ", ".join(f"{count} {mnemonic}" for mnemonic, count in instructions.items())
