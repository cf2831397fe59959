"""A column means the same whatever type holds it, in the fitted data and in new data."""

import datetime
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pytulpa.errors import InputError, InputTypeError, TulpaWarning
from pytulpa.formula import build_design, design_frame

IDS = [10**17 + k for k in range(20)]
DAYS = pd.date_range("2024-01-01", periods=5)
BERLIN = DAYS.tz_localize("Europe/Berlin")
BANDS = pd.cut([0.5, 1.5, 12.5], [0, 1, 2, 13.0])


def pa():
    return pytest.importorskip("pyarrow")


def pl():
    return pytest.importorskip("polars")


def groups(table, **options):
    return build_design("~ (1 | g)", table, **options)[0].groups[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda ids: {"g": ids},
        lambda ids: {"g": [np.nan if code is None else np.int64(code) for code in ids]},
        lambda ids: {"g": [code and Decimal(code) for code in ids]},
        lambda ids: {"g": np.ma.masked_equal([code or 0 for code in ids], 0)},
        lambda ids: {"g": pd.array(ids, "Int64")},
        lambda ids: {"g": pa().array(ids)},
        lambda ids: {"g": pa().chunked_array([ids])},
        lambda ids: pa().table({"g": ids}),
        lambda ids: pa().record_batch({"g": ids}),
        lambda ids: pa().table({"g": ids}).to_reader(),
        lambda ids: pl().DataFrame({"g": ids}),
        lambda ids: pl().DataFrame({"g": pl().Series(ids, dtype=pl().Int128)}),
    ],
)
def test_long_identifiers_beside_a_missing_one(make):
    assert groups(make([*IDS, None]), na_action="omit").levels == tuple(map(str, IDS))


@pytest.mark.parametrize("codes", [np.array(IDS, float), np.arange(123_456_700, 123_456_799).astype("f4")])
def test_codes_that_floats_have_already_rounded_are_refused(codes):
    with pytest.raises(InputError, match="may have become one"):
        groups({"g": codes})
    assert len(groups({"g": np.array([1e18, 1e20], codes.dtype)}).levels) == 2


@pytest.mark.parametrize(
    ("fitted", "new", "codes"),
    [
        (["007", "010"], [10, 7, 8], [1, 0, 2]),
        (["007", "010"], [10.0, 7.0], [1, 0]),
        (["007", "010"], pd.Categorical([10, 7]), [1, 0]),
        (["007", "010"], [10, "new"], [1, 2]),
        ([7, 10], ["010", "7.0", "new"], [1, 0, 2]),
        (pd.Categorical(["1.0", "2.50"]), [2.5, 1], [1, 0]),
        ([f"0{code}" for code in IDS], IDS[::-1], list(range(20))[::-1]),
        ([0, 1], [True, False], [1, 0]),
        ([False, True], [1, 0], [1, 0]),
        ([False, True], ["True", "false"], [1, 0]),
        (["False", "True"], [True, False], [1, 0]),
        ([0.1, 1 / 3], np.float32([1 / 3, 0.1, 0.2]), [1, 0, 2]),
        (np.float32([0.1, 1 / 3]), [1 / 3, float(np.float32(0.1))], [1, 0]),
        (pd.Categorical(np.float32([0.1, 0.2])), [0.2, 0.1], [1, 0]),
        (BERLIN, DAYS[[3, 0]], [3, 0]),
        (DAYS, BERLIN[[3, 0]], [3, 0]),
        (BERLIN, BERLIN[[3, 0]].tz_convert("UTC"), [3, 0]),
        (BERLIN, pd.Categorical(BERLIN[[3, 0]].tz_convert("Asia/Tokyo")), [3, 0]),
        (BERLIN, DAYS[[3, 0]].tz_localize("UTC"), [3, 0]),
        (pd.Categorical(BERLIN), DAYS.date[[3, 0]], [3, 0]),
        (DAYS, ["2024/01/04", "2024-01-01 00:00:00", "new"], [3, 0, 5]),
        (pd.Categorical(pd.period_range("2024-01", periods=2, freq="M")), [pd.Period("2024-02")], [1]),
        (pd.Categorical(pd.to_timedelta([1, 2], "h")), pd.to_timedelta([120], "min"), [1]),
        ([datetime.time(14), datetime.time(9, 30)], [datetime.time(14)], [1]),
        ([datetime.time(14), datetime.time(9, 30)], ["14:00", "9:30"], [1, 0]),
        (BANDS, [BANDS[2], BANDS[0]], [2, 0]),
        (BANDS, BANDS[2], [2]),
        (BANDS, [pd.Interval(1, 2)], [1]),
        (BANDS, ["(2,13]"], [2]),
    ],
)
def test_a_level_is_found_under_another_type(fitted, new, codes):
    design, recipe = build_design("~ (1 | g)", {"g": fitted})
    assert list(recipe.apply({"g": new}).groups[0].codes) == codes
    if max(codes) < len(design.groups[0].levels):
        _, recipe = build_design("~ 0 + factor(g)", {"g": fitted})
        assert list(recipe.apply({"g": new}).fixed.matrix.argmax(axis=1)) == codes


@pytest.mark.parametrize(
    ("fitted", "new", "words"),
    [
        (["007", "7"], [7], "any of the fit's levels '007', '7'"),
        ([1 + 1e-9, 1 + 2e-9], np.float32([1]), "any of the fit's levels"),
        (DAYS, [20240101], "held dates in the fit, and holds numbers"),
        (BANDS, [0.5], "held intervals in the fit, and holds numbers"),
        ([1, 2], pd.to_timedelta([24], "h"), "held numbers in the fit, and holds durations"),
    ],
)
def test_a_level_that_is_in_doubt_is_refused(fitted, new, words):
    with pytest.raises(InputError, match=words):
        build_design("~ (1 | g)", {"g": fitted})[1].apply({"g": new})


def test_text_is_matched_as_it_is_spelt():
    _, recipe = build_design("~ (1 | g)", {"g": ["1.1", "1.2"]})
    with pytest.warns(TulpaWarning, match="'1.10' in `newdata`, where the fit had '1.1'"):
        assert list(recipe.apply({"g": ["1.10", "1.2"]}).groups[0].codes) == [2, 1]


@pytest.mark.parametrize("term", ["h", "log(h)", "offset(h)", "(h | g)"])
def test_numbers_and_durations_do_not_stand_for_each_other(term):
    numbers, durations = [1, 2], pd.to_timedelta([1, 2], "h")
    for fitted, new in [(numbers, durations), (durations, numbers), (numbers, pd.Categorical(durations))]:
        _, recipe = build_design(f"~ {term}", {"h": fitted, "g": ["a", "b"]})
        with pytest.raises(InputError, match="durations"):
            recipe.apply({"h": new, "g": "a"})


@pytest.mark.parametrize(
    "make",
    [
        lambda days: {"day": days},
        lambda days: {"day": pd.Series(days, dtype=object)},
        lambda days: pa().table({"day": days.to_series()}),
        lambda days: pa().table({"day": days.to_series()}).to_pandas(types_mapper=pd.ArrowDtype),
        lambda days: pl().DataFrame({"day": days.to_pydatetime().tolist()}),
    ],
)
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Denver"])
def test_a_zoned_day_is_that_of_its_own_clock(make, zone):
    formula = (
        "~ I(day >= '2024-01-04') + I(day <= as.Date('2024-01-02')) + I(day %in% '2024-01-03') + factor(day)"
        "+ as.Date(day) + I(day - as.Date('2024-01-01')) + I(day + 1 == '2024-01-03') + I(day > mean(day))"
        "+ findInterval(day, as.Date(c('2024-01-02', '2024-01-04')))"
    )
    expected = design_frame(formula, {"day": DAYS})
    pd.testing.assert_frame_equal(design_frame(formula, make(DAYS.tz_localize(zone))), expected)


def test_zoned_moments_keep_their_distances_when_the_clocks_change():
    hours = pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Berlin")
    design, recipe = build_design("~ 0 + t + (1 | t)", {"t": hours})
    assert_allclose(np.diff(design.fixed.matrix[:, 0]), 1 / 24)
    assert design.groups[0].levels[2:4] == ("2024-10-27 02:00+0200", "2024-10-27 02:00+0100")
    plain = recipe.apply({"t": hours[[4, 0]].tz_localize(None)})
    assert_array_equal(plain.fixed.matrix, design.fixed.matrix[[4, 0]])
    assert list(plain.groups[0].codes) == [4, 0]
    with pytest.raises(InputError, match="could be any"):
        recipe.apply({"t": hours[[2]].tz_localize(None)})


def test_midnights_with_their_own_offsets_are_days():
    days = [datetime.datetime.fromisoformat(f"2024-{day}") for day in ("01-01T00:00+01", "07-01T00:00+02")]
    assert groups({"g": days}).levels == ("2024-01-01", "2024-07-01")


@pytest.mark.parametrize(
    "make",
    [
        np.float32,
        np.float16,
        lambda doses: pd.array(doses, "Float32"),
        lambda doses: pd.Series(list(np.float32(doses)), dtype=object),
        lambda doses: pl().Series(doses, dtype=pl().Float32),
        lambda doses: pd.array(doses, pd.ArrowDtype(pa().float32())),
    ],
)
def test_short_floats_are_the_decimals_that_they_show(make):
    formula, doses = "~ d + I(d > 0.1) + I(d == 0.3) + factor(d) + cut(d, c(0, 0.2, 1))", [0.1, 0.2, 0.3]
    found, expected = design_frame(formula, {"d": make(doses)}), design_frame(formula, {"d": doses})
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(2.0**-40, 2.0**60, width=32), st.sampled_from([1, -1]))
def test_a_float32_is_what_numpy_prints(size, sign):
    x = np.float32([sign * size])
    found = design_frame("~ 0 + x", {"x": x}).iloc[0, 0]
    assert np.float32(found) == x[0]
    assert found == pytest.approx(float(str(x[0])), rel=0 if len(str(abs(x[0]))) <= 8 else 2e-7, abs=0)


def test_numbers_of_which_some_have_labels_are_not_a_factor(tmp_path):
    ages = pd.DataFrame({"age": np.int8([*range(20, 60), 99])})
    ages.to_stata(tmp_path / "a.dta", value_labels={"age": {99: "refused"}}, write_index=False)
    table = pd.read_stata(tmp_path / "a.dta")
    for each in (table, table.iloc[:-1]):
        with pytest.raises(InputError, match=r"numbers stored as text.*'refused'"):
            design_frame("~ age", each)
    assert design_frame("~ factor(age)", table).shape == (41, 41)


@pytest.mark.parametrize("term", ["factor(d)", "(1 | d)"])
@pytest.mark.parametrize(
    "codes",
    [[1, 2, 2, np.inf], ["1", "2", "2", "inf"], [1, 2, 2, "about 1"], ["2024-01-01", "2024-01-02", "soon"]],
)
def test_an_odd_code_is_queried(term, codes):
    with pytest.warns(TulpaWarning, match="(?i)'(inf|about 1|soon)'.*used as a level"):
        build_design(f"~ {term}", {"d": codes})
    build_design(f"~ {term}", {"d": pd.Categorical(list(map(str, codes)))})


def test_a_time_of_day_is_a_level_only_when_asked():
    with pytest.raises(InputError, match="times of day"):
        design_frame("~ t", {"t": [datetime.time(9), datetime.time(10)]})


def test_columns_that_are_not_used_do_no_harm():
    table = pl().DataFrame(
        {"x": [1, 2], "big": pl().Series([2**100, 1], dtype=pl().Int128), "b": [b"1", b"2"]}
    )
    assert design_frame("~ x", table).shape == (2, 2)
    table = pa().table({"t": pa().array([1, 2], pa().time64("ns")), "x": [1, 2]})
    assert design_frame("~ x", table).shape == (2, 2)
    with pytest.raises(InputTypeError, match="'t' holds values of type"):
        design_frame("~ t", table)


def test_big_endian_columns():
    array = np.array([(3, 1.5), (1, np.nan), (2, 0.1), (3, 1)], [("g", ">i4"), ("x", ">f4")])
    for table in (array, pd.DataFrame(array)):
        design, _ = build_design("~ x + (1 | g)", table, na_action="omit")
        assert list(design.groups[0].codes) == [1, 0, 1]
        assert list(design.fixed.matrix[:, 1]) == [1.5, 0.1, 1]


@pytest.mark.parametrize("header", ["NFC", "NFD"])
@pytest.mark.parametrize("typed", ["NFC", "NFD"])
def test_either_encoding_of_an_accent(header, typed):
    table, name = {unicodedata.normalize(header, "\xe2ge"): [1, 2]}, unicodedata.normalize(typed, "\xe2ge")
    design, recipe = build_design(f"~ {name}", table, weights=name)
    assert design.fixed.names[1] == "\xe2ge"
    assert list(recipe.apply(table).fixed.matrix[:, 1]) == list(design.weights) == [1, 2]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("as.numeric(f)", [1, 3, 4]),
        ("as.integer(as.factor(f))", [1, 3, 4]),
        ("as.numeric(factor(f))", [1, 2, 3]),
        ("as.numeric(f > 'b')", [0, 1, 1]),
        ("as.numeric(relevel(u, 3) == 'c')", [0, 1, 0]),
        ("relevel(u, 3)", [0, 0, 1]),
        ("relevel(u, 'b')", [0, 0, 1]),
        ("C(u, base = 4)", [0, 1, 0]),
    ],
)
def test_unused_levels_count_where_they_do_in_r(term, expected):
    f = pd.Categorical(list("acd"), list("abcd"), ordered=True)
    table = pd.DataFrame({"f": f, "u": f.as_unordered()})
    design, recipe = build_design(f"~ {term}", table)
    assert list(design.fixed.matrix[:, -1]) == expected
    assert_array_equal(build_design(f"~ {term}", recipe.needed(table))[0].fixed.matrix, design.fixed.matrix)


def test_a_matrix_beyond_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("pytulpa.formula.layout.memory_limit", lambda: 3e9)
    with pytest.raises(InputError, match=r"200,000 rows and 4,000 columns.*memory.*\(1 \| g\)"):
        design_frame("~ factor(g)", {"g": np.arange(200_000) % 4000})
