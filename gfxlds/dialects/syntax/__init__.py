"""The parser and the printer of TTGIR.

`source` and `upgrade` prepare the text, and `versions` tells which Triton it is from. `downgrade`
puts printed text back into an older syntax.
 The parser is built in layers: `scanner`, `aliases`,
`attributes` and `parser`. `reading` drives it, and `printer` is its inverse.
"""

from gfxlds.dialects.syntax.aliases import aliases_of
from gfxlds.dialects.syntax.printer import print_module
from gfxlds.dialects.syntax.reading import parse_attribute, parse_module
from gfxlds.dialects.syntax.source import read_source

__all__ = ["aliases_of", "parse_attribute", "parse_module", "print_module", "read_source"]
