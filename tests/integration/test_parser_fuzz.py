"""Damaged text is refused with a place in the file, or else prints as something readable."""

import random
import re

import pytest

from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.support.diagnostics import InputError, collecting
from tests.support import ROOT, dump, sweep

TOKEN = re.compile(r'"[^"\n]*"|[%#!@^]?[A-Za-z_][\w.]*|%\d+|\d+|->|\S')
ODD_TOKENS = ("0", "-1", "3", "4294967296", "1e9", "1.5", "²", "\\", '"', "\0", "0x", "%", "#", "!")


def attempt(text):
    """Whether the text is accepted."""
    with collecting():
        try:
            module = parse_module(text)
        except InputError as error:
            assert 1 <= error.line <= text.count("\n") + 1
            return False
        printed = print_module(module)
        assert print_module(parse_module(printed)) == printed
    return True


def mutated(rng, text):
    tokens = list(TOKEN.finditer(text))
    for token in sorted(rng.sample(tokens, rng.choice((1, 1, 1, 2))), key=lambda t: -t.start()):
        alike = [other[0] for other in rng.choices(tokens, k=40) if other[0][0] == token[0][0]]
        choices = ("", token[0] * 2, rng.choice(ODD_TOKENS), rng.choice(tokens)[0], *alike[:4])
        text = text[: token.start()] + rng.choice(choices) + text[token.end() :]
    return text


@pytest.fixture(scope="module")
def samples():
    """Each function of the dialect tests with its aliases, in both forms, and two real dumps."""
    texts = [
        dump("tdm_lower_half").read_text(),
        (ROOT / "tests/older_dumps/copies_3_7.ttgir").read_text(),
    ]
    for path in sorted((ROOT / "tests" / "filecheck" / "dialects").glob("*.mlir")):
        module = parse_module(path.read_text())
        functions = [module.body.block.detach_op(function) for function in list(module.ops)]
        for function in functions:
            module.body.block.add_op(function)
            texts += [print_module(module), print_module(module, generic=True)]
            function.detach()
    return texts


@pytest.mark.parametrize("share", range(sweep(quick=2, full=100)))
def test_mutations(samples, share):
    rng = random.Random(share)
    accepted = [attempt(mutated(rng, rng.choice(samples))) for _ in range(1000)]
    assert 0 < sum(accepted) < len(accepted)


def test_every_truncation_of_a_dump():
    text = dump("blog_lds_bandwidth_plain").read_text()
    module_end = text.rindex("\n}") + 2
    for length in range(0, len(text), sweep(quick=3, full=1)):
        assert not attempt(text[:length]) or length >= module_end
