"""Summaries, the likelihood made from one, and the cheaper ways with long tables."""

import functools
import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytulpa import loo, posterior_epred, predict, tulpa, tulpa_loglik, waic
from pytulpa.inference.tall import infer_if_tall
from pytulpa.likelihood.summary import Request
from pytulpa.linalg.geometry import Geometry
from tests.tall import tables
from tests.tall.test_fits import CONTROL, model_of


@functools.cache
def fitted(table):
    return infer_if_tall(model_of(table()), CONTROL)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, tables.ROWS), max_size=4), st.sampled_from([tables.cutpoints, tables.wide]))
@np.errstate(all="ignore")
def test_summaries_of_any_parts_add_to_that_of_the_whole(cuts, table):
    found, ends = fitted(table), [0, *sorted(cuts), tables.ROWS]
    predictor, rows = found.model.fixed_predictor(), found.model.rows
    request = Request(400, 1, found.target.likelihood.expansion)
    parts = map(slice, ends, ends[1:])
    total = functools.reduce(
        operator.add, (request(predictor.take(part), rows.take(part), key) for key, part in enumerate(parts))
    )
    whole = request.expansion.expand(request.expansion.standardised(predictor), rows)
    assert total.n_rows == tables.ROWS
    assert total.taylor.value == pytest.approx(whole.value, abs=1e-7)
    np.testing.assert_allclose(total.taylor.gradient, whole.gradient, atol=1e-7)
    np.testing.assert_allclose(total.taylor.information, whole.information, atol=1e-6)
    assert 400 <= len(total.sample(400).chances) <= 500


def test_a_sample_estimates_totals_without_bias():
    found = fitted(tables.heavy_tailed_column)
    predictor, rows = found.model.fixed_predictor(), found.model.rows
    requests = (Request(400, seed, found.target.likelihood.expansion) for seed in range(200))
    samples = [request(predictor, rows).sample(200) for request in requests]
    totals = np.array([sample.rows.weights @ np.abs(sample.predictor.matrices[0]) for sample in samples])
    errors = totals.std(axis=0) / np.sqrt(len(totals))
    assert (np.abs(totals.mean(axis=0) - np.abs(predictor.matrices[0]).sum(axis=0)) < 4 * errors).all()


@pytest.mark.parametrize("table", [tables.dispersion, tables.cutpoints, tables.two_predictors])
@pytest.mark.parametrize("distance", [0.01, 0.5])
@np.errstate(all="ignore")
def test_derivatives_are_those_of_the_value(table, distance):
    joint = fitted(table).target.joint
    theta = joint.start + distance * np.random.default_rng(0).standard_normal((1, joint.dim))
    steps = 1e-5 * np.eye(joint.dim)
    for function, derivative in ((joint.log_density, joint.gradient), (joint.gradient, joint.precision)):
        slope = (function(theta + steps, 1.0) - function(theta - steps, 1.0)) / 2e-5
        sign = 1 if derivative == joint.gradient else -1
        np.testing.assert_allclose(sign * derivative(theta, 1.0)[0], slope, atol=1e-6 * np.abs(slope).max())


@pytest.mark.parametrize("table", [tables.outliers, tables.rare_events])
def test_no_far_point_rises_above_the_mode(table):
    joint, rng = fitted(table).target.joint, np.random.default_rng(0)
    steps = rng.standard_normal((2000, joint.dim)) * 10 ** rng.uniform(0, 6, (2000, 1))
    with np.errstate(all="ignore"):
        assert np.nanmax(joint.log_lik(joint.start + steps)) < joint.log_lik(joint.start[None])[0]


@pytest.mark.parametrize("shift, intercept", [(0, True), (0, False), (1e7, True)])
def test_a_long_table_has_the_geometry_of_its_columns(shift, intercept):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((70_000, 2)), rng.exponential(size=70_000)
    geometry = Geometry.of(np.column_stack([np.ones(len(x))] * intercept + [x + shift]), weights)
    centred = geometry.centred[:, -2:]
    np.testing.assert_allclose(centred.T @ centred, np.cov(x.T, aweights=weights, ddof=0), atol=1e-7)
    assert geometry.spans_constant() == intercept
    assert not geometry.aliased().any()
    assert Geometry.of(np.column_stack([x, x.sum(axis=1)]), weights).aliased().tolist() == [
        False,
        False,
        True,
    ]


def test_changes_to_a_large_table_do_not_reach_the_fit():
    rng = np.random.default_rng(0)
    columns = {name: rng.random(220_000) for name in ("y", "x", "z", "o", "unused")}
    table = pd.DataFrame(columns, np.arange(220_000)[::-1], copy=False)
    before = table.copy(deep=True)
    fit = tulpa("y ~ x + log(z) + offset(o)", table)
    for column in columns.values():
        column[:] = 2
    assert (table == 2).all(axis=None)
    pd.testing.assert_frame_equal(fit.model.data, before)
    assert np.array_equal(fit.y, before.y)
    assert np.array_equal(fit.offset, before.o)
    assert np.array_equal(fit.model.design.fixed.matrix[:, 1], before.x)


@pytest.fixture(scope="module")
def long_fit():
    return tulpa(**tables.rare_levels(50_000), control=dict(seed=1))


def test_criteria_from_an_outline_are_those_of_the_draws(long_fit):
    source = long_fit.model.loglik(long_fit.inference.sample)
    plain = tulpa_loglik(lambda columns: source.get(columns), source.n_obs, source.n_draws)
    ours, theirs = (loo(each, quiet=True) for each in (long_fit, plain))
    # The mean log-likelihood alone has a Monte Carlo error of sqrt(p / 2) over the root of the draws.
    assert ours.elpd_loo == pytest.approx(theirs.elpd_loo, abs=np.sqrt(3 / 1000))
    assert ours.n_high_k == theirs.n_high_k
    assert ours.pareto_k.mean() == pytest.approx(theirs.pareto_k.mean(), abs=0.15)  # the SD of one k
    pd.testing.assert_frame_equal(ours.pointwise[:39], theirs.pointwise[:39])
    ours, theirs = waic(long_fit).pointwise, waic(plain).pointwise
    np.testing.assert_allclose(ours.lppd, theirs.lppd, atol=1e-5)
    assert np.median(np.abs(ours.p_waic / theirs.p_waic - 1)) < 0.005
    assert ours.p_waic.sum() == pytest.approx(theirs.p_waic.sum(), abs=0.01)


def test_intervals_from_an_outline_are_those_of_the_draws(long_fit):
    rows = long_fit.model.data[:300]
    draws = np.asarray(posterior_epred(long_fit, rows))
    limits = predict(long_fit, rows, "response", se_fit=True)[["lower", "upper"]].to_numpy().T
    quantiles = np.quantile(draws, [0.025, 0.975], axis=0)
    # A tail quantile of 1,000 draws is out by 0.085 SDs.
    assert (np.abs(limits - quantiles) < 4 * 0.085 * draws.std(axis=0)).all()
    # The level without events takes the draws' own quantiles, which lie between two order statistics.
    low, high = (np.quantile(draws[:, 33:39], [0.025, 0.975], axis=0, method=m) for m in ("lower", "higher"))
    assert (low * (1 - 1e-9) <= limits[:, 33:39]).all() and (limits[:, 33:39] <= high * (1 + 1e-9)).all()
