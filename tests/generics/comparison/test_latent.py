"""Rows with latent values of their own, against closed forms and grids."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

import pytulpa as pt
from pytulpa.generics.comparison.folds import unrelated_folds
from pytulpa.generics.comparison.refitting import mended_loo
from pytulpa.generics.refits import SmcPosterior
from pytulpa.generics.unseen import Unseen
from pytulpa.samplers.smc import SmcControl
from tests.generics.comparison.normal import OWN, ROWS, layout, normal_model, predictive
from tests.model_zoo import table


@pytest.mark.parametrize("name", OWN)
def test_loo_and_pit_integrate_a_rows_own_effects(name):
    fit, data, cover = normal_model(OWN[name], 2, 0.02)
    exact, result = predictive(data["y"], cover, 0.02, data["row"]), pt.tulpa_criteria(fit, pointwise=True)
    np.testing.assert_allclose(result.pointwise["elpd_loo"], exact.logpdf(data["y"]), atol=0.08)
    np.testing.assert_allclose(pt.tulpa_pit(fit), exact.cdf(data["y"]), atol=0.01)
    assert result.lpml == result.elpd_loo == pt.loo(fit).elpd_loo
    assert result.waic == pytest.approx(pt.waic(pt.pointwise_loglik(fit)).waic)
    assert result.p_loo == pytest.approx(result.lppd - result.elpd_loo)


def test_only_the_singletons_are_integrated():
    fit, data, cover = normal_model([("one", "some")], 2, 0.1)
    values, plain = (pt.loo(x, quiet=True).pointwise["elpd_loo"] for x in (fit, pt.pointwise_loglik(fit)))
    np.testing.assert_allclose(values[20:], plain[20:])
    exact = predictive(data["y"], cover, 0.1, data["row"]).logpdf(data["y"])
    np.testing.assert_allclose(values[:20], exact[:20], atol=0.1)


@pytest.mark.parametrize("origin", [0, 2010])
def test_a_row_of_a_pair_is_integrated_given_the_others_predictor(origin):
    rng, data = np.random.default_rng(2), layout().iloc[:20]
    data = data.assign(x=data["x"] + origin, y=rng.normal(size=20))
    model = pt.tulpa("y ~ 1 + (x | pair)", data, mode="laplace", phi=0.1).model
    draw = pd.Series(rng.normal(size=len(model.names)), model.names)
    draw.iloc[model.hyper_columns] = 2, 1, -0.6
    z = np.column_stack([np.ones(20), data["x"]])
    cover = z @ np.array([[4, -1.2], [-1.2, 1]]) @ z.T
    effects, other = (
        np.vecdot(z, draw.iloc[model.effect_columns].to_numpy().reshape(10, 2).repeat(2, axis=0)),
        np.arange(20) ^ 1,
    )
    shared = cover[np.arange(20), other]
    gain = shared / np.diag(cover)[other]
    exact = stats.norm.logpdf(
        data["y"], draw.iloc[0] + gain * effects[other], np.sqrt(np.diag(cover) - gain * shared + 0.1)
    )
    values = Unseen.of(model, np.tile(draw, (50, 1)), leaving=True).log_density(np.arange(20))
    np.testing.assert_allclose(values.mean(axis=0), exact, atol=0.005, rtol=1e-6)


def test_groups_of_rows_with_their_own_effects():
    fit, data, cover = normal_model(OWN["every row"], 2, 0.02)
    joint, y = cover + 0.02**2 * np.eye(ROWS), data["y"].to_numpy()
    rest = [stats.multivariate_normal(cov=joint[2:, 2:]).logpdf(y[data["pair"] != k]) for k in range(30)]
    exact = stats.multivariate_normal(cov=joint).logpdf(y) - rest
    np.testing.assert_allclose(pt.loo(fit, group="pair").pointwise["elpd_loo"], exact, atol=0.1)


@functools.cache
def counts(level):
    rng = np.random.default_rng(0)
    y = rng.negative_binomial(1, 1 / (1 + level), 150)
    return pd.DataFrame(dict(y=y, row=np.arange(150)))


@pytest.mark.parametrize("level", [5, 3000])
def test_counts_with_an_effect_a_row_against_a_grid(level):
    data = counts(level)
    call = dict(beta_prior=dict(sd=10), re_prior=pt.prior_half_normal(2), control=dict(seed=1))
    fit, y = pt.tulpa("y ~ 1 + (1 | row)", data, "poisson", **call), data["y"].to_numpy()
    eta = np.arange(-9, 12, 0.004)
    mu, sd = (
        x.ravel() for x in np.meshgrid(np.log(level) + np.linspace(-1.2, 0.4, 33), np.linspace(0.5, 2, 31))
    )
    poisson = np.exp(np.outer(eta, y) - np.exp(eta)[:, None] - gammaln(y + 1))
    rows = np.log(0.004 * stats.norm.pdf(eta, mu[:, None], sd[:, None]) @ poisson)
    joint = rows.sum(axis=1) - mu**2 / 200 - sd**2 / 8
    exact = logsumexp(joint) - logsumexp(joint[:, None] - rows, axis=0)
    assert pt.loo(fit, quiet=True).elpd_loo == pytest.approx(exact.sum(), abs=0.5)


def test_an_effect_a_row_does_not_beat_the_true_model():
    data, control = counts(5), dict(seed=1)
    true = pt.tulpa("y ~ 1", data, "neg_binomial_2", control=control)
    rival = pt.tulpa("y ~ 1 + (1 | row)", data, "poisson", control=control)
    table = pt.compare_models(true=true, rival=rival)
    assert table["model"][0] == "true" and table["delta"][1] > -15 and table.attrs["criterion"] == "loo"
    with pytest.warns(pt.TulpaWarning, match="'rival': WAIC is unreliable"):
        pt.compare_models(true=true, rival=rival, criterion="waic")


def test_many_rows_of_high_k_are_refitted_in_folds():
    fit, data, cover = normal_model([("x", "pair")], 3, 0.1)
    result = mended_loo(fit, "compare_models", pt.loo(fit, quiet=True))
    high, folds = np.asarray(result.reloo_idx), np.arange(ROWS)
    for rows, _ in unrelated_folds(fit.model, fit.inference.sample, high, 10).values():
        folds[rows] = rows[0]
    by_fold, by_row = (
        predictive(data["y"], cover, 0.1, each).logpdf(data["y"]) for each in (folds, data["row"])
    )
    gaps = (result.pointwise - by_fold)[high]
    assert len(high) > 10 and (np.abs(gaps) < 5 * result.pointwise_mcse[high] + 1e-6).all()
    assert abs((by_fold - by_row).sum()) < 1
    table = pt.compare_models(fit)
    assert "scored by refitting" in str(table) and table["elpd"][0] == result.elpd_loo


def test_folds_part_the_rows_of_a_small_group():
    fit, data, _ = normal_model([("one", "pair")], 3, 0.1)
    parts = unrelated_folds(fit.model, fit.inference.sample, np.random.default_rng(0).permutation(ROWS), 4)
    assert sorted(np.concatenate([rows for rows, _ in parts.values()])) == list(range(ROWS))
    assert all(data["pair"][rows].is_unique and 10 <= len(rows) <= 20 for rows, _ in parts.values())


HELD_OUT = {
    "intercepts": [("one", "g")],
    "slopes": [("one", "g"), ("x", "g")],
    "nested": [("one", "g"), ("one", "pair")],
    "crossed": [("one", "g"), ("one", "h")],
}


@pytest.mark.parametrize("name", HELD_OUT)
def test_groups_far_wider_than_the_noise_are_integrated(name):
    fit, data, cover = normal_model(HELD_OUT[name], 3, 0.1)
    result = pt.tulpa_kfold(fit, folds=data["g"] % 3)
    gaps = result.pointwise - predictive(data["y"], cover, 0.1, data["g"] % 3).logpdf(data["y"])
    assert (np.abs(gaps) < 5 * result.pointwise_mcse).all() and result.pointwise_mcse.median() < 0.03


@pytest.mark.parametrize("formula", ["y ~ 0 + factor(g)", "y ~ factor(g) * x"])
def test_a_fixed_level_held_out_whole_is_integrated(formula):
    data = normal_model(HELD_OUT["slopes"], 3, 0.1)[1]
    fit = pt.tulpa(formula, data, phi=0.01, beta_prior=dict(sd=3), control=dict(seed=1))
    x, result = pt.model_matrix(fit).to_numpy(), pt.tulpa_kfold(fit, folds=data["g"] % 3)
    gaps = result.pointwise - predictive(data["y"], 9 * x @ x.T, 0.1, data["g"] % 3).logpdf(data["y"])
    assert (np.abs(gaps) < 5 * result.pointwise_mcse + 0.002).all() and result.pointwise_mcse.median() < 0.03


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_a_fixed_level_under_other_families_is_the_ratio_of_evidence(family):
    data = table()
    fit = pt.tulpa("grade ~ f", data, family, control=dict(seed=1))
    result, out = pt.tulpa_kfold(fit, folds="f"), (data["f"] == "c").to_numpy()
    row, control = out.argmax(), SmcControl(seed=2)
    with_row, without = (
        SmcPosterior.run(fit.model.reweighted(1.0 * kept), control).log_mass
        for kept in (~out | (np.arange(ROWS) == row), ~out)
    )
    error = np.linalg.norm([with_row.mcse, without.mcse, result.pointwise_mcse.iloc[row]])
    assert result.pointwise.iloc[row] == pytest.approx(with_row.value - without.value, abs=5 * error)


def test_a_fixed_level_of_the_dispersion_is_integrated():
    data = table().assign(last=lambda d: 1.0 * (d["g"] == "F"))
    fit = pt.tulpa("real ~ 1", data, dispformula="~ last", control=dict(seed=1))
    rest = fit.model.reweighted(1 - data["last"].to_numpy())
    draws = SmcPosterior.run(rest, SmcControl(seed=2, n_particles=8000)).sample
    # Away from the mean a density is bounded, whatever the SD, so a plain average can be trusted.
    rows = np.flatnonzero(data["last"] * np.abs(data["real"] - data["real"][:50].mean()) > 1)
    plain = np.exp(fit.model.loglik(draws).get(rows))
    integrated = np.exp(Unseen.held_out(fit.model, draws[::8], rest.rows.weights > 0).log_density(rows))
    error = np.sqrt(plain.var(axis=0) / 8000 + integrated.var(axis=0) / 1000)
    assert len(rows) and (np.abs(plain.mean(axis=0) - integrated.mean(axis=0)) < 5 * error).all()


def test_new_groups_are_integrated_and_known_ones_are_not():
    fit, data, _ = normal_model(HELD_OUT["slopes"], 3, 0.1)
    new = pd.concat([data.iloc[:3], data.iloc[:3].assign(g=99)])
    values = pt.pointwise_loglik(fit, newdata=new)
    np.testing.assert_allclose(values[:, :3], pt.pointwise_loglik(fit)[:, :3])
    spread = np.sqrt(9 + 9 * new["x"][3:] ** 2 + 0.01)
    exact = stats.norm.logpdf(new["y"][3:], fit.draws[["(Intercept)"]], spread)
    np.testing.assert_allclose(values[:, 3:], exact, atol=0.02)
