"""Random effects in a zero or dispersion formula, and in categorical models, for known groups and new ones.

Each expected value is built from the draws by their names.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

import pytulpa as pt

GROUPS, EACH = 8, 25
CALLS = {
    "zi": dict(formula="sparse ~ x + (1 | g)", family="poisson", ziformula="~ (1 | g)"),
    "zi_alone": dict(formula="sparse ~ x", family="poisson", ziformula="~ (1 | g)"),
    "disp": dict(formula="real ~ x + (1 | g)", dispformula="~ (1 | g)"),
    "ordinal": dict(formula="grade ~ x + (1 | g)", family="ordinal"),
    "multinomial": dict(formula="grade ~ x + (1 | g)", family="multinomial", baseline="mid"),
}


def table():
    rng = np.random.default_rng(0)
    x, (u, v) = rng.normal(size=GROUPS * EACH), np.repeat(rng.normal(size=(2, GROUPS)), EACH, axis=1)
    grade = np.digitize(x + u + rng.logistic(size=len(x)), [-1, 1])
    return pd.DataFrame(
        {
            "x": x,
            "g": np.repeat(list("ABCDEFGH"), EACH),
            "sparse": rng.poisson(np.exp(1.5 + 0.3 * x + 0.4 * u)) * (rng.random(len(x)) > expit(v - 0.5)),
            "real": x + u + np.exp(0.6 * v) * rng.normal(size=len(x)),
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
        }
    )


@functools.cache
def fitted(name):
    return pt.tulpa(data=table(), control=dict(seed=1), **CALLS[name])


def predictor(fit, prefix, rows):
    """(draws, rows). A parameter that the model lacks is zero, as is a new group's effect."""
    draws = fit.draws.reindex(
        columns=[f"{prefix}(Intercept)", f"{prefix}x", *(f"{prefix}g[{g}]" for g in rows.g)], fill_value=0.0
    ).to_numpy()
    return draws[:, :1] + draws[:, 1:2] * rows.x.to_numpy() + draws[:, 2:]


def moments(name, rows):
    """The response's mean and variance at each draw; for a categorical one, of each level's indicator."""
    fit = fitted(name)
    eta = predictor(fit, "", rows)
    if name == "disp":
        return eta, np.exp(2 * predictor(fit, "disp_", rows))
    if name.startswith("zi"):
        mu, zero = np.exp(eta), expit(predictor(fit, "zi_", rows))
        return (1 - zero) * mu, (1 - zero) * mu * (1 + zero * mu)
    if name == "ordinal":
        below = expit(fit.draws[["low|mid", "mid|high"]].to_numpy()[:, None] - eta[..., None])
        p = np.diff(below, prepend=0, append=1)
    else:
        p = softmax(np.stack([predictor(fit, "low:", rows), eta, predictor(fit, "high:", rows)], -1), -1)
    return p, p * (1 - p)


@pytest.mark.parametrize("name", CALLS)
def test_known_groups(name):
    fit, rows = fitted(name), table()[::-7]
    mean = moments(name, rows)[0]
    assert_allclose(fit.posterior_epred(rows), mean, atol=1e-12)
    assert_allclose(fit.posterior_epred(rows[["x"]], re_form="NA"), moments(name, rows.assign(g="?"))[0])
    predicted = fit.predict(rows, "response", se_fit=True)
    assert_allclose(predicted["upper"], np.quantile(mean, 0.975, axis=0))
    assert_allclose(predicted["fit"], fit.fitted().loc[rows.index])


@pytest.mark.parametrize("name", CALLS)
def test_simulations_have_each_groups_moments(name):
    fit, data = fitted(name), table()
    mean, variance = moments(name, data)
    simulated = fit.simulate(1000, seed=1)
    if mean.ndim == 3:
        simulated = simulated.apply(lambda column: column.cat.codes)
    for y in (fit.posterior_predict(seed=1), fit.posterior_predict(data, seed=2), simulated.to_numpy().T):
        y = np.eye(3)[y.astype(int)] if mean.ndim == 3 else y
        # Moments over the draws, since simulate() takes them in another order.
        squares = (y - mean.mean(axis=0)) ** 2 - (variance + mean.var(axis=0))
        for departure in (y - mean.mean(axis=0), squares):
            by_group = departure.reshape(len(y), GROUPS, EACH, -1).mean(axis=2)
            assert np.abs(by_group.mean(axis=0) / by_group.std(axis=0)).max() * np.sqrt(len(y)) < 4.5


@pytest.mark.parametrize("name", CALLS)
def test_new_groups_come_from_the_population(name):
    fit, rows = fitted(name), pd.DataFrame({"x": 0.5, "g": ["new", "new", "other"]})
    epred, eta = fit.posterior_epred(rows, seed=1), np.atleast_3d(fit.posterior_linpred(rows, seed=1))
    assert_allclose(epred[:, 0], epred[:, 1])
    prefixes = {"multinomial": ["low:", "high:"], "zi_alone": []}.get(name, [""])
    scores = [
        (eta[..., k] - predictor(fit, prefix, rows)) / fit.draws[["sigma_re[g]"]].to_numpy()
        for k, prefix in enumerate(prefixes)
    ]
    if name.startswith("zi"):
        effects = logit(np.clip(1 - epred / np.exp(eta[..., 0]), 1e-15, 1)) - predictor(fit, "zi_", rows)
        scores.append(effects / fit.draws[["sigma_re[zi_g]"]].to_numpy())
    expected = np.eye(len(scores)) if name != "multinomial" else (np.eye(2) + 1) / 2
    found = np.cov(np.hstack([each[:, 1:] for each in scores]).T)
    assert_allclose(found, np.kron(expected, np.eye(2)), atol=4.5 * np.sqrt(2 / len(eta)))
    y = fit.posterior_predict(rows, seed=1)
    assert np.isfinite(y).all()
    assert_allclose(fit.predict(rows, "response"), fit.predict(rows, "response", re_form="NA"))


def test_a_new_group_has_its_own_dispersion():
    fit, rows = fitted("disp"), pd.DataFrame({"x": 0.0, "g": ["new"] * 400})
    log_sd = np.log(fit.posterior_predict(rows, seed=1).std(axis=1))
    scores = (log_sd - fit.draws["disp_(Intercept)"]) / fit.draws["sigma_re[disp_g]"]
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.14)
    new, population = (fit.predict(rows[:1], "disp", True, re_form=form).iloc[0] for form in (None, "NA"))
    spread = np.hypot(population["se.fit"], np.sqrt(np.mean(fit.draws["sigma_re[disp_g]"] ** 2)))
    assert new["se.fit"] == pytest.approx(spread, rel=0.15)


@pytest.mark.parametrize("name", CALLS)
def test_each_groups_coefficients(name):
    fit, rows = fitted(name), pd.DataFrame({"x": 0.0, "g": list("ABCDEFGH")})
    own = fit.coef(groups=True)["g"]
    assert list(own.index) == list(rows.g)
    for column in own.filter(like="(Intercept)"):
        assert_allclose(own[column], predictor(fit, column.removesuffix("(Intercept)"), rows).mean(axis=0))
