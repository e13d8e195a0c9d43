"""The bottom layer of the parser: words, numbers and strings, read straight from the text.

The common methods match regular expressions at a cursor, and only the methods inherited from xDSL
call its lexer. That lexer makes an object for every token, which would make parsing 1.6 times
slower. It also takes exponential time on an unclosed string.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any, NoReturn, TypeVar

from xdsl.context import Context
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import MLIRTokenKind, PunctuationSpelling

from gfxlds.dialects.encodings import ListReader
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.xdsl_internals import CursorParser
from gfxlds.layout.linear import Bases
from gfxlds.support.diagnostics import Diagnostic, InputError, Position

NAME = r"[A-Za-z0-9_$.-]++"
WORD = r"[A-Za-z_][A-Za-z0-9_$.]*+"
# Possessive, since backtracking over an unterminated string takes exponential time.
STRING = r'"(?:[^"\\\n]++|\\.)*+"'

_SPACE = re.compile(r"\s+")
_WORD = re.compile(rf"({WORD})\s*")
_STRING = re.compile(rf"({STRING})\s*")
_INTEGER = re.compile(r"(-\s*)?(0x[0-9a-fA-F]+|[0-9]+)\s*")
_ROW = r"\[[0-9]{1,7}(?:, [0-9]{1,7}){0,15}+\]"
_PLAIN_LIST = re.compile(rf"(?:({_ROW})|\[({_ROW}(?:, {_ROW}){{0,31}}+)\])\s*")
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {b"n": b"\n", b"t": b"\t", b"\\": b"\\", b'"': b'"'}
_UPCOMING = re.compile(r"[%#!@^]?[\w$.]{1,40}|->|.")

_T = TypeVar("_T")


class Scanner(CursorParser, ListReader):
    """A parser of single tokens, with gfxlds's error messages. Its text must have no comments."""

    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, "", filename)
        self.start_reading(text, filename)

    def start_reading(self, text: str, filename: str) -> None:
        self.text, self.filename = text, filename
        self.input = Input(text, filename)
        self.set_input(self.input)
        self._restart_line_count()
        self.skip_to(0)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match `pattern` at the cursor and move past it.

        The pattern must take trailing white space too.
        """
        if match := pattern.match(self.text, self.cursor):
            self.cursor = match.end()
        return match

    def skip_to(self, offset: int) -> None:
        space = _SPACE.match(self.text, offset)
        self.cursor = space.end() if space else offset

    def peek(self) -> str:
        """Return the next character, or "" at the end of the text."""
        return self.text[self.cursor : self.cursor + 1]

    def position_at(self, offset: int) -> Position:
        """Return the line and column of `offset`.

        This is fast if offsets rise from call to call.
        """
        if offset < self._counted:
            self._restart_line_count()
        if lines := self.text.count("\n", self._counted, offset):
            self._line += lines
            self._line_start = self.text.rfind("\n", self._counted, offset) + 1
        self._counted = offset
        return Position(self.filename, self._line, offset - self._line_start + 1)

    def _restart_line_count(self) -> None:
        self._counted = 0
        self._line = 1
        self._line_start = 0

    def fail(
        self, message: str, offset: int | None = None, code: str = "syntax", fix: str | None = None
    ) -> NoReturn:
        offset = min(self.cursor if offset is None else offset, len(self.text.rstrip()))
        code = "input-limit" if any(message == limit.message for limit in Limit) else code
        raise InputError(Diagnostic("error", code, message, self.position_at(offset), fix))

    def expected(self, what: str) -> NoReturn:
        upcoming = _UPCOMING.match(self.text, self.cursor)
        self.fail(f"expected {what}, but found {repr(upcoming[0]) if upcoming else 'the end'}")

    def raise_error(self, msg: str, at_position: Any = None, end_position: Any = None) -> NoReturn:
        offset = at_position.start if isinstance(at_position, Span) else at_position
        self.fail(msg[:1].lower() + msg[1:].rstrip(".!"), offset)

    def expect(self, try_parse: Callable[[], _T | None], error_message: str) -> _T:
        if (parsed := try_parse()) is None:
            if error_message.startswith("expected "):
                self.expected(error_message.removeprefix("expected "))
            self.raise_error(error_message)
        return parsed

    def lex_token(self) -> Token[MLIRTokenKind]:
        start = self.cursor
        if self.text.startswith(('"', '@"'), start):
            is_symbol = self.peek() == "@"
            if not (string := _STRING.match(self.text, start + 1 if is_symbol else start)):
                self.fail("the string has no closing quote")
            kind = MLIRTokenKind.AT_IDENT if is_symbol else MLIRTokenKind.STRING_LIT
            return Token(kind, Span(start, string.end(1), self.input))
        self.lexer.pos = start
        try:
            return self.lexer.lex()
        except ParseError:
            self.fail(f"unexpected character {self.peek()!r}")

    def parse_optional_characters(self, text: str) -> str | None:
        if not self.text.startswith(text, self.cursor):
            return None
        if text[-1].isalnum():
            return self.parse_optional_keyword(text)
        self.cursor += len(text)
        if self.text[self.cursor : self.cursor + 1].isspace():
            self.skip_to(self.cursor)
        return text

    def parse_characters(self, text: str, context_msg: str = "") -> str:
        return self.parse_optional_characters(text) or self.expected(f"'{text}'{context_msg}")

    def parse_optional_punctuation(
        self, punctuation: PunctuationSpelling
    ) -> PunctuationSpelling | None:
        return punctuation if self.parse_optional_characters(punctuation) else None

    def parse_punctuation(
        self, punctuation: PunctuationSpelling, context_msg: str = ""
    ) -> PunctuationSpelling:
        if not self.parse_optional_characters(punctuation):
            self.expected(f"'{punctuation}'{context_msg}")
        return punctuation

    def parse_keyword(self, keyword: str, context_msg: str = "") -> str:
        return self.parse_characters(keyword, context_msg)

    def parse_optional_identifier(self) -> str | None:
        word = self.match(_WORD)
        return word[1] if word else None

    def parse_optional_keyword(self, keyword: str) -> str | None:
        return self.parse_optional_keyword_in((keyword,))

    def parse_optional_keyword_in(self, keywords: Collection[str]) -> str | None:
        word = _WORD.match(self.text, self.cursor)
        if word is None or word[1] not in keywords:
            return None
        self.cursor = word.end()
        return word[1]

    def parse_optional_integer(
        self, allow_boolean: bool = True, allow_negative: bool = True
    ) -> int | None:
        number = _INTEGER.match(self.text, self.cursor)
        if number is None:
            word = self.parse_optional_keyword_in(("true", "false")) if allow_boolean else None
            return None if word is None else int(word == "true")
        sign, digits = number.groups()
        if sign and not allow_negative:
            return None
        if len(digits) > Limit.NUMBER_DIGITS.maximum:
            self.fail(Limit.NUMBER_DIGITS.message)
        self.cursor = number.end()
        value = int(digits, 16 if "x" in digits else 10)
        return -value if sign else value

    def read_plain_list(self) -> tuple[int, ...] | Bases | None:
        if not (match := self.match(_PLAIN_LIST)):
            return None
        rows = (match[1] or match[2])[1:-1].split("], [")
        numbers = tuple([tuple(map(int, row.split(","))) for row in rows])
        return numbers[0] if match[1] else numbers

    def parse_optional_str_literal(self) -> str | None:
        start = self.cursor
        if not (string := self.match(_STRING)):
            return self.fail("the string has no closing quote") if self.peek() == '"' else None
        body = string[1][1:-1]
        if "\\" not in body and body.isascii():
            return body

        def unescape(escape: re.Match[bytes]) -> bytes:
            if len(escape[1]) == 2:
                return bytes.fromhex(escape[1].decode())
            return _ESCAPED.get(escape[1]) or self.fail("the string has an unknown escape", start)

        return _ESCAPE.sub(unescape, body.encode(errors="replace")).decode(errors="replace")
