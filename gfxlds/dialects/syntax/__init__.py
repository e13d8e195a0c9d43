"""Reading and printing TTGIR. This is the only package that uses xDSL's private members."""

from gfxlds.dialects.syntax.aliases import aliases_of
from gfxlds.dialects.syntax.printer import print_module
from gfxlds.dialects.syntax.reading import parse_attribute, parse_module
from gfxlds.dialects.syntax.source import read_source

__all__ = ["aliases_of", "parse_attribute", "parse_module", "print_module", "read_source"]
