"""Layouts that are read off another value, as in `descriptor.layout` or `tensor.type.layout`."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence

from gfxlds.advice.tuning.editing.program import Expression, Program
from gfxlds.advice.tuning.editing.sites import Encoding, Link, NewEncodings, Site, encoding_in
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import source_of


class Borrowing:
    def __init__(self, program: Program, sites: Sequence[Site], new: NewEncodings) -> None:
        self._sites = sites
        self._outcomes = defaultdict[Encoding, set[Encoding]](set)
        """What the values that have each encoding are given by the tuning."""
        self._named_outcomes = defaultdict[tuple[str | None, Encoding], set[Encoding]](set)
        """The same, for the values of each variable."""
        for op in program.ops:
            for value in op.results:
                if old := encoding_in(value):
                    self._outcomes[old].add(new.get(value, old))
                    self._named_outcomes[source_of(op).variable, old].add(new.get(value, old))

    def lender(self, link: Link) -> Expression | None:
        """Return the value whose layout the link's expression reads, if it has that form."""
        body, node = link.expression
        match node:
            case ast.Attribute(attr="layout", value=ast.Attribute(attr="type", value=value)):
                return Expression(body, value)
            case ast.Attribute(attr="layout", value=value):
                return Expression(body, value)
            case _:
                return None

    def follows(self, site: Site) -> bool:
        """Whether the site gets the right layout from its lender, with no edit of its own."""
        link = site.links[-1]
        lender = self.lender(link)
        assert lender is not None
        while (passed := lender.resolved()) and isinstance(passed.node, ast.Name):
            lender = passed
        if outcomes := self._named_outcomes.get((lender.text, link.old)):
            return outcomes == {link.new}
        if self._borrows_from_own_descriptor(site):
            return True
        # `config.layout` may be a mere field, which keeps its old value.
        is_value = link.expression.text.endswith(".type.layout")
        outcomes = self._outcomes[link.old] | (set[Encoding]() if is_value else {link.old})
        return outcomes == {link.new}

    def _borrows_from_own_descriptor(self, site: Site) -> bool:
        """Whether a buffer's layout can only be that of the descriptor that it is copied with."""
        if not isinstance(site.call.op, ttg.LocalAllocOp):
            return False
        text = site.links[-1].expression.text
        has_descriptor = False
        for other in self._sites:
            is_descriptor = isinstance(other.call.op, tt.MakeTensorDescOp)
            is_alike = (other.old, other.new) == (site.old, site.new)
            if other.links[-1].expression.text == text and (is_descriptor or not is_alike):
                return False
            has_descriptor |= is_descriptor and is_alike
        return has_descriptor
