"""The laws of linear layouts, as seeded property tests."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gfxlds import DivisionFailure, LayoutError, LinearLayout
from gfxlds.layout import gf2

law = settings(derandomize=True, database=None, deadline=None, max_examples=60)
widths = st.integers(0, 3)
from_bases = LinearLayout.from_bases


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
    assert bool(outcome) != isinstance(outcome, DivisionFailure)
    if not outcome:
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


@law
@given(layouts())
def test_a_layout_is_rebuilt_equal_from_its_bases_its_repr_or_a_pickle(layout):
    rebuilt = from_bases({name: layout.bases(name) for name in layout.in_dims}, layout.out_sizes)
    assert len({layout, rebuilt, eval(repr(layout)), pickle.loads(pickle.dumps(layout))}) == 1


@law
@given(layouts())
def test_each_power_of_two_maps_to_its_basis(layout):
    for name in layout.in_dims:
        for bit, basis in enumerate(layout.bases(name)):
            assert tuple(layout.apply({name: 1 << bit}).values()) == basis


@law
@given(layouts(), st.data())
def test_composition_is_associative(a, data):
    b = data.draw(layouts(("x", "y"), ("u", "v"), [bits for _, bits in a.outs]))
    c = data.draw(layouts(("u", "v"), ("s", "t"), [bits for _, bits in b.outs]))
    assert a.compose(b).compose(c) == a.compose(b.compose(c))


@law
@given(layouts())
def test_exactly_the_bijections_can_be_inverted(layout):
    if layout.is_injective() and layout.is_surjective():
        assert layout.invert().invert() == layout
    else:
        with pytest.raises(LayoutError, match="not a bijection"):
            layout.invert()


@law
@given(layouts(("b",), ("y",)), layouts())
def test_a_tile_with_fewer_dimensions_times_its_quotient_is_the_layout_itself(tile, rest):
    layout = tile * rest
    assert (layout.in_dims, layout.out_dims) == (rest.in_dims, rest.out_dims)
    assert tile * layout.divide_left(tile) == layout


def test_numpys_integers_are_integers():
    layout = from_bases({"lane": np.array([[1], [2]])}, {"x": np.int64(4)})
    assert layout == LinearLayout.identity(np.int32(4), "lane", "x")
    assert layout.apply(lane=np.int64(3)) == {"x": 3}


LANES = LinearLayout.identity(4, "lane", "x")
COPIES = LinearLayout.zeros(2, "a", "x", out_size=2)
FAILURE = LANES.divide_left(LinearLayout.identity(2, "register", "x"))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: from_bases([("a", [[1]])], {"x": 2}), "bases must be a dict"),
        (lambda: from_bases({0: [[1]]}, {"x": 2}), "with a name for each dimension"),
        (lambda: from_bases({"a": [[1]]}, ["x"]), "out_sizes must be a dict"),
        (lambda: from_bases({"a": [[1]]}, {"x": 3}), "size of x must be a power of two, but is 3"),
        (lambda: from_bases({"a": [[1]]}, {"x": 2.0}), "power of two, but is 2.0"),
        (lambda: from_bases({"a": [1, 2]}, {"x": 4}), "list of lists of integers, such as [[1]]"),
        (lambda: from_bases({"a": "12"}, {"x": 4}), "list of lists of integers"),
        (lambda: from_bases({"a": [[1, 0]]}, {"x": 2}), "one coordinate for each of the outputs"),
        (lambda: from_bases({"a": [[1], [2]]}, {"x": 2}), "a=2: basis [2] is outside x"),
        (lambda: from_bases({"a": [[-1]]}, {"x": 2}), "must be from 0 to 1"),
        (lambda: LinearLayout.identity("a", "x", 4), "power of two, but is 'a'"),
        (lambda: LinearLayout.zeros(0, "a", "x"), "power of two, but is 0"),
        (lambda: LANES.apply(lanes=0), "no input lanes; use one of (lane)"),
        (lambda: LANES.apply(lane=4), "give an integer from 0 to 3"),
        (lambda: LANES.apply(lane="1"), "give an integer from 0 to 3"),
        (lambda: LANES.apply(lane=np.arange(2)), "give an integer from 0 to 3"),
        (lambda: LANES.apply(3), "the position must be a dict"),
        (lambda: LANES * 2, "the product needs a LinearLayout"),
        (lambda: LANES * FAILURE, "a division that failed (there is no basis register=1"),
        (lambda: LANES.compose("x"), "compose needs a LinearLayout"),
        (lambda: LANES.compose(LANES), "you want invert_and_compose"),
        (lambda: LANES.compose(LinearLayout.identity(2, "x", "y")), "takes only 2 of them"),
        (lambda: COPIES.invert(), "a=1 maps to [0], as an earlier position does; use pseudo_"),
        (lambda: from_bases({"a": [[1]]}, {"x": 4}).invert(), "nothing maps to [2]"),
        (lambda: LANES.invert_and_compose(None), "needs a LinearLayout, but was given None"),
        (lambda: LANES.invert_and_compose(COPIES), "make both for the same tensor shape"),
        (lambda: COPIES.pseudo_invert(), "does not reach [1]"),
        (lambda: LANES.divide_left(4), "divide_left needs a LinearLayout"),
        (lambda: LANES.divide_left(LANES.invert()), "maps to (lane), but the layout maps to (x)"),
        (lambda: LANES.divide_left(LinearLayout.zeros(1, "a", "x", 8)), "tile's outputs smaller"),
    ],
)
def test_an_illegal_use_names_its_cause(use, message):
    with pytest.raises(LayoutError, match=re.escape(message)):
        use()
