"""Kinds of table and column, missing values, weights, and files that were read wrongly."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pytulpa.errors import InputError, InputTypeError, TulpaWarning
from pytulpa.formula import as_frame, build_design, design_frame

COLUMNS = {
    "n": [3, None, 1, 4, 1, 5],
    "x": [0.5, 1.5, None, 2.5, 3.5, 4.5],
    "g": ["b", "a", "a", "B", None, "a"],
    "flag": [True, None, False, False, True, True],
    "day": [datetime.date(1970, 1, day) for day in range(1, 7)],
}


def tables():
    frame = pd.DataFrame(COLUMNS)
    return {
        "dict": lambda: COLUMNS,
        "pandas": lambda: frame.assign(day=pd.to_datetime(frame["day"])),
        "objects": lambda: frame.astype(object),
        "nullable": frame.convert_dtypes,
        "arrow dtypes": lambda: (
            pytest.importorskip("pyarrow").table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype)
        ),
        "arrow": lambda: pytest.importorskip("pyarrow").table(COLUMNS),
        "polars": lambda: pytest.importorskip("polars").DataFrame(COLUMNS),
        "lazy polars": lambda: pytest.importorskip("polars").LazyFrame(COLUMNS),
        "polars series": lambda: pytest.importorskip("polars").DataFrame(COLUMNS).to_dict(),
    }


@pytest.mark.parametrize("kind", tables())
def test_every_kind_of_table_gives_one_result(kind):
    table = as_frame(tables()[kind]())
    found = design_frame("~ n + x + g + flag + day", table, "omit")
    assert list(found) == ["(Intercept)", "n", "x", "gb", "gB", "flagTRUE", "day"]
    assert list(found.index) == [0, 3, 5]
    assert_array_equal(found, [[1, 3, 0.5, 1, 0, 1, 0], [1, 4, 2.5, 0, 1, 0, 3], [1, 5, 4.5, 0, 0, 1, 5]])
    assert build_design("~ (1 | n)", table, na_action="omit")[0].groups[0].levels == ("1", "3", "4", "5")


def test_declared_level_orders_survive():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    values, levels = ["hi", "lo", "mid"], ["lo", "mid", "hi"]
    arrow = pa.table(pd.DataFrame({"f": pd.Categorical(values, levels)}))
    enum = pl.DataFrame({"f": pl.Series(values, dtype=pl.Enum(levels))})
    for table in (enum, arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        assert list(design_frame("~ f", table))[1:] == ["fmid", "fhi"]
    undeclared = pl.DataFrame({"f": pl.Series(levels, dtype=pl.Categorical)})
    assert list(design_frame("~ f", undeclared))[1:] == ["flo", "fmid"]


def test_as_frame_is_a_snapshot():
    x, labels = np.arange(3.0), np.arange(3)
    snapshots = [
        as_frame({"x": x}),
        as_frame(pd.DataFrame({"x": x}, pd.Index(labels, copy=False), copy=False)),
    ]
    x[:] = labels[:] = 9
    for snapshot in snapshots:
        assert snapshot["x"].to_dict() == {0: 0, 1: 1, 2: 2}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("file.csv", "Read the file first"),
        (np.ones((3, 2)), "got ndarray"),
        ({"x": [1, 2], "y": [1]}, "x has 2, y has 1"),
        ({"x": np.ones((2, 2))}, "1-D"),
        ({"x": pd.Series([1], [0]), "y": pd.Series([1], [1])}, "different indexes"),
        ({"x": [[1], [2]]}, "lists"),
        ({"x": [1j, 2j]}, "complex"),
        ({"x": []}, "no rows"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns named 'x'"),
        ({"x": [1, np.inf]}, "infinite or undefined in row 1"),
        ({"x": ["a", "a"]}, "x has only the level 'a'"),
    ],
)
def test_unusable_data(data, words):
    with pytest.raises((InputError, InputTypeError), match=words):
        design_frame("~ x", data)


def test_arithmetic_is_in_doubles():
    data = {"u": np.int32([60_000]), "v": np.int32([60_000]), "a": np.uint8([1]), "b": np.uint8([2])}
    found = design_frame("~ 0 + I(a - b) + I(b^3) + d + u:v", data | {"d": [Decimal("1.5")]})
    assert_array_equal(found, [[-1, 8, 1.5, 3.6e9]])


def test_dates_compare_with_text():
    found = design_frame("~ I(day >= '1970-01-05') + I(day - as.Date('1970-01-02'))", COLUMNS)
    assert_array_equal(found.iloc[3:, 1:], [[0, 2], [1, 3], [1, 4]])


def test_awkward_names_work_and_stay_distinct():
    data = {name: [1, 2] for name in ("I", "log", "lambda", "Intercept", "T", "pi", "ab", "ab.1")}
    found = design_frame(
        "~ I(I) + log(log) + lambda + Intercept + T + pi + a + ab + ab.1", data | {"a": ["a", "b"]}
    )
    assert list(found)[3:] == ["lambda", "Intercept", "T", "pi", "ab", "ab.2", "ab.1"]
    assert list(found["pi"]) == [1, 2]


def test_responses():
    data = {"yn": ["no", "yes", "yes"], "s": [1, 2, 3]}
    text = build_design("yn ~ 1", data)[0].response
    assert (text.levels, list(text.values)) == (("no", "yes"), [0, 1, 1])
    assert build_design("cbind(s, 5 - s) ~ 1", data)[0].response.values.tolist() == [[1, 4], [2, 3], [3, 2]]
    assert build_design("~ s", data)[0].response is None


def test_one_positional_mask_for_everything():
    frame = pd.DataFrame({"y": [1, 2, 3, 4], "x": [1, np.nan, 3, 4], "o": [5, 6, 7, 8]}, index=[0, 1, 0, 1])
    formula, options = "y ~ x + offset(o)", {"weights": [0, 2, 3, 4], "n_trials": "o", "ziformula": "~ o"}
    with pytest.raises(InputError, match=r'x \(row 1\).*na_action="omit"'):
        build_design(formula, frame, **options)
    design, recipe = build_design(formula, frame, na_action="omit", **options)
    assert (list(recipe.kept), list(recipe.omitted), list(design.index)) == ([0, 2, 3], [1], [0, 0, 1])
    assert list(design.weights) == [0, 3, 4]
    for column in (design.fixed.offset, design.n_trials, design.parts["zi"].matrix[:, 1]):
        assert list(column) == [5, 7, 8]


def test_weights_are_aligned_or_refused():
    frame = pd.DataFrame({"y": [1, 2, 4], "t": list("abc")}, index=list("pqr"))
    shuffled = pd.Series([3, 1, 2], index=list("rpq"))
    assert list(build_design("y ~ 1", frame, weights=shuffled)[0].weights) == [1, 2, 3]
    assert list(build_design("y ~ 1", frame, n_trials=np.int64(4))[0].n_trials) == [4, 4, 4]
    for weights, words in [
        (pd.Series([1, 2, 3]), "index does not match"),
        ([1, 2], "each of the 3 rows"),
        ([1, -1, 1], "row 'q'"),
        (np.inf, "finite"),
        ([1, None, 1], "missing values in `weights`"),
        ("t", "must be numbers"),
        ("yy", "Did you mean 'y'"),
        ({1}, "got set"),
    ]:
        with pytest.raises((InputError, InputTypeError), match=words):
            build_design("y ~ 1", frame, weights=weights)
    with pytest.raises(InputError, match="whole numbers"):
        build_design("y ~ 1", frame, n_trials=2.5)


def test_dot_leaves_out_columns_with_another_role():
    frame = pd.DataFrame(
        {"w": [1, 2, 3], "id": [[1], [2], [3]], "y": [3, 1, 2], "x": [0, 1, 5], "g": list("aab")}
    )
    design, recipe = build_design("y ~ . - id + (x | g)", frame, weights="w", ziformula="~ . - id")
    assert design.fixed.names == design.parts["zi"].names == ("(Intercept)", "x")
    assert recipe.variables == ("w", "id", "y", "x", "g")
    assert recipe.apply({"x": [7]}, groups=False).fixed.matrix.tolist() == [[1, 7]]


def test_rows_beyond_one_block():
    x = np.arange(700_000.0)
    found = design_frame("~ 0 + x:g", {"x": x, "g": x % 2 == 1}).to_numpy()
    assert_array_equal(found, np.column_stack([x * (1 - x % 2), x * (x % 2)]))


CSV = (
    "site,y,x,note\nNorth Bay,10,1.5,1\nSouth,20,2.5,1\nNorth Bay,15,0.5,2\nSouth,5,3.25,1\nSouth,30,4.5,3\n"
)


def from_csv(text, formula="y ~ site + x"):
    return design_frame(formula, pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace("South,20", " South ,20"),
        CSV.replace("North Bay,10", "North\xa0Bay\u200b,10"),
        CSV + ",,,\n,,,\n",
        CSV.replace("\nSouth,5", "\n ,,,\nSouth,5"),
        CSV.replace("\n", ",\n"),
    ],
)
def test_harmless_mess_gives_the_clean_result(text):
    clean, messy = from_csv(CSV, "y ~ ."), from_csv(text, "y ~ .")
    assert list(messy) == list(clean)
    assert_array_equal(messy, clean)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CSV.replace(",", ";").replace(".", ","), 'sep=";"'),
        (CSV.replace(",", "\t"), "not split"),
        ("Survey 2024,,,\n" + CSV, "title rows"),
        (CSV.replace(",", ", "), "stray spaces"),
        (CSV + CSV, "Row 5 of `data` repeats the header"),
        (CSV + "Total,80,12.25,8\n", "totals row"),
        (CSV.replace("2.5", "?"), r"'x' holds '\?'"),
        (CSV.replace("2.5", "about 2"), "numbers stored as text: 'about 2'"),
        (CSV.replace("2.5", "\uff11.5"), "numbers stored as text"),
        (CSV.replace("2.5", '"2,5"'), "numbers stored as text: '2,5'"),
        (CSV.replace("South,20", "n.a.,20"), "marks a missing value"),
        (CSV.replace("South,20", " ,20"), r"missing values in site \(row 1\)"),
    ],
)
def test_misread_files_are_refused_with_the_cause(text, words):
    with pytest.raises(InputError, match=words):
        from_csv(text)


def test_unnamed_and_shifted_columns():
    with pytest.raises(InputError, match="index_col=0"):
        from_csv(",y,x\n0,1,5\n1,2,3\n", "y ~ .")
    with pytest.raises(InputError, match="index_col=False"):
        from_csv("y,x,z\n1.5,2,3,\n2.5,4,1,\n", "y ~ x")
    with pytest.raises(InputError, match="index_col=False"):
        from_csv("y,x,z\n1,2,3,\n1,4,1,\n", "y ~ x")
    with pytest.warns(TulpaWarning, match="index_col=False"):
        from_csv("y,x,z\n1,2,3,\n5,4,1,\n", "y ~ x")


def test_totals_need_no_label_but_a_doubling_series_is_data():
    with pytest.raises(InputError, match="totals row"):
        design_frame("~ x", {"x": [*range(20), 190]})
    assert len(design_frame("~ x", {"x": 2.0 ** np.arange(25)})) == 25


def test_levels_can_be_meant():
    data = {"zip": ["01234", "20001", "01234"], "day": ["2024-01-01", "2024-01-02", "2024-01-01"]}
    for term, words in [
        ("zip", "numbers"),
        ("ifelse(day == '2024-01-01', zip, 0)", "numbers"),
        ("day", "dates"),
    ]:
        with pytest.raises(InputError, match=f"{words} stored as text"):
            design_frame(f"~ {term}", data)
    assert list(design_frame("~ factor(zip) + (1 | zip)", data))[1:] == ["factor(zip)20001"]
    assert list(design_frame("~ r", {"r": pd.Categorical(["EU", "NA"])}))[1:] == ["rNA"]
    assert list(design_frame("~ rh", {"rh": ["+", "-"]}))[1:] == ["rh+"]
    for twin in ("male.", "\uff4dale"):
        with pytest.raises(InputError, match="has both"):
            design_frame("~ sex", {"sex": [twin, "male", "female"]})
    assert design_frame("~ g", {"g": ["AA", "Aa", "aa"]}).shape == (3, 3)
    mixed = {"sex": ["Male", "male", "female"]}
    with pytest.raises(InputError, match=r"'Male' and 'male'.*tolower\(sex\)"):
        design_frame("~ sex", mixed)
    assert list(design_frame("~ tolower(sex)", mixed))[1:] == ["tolower(sex)male"]
    with pytest.warns(TulpaWarning, match="'male' and 'Male'"):
        assert design_frame("~ factor(sex)", mixed).shape == (3, 3)
    with pytest.raises(InputError, match=r"na_values=\['Missing'\]"):
        design_frame("~ sex", {"sex": ["Missing", "male", "female"]})
