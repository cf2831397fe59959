"""Fits of every kind, and all that a user can see of one."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from scipy import stats

import pytulpa as pt
from pytulpa.inference.base import BACKENDS
from tests.model_zoo import CALLS, table, zoo_fit

Y = np.array([-1.0, 0.5, 1, 2, 3, 0.2])


def log_lik(p):
    mean = p["mu"][:, [0, 0, 0, 1, 1, 1]]
    return stats.norm.logpdf(Y, mean, p["sd"][:, None])


def custom_fit(n_particles=300, bridge_end=1):
    prior = dict(mu=[pt.prior_normal(0, 3), stats.laplace(0, 2)], sd=pt.prior_half_normal(2))
    return pt.tulpa_smc_fit(log_lik, prior, bridge_end, dict(seed=1, wbic=True, n_particles=n_particles))


def fit_in_mode(mode, formula="count ~ x"):
    seeded = "seed" in {field.name for field in dataclasses.fields(BACKENDS[mode].control)}
    return pt.tulpa(formula, table(), "poisson", mode, control=dict(seed=1) if seeded else None)


def awkward_fit():
    """Arguments in their less usual forms."""
    import statsmodels.api as sm

    data = table()
    data.iloc[4, data.columns.get_indexer(["x", "count"])] = np.nan
    return pt.tulpa(
        "count ~ scale(x)",
        data,
        sm.families.NegativeBinomial(alpha=0.3),
        weights=data["w"].sort_index(),
        beta_prior={"scale(x)": pt.prior_student_t(3, 0, 1), "(Intercept)": dict(sd=np.inf)},
        na_action="omit",
        control=dict(seed=1),
    )


MAKERS = {
    **{name: functools.partial(zoo_fit, name) for name in CALLS},
    **{f"mode {mode}": functools.partial(fit_in_mode, mode) for mode in BACKENDS},
    "awkward": awkward_fit,
    "phi prior": lambda: pt.tulpa("real ~ x", table(), phi_prior=stats.gamma(2), beta_prior=dict(sd=[5, 2])),
    "late entry": lambda: pt.tulpa("Surv(amount / w / 2, amount, z < 1) ~ x + (1 | g)", table(), "weibull"),
    "interval": lambda: pt.tulpa("y | cens(floor(real), ceiling(real)) + weights(w / 2) ~ x", table()),
    "truncated": lambda: pt.tulpa("wins | trials(trials) + trunc(ub = 8) ~ x", table(), "binomial"),
    "meta-analysis": lambda: pt.tulpa("real | se(exposure / 3, sigma = TRUE) ~ x", table()),
    "areas": lambda: pt.tulpa(
        "count ~ spatial(f)", table(), "poisson", spatial=pt.spatial_bym2(pt.adjacency([[*"ab"], [*"bc"]]))
    ),
    "smooth and series": lambda: pt.tulpa(
        "count ~ s(x, k = 6, prior_sigma = c(1, 0.1))", table(), "poisson", temporal=pt.temporal_ar1("w", "f")
    ),
    "sites": lambda: pt.tulpa("real ~ 1", table(), mode="laplace", spatial=pt.spatial_gp("~ x + z", "nngp")),
    "signs": lambda: pt.tulpa(
        "count ~ x + z + (1 | g)",
        table(),
        "poisson",
        beta_prior={"x": pt.prior_half_normal(1), ".": pt.prior_laplace(0, 0.5)},
        re_prior={"g": pt.prior_exponential(1)},
    ),
    "jzs": lambda: pt.tulpa("real ~ x * f", table(), beta_prior=pt.prior_jzs(), control=dict(wbic=True)),
    "custom": custom_fit,
    "slopes": lambda: pt.tulpa("real ~ x + (x | g)", table(), control=dict(seed=1, n_particles=200)),
    "nested": lambda: pt.tulpa("count ~ (1 | g / f)", table(), "poisson", "laplace", sigma_re=np.r_[1, 0.3]),
    "crossed": lambda: pt.tulpa(
        "real ~ (x || g) + (1 | w)", table(), mode="laplace", re_prior=pt.prior_half_normal(2)
    ),
}


@functools.cache
def fit_of(name):
    return MAKERS[name]()


def behaviour(fit):
    """Everything is an array or text, so that it can be compared exactly."""
    seen = {
        "print": str(fit),
        "summary": str(fit.summary()),
        "glance": fit.glance().to_string(),
        "loglik": fit.pointwise_loglik(),
        "dic": str(fit.dic()),
        "log_prior": fit.log_prior(),
        "wbic": None if fit.tempered_beta is None else str(fit.wbic()),
    }
    if "formula" in fit:
        new = table(seed=5)[:8].assign(x=np.linspace(-1, 1, 8), g=list("AABBYYZC"))
        seen["predict"] = fit.predict(new, type="response", se_fit=True).to_numpy()
        seen["residuals"] = fit.residuals().to_numpy()
        seen["labels"] = str(pd.Series(0, fit.fitted().index.append(fit.omitted)).to_dict())
        seen["replicates"] = fit.posterior_predict(new, seed=1)
    return seen
