"""A program of statements under construction, and the places where a bug could be planted in it."""

import re
from contextlib import contextmanager
from typing import NamedTuple

from tools.generators.statements import statements_of

_MARKER = re.compile(r"@(\d+)@")
RARE_SHARE = 0.3
"""The share of mutations that take effect only under a rare condition, where one is possible."""


class Site(NamedTuple):
    """A part of a program, with its right text and some plausible mistakes."""

    kind: str
    right: str
    mistakes: tuple[str, ...]
    is_statement: bool
    rare_conditions: tuple[str, ...]
    """Conditions that seldom hold, and that can be evaluated at this place."""


class Mutation(NamedTuple):
    """The one change that was made to a safe kernel. The kernel may still be safe."""

    kind: str
    right: str
    wrong: str
    only_if: str | None

    def __str__(self):
        change = f"{self.kind}: `{self.right}` became `{self.wrong}`"
        return f"{change}, only if {self.only_if}" if self.only_if else change


class Draft:
    """Collects the statements of a safe kernel.

    Until `finish`, each `Site` stands in the text as a marker with its number.
    """

    def __init__(self, rng):
        self.rng = rng
        self.features = {}
        self.head = []
        """The assumptions and early returns, which go before all other statements."""
        self.body = []
        self.sites = []
        self.favoured_kinds = set()
        """The kinds of site that are mutated more often than the others."""
        self.rare_conditions = ("pid==3", "flag==0", "tiles==5", "n%7==5")
        self.multiple = 1
        """The divisibility of the argument `n`."""

    def note(self, feature):
        self.features[feature] = None

    def pick(self, label, *options):
        """Choose one of `options`, and note it as a feature. Repeat an option to favour it."""
        choice = self.rng.choice(options)
        self.note(f"{label}: {choice}")
        return choice

    def maybe(self, feature, probability):
        is_chosen = self.rng.random() < probability
        if is_chosen:
            self.note(feature)
        return is_chosen

    def add(self, *statements):
        self.body += statements

    @contextmanager
    def block(self, opening, *rare_conditions):
        outside = self.rare_conditions
        self.rare_conditions += rare_conditions
        self.add(opening)
        yield
        self.add("end")
        self.rare_conditions = outside

    def constant(self, kind, right, *mistakes):
        """Return the marker of a site whose mutation cannot depend on a condition."""
        return self._marker(Site(kind, right, mistakes, False, ()))

    def expression(self, kind, right, *mistakes):
        """Return the marker of a site that is an expression."""
        return self._marker(Site(kind, right, mistakes, False, self.rare_conditions))

    def statement(self, kind, right, *mistakes):
        """Add a site that consists of any number of whole statements."""
        self.add(self._marker(Site(kind, right, mistakes, True, self.rare_conditions)))

    def _marker(self, site):
        self.sites.append(site)
        return f"@{len(self.sites) - 1}@"

    def finish(self, is_mutated):
        """Return the program's text, and the `Mutation` that was made, if any."""
        texts = [site.right for site in self.sites]

        def expand(text):
            return _MARKER.sub(lambda marker: expand(texts[int(marker[1])]), text)

        mutation = None
        if is_mutated:
            # Choosing the kind first keeps the kinds with many sites from crowding out the others.
            kinds = sorted({site.kind for site in self.sites})
            weights = [3 if kind in self.favoured_kinds else 1 for kind in kinds]
            (kind,) = self.rng.choices(kinds, weights)
            number = self.rng.choice([n for n, site in enumerate(self.sites) if site.kind == kind])
            site = self.sites[number]
            wrong = self.rng.choice(site.mistakes)
            is_rare = site.rare_conditions and self.rng.random() < RARE_SHARE
            only_if = self.rng.choice(site.rare_conditions) if is_rare else None
            mutation = Mutation(kind, expand(site.right), expand(wrong), only_if)
            texts[number] = _mutated_text(mutation, site.is_statement)
        statements = statements_of(expand(";".join(self.head + self.body)))
        return "; ".join(map(" ".join, statements)), mutation


def _mutated_text(mutation, is_statement):
    _, right, wrong, only_if = mutation
    if only_if is None:
        return wrong
    if is_statement:
        return f"if {only_if}; {wrong}; else; {right}; end"
    return f"select({only_if},{wrong},{right})"


def plus(expression, amount):
    """Return the text of `expression + amount`, folded as Triton would fold it."""
    if expression.isdigit() and int(expression) + amount >= 0:
        return str(int(expression) + amount)
    return f"{expression}{amount:+}" if amount else expression


def modulo(expression, divisor):
    """Return the text of `expression % divisor`, folded as Triton would fold it."""
    if expression.isdigit():
        return str(int(expression) % divisor)
    return f"{expression}%{divisor}" if expression.isidentifier() else f"({expression})%{divisor}"
