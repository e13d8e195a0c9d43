"""Keeping the user's text from steering their terminal."""

import re

# Controls but for tab and newline, marks that reorder text, and the bytes of undecodable paths.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with anything that could steer a terminal spelt as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """As `printable`, and unable to start a line or a column of its own."""
    return text if text.isprintable() else printable(text).replace("\n", "\\n").replace("\t", " ")
