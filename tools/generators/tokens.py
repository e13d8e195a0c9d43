"""Damages a text by changing one or two of its tokens."""

import re

TOKEN = re.compile(r'"[^"\n]*"|[%#!@^]?[A-Za-z_][\w.]*|%\d+|\d+|->|\S')
ODD_TOKENS = ("0", "-1", "3", "4294967296", "1e9", "1.5", "²", "\\", '"', "\0", "0x", "%", "#", "!")


def mutated(rng, text):
    tokens = list(TOKEN.finditer(text))
    for token in sorted(rng.sample(tokens, rng.choice((1, 1, 1, 2))), key=lambda t: -t.start()):
        alike = [other[0] for other in rng.choices(tokens, k=40) if other[0][0] == token[0][0]]
        choices = ("", token[0] * 2, rng.choice(ODD_TOKENS), rng.choice(tokens)[0], *alike[:4])
        text = text[: token.start()] + rng.choice(choices) + text[token.end() :]
    return text
