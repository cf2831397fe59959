"""lme4's random-effect terms."""

import numpy as np
import pandas as pd
import pytest

from pytulpa.errors import InputError
from pytulpa.formula import build_design

FRAME = pd.DataFrame(
    {
        "y": [1, 2, 3, 4, 5, 6],
        "x": [0.5, 1, 2, 3, 5, 8],
        "f": list("uvuvuv"),
        "a": [10, 10, 2, 2, 2, 10],
        "b": pd.Categorical(list("qpqqpq"), list("qrp")),
        "c": list("mmmnnn"),
    }
)
ONE = "(Intercept)"


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(1 | a)", [("a", (ONE,), True)]),
        ("(x | a)", [("a", (ONE, "x"), True)]),
        ("(0 + x | a) + (1 | a)", [("a", ("x",), True), ("a", (ONE,), True)]),
        ("(1 + x || a)", [("a", (ONE, "x"), False)]),
        ("(f | a)", [("a", (ONE, "fv"), True)]),
        ("(0 + f | a)", [("a", ("fu", "fv"), True)]),
        ("(1 | b:a) + (1 | c)", [("b:a", (ONE,), True), ("c", (ONE,), True)]),
        ("(1 | a/b/c) + (1 | a)", [("a", (ONE,), True), ("a:b", (ONE,), True), ("a:b:c", (ONE,), True)]),
    ],
)
def test_terms(terms, expected):
    design, _ = build_design(f"y ~ {terms}", FRAME)
    assert [(term.label, term.names, term.correlated) for term in design.groups] == expected
    assert design.fixed.names == (ONE,)


def test_levels_codes_and_columns():
    design, _ = build_design("y ~ 0 + (x | a/b) + (1 | b)", FRAME)
    a, ab, b = design.groups
    assert design.fixed.matrix.shape == (6, 0)
    assert (a.levels, b.levels, ab.levels) == (("2", "10"), ("q", "p"), ("2:q", "2:p", "10:q", "10:p"))
    assert list(ab.codes) == [2, 3, 0, 0, 1, 2]
    np.testing.assert_array_equal(ab.matrix, np.column_stack([np.ones(6), FRAME["x"]]))


def test_large_identifiers_stay_distinct():
    design, _ = build_design("~ (1 | id)", {"id": [2**60 + 1, 2**60]})
    assert design.groups[0].levels == (str(2**60), str(2**60 + 1))


def test_groups_of_omitted_rows_are_dropped():
    frame = FRAME.assign(y=[np.nan, 2, 3, 4, 5, 6], g=["z", "m", "m", None, "n", "n"])
    term = build_design("y ~ (1 | g)", frame, na_action="omit")[0].groups[0]
    assert (term.levels, list(term.codes)) == (("m", "n"), [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("(0 | a)", "no columns"),
        ("(x | 1)", "grouping column"),
        ("(1 | a | b)", "one bar"),
        ("x * (1 | a)", "interaction"),
        ("((1 | b) | a)", "inside a random-effect term"),
        ("(. | a)", "Name the columns"),
        ("(1 | a) + (x | a)", "two random-effect terms"),
        ("(1 | x > 0)", "only the level 'TRUE'"),
    ],
)
def test_refusals(terms, words):
    with pytest.raises(InputError, match=words):
        build_design(f"y ~ {terms}", FRAME)


def test_each_part_has_its_own_columns_and_random_effects():
    design, recipe = build_design(
        "y ~ x + (1 | a)", FRAME, ziformula="~ f + (1 | a)", dispformula="~ offset(x) + (0 + x | c)"
    )
    for each in (design, recipe.apply(FRAME)):
        names = {part: columns.names for part, columns in each.parts.items()}
        assert names == {"mu": (ONE, "x"), "zi": (ONE, "fv"), "disp": (ONE,)}
        assert [(term.part, term.label) for term in each.groups] == [("mu", "a"), ("zi", "a"), ("disp", "c")]
        np.testing.assert_array_equal(each.parts["disp"].offset, FRAME["x"])
        np.testing.assert_array_equal(each.groups[2].matrix[:, 0], FRAME["x"])
    assert list(recipe.apply(FRAME[["x", "f"]], groups=False).parts) == ["mu", "zi", "disp"]


@pytest.mark.parametrize(
    ("main", "other", "names", "labels"),
    [
        ("x * f + offset(a) + (1 | c)", "~ .", (ONE, "x", "fv", "x:fv"), ["c"]),
        ("x * f + (1 | c)", "~ . - x:f - (1 | c) + a", (ONE, "x", "fv", "a"), []),
        ("0 + f", "~ .", ("fu", "fv"), []),
        ("1", "~ .", (ONE,), []),
        (". - b - a", "~ .:x + (1 | c)", (ONE, "x", "x:fv"), ["c"]),
    ],
)
@pytest.mark.parametrize("part", ["zi", "disp"])
def test_a_dot_in_another_part_is_the_main_formula(part, main, other, names, labels):
    design, _ = build_design(f"y ~ {main}", FRAME, **{f"{part}formula": other})
    assert (design.parts[part].names, design.parts[part].offset) == (names, None)
    assert [term.label for term in design.groups if term.part == part] == labels


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("x + a", [[], [0], [0]]),
        ("x * f", [[], [0], [0], [0, 1, 2]]),
        ("f / x", [[], [0], [0, 1], [0, 1]]),
        ("0 + x + I(x^2)", [[], [0]]),
        ("I(x^3) + x + I(x^2)", [[], [0, 2, 3], [0], [0, 2]]),
        ("scale(x) + I((x - mean(x))^2 / 10) + log(x)", [[], [0], [0, 1], [0]]),
        ("x + a + I(x * a) + I(x / a)", [[], [0], [0], [0, 1, 2], [0]]),
        ("poly(x, 2, raw = T) * f", [[], [0], [0, 1], [0], [0, 1, 3], [0, 1, 2, 3, 4]]),
        ("polym(x, a, degree = 2, raw = TRUE)", [[], [0], [0, 1], [0], [0, 1, 3], [0, 3]]),
    ],
)
def test_marginal_columns(columns, expected):
    term = build_design(f"y ~ ({columns} | c)", FRAME)[0].groups[0]
    assert list(map(list, term.marginal)) == expected
