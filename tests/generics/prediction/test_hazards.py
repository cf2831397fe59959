"""Hazards, against scipy's densities and survival functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pytulpa as pt
from tests.model_zoo import table

TIMES = np.array([0.01, 0.7, 3, 12])
ORACLES = {
    "weibull": lambda eta, phi: stats.weibull_min(phi, scale=np.exp(eta)),
    "exponential": lambda eta, phi: stats.expon(scale=np.exp(eta)),
    "loglogistic": lambda eta, phi: stats.fisk(phi, scale=np.exp(eta)),
    "lognormal": lambda eta, phi: stats.lognorm(np.sqrt(phi), scale=np.exp(eta)),
    "gamma": lambda eta, phi: stats.gamma(phi, scale=np.exp(eta) / phi),
    "gaussian": lambda eta, phi: stats.norm(eta, np.sqrt(phi)),
}


def fitted(left, family, **arguments):
    return pt.tulpa(
        f"{left} ~ x", table().eval("top = amount + 20"), family, control=dict(seed=1), **arguments
    )


def hazards(fit, **new):
    """At x = 1, (draws, times)."""
    return fit.avg_predictions(newdata={"x": [1], **new}, type="hazard", times=TIMES).posterior_draws("DxP")


def oracle(fit, family, phi=None):
    b = fit.draws
    phi = b.get("phi", 1 + 0 * b["x"]) if phi is None else phi
    return ORACLES[family]((b["(Intercept)"] + b["x"]).to_numpy()[:, None], phi.to_numpy()[:, None])


def hazard_of(distribution):
    return np.exp(distribution.logpdf(TIMES) - distribution.logsf(TIMES))


@pytest.mark.parametrize("family", ORACLES)
@pytest.mark.parametrize("left", ["amount", "Surv(amount, z < 1)", "Surv(amount / 2, amount, z < 1)"])
def test_the_hazard_is_the_density_over_the_survival(family, left):
    fit = fitted(left, family)
    assert_allclose(hazards(fit), hazard_of(oracle(fit, family)), rtol=1e-7)


def test_it_follows_a_dispersion_formula():
    fit = fitted("Surv(amount, z < 1)", "weibull", dispformula="~ x")
    shape = np.exp(fit.draws["disp_(Intercept)"] + fit.draws["disp_x"])
    assert_allclose(hazards(fit), hazard_of(oracle(fit, "weibull", shape)), rtol=1e-7)


def test_extra_zeros_leave_it_alone_and_are_no_default_time():
    fit = fitted("I(amount * (z < 1))", "gamma", ziformula="~ 1")
    assert_allclose(hazards(fit), hazard_of(oracle(fit, "gamma")), rtol=1e-7)
    curve = fit.predict({"x": [1, None]}, "hazard")
    assert curve.columns.min() > 0 and (curve.iloc[0] > 0).all() and curve.iloc[1].isna().all()


def test_it_follows_truncation():
    fit = fitted("amount | trunc(lb = 0.02, ub = top)", "lognormal")
    whole = oracle(fit, "lognormal")
    with pytest.warns(pt.TulpaWarning, match="not a number"):
        found = hazards(fit, top=[5])
    assert_allclose(found[:, 1:3], whole.pdf(TIMES[1:3]) / (whole.cdf(5) - whole.cdf(TIMES[1:3])), rtol=1e-7)
    assert (found[:, 0] == 0).all() and np.isnan(found[:, 3]).all()


def test_a_weibulls_hazard_ratio_is_the_same_at_every_time():
    fit = pt.tulpa("Surv(time, status) ~ age + sex", pt.load_data("lung"), "weibull", control=dict(seed=1))
    ratios = fit.emmeans("sex", type="hazard", times=[10, 500]).pairs()
    assert list(ratios["time"]) == [10, 500]
    assert_allclose(ratios.posterior_draws("PxD"), [np.exp(fit.draws["phi"] * fit.draws["sex"])] * 2)


@pytest.mark.parametrize(
    ("left", "zeros"),
    [("amount", None), ("Surv(amount / 2, amount, z < 1)", None), ("I(amount * (z < 1))", "~ 1")],
)
def test_a_hazard_keeps_its_digits_where_no_one_survives(left, zeros):
    fit, time = fitted(left, "weibull", ziformula=zeros), 1e20
    found = fit.avg_predictions(newdata={"x": [0]}, type="hazard", times=time).posterior_draws("DxP")[:, 0]
    shape, scale = fit.draws["phi"], np.exp(fit.draws["(Intercept)"])
    assert_allclose(found, shape / time * (time / scale) ** shape, rtol=1e-10)


def test_refusals():
    with pytest.raises(pt.InputError, match="`times` above 0 and below inf; got 0"):
        fitted("amount", "weibull").predict(type="hazard", times=[0, 1])
    with pytest.raises(pt.InputError, match="continuous times"):
        fitted("count", "poisson").predict(type="hazard")
