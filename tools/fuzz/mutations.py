"""Ways to damage a kernel's text. Most keep it consistent enough to have a chance of being read.

Each takes a random generator and the text, and raises IndexError or ValueError where the text
has nothing that it can change.
"""

import json
import re
from contextlib import suppress
from random import Random

from tools.generators.accesses import random_shared
from tools.generators.registers import ELEMENT_BITS, Launch, random_encoding
from tools.generators.tokens import mutated as token

NUMBER = r"(?:(?<![\w%#^.])|(?<=\dx))\d+"
SHAPE = r"(?<=<)\d+(?:x\d+)*(?=x\D)"
BASES = r"\[\[\d[\d, \[\]]*\]\]"
BASIS = r"(?:(?<=\[)|(?<=\], ))\[\d[\d, ]*\]"
VALUE = r"%\w+(?:#\d+)?"
MEMDESC = r"!ttg\.memdesc<(?:[^<>\n]|<[^<>\n]*>)*>"
TENSOR = r"tensor<(?:[^<>\n]|<[^<>\n]*>)*>"
ELEMENT = r"(?:(?<=\dx)|(?<=[< ]))(?:i1|i8|i16|i32|i64|b?f16|f32|f64|f8E\w+)\b"
BODY_LINE = r"(?m)^    .*[^{\n]\n"
ELEMENTS = (*ELEMENT_BITS, "i4", "index", "!tt.ptr<f32>")
OUR_ATTRIBUTES = (
    *("allocation.offset", "allocation.size", "allocation.dropped", "ttg.shared", "gfx1250.load"),
    *("gfx1250.store", "gfx1250.not_analysed", "gfx1250.contiguity", "gfx1250.count"),
    *("ttg.num-warps", "ttg.num-ctas", "ttg.total-num-warps", "tt.divisibility", "tt.contiguity"),
)
ODD_VALUES = (
    *("0 : i32", "-8 : i32", "3 : i32", "327680 : i32", f"{2**62} : i64", "1.5 : f32", '"a"'),
    *("unit", "true", "[]", "[0 : i32, 1 : i32, 65536 : i32]", "dense<0> : tensor<3xi32>"),
)


def mutated(rng: Random, text: str) -> str:
    """After one to three mutations. It always differs from `text`."""
    result, wanted = text, rng.choice((1, 1, 1, 2, 2, 3))
    while wanted > 0 or result == text:
        with suppress(IndexError, ValueError):
            changed = rng.choices(list(MUTATIONS), MUTATIONS.values())[0](rng, result)
            wanted, result = wanted - (changed != result), changed
    return result


def _pick(rng: Random, pattern: str, text: str) -> re.Match:
    return rng.choice(list(re.finditer(pattern, text)))


def _put(match: re.Match, new: str) -> str:
    return match.string[: match.start()] + new + match.string[match.end() :]


def _everywhere(pattern: str, text: str, old: str, new: str) -> str:
    return re.sub(pattern, lambda match: new if match[0] == old else match[0], text)


def _near(rng: Random, number: int) -> int:
    steps = (number * 2, number // 2) * 4 + (number * 8, number // 8, number + 1, number - 1)
    return rng.choice((*steps, 0, 1, 2, -1, 1 << rng.randrange(33)))


def number(rng: Random, text: str) -> str:
    match = _pick(rng, NUMBER, text)
    return _put(match, str(_near(rng, int(match[0]))))


def constant(rng: Random, text: str) -> str:
    """A number that no type constrains: a constant, a count or a hint."""
    match = _pick(rng, r"(?:(?<=constant )|(?<=dense<)|(?<== ))-?\d+(?=>? : )", text)
    return _put(match, str(rng.choice((_near(rng, int(match[0])), rng.randrange(-1, 5)))))


def number_everywhere(rng: Random, text: str) -> str:
    old = _pick(rng, NUMBER, text)[0]
    return _everywhere(NUMBER, text, old, str(_near(rng, int(old))))


def shape_everywhere(rng: Random, text: str) -> str:
    old = [int(size) for size in _pick(rng, SHAPE, text)[0].split("x")]
    new, dim = list(old), rng.randrange(len(old))
    new[dim] = _near(rng, old[dim])
    new = rng.choice((new, new, new, new, old[::-1], old[1:], [2, *old], [1] * len(old)))
    text = re.sub(
        r"(?<!\d)" + "x".join(map(str, old)) + r"(?=x\D|>)", "x".join(map(str, new)), text
    )
    return text.replace(f"shape = {old}", f"shape = {new}")


def basis(rng: Random, text: str) -> str:
    """Swap two bases of one encoding, XOR one into another, or clear one."""
    line = _pick(rng, rf"(?m)^.*{BASES}.*$", text)
    first, second = (_pick(rng, BASIS, line[0]) for _ in range(2))
    a, b = json.loads(first[0]), json.loads(second[0])
    xor = [x ^ y for x, y in zip(a, b)]
    a, b = rng.choice(((b, a), (b, a), (xor, b), (xor, b), ([0] * len(a), b)))
    new = {first.start(): str(a), second.start(): str(b)}
    return _put(line, re.sub(BASIS, lambda match: new.get(match.start(), match[0]), line[0]))


def list_entries(rng: Random, text: str) -> str:
    """Shuffle a list of numbers or bases, or change its length."""
    match = _pick(rng, rf"{BASES}|\[\d[\d, ]*\]", text)
    entries = json.loads(match[0])
    shuffled = rng.sample(entries, len(entries))
    choices = (shuffled, entries[::-1], entries[::-1], entries[1:], entries + shuffled[:1])
    return _put(match, str(rng.choice(choices)))


def new_encoding(rng: Random, text: str) -> str:
    """Give an alias a random encoding that suits one of its shapes."""
    use = _pick(rng, rf"(tensor|memdesc)<({SHAPE})x[^,]*, (#\w+)[,>]", text)
    shape = tuple(int(size) for size in use[2].split("x"))[-rng.choice((2, 2, 3)) :]
    launch = Launch(_count(text, "warps", 4), _count(text, "ctas", 1))
    if any(size.bit_count() != 1 for size in (*shape, launch.warps, launch.ctas)):
        return text
    cga = ((0,) * len(shape),) * (launch.ctas.bit_length() - 1)
    is_tensor = use[1] == "tensor"
    new = random_encoding(rng, shape, launch) if is_tensor else random_shared(rng, shape, cga)
    return re.sub(rf"(?m)^{use[3]} = .*", f"{use[3]} = {new}", text)


def _count(text: str, name: str, default: int) -> int:
    stated = re.search(rf'num-{name}" = (\d\d?) ', text)
    return int(stated[1]) if stated else default


def alias(rng: Random, text: str) -> str:
    """One type, wherever it stands, takes another alias or none."""
    old, other = _pick(rng, f"{TENSOR}|{MEMDESC}", text)[0], _pick(rng, r"(?m)^#\w+", text)[0]
    return text.replace(old, re.sub(r", #\w+", rng.choice(("", f", {other}")), old, count=1))


def element(rng: Random, text: str) -> str:
    return _everywhere(ELEMENT, text, _pick(rng, ELEMENT, text)[0], rng.choice(ELEMENTS))


def padding(rng: Random, text: str) -> str:
    pair = f"{1 << rng.randrange(13)}:+{1 << rng.randrange(7)}"
    match = _pick(rng, r"\d+:\+\d+", text)
    return _put(match, rng.choice((pair, pair, f"{match[0]}, {pair}")))


def partitions(rng: Random, text: str) -> str:
    piece = _pick(rng, r"(?m)(?<= = )#ttg\.(?:swizzled_shared|padded_shared|shared_lin).*$", text)
    count, groups, dim = 1 << rng.randrange(4), 1 << rng.randrange(3), rng.randrange(2)
    fields = f"numPartitions = {count}, numGroups = {groups}, partitionDim = {dim}"
    return _put(piece, f"#ttg.partitioned_shared<{{{fields}, partitionLayout = {piece[0]}}}>")


def warps(rng: Random, text: str) -> str:
    """Twice the warps, in the module and in its encodings."""
    text = re.sub(
        r'(num-warps" = |warpsPerCTA = \[)(\d+)', lambda m: m[1] + str(2 * int(m[2])), text
    )
    return re.sub(
        r"(warp = \[)(\[[\d, ]*\])",
        lambda m: f"{m[1]}{re.sub('[0-9]+', '0', m[2])}, {m[2]}",
        text,
    )


def cluster(rng: Random, text: str) -> str:
    """Two workgroups, which each encoding splits or copies in its own way."""

    def split(match: re.Match) -> str:
        along = rng.choice((0, 0, -1, 1))
        cga = [[int(dim == along) for dim in range(match[1].count(",") + 1)]]
        return f"{match[0]}, CGALayout = {cga}"

    text = text.replace('num-ctas" = 1', 'num-ctas" = 2')
    return re.sub(r"(?<!\{)order = (\[[\d, ]*\])(?=\}>)", split, text)


def line(rng: Random, text: str) -> str:
    """Delete, repeat or move an op."""
    match = _pick(rng, BODY_LINE, text)
    if rng.random() < 0.4:
        rest, moved = text, re.sub(r"^( *%)", rf"\1copy{rng.randrange(99)}_", match[0])
    else:
        rest, moved = _put(match, ""), rng.choice((match[0], ""))
    place = _pick(rng, BODY_LINE, rest)
    return _put(place, moved + place[0])


def operand(rng: Random, text: str) -> str:
    return _put(_pick(rng, VALUE, text), _pick(rng, VALUE, text)[0])


def control_flow(rng: Random, text: str) -> str:
    """Put an op in a loop or a branch, or pass its memdesc through one."""
    match, n = _pick(rng, BODY_LINE, text), rng.randrange(10_000)
    head = (
        f"    %when{n} = {rng.choice(('arith.constant true', 'ub.poison : i1'))}\n"
        f"    %one{n} = arith.constant 1 : i32\n"
        f"    %end{n} = arith.constant {rng.choice((0, 1, 2, 100))} : i32\n"
    )
    loop = f"scf.for %i{n} = %one{n} to %end{n} step %one{n}"
    made = re.match(rf" *(%\w+) = .*({MEMDESC})$", match[0])
    if not made:
        opening = rng.choice((f"{loop} : i32", f"scf.if %when{n}"))
        return _put(match, f"{head}    {opening} {{\n{match[0]}    }}\n")
    name, kind = made.groups()
    a, b = (match[0].replace(name, f"%{side}{n}", 1) for side in "ab")
    b = rng.choice((b, b, f"    %b{n} = ub.poison : {kind}\n"))
    merges = (
        f"arith.select %when{n}, %a{n}, %b{n} : {kind}",
        f"{loop} iter_args(%m{n} = %a{n}) -> ({kind}) : i32 {{\n scf.yield %b{n} : {kind}\n}}",
        f'"tt.future"(%a{n}) : ({kind}) -> {kind}',
    )
    return _put(match, f"{head}{a}{b}    {name} = {rng.choice(merges)}\n")


def poison(rng: Random, text: str) -> str:
    """An argument of a function becomes an undefined value inside it."""
    head = _pick(rng, r"(?m)^  tt\.func.*\{\n", text)
    name, kind = _pick(rng, r"(%\w+): ((?:[^<>,(){ ]|<(?:[^<>]|<[^<>]*>)*>)+)", head[0]).groups()
    renamed = head[0].replace(f"{name}:", f"%unused_{name[1:]}:")
    return _put(head, f"{renamed}    {name} = ub.poison : {kind}\n")


def unknown_op(rng: Random, text: str) -> str:
    match = _pick(rng, r"(?m)(?:(?<=^    )|(?<=\w = ))\w+\.\w+(?= )", text)
    other = _pick(rng, r"\b(?:ttg|amdg|tt|arith|gfx1250)\.\w+(?= %)", text)[0]
    return _put(match, rng.choice((match[0] + "_v2", other)))


def hand_written(rng: Random, text: str) -> str:
    """Leave out or add what a person might."""
    function = _pick(rng, r"(?ms)^  tt\.func.*?^  }\n", text)
    choices = (
        re.sub(r"module attributes \{.*\} \{", "module {", text),
        text.replace(", mutable", ""),
        text.replace("tt.func public", "tt.func private").replace("func @", "func private @"),
        _put(function, function[0] + function[0].replace(" @", " @twin_", 1)),
        _put(_pick(rng, r" \{[^{}\n]*\}|, \w+ = [^,{}]*(?=[,}])", text), ""),
    )
    return rng.choice(choices)


def attribute(rng: Random, text: str) -> str:
    """An op or the module gets one of the attributes that passes read, with any value."""
    entry = f'"{rng.choice(OUR_ATTRIBUTES)}" = {rng.choice(ODD_VALUES)}'
    if rng.random() < 0.5:
        old = _pick(rng, r'((?:allocation|gfx1250|ttg?)\.[\w.-]+"? = )\d+ : i32', text)
        return _put(old, old[1] + rng.choice(ODD_VALUES))
    match = _pick(rng, r"(?m)^(?:    |module )[^{:\n]*(\{(?=.)| (?=:))", text)
    return _put(match, match[0] + (f"{entry}, " if match[1] == "{" else f"{{{entry}}} "))


MUTATIONS = {
    token: 4,
    number: 4,
    constant: 1.5,
    number_everywhere: 3,
    shape_everywhere: 2,
    basis: 8,
    list_entries: 2,
    new_encoding: 3,
    alias: 2,
    element: 1,
    padding: 1,
    partitions: 1,
    warps: 0.3,
    cluster: 0.5,
    line: 2,
    operand: 2,
    control_flow: 1.5,
    poison: 0.5,
    unknown_op: 1,
    hand_written: 0.5,
    attribute: 1,
}
"""Each with its weight."""
