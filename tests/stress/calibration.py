"""Simulation-based calibration: parameters drawn from the prior must rank uniformly among their posterior."""

import numpy as np
import pandas as pd
from scipy import stats

import pytulpa as tp

ROWS, PARTICLES = 20, 250
_X = np.linspace(-1.5, 1.5, ROWS)
_LEVELS = np.array(list("abc"))
_PHI = dict(phi_prior=tp.prior_gamma(6, 3))
_ZEROS = dict(ziformula="~ 1", zi_prior=dict(sd=1))

# Every prior is given, since the defaults depend on the response.
ARGUMENTS = {
    name: dict(family=name, **({} if name.endswith("poisson") else _PHI)) for name in tp.family_names()
} | {
    "binomial": dict(family="binomial", n_trials=3),
    "beta_binomial": dict(family="beta_binomial", n_trials=8, **_PHI),
    "beta": dict(family="beta", phi_prior=tp.prior_gamma(20, 1)),
    "exponential": dict(family="exponential"),
    "weibull": dict(family="weibull", phi_prior=tp.prior_gamma(20, 10)),
    "ordbeta": dict(family="ordbeta", phi_prior=tp.prior_gamma(20, 1)),
    "tweedie": dict(family="tweedie", phi2=1.5, **_PHI),
    "multinomial": dict(family="multinomial"),
    "ordinal": dict(family="ordinal"),
    "ordinal_probit": dict(family="ordinal_probit"),
    "zero-inflated poisson": dict(family="poisson", **_ZEROS),
    "zero-inflated neg_binomial_2": dict(family="neg_binomial_2", **_ZEROS, **_PHI),
    "hurdle poisson": dict(family="truncated_poisson", **_ZEROS),
}


def _is_categorical(family):
    return family.startswith(("multinomial", "ordinal"))


def _table(family, y):
    if _is_categorical(family):
        y = pd.Categorical(_LEVELS[y.astype(int)], _LEVELS, ordered=family != "multinomial")
    return pd.DataFrame({"x": _X, "y": y})


def quantiles(name, count, fitted_sd=0.7):
    """Where each of `count` true parameter vectors, and its log-likelihood, falls in its posterior."""
    arguments, rng = ARGUMENTS[name], np.random.default_rng(0)
    family, steps = arguments["family"], np.arange(ROWS) % 3
    template = steps if _is_categorical(family) else (steps + 1) / (4 if family in ("beta", "ordbeta") else 1)
    prior = tp.prior_predict(
        "y ~ x", _table(family, template), beta_prior=dict(sd=0.7), n_draws=50 * count, seed=rng, **arguments
    )
    # Choosing data sets by their response alone leaves the ranks uniform.
    fittable = [
        len(set(y)) >= (3 if _is_categorical(family) else 4 if family == "ordbeta" else 2)
        for y in np.asarray(prior.y)
    ]
    found = []
    for seed in np.flatnonzero(fittable)[:count]:
        table, truth = _table(family, np.asarray(prior.y)[seed]), prior.theta.to_numpy()[seed]
        control = dict(n_particles=PARTICLES, seed=int(seed))
        fit = tp.tulpa(
            "y ~ x", table, mode="smc", beta_prior=dict(sd=fitted_sd), control=control, **arguments
        )
        points = np.vstack([truth, fit.draws])
        log_lik = tp.pointwise_loglik(fit.model.loglik(points)).sum(axis=1)
        values = np.column_stack([points, log_lik])
        found.append(((values[1:] < values[0]).sum(axis=0) + rng.random(values.shape[1])) / len(values))
    return np.array(found)


def p_value(found):
    """Of uniformity, in location and in spread, corrected for the number of tests."""
    columns = np.hstack([found, np.abs(2 * found - 1)]).T
    return min(1.0, len(columns) * min(stats.kstest(column, "uniform").pvalue for column in columns))
