"""Small calls of `tulpa` that between them have every family and every kind of fixed term."""

import functools

import numpy as np
import pandas as pd

from pytulpa import tulpa

ROWS = 60


def table(seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, ROWS))
    trials, mean = rng.integers(2, 9, ROWS), np.exp(1 + 0.4 * x)
    counts = rng.negative_binomial(4, 4 / (4 + mean))
    grade = np.digitize(x + rng.logistic(size=ROWS), [-0.7, 0.7])
    columns = {
        "x": x,
        "z": z,
        "f": np.resize(["a", "b", "c"], ROWS),
        "g": np.repeat(list("ABCDEF"), ROWS // 6),
        "exposure": rng.uniform(1, 2, ROWS),
        "w": rng.integers(1, 4, ROWS),
        "real": 1 + x + np.repeat(rng.normal(size=6), ROWS // 6) + rng.normal(size=ROWS),
        "amount": rng.gamma(6, mean / 6),
        "count": counts,
        "positive": counts + 1,
        "sparse": counts * (rng.random(ROWS) > 0.4),
        "claims": rng.gamma(rng.poisson(mean / 2), 1.0),
        "share": rng.beta(2 * mean, 5),
        "trials": trials,
        "wins": rng.binomial(trials, rng.beta(2 * mean, 5)),
        "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
    }
    return pd.DataFrame(columns, pd.Index([f"row {k}" for k in rng.permutation(ROWS)], name="label"))


CALLS = {
    "gaussian": dict(formula="real ~ poly(x, 2) + scale(z) * f", weights="w", weights_type="frequency"),
    "lognormal": dict(formula="amount ~ ns(x, 2)", family="lognormal"),
    "t": dict(formula="real ~ bs(x, 4)", family="t", phi2=5),
    "binomial": dict(formula="wins ~ x + C(f, sum)", family="binomial_probit", n_trials="trials"),
    "beta_binomial": dict(formula="cbind(wins, trials - wins) ~ x", family="beta_binomial"),
    "poisson": dict(formula="count ~ x + offset(log(exposure))", family="poisson"),
    "neg_binomial_2": dict(formula="count ~ cut(x, 3)", family="neg_binomial_2"),
    "neg_binomial_1": dict(formula="count ~ I(x - mean(x))", family="neg_binomial_1", phi=1),
    "truncated_poisson": dict(formula="positive ~ 0 + f", family="truncated_poisson"),
    "truncated_neg_binomial_2": dict(formula="positive ~ x", family="truncated_neg_binomial_2"),
    "gamma": dict(formula="amount ~ factor(w)", family="gamma_inverse"),
    "inverse_gaussian": dict(formula="amount ~ x + ordered(f)", family="inverse_gaussian"),
    "beta": dict(formula="share ~ x:f", family="beta"),
    "tweedie": dict(formula="claims ~ x", family="tweedie", phi2=1.5),
    "weibull": dict(formula="amount ~ x", family="weibull"),
    "exponential": dict(formula="count + share ~ x", family="exponential"),
    "loglogistic": dict(formula="amount ~ x", family="loglogistic"),
    "ordbeta": dict(formula="pmin(pmax(real / 4, 0), 1) ~ x", family="ordbeta"),
    "ordbeta_dispersion": dict(formula="pmin(pmax(real / 4, 0), 1) ~ x", family="ordbeta", dispformula="~ z"),
    "amounts_with_zeros": dict(formula="claims ~ x", family="gamma", ziformula="~ x"),
    "multinomial": dict(formula="grade ~ x", family="multinomial", baseline="mid"),
    "ordinal": dict(formula="grade ~ x + f", family="ordinal"),
    "ordinal_probit": dict(formula="grade ~ x", family="ordinal_probit"),
    "zero_inflated": dict(formula="sparse ~ x", family="poisson", ziformula="~ z"),
    "hurdle": dict(formula="sparse ~ x", family="truncated_poisson", ziformula="~ 1"),
    "dispersion": dict(formula="real ~ x", dispformula="~ z + f"),
    "three_predictors": dict(formula="sparse ~ x", family="nb2", ziformula="~ 1", dispformula="~ z"),
    "precision_weights": dict(formula="amount ~ x", family="gamma", weights="w", weights_type="precision"),
}


@functools.cache
def zoo_fit(name):
    return tulpa(data=table(), control=dict(seed=1, n_particles=400, wbic=True), **CALLS[name])
