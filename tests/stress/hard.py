"""Named hard cases, shared by the tests and by `python -m benchmarks.accuracy`."""

import functools

import numpy as np

from tests.data import read, reference
from tests.stress import grid
from tests.stress.densities import Prior
from tests.stress.intercepts import random_intercepts
from tests.stress.verdicts import Gap, column

STORED = reference("hard")
# hard.json states each call as text.
_CALLS = {
    "within_between": dict(formula="y ~ x + (1 | g)"),
    "within_between_many": dict(formula="y ~ x + (1 | g)"),
    "light_tail": dict(formula="y ~ 1 + (1 | g)", re_prior=Prior("pc", (1, 0.01))),
    "leverage": dict(formula="y ~ x", family="t"),
    "decades": dict(formula="y ~ x", family="gamma", beta_prior=dict(mean=[19.281297, 0], sd=2.5)),
    "year_slope": dict(
        formula="y ~ year + (year | g)",
        beta_prior=dict(mean=0, sd=[7000, 3.5]),
        phi_prior=Prior("half_cauchy", (4,)),
        re_prior=dict(sigma_re_scale=2.5, eta=2),
    ),
}
MRP = dict(
    formula="votetrump ~ female + collegeed + (1 | state) + (1 | racef) + (1 | agec)"
    " + (1 | racef:collegeed) + (1 | agec:collegeed)",
    family="binomial",
)


def stored_call(name):
    return dict(_CALLS[name], data=read(STORED[name]["data"]))


def stored_gaps(fit, name):
    """In the quantities' own units. The stored answers have three or four decimals."""
    exact, errors = STORED[name]["exact"], fit.diagnostics().set_index("parameter")["mcse_mean"]
    found = [
        Gap("mean", key, fit.means[key] - mean, errors[key], 5e-4)
        for key, mean in exact.get("means", {}).items()
    ]
    if "wbic" in exact:
        return [Gap("WBIC", "", fit.wbic().wbic - exact["wbic"], fit.wbic().mcse, 5e-4), *found]
    return [
        Gap("log evidence", "", fit.log_evidence - exact["log_evidence"], fit.log_evidence_mcse, 5e-4),
        *found,
    ]


def mrp_errors(fit):
    """Each posterior SD's error, over the standard error of as many independent draws."""
    return {
        name: (column(fit, name).std() / sd - 1) / np.sqrt((kurtosis - 1) / (4 * len(fit.draws)))
        for name, (_, sd, kurtosis) in reference("mrp")["moments"].items()
    }


def sparse_groups(family, groups, intercept, sd):
    """Binary pairs, or counts with an effect for each row, on a 0/1 column: the call and its posterior."""
    rng, row = np.random.default_rng(0), np.arange(groups * (2 if family == "binomial" else 1))
    g, x = row // 2 if family == "binomial" else row, row % 2 * 1.0
    eta = intercept + x + rng.normal(0, sd, groups)[g]
    y = 1 * (rng.logistic(size=len(row)) < eta) if family == "binomial" else rng.poisson(np.exp(eta))
    prior, re_prior = Prior("normal", (0, 10)), Prior("half_cauchy", (2.5,))
    call = dict(formula="y ~ x + (1 | g)", data=dict(y=y, x=x, g=g), family=family)
    link = "logit" if family == "binomial" else "log"
    posterior = random_intercepts(family, link, y, g, prior, re_prior, x)
    return call | dict(beta_prior=prior, re_prior=re_prior), posterior


def interval_masses(fit, posterior):
    """The true mass in the fit's 95% interval, for each fixed effect and the SD."""
    height = functools.partial(posterior.height, beta=1.0)
    modes = grid.find_modes(height, posterior.starts(height), posterior.units)
    nodes, summary, masses = grid.lattice(height, modes, 0.3), fit.summary(), {}
    for name, values in zip(posterior.names, posterior.values(nodes.points)[0].T, strict=True):
        logged = name.startswith("log ")
        table = summary.hyperparameters.set_index("parameter") if logged else summary.coefficients
        ends = table.loc[name.removeprefix("log ")].to_numpy(float)[-2:]
        distinct, which = np.unique(values, return_inverse=True)
        weights = np.bincount(which, nodes.weights)
        low, high = np.interp(np.log(ends) if logged else ends, distinct, weights.cumsum() - weights / 2)
        masses[name.removeprefix("log ")] = high - low
    return masses
