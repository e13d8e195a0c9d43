"""The laws of linear layouts, as seeded property tests."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gfxlds.layout import gf2
from gfxlds.layout.linear import DivisionFailure, LayoutError, LinearLayout

law = settings(derandomize=True, database=None, deadline=None, max_examples=60)
widths = st.integers(0, 3)


def from_bases(bases, out_sizes):
    empty = LinearLayout((), tuple((name, gf2.log2(size)) for name, size in out_sizes.items()))
    ins = tuple((name, tuple(map(empty.pack, rows))) for name, rows in bases.items())
    return LinearLayout(ins, empty.outs)


@st.composite
def layouts(draw, ins=("a", "b"), outs=("x", "y"), in_bits=None):
    out_bits = tuple((name, draw(widths)) for name in outs)
    image = st.integers(0, 2 ** sum(bits for _, bits in out_bits) - 1)
    counts = in_bits or [draw(widths) for _ in ins]
    columns = [tuple(draw(image) for _ in range(count)) for count in counts]
    return LinearLayout(tuple(zip(ins, columns)), out_bits)


@st.composite
def bijections(draw, outs=None):
    outs = outs or (("x", draw(widths)), ("y", draw(widths)))
    columns = list(draw(st.permutations(gf2.units(sum(bits for _, bits in outs)))))
    for index in range(1, len(columns)):
        columns[index] ^= gf2.apply(columns, draw(st.integers(0, 2**index - 1)))
    cut = draw(st.integers(0, len(columns)))
    return LinearLayout((("p", tuple(columns[:cut])), ("q", tuple(columns[cut:]))), outs)


def position(data, layout):
    return {name: data.draw(st.integers(0, layout.in_size(name) - 1)) for name in layout.in_dims}


@law
@given(layouts(), st.data())
def test_a_layout_is_linear(layout, data):
    one, other = position(data, layout), position(data, layout)
    both = layout.apply(**{name: one[name] ^ other[name] for name in one})
    assert both == {out: layout.apply(**one)[out] ^ layout.apply(**other)[out] for out in both}


@law
@given(layouts(), layouts(("b", "c"), ("y", "z")), layouts(("a", "c"), ("x", "z")))
def test_the_product_is_associative(a, b, c):
    assert (a * b) * c == a * (b * c)
    assert a * LinearLayout() == a == LinearLayout() * a


@law
@given(widths, widths)
def test_identities_multiply(a, b):
    def identity(bits):
        return LinearLayout.identity(2**bits, "in", "out")

    assert identity(a) * identity(b) == identity(a + b)
    halved = LinearLayout.zeros(2**a, "in", "out") * identity(b)
    assert [halved.apply(**{"in": x})["out"] for x in range(2 ** (a + b))] == [
        x >> a for x in range(2 ** (a + b))
    ]


@law
@given(layouts(), st.data())
def test_composition_applies_one_then_the_other(inner, data):
    outer = data.draw(layouts(("x", "y"), ("u", "v"), [bits for _, bits in inner.outs]))
    at = position(data, inner)
    assert inner.compose(outer).apply(**at) == outer.apply(**inner.apply(**at))


@law
@given(bijections(), st.data())
def test_the_inverse_undoes_a_bijection(layout, data):
    at = position(data, layout)
    assert layout.invert().apply(**layout.apply(**at)) == at
    assert layout.invert().invert() == layout


@law
@given(layouts(), st.data())
def test_invert_and_compose_finds_the_same_element(inner, data):
    outer = data.draw(bijections(inner.outs)) * LinearLayout.zeros(2, "p", "x")
    assert inner.invert_and_compose(outer).compose(outer) == inner


@law
@given(layouts(), layouts())
def test_left_division_undoes_a_product(tile, rest):
    assert (tile * rest).divide_left(tile) == rest


@law
@given(layouts(), st.sampled_from([1, 2, 4]))
def test_left_division_succeeds_exactly_or_names_a_basis_at_fault(layout, size):
    tile = LinearLayout.identity(min(size, layout.out_size("x")), "a", "x")
    outcome = layout.divide_left(tile)
    if isinstance(outcome, DivisionFailure):
        bases = layout.bases(outcome.in_dim)
        assert outcome.found == (bases[outcome.bit] if outcome.bit < len(bases) else None)
        assert outcome.found != outcome.expected
    else:
        assert tile * outcome == layout


@law
@given(layouts(), st.data())
def test_a_sublayout_is_a_block_of_the_matrix(layout, data):
    b = position(data, layout)["b"]
    assert layout.sublayout(["b"], ["y"]).apply(b=b) == {"y": layout.apply(b=b)["y"]}


def test_a_failed_division_says_what_the_basis_should_be():
    tile = LinearLayout.identity(4, "lane", "offset")

    def failure(lane, register):
        layout = from_bases({"lane": lane, "register": register}, {"offset": 16})
        return str(layout.divide_left(tile))

    assert failure([[1], [4]], [[2]]) == "lane=2 maps to [4], but must map to [2]"
    assert failure([[1]], [[2]]) == "there is no basis lane=2, which must map to [2]"
    assert failure([[1], [2]], [[9]]).startswith("register=1 maps to [9], inside the tile")


def test_illegal_uses_name_their_cause():
    broadcast = LinearLayout.zeros(2, "a", "x", out_size=2)
    with pytest.raises(LayoutError, match="not a bijection"):
        broadcast.invert()
    with pytest.raises(LayoutError, match=r"does not reach \[1\]"):
        LinearLayout.identity(2, "b", "x").invert_and_compose(broadcast)
    with pytest.raises(LayoutError, match="power of two, but is 3"):
        LinearLayout.identity(3, "a", "x")
    with pytest.raises(LayoutError, match="outside x"):
        from_bases({"a": [[2]]}, {"x": 2})
