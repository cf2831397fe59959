"""Predictions from models with several parts, or with precision weights."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import pytulpa as pt

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.uniform(-1, 1, 200), "w": RNG.uniform(1, 50, 200)})
DATA["spread"] = 1 + DATA["x"] + np.exp(DATA["x"]) * RNG.normal(size=200)
DATA["precise"] = DATA["x"] + 2 * RNG.normal(size=200) / np.sqrt(DATA["w"])
DATA["count"] = RNG.negative_binomial(3, 0.3, 200) * (RNG.random(200) > expit(DATA["x"] - 1))
NEW = pd.DataFrame({"x": [-0.5, 0.8]})
CALLS = {
    "normal": ("spread ~ x", dict(dispformula="~ .")),
    "lognormal": ("exp(spread) ~ x", dict(family="lognormal", dispformula="~ x")),
    "inflated": ("count ~ x", dict(family="negbin", ziformula="~ x", dispformula="~ x")),
    "hurdle": ("count ~ x", dict(family="truncated_poisson", ziformula="~ x")),
    "precision": ("precise ~ x", dict(weights="w", weights_type="precision")),
}


@functools.cache
def fit_of(name):
    return pt.tulpa(CALLS[name][0], DATA, control=dict(seed=1), **CALLS[name][1])


def line(fit, prefix, x=NEW["x"]):
    return fit.draws[[f"{prefix}(Intercept)", f"{prefix}x"]].to_numpy() @ [np.ones(len(x)), x]


@pytest.mark.parametrize(
    ("name", "scale", "prefix", "inverse"),
    [
        ("normal", "response", "", lambda eta: eta),
        ("normal", "conditional", "", lambda eta: eta),
        ("normal", "disp", "disp_", np.exp),
        ("inflated", "conditional", "", np.exp),
        ("inflated", "zprob", "zi_", expit),
        ("inflated", "disp", "disp_", np.exp),
        ("hurdle", "conditional", "", lambda eta: np.exp(eta) / -np.expm1(-np.exp(eta))),
        ("hurdle", "zprob", "zi_", expit),
    ],
)
def test_each_part_follows_its_own_predictor(name, scale, prefix, inverse):
    fit = fit_of(name)
    eta = line(fit, prefix)
    centre, sd = eta.mean(axis=0), eta.std(axis=0, ddof=1)
    for interval, limits in (
        ("quantile", np.quantile(eta, [0.025, 0.975], axis=0)),
        ("normal", centre + np.outer([-1.959964, 1.959964], sd)),
    ):
        found = fit.predict(NEW, type=scale, se_fit=True, interval=interval)
        assert_allclose(found.T, [inverse(centre), sd, *inverse(limits)], rtol=1e-6)


def test_a_mean_uses_every_part_that_it_depends_on():
    fit = fit_of("lognormal")
    assert_allclose(
        fit.posterior_linpred(NEW, transform=True), np.exp(line(fit, "") + np.exp(2 * line(fit, "disp_")) / 2)
    )
    with pytest.raises(pt.InputError, match='interval="quantile"'):
        fit.predict(type="response", se_fit=True, interval="normal")
    mean, count, zero = (
        fit_of("inflated").predict(type=each) for each in ("response", "conditional", "zprob")
    )
    assert_allclose(mean, count * (1 - zero))


def test_parts_without_a_formula():
    fit = fit_of("precision")
    sd = np.sqrt(fit.draws["phi"])
    expected = [np.sqrt(fit.phi), np.log(sd).std(), *sd.quantile([0.025, 0.975])]
    assert_allclose(fit.predict(NEW, type="disp", se_fit=True), [expected] * 2)
    assert_allclose(fit.update(phi=9).predict(NEW, type="disp", se_fit=True), [[3, 0, 3, 3]] * 2)
    assert_allclose(fit.predict(NEW, type="zprob", se_fit=True), 0)
    with pytest.raises(pt.InputError, match="has none"):
        fit_of("hurdle").predict(type="disp")


def assert_standard_normal(z):
    assert abs(z.mean()) < 5 / z.size**0.5 and abs(z.var() - 1) < 5 * (2 / z.size) ** 0.5


def test_a_dispersion_formula_reaches_simulations_residuals_and_r2():
    fit = fit_of("normal")
    mean, sd = line(fit, "", DATA["x"]), np.exp(line(fit, "disp_", DATA["x"]))
    for new in (None, DATA[["x"]]):
        assert_standard_normal((fit.posterior_predict(new, seed=1) - mean) / sd)
    assert_allclose(fit.residuals(), (DATA["spread"] - mean.mean(axis=0)) / np.exp(np.log(sd).mean(axis=0)))
    explained = mean.var(axis=1, ddof=1)
    assert_allclose(fit.bayes_R2(summary=False), explained / (explained + (sd**2).mean(axis=1)))
    assert "disp_x" in fit.update(". ~ . + w").coef() and "phi" in fit.update(dispformula=None).draws


def test_precision_weights_reach_simulations_residuals_and_r2():
    import statsmodels.formula.api as smf

    fit = fit_of("precision")
    mean, sd = line(fit, "", DATA["x"]), np.sqrt(fit.draws[["phi"]].to_numpy())
    for new, weights in [(None, DATA["w"]), (DATA.assign(w=9), 9), (DATA[["x"]], 1)]:
        assert_standard_normal((fit.posterior_predict(new, seed=1) - mean) * np.sqrt(np.array(weights)) / sd)
    assert np.isnan(fit.posterior_predict(NEW.assign(w=[1, np.nan]))).all(axis=0).tolist() == [False, True]
    assert_allclose(fit.residuals(), fit.residuals("response") * np.sqrt(DATA["w"] / fit.phi))
    r2 = fit.bayes_R2().iloc[0]
    assert (
        abs(r2["estimate"] - smf.wls("precise ~ x", DATA, weights=DATA["w"]).fit().rsquared)
        < r2["std.error"] / 2
    )
    assert fit.update(". ~ 1").weights_type == "precision" and fit.update(weights=None).weights_type is None
