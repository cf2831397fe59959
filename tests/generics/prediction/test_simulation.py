"""Simulated responses, R-squared, tidy tables, and the calls that build a model again."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pytulpa as pt
from pytulpa.threads import thread_pool
from tests.model_zoo import CALLS, ROWS, table, zoo_fit

every_model = pytest.mark.parametrize("name", CALLS)


@every_model
def test_replicates_have_the_models_mean(name):
    fit = zoo_fit(name)
    y, mean = fit.posterior_predict(seed=1), fit.posterior_linpred(transform=True)
    if mean.ndim == 3:
        mean = mean @ np.arange(3)
    gaps = y - mean * (1 if fit.n_trials is None else fit.n_trials.to_numpy())
    assert np.abs(gaps.mean(axis=0) / gaps.std(axis=0) * np.sqrt(len(y))).max() < 5


@every_model
def test_pearson_residuals_are_standardised(name):
    assert 0.6 < np.std(zoo_fit(name).residuals().to_numpy()) < 1.6


def test_seeds_repeat_on_any_threads_and_spare_the_global_state():
    fit, new = zoo_fit("poisson"), {"x": np.zeros(1000), "exposure": 1}
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    results = []
    for threads in (1, 2):
        with thread_pool(threads):
            results.append(fit.posterior_predict(new, seed=3))
    assert_array_equal(*results)
    assert np.unique(results[0], axis=1).shape[1] == 1000  # no block repeats another's stream
    assert not np.array_equal(fit.simulate(), fit.simulate())
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_trials_of_new_rows():
    fit, new = zoo_fit("binomial"), {"x": [9.0, 9.0], "f": "a"}
    assert fit.posterior_predict(new, seed=1).max() == 1
    assert fit.posterior_predict({**new, "trials": [3, 5]}, seed=1).max(axis=0).tolist() == [3, 5]
    assert fit.posterior_predict(new, n_trials=[2, 7], seed=1).max(axis=0).tolist() == [2, 7]
    assert fit.posterior_predict(n_trials=1, seed=1).max() == 1


def test_simulate_gives_levels_and_varies_the_draw():
    levels = zoo_fit("ordinal").simulate(2, seed=1)
    assert list(levels) == ["sim_1", "sim_2"] and levels["sim_1"].dtype == table()["grade"].dtype
    fit = pt.tulpa("y ~ 1", {"y": np.arange(20.0)}, phi=1, control=dict(seed=1))
    # The posterior's variance of the mean, 1 / 20, and as much again from the noise.
    assert_allclose(fit.simulate(3000, seed=1).mean().var(), 0.1, rtol=0.15)


def test_r_squared_by_hand():
    fit, repeats = zoo_fit("gaussian"), table()["w"].to_numpy()
    explained = np.repeat(fit.posterior_linpred(), repeats, axis=1).var(axis=1, ddof=1)
    expected = (explained / (explained + fit.draws["phi"])).to_numpy()
    assert_allclose(fit.bayes_R2(summary=False), expected)
    summary = fit.bayes_R2()
    assert list(summary) == ["estimate", "std.error", "2.5%", "97.5%"]
    assert_allclose(summary.loc["R2", "estimate"], np.median(expected))


def test_r_squared_from_residuals_is_brms_formula():
    d = pt.load_data("cbpp").astype({"period": int})
    fit = pt.tulpa("incidence | trials(size) ~ factor(period) + (1 | herd)", d, "binomial", weights="period")
    shares = 1 / (1 + np.exp(-fit.posterior_linpred()))
    mean = shares * d["size"].to_numpy()
    explained, left = (np.repeat(x, d["period"], 1).var(1) for x in (mean, d["incidence"].to_numpy() - mean))
    assert_allclose(fit.bayes_R2(summary=False, variance="residual"), explained / (explained + left))
    assert 0 < zoo_fit("ordinal").bayes_R2(variance="residual")["estimate"].item() < 1
    with pytest.raises(pt.InputError, match="censored row has no residual"):
        pt.tulpa("real | cens(x > 0) ~ z", table()).bayes_R2(variance="residual")


def test_r_squared_of_two_levels_is_the_binomials():
    data = table().assign(high=lambda d: np.where(d.grade == "high", "yes", "no"))
    fits = [
        pt.tulpa("high ~ x", data, family, control=dict(seed=1)) for family in ("binomial", "multinomial")
    ]
    assert_allclose(*(fit.bayes_R2()["estimate"] for fit in fits), atol=0.015)


@every_model
def test_r_squared_is_a_share(name):
    values = zoo_fit(name).bayes_R2(ndraws=20, summary=False, seed=1)
    assert values.shape == (20,) and ((values > 0) & (values < 1)).all()


def test_no_variance_no_r_squared():
    fit = pt.tulpa("real ~ x", table(), "t", phi2=2, control=dict(seed=1))
    for call in (fit.bayes_R2, fit.residuals):
        with pytest.raises(pt.InputError, match="no finite variance"):
            call()


def test_tidy_and_glance():
    fit = zoo_fit("poisson")
    assert_allclose(fit.tidy(conf_level=0.8).set_index("term"), fit.summary(level=0.8).coefficients)
    row = fit.glance().iloc[0]
    assert (row.n_fixed, row.n_samples, row.logLik, row.converged) == (2, 400, fit.log_evidence, True)


def test_a_fits_matrix_is_a_copy_without_aliased_columns():
    with pytest.warns(pt.TulpaWarning, match="aliased"):
        fit = pt.tulpa("real ~ x + I(2 * x)", table())
    assert pt.model_matrix(fit.formula, table()).shape == (ROWS, 3)
    assert_allclose(fit.model_matrix() @ fit.coef(), fit.predict())
    fit = zoo_fit("tweedie")
    matrix = fit.model_matrix()
    matrix.iloc[:, 1] = 0.0
    assert_allclose(fit.model_matrix()["x"], table()["x"])


def test_update_is_the_call_with_changes():
    fit = zoo_fit("poisson")
    changed = fit.update(". ~ . + z", family="neg_binomial_2", phi=3)
    direct = pt.tulpa("count ~ x + z + offset(log(exposure))", table(), "nb2", phi=3, control=fit.control)
    pd.testing.assert_frame_equal(changed.draws, direct.draws)
    assert "phi" in changed.update(phi=None).draws
    assert fit.update(data=table()[:30]).N == 30
    assert fit.update(mode="laplace").update(mode="smc").backend == "smc"
    with pytest.raises(pt.InputError, match="Did you mean 'family'"):
        fit.update(famly="gaussian")


def test_prior_draws_follow_the_fits_priors():
    prior = pt.prior_predict(
        "real ~ x", table(), beta_prior=dict(mean=[5, -1], sd=[2, 0.5]), phi=4, n_draws=4000, seed=1
    )
    assert_allclose([prior.theta.mean(), prior.theta.std()], [[5, -1], [2, 0.5]], rtol=0.05)
    assert_allclose(prior.linpred, prior.theta @ pt.model_matrix("~ x", table()).T, atol=1e-12)
    assert_allclose((prior.y - prior.linpred).std(), 2, rtol=0.01)
    default, y = pt.prior_predict("real ~ x", table(), n_draws=4000, seed=1), table()["real"]
    assert_allclose(default.linpred.mean(axis=1).std(), 2.5 * y.std(), rtol=0.05)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "gamma"])
def test_prior_predict_takes_any_call(name):
    prior = pt.prior_predict(data=table(), control=dict(seed=1), **CALLS[name])
    assert prior.y.shape == (100, ROWS) and not np.isnan(prior.y).any()
    assert list(prior.theta) == zoo_fit(name).param_names and "simulated" in str(prior)
    pd.testing.assert_frame_equal(prior.priors, zoo_fit(name).prior_summary().table)


def test_prior_predict_says_what_it_cannot_draw():
    with pytest.warns(pt.TulpaWarning, match="NaN"):
        pt.prior_predict(data=table(), seed=1, **CALLS["gamma"])
    with pytest.raises(pt.InputError, match="improper"):
        pt.prior_predict("real ~ x", table(), beta_prior=dict(sd=np.inf))
    with pytest.raises(pt.InputError, match="beta_prior"):
        pt.prior_predict("real ~ x", table(), priors=1)
    with pytest.raises(pt.InputTypeError, match="formula, data, family"):
        pt.prior_predict("real ~ x", "gaussian", table())
