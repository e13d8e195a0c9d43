"""Escapes control characters in input text, so that printing it cannot affect a terminal."""

import re

# Controls but for tab and newline, marks that reorder text, and the bytes of undecodable paths.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return `text` with terminal control characters replaced by backslash escapes.

    Characters that reorder text, and undecodable bytes, are escaped too. Tabs and newlines are
    kept.
    """
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Return a text made printable, with no line break or tab left in it."""
    return text if text.isprintable() else printable(text).replace("\n", "\\n").replace("\t", " ")
