"""Slopes on the reference grid, against the draws' own arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pytulpa as pt

pytestmark = pytest.mark.filterwarnings("ignore:Dropped .* aliased")


def table():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"a": np.repeat(list("pqr"), 20), "b": np.tile(list("uv"), 30), "x": rng.random(60)})
    return d.assign(y=np.exp(d.x + rng.normal(size=60)), treated=1 * (d.b == "v"), year=np.arange(60) % 12)


def fitted(formula, d=None, **arguments):
    return pt.tulpa(formula, table() if d is None else d, control=dict(seed=1), **arguments)


def draws(result):
    return pt.posterior_draws(result, "DxP")


def test_slopes_and_their_differences_are_sums_of_coefficients():
    fit = fitted("y ~ a * x + I(x^2)")
    b, slopes = fit.draws, fit.emtrends("a", "x", at={"x": 3})
    first = b["x"] + 6 * b["I(x^2)"]
    assert_allclose(draws(slopes).T, [first, first + b["aq:x"], first + b["ar:x"]], atol=1e-3)
    assert_allclose(draws(slopes.pairs())[:, 0], -b["aq:x"], atol=1e-7)
    assert "Slope of y in x" in repr(slopes) and "At x = 3." in repr(slopes)


def test_a_column_of_two_values_has_its_slope():
    fit = fitted("y ~ treated * a")
    assert_allclose(draws(fit.emtrends("a", "treated"))[:, 0], fit.draws["treated"], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_slope_can_be_known_where_the_mean_is_not(unit):
    d = table().query("a != 'r' or b != 'v'").eval(f"x = x * {unit}")
    fit = fitted("y ~ a * b + x", d)
    assert_allclose(draws(fit.emtrends("a", "x")).T * unit, [fit.draws["x"] * unit] * 3, atol=1e-7)


def test_so_can_an_average_difference_on_the_link_scale():
    fit = fitted("y ~ a * b + x", table().query("a != 'r' or b != 'v'"))
    assert_allclose(draws(fit.avg_comparisons("x", type="link", newdata=table()))[:, 0], fit.draws["x"])
    with pytest.warns(pt.TulpaWarning, match="cannot be estimated"):
        assert fit.avg_comparisons("b", type="link")["estimate"].isna().all()


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_level_with_one_value_has_no_slope(unit):
    d = table()
    fit = fitted("y ~ a * x", d.assign(x=unit * np.where(d.a == "r", 0.5, d.x)))
    with pytest.warns(pt.TulpaWarning, match="not a number for 'r': it cannot be estimated"):
        assert fit.emtrends("a", "x")["estimate"].isna().tolist() == [False, False, True]


def test_a_trend_beside_a_field_leaves_it_out():
    fit = fitted("y ~ year", temporal=pt.temporal_ar1("year"))
    slope = fit.emtrends(var="year")
    assert_allclose(draws(slope)[:, 0], fit.draws["year"], atol=1e-7)
    assert "Fields are left out." in repr(slope)
    with pytest.raises(pt.InputError, match="on which a field is indexed"):
        fit.emtrends(var="year", at={"year": 3})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs the one column"),
        (dict(var=["x", "a"]), "needs the one column"),
        (dict(var="a"), "has levels, so it has no slope"),
        (dict(var="log(x)"), "is not a column"),
        (dict(var="x", type="response"), r"does not undo log\(y\)"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(pt.InputError, match=message):
        fitted("log(y) ~ a * log(x)").emtrends("a", **arguments)


def test_a_slope_at_the_mean_of_a_centred_column_keeps_its_digits():
    fit = fitted("y ~ x", table().assign(x=np.linspace(-1, 1, 60) + 1e-15).eval("y = y + 1e5"))
    for slopes in (fit.emtrends(var="x"), fit.avg_slopes(newdata={"x": [1e-17]})):
        assert_allclose(draws(slopes)[:, 0], fit.draws["x"], atol=1e-5)


def test_a_truncation_bound_needs_values_for_its_slope():
    fit = fitted("y | trunc(lb = least) ~ x", table().eval("least = y / 3"), family="weibull")
    with pytest.raises(pt.InputError, match="not truncated by 'least'"):
        fit.emtrends(var="least", type="response")
    assert fit.emtrends(var="least", at={"least": 1}, type="response")["conf.low"].item() > 0


@pytest.mark.parametrize("method", [np.array([1, -1, 0]), pd.Series([1, -1, 0])])
def test_a_contrasts_coefficients_need_a_name(method):
    with pytest.raises(TypeError, match="a dict of names and coefficients"):
        fitted("y ~ a * x").emtrends("a", "x").contrast(method)
