"""From a file as people have it to bare IR text, with every line still at its number."""

from __future__ import annotations

import codecs
import os
import re

from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.scanner import STRING
from gfxlds.dialects.syntax.wrong_file import binary_file_error, wrong_file_error
from gfxlds.support.diagnostics import Diagnostic, InputError, Position

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SNIFFED_BYTES = 512
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~).*", re.MULTILINE)
_IR = re.compile(r"\btt\.func\b|\bmodule\s*(?:attributes|\{)|#ttg\.")
# Comments, and the options that MLIR appends to a crash reproducer. An unclosed string stays whole.
_IGNORED = re.compile(rf'({STRING}|".*)|//.*|\{{-#(?s:.*?)(?:#-\}}|\Z)')


def read_source(source: str | os.PathLike[str] | bytes, filename: str = "<input>") -> str:
    """The text of the file at a path, or of bytes that were read from `filename`."""
    if not isinstance(source, bytes):
        filename = os.fspath(source)
        try:
            with open(source, "rb") as file:
                source = file.read(Limit.FILE_BYTES.most + 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            message = f"cannot read the file: {reason[:1].lower()}{reason[1:]}"
            raise InputError(
                Diagnostic("error", "unreadable", message, Position(filename))
            ) from None
    text = source.decode(_codec(source[:_SNIFFED_BYTES]), errors="replace")
    if error := binary_file_error(source, text, filename):
        raise error
    if len(source) > Limit.FILE_BYTES.most:
        raise _too_large(text, filename)
    return text


def bare_text(text: str, filename: str) -> str:
    """Without a byte-order mark, colours, comments or the Markdown around a code block."""
    if len(text) > Limit.FILE_BYTES.most:
        raise _too_large(text, filename)
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = re.sub(r"\r\r?\n|\r", "\n", text)
    if "\x1b[" in text:
        text = re.sub(r"\x1b\[[0-9;]*+[mK]", "", text)
    if "```" in text or "~~~" in text:
        text = _fenced_code(text)
    if "//" in text or "{-#" in text:
        text = _IGNORED.sub(lambda found: found[1] or _blank(found[0]), text)
    return text


def _codec(start: bytes) -> str:
    for mark, codec in _MARKS:
        if start.startswith(mark):
            return codec
    # Without a mark, UTF-16 shows in a zero beside each ASCII character.
    for codec, letters, zeros in (("utf-16-le", 0, 1), ("utf-16-be", 1, 0)):
        if 0 not in start[letters::2] and start[zeros::2].count(0) > len(start) // 4:
            return codec
    return "utf-8"


def _fenced_code(text: str) -> str:
    """The code blocks that hold IR. A text that has none is left as it is."""
    parts = _FENCE.split(text)
    kept = [index % 2 == 1 and _IR.search(part) for index, part in enumerate(parts)]
    if not any(kept):
        return text
    return "".join(part if keep else _blank(part) for part, keep in zip(parts, kept))


def _blank(text: str) -> str:
    return "\n" * text.count("\n")


def _too_large(text: str, filename: str) -> InputError:
    refusal = Diagnostic("error", "input-limit", Limit.FILE_BYTES.refusal, Position(filename))
    return wrong_file_error(text[: 1 << 20], filename) or InputError(refusal)
