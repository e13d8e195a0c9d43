"""Every use of a private member of xDSL. Check this module when the pinned version changes."""

# pyright: reportPrivateUsage=false

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, Block, BlockArgument, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind


def retype(value: SSAValue, type: Attribute) -> None:
    """Change a value's type in place. xDSL would make a new value, without name or location."""
    value._type = type


def set_arguments(block: Block, types: Sequence[Attribute]) -> None:
    """Give arguments to a block that has none. `Block.insert_arg` would take quadratic time."""
    block._args = tuple([BlockArgument(type, block, index) for index, type in enumerate(types)])


class CursorParser(Parser, ABC):
    """An xDSL parser that tracks its position as a text offset, and lexes only on demand."""

    cursor: int
    """The offset of the next token."""

    @abstractmethod
    def skip_to(self, offset: int) -> None:
        """Move to the first token at or after `offset`."""

    @abstractmethod
    def lex_token(self) -> Token[MLIRTokenKind]:
        """Return the token at the cursor, without moving."""

    def set_input(self, input: Input[str]) -> None:
        self._parser_state.lexer = MLIRLexer(input)
        self._token: Token[MLIRTokenKind] | None = None

    @property
    def pos(self) -> int:
        return self.cursor

    def _resume_from(self, pos: Any) -> None:
        self.skip_to(pos)

    @property
    def _current_token(self) -> Token[MLIRTokenKind]:
        if self._token is None or self._token.span.start != self.cursor:
            self._token = self.lex_token()
        return self._token

    def _consume_token(self, expected_kind: MLIRTokenKind | None = None) -> Token[MLIRTokenKind]:
        token = self._current_token
        self.skip_to(token.span.end)
        return token


class BufferedPrinter(Printer):
    """An xDSL printer that collects its output in the list `parts`."""

    def __init__(self, generic: bool, locations: bool) -> None:
        super().__init__(print_generic_format=generic, print_debuginfo=locations)
        self.parts: list[str] = []

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            text = text.replace("\n", "\n" + " " * (self._indent * self.indent_num_spaces))
        self.parts.append(text)

    def print_properties(self, properties: Mapping[str, Attribute]) -> None:
        self._print_op_properties(dict(properties))

    def _print_new_line(self, indent: int | None = None, print_message: bool = True) -> None:
        self.print_string("\n")
