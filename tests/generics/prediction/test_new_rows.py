"""What new rows need: a cell that can be estimated, and their own trials and weights."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pytulpa as pt
from pytulpa.formula import build_design
from pytulpa.model.estimability import NullSpace
from pytulpa.plots.curves import Sweep

CELLS = pd.DataFrame({"a": list("ppqq"), "b": list("uvuv")})


def with_empty_cell(cell):
    data = pd.concat([CELLS.drop(cell)] * 20, ignore_index=True)
    return data.assign(y=np.random.default_rng(0).poisson(2, len(data)))


def aliased_fit(*arguments, **options):
    with pytest.warns(pt.TulpaWarning, match="aliased"):
        return pt.tulpa(*arguments, mode="laplace", **options)


def nan_rows(call):
    with pytest.warns(pt.TulpaWarning, match="cannot be estimated"):
        return np.isnan(np.asarray(call())).reshape(-1, 4).all(axis=0).nonzero()[0].tolist()


@pytest.mark.parametrize("cell", range(4))
@pytest.mark.parametrize("terms", ["a * b", "0 + a:b", "C(a, sum) * C(b, helmert)"])
def test_an_empty_cell_has_no_prediction(terms, cell):
    fit = aliased_fit(f"y ~ {terms}", with_empty_cell(cell), "poisson")
    assert nan_rows(lambda: fit.predict(CELLS, se_fit=True).T) == [cell]
    assert nan_rows(lambda: fit.posterior_linpred(CELLS)) == [cell]
    assert nan_rows(lambda: fit.posterior_predict(CELLS)) == [cell]
    with pytest.raises(pt.InputError, match=f"rows {cell} of `newdata` cannot be estimated"):
        fit.pointwise_loglik(newdata=CELLS.assign(y=1))
    assert fit.predict(CELLS.drop(cell)).notna().all() and fit.model_matrix(CELLS).notna().all(axis=None)


@pytest.mark.parametrize("terms", ["a * b", "0 + a:b"])
@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_an_empty_cell_of_a_categorical_response(family, terms):
    fit = aliased_fit(f"pmin(y, 2) ~ {terms}", with_empty_cell(0), family)
    assert nan_rows(lambda: fit.predict(CELLS, type="response").T) == [0]


def test_only_the_parts_that_a_scale_uses_must_be_estimable():
    fit = aliased_fit("y ~ a", with_empty_cell(3), dispformula="~ a * b")
    assert fit.predict(CELLS, type="response").notna().all()
    assert nan_rows(lambda: fit.predict(CELLS, type="disp")) == [3]
    assert nan_rows(lambda: fit.posterior_predict(CELLS)) == [3]


def test_a_cell_whose_rows_have_no_weight_is_empty():
    data = pd.concat([CELLS] * 10, ignore_index=True).assign(y=np.arange(40) % 3, w=[1, 1, 0, 1] * 10)
    assert nan_rows(aliased_fit("y ~ a * b", data, "poisson", weights="w").fitted) == [2]


def test_collinear_numbers_predict_only_along_their_line():
    celsius = np.linspace(-5, 30, 30)
    data = {"y": np.sin(celsius), "c": celsius, "f": 1.8 * celsius + 32}
    new = {"c": [0, 1e4, 10, 10], "f": [32, 18_032, 50.001, 50]}
    assert nan_rows(lambda: aliased_fit("y ~ c + f", data).predict(new)) == [2]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32))
def test_estimable_rows_are_those_that_leave_the_rank_alone(seed):
    rng = np.random.default_rng(seed)
    rows, units = rng.integers(0, 2, (12, 6)).astype(float), 10.0 ** rng.integers(-6, 7, 6)
    ranks = [0] + [np.linalg.matrix_rank(rows[:4, : j + 1]) for j in range(6)]
    space = NullSpace.of(rows[:4] * units, np.flatnonzero(np.diff(ranks)), np.ones(4), with_constant=False)
    expected = [np.linalg.matrix_rank(np.vstack([rows[:4], row])) == ranks[-1] for row in rows]
    assert_array_equal(space.estimable(rows * units), expected)


TRIALS = pd.DataFrame({"x": np.arange(6.0), "n": [40, 50, 60, 70, 80, 90], "s": [21, 24, 33, 35, 38, 47]})
TRIALS = TRIALS.assign(f=TRIALS["n"] - TRIALS["s"], p=TRIALS["s"] / TRIALS["n"], w=[1, 2, 3, 1, 2, 3])


@pytest.mark.parametrize(
    ("response", "options", "columns"),
    [
        ("cbind(s, f)", {}, ["s", "f"]),
        ("cbind(s, n - s)", {}, ["n"]),
        ("cbind(n - f, f)", {}, ["n"]),
        ("s", dict(n_trials="n"), ["n"]),
        ("p", dict(weights="n"), ["n"]),
        ("I(s / n)", dict(n_trials="n", weights="w"), ["n"]),
        ("s", dict(n_trials=100), []),
    ],
)
def test_trials_come_from_the_columns_that_gave_them(response, options, columns):
    fit = pt.tulpa(f"{response} ~ x", TRIALS, "binomial", "laplace", **options)
    new = TRIALS[["x", *columns]]
    assert_array_equal(fit.posterior_predict(new, seed=1), fit.posterior_predict(seed=1))
    assert fit.posterior_predict(new, n_trials=2).max() == 2
    assert not columns or fit.posterior_predict(TRIALS[["x"]]).max() == 1


@pytest.mark.parametrize(("argument", "column"), [("n_trials", "n"), ("weights", "w")])
def test_a_density_needs_the_trials_and_weights_of_its_rows(argument, column):
    named = dict(n_trials="n", weights="w")
    fit = pt.tulpa("s ~ x", TRIALS, "binomial", "laplace", **named | {argument: TRIALS[column].to_numpy()})
    with pytest.raises(pt.InputError, match=rf"`{argument}` as an array.*'\({argument}\)'"):
        fit.pointwise_loglik(newdata=TRIALS)
    new = TRIALS.rename(columns={column: f"({argument})"})
    assert_allclose(fit.pointwise_loglik(newdata=new), fit.pointwise_loglik())
    with pytest.raises(pt.InputError, match=f"`{argument}` as the column '{column}'"):
        fit.update(**named).pointwise_loglik(newdata=TRIALS.drop(columns=column))
    fit = fit.update(**{argument: 100})
    assert_allclose(fit.pointwise_loglik(newdata=TRIALS), fit.pointwise_loglik())


@pytest.mark.parametrize(("argument", "column"), [("n_trials", "n"), ("weights", "w")])
def test_update_keeps_an_array_only_with_its_own_rows(argument, column):
    def fit_with(values):
        return pt.tulpa("s ~ x", TRIALS, "binomial", "laplace", **{"n_trials": "n", argument: values})

    by_place, by_label, turned = fit_with(TRIALS[column].to_numpy()), fit_with(TRIALS[column]), TRIALS[::-1]
    renumbered = turned.reset_index(drop=True)
    for fit, data in [
        (by_place, turned),
        (by_place, renumbered),
        (by_label, renumbered),
        (by_place, turned[:3]),
    ]:
        with pytest.raises(pt.InputError, match=f"Pass `{argument}` for the rows of the new `data`"):
            fit.update(data=data)
    for again in (
        by_place.update(data=TRIALS.assign(z=1)),
        by_place.update(data=turned, **{argument: column}),
        by_label.update(data=turned),
    ):
        assert_allclose(again.coef(), by_place.coef())


def test_a_plot_tries_the_moments_that_its_axis_shows():
    hours = pd.Series(pd.date_range("2024-01-01", periods=24, freq="h", tz="Asia/Tokyo"))
    _, recipe = build_design("~ 0 + t", {"t": hours})
    ends = recipe.apply({"t": Sweep.of(hours, coded=False).values.iloc[[0, -1]]}).fixed.matrix
    assert_allclose(ends, recipe.apply({"t": hours.iloc[[0, -1]]}).fixed.matrix, rtol=1e-12)
