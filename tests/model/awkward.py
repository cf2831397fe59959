"""Random data sets on which a prior scaled to the columns' SDs would overrule the likelihood.

``python -m tests.model.awkward 600`` compares that many default fits with statsmodels' maximum likelihood.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

from pytulpa import prior_summary, tulpa

FAMILIES = (
    *("binomial", "binomial_probit", "binomial_cloglog", "poisson", "neg_binomial_2", "gamma"),
    *("multinomial", "ordinal", "zero-inflated"),
)
COLUMNS = ("skewed", "far rows", "doses", "steep", "two skewed", "interaction", "ordinary")
DETERMINED = 4  # standard errors from zero, for every slope that is not zero


@dataclass
class Case:
    family: str
    columns: pd.DataFrame
    y: np.ndarray
    truth: np.ndarray  # as the reference orders its parameters
    slopes: np.ndarray

    @property
    def call(self):
        terms, data = " + ".join(self.columns), self.columns.assign(y=self.y)
        if self.family == "zero-inflated":
            return dict(formula="y ~ 1", data=data, family="poisson", ziformula=f"~ {terms}")
        baseline = dict(baseline=0) if self.family == "multinomial" else {}
        return dict(formula=f"y ~ {terms}", data=data, family=self.family, **baseline)


def _columns(kind, rng, n):
    """Columns of unit scale in the bulk, and their slopes."""
    x, z, slope = rng.normal(size=n), rng.normal(size=n), rng.uniform(0.7, 2)
    skewed = rng.lognormal(0, rng.uniform(1.5, 3), (2, n))
    if kind == "two skewed":
        return pd.DataFrame(dict(x=skewed[0], w=skewed[1])), np.array([slope, rng.uniform(0.7, 2)])
    if kind == "interaction":
        f = 1.0 * (z > 0)
        return pd.DataFrame(dict(x=skewed[0], f=f, xf=skewed[0] * f)), np.array([slope, 0, 0])
    if kind == "far rows":
        x[: rng.integers(1, 6)] = 10 ** rng.uniform(1.5, 5)
    x = {
        "skewed": skewed[0],
        "doses": rng.choice([0, 0.5, 1, 2, 4, 10, 100, 1000], n),
        "steep": x * 10 ** rng.uniform(0.3, 1.3),
    }.get(kind, x)
    return pd.DataFrame(dict(x=x, z=z)), np.array([slope, 0])


def simulate(seed):
    rng = np.random.default_rng(seed)
    family, kind = FAMILIES[seed % len(FAMILIES)], COLUMNS[seed // len(FAMILIES) % len(COLUMNS)]
    if family == "gamma":  # which has no flat tail, so that only a steep effect is awkward
        kind = "ordinary" if kind == "ordinary" else "steep"
    n = int(rng.integers(8, 40) if family == "gamma" else 10 ** rng.uniform(2.2, 3.2))
    columns, slopes = _columns(kind, rng, n)
    if family in ("poisson", "neg_binomial_2"):  # a decay, from a mean that stays countable
        slopes = -slopes
        intercept = min(3, 8 - (columns.to_numpy() @ slopes).max())
    else:
        intercept = -rng.uniform(0, 2)
    truth = np.append(intercept, slopes)
    eta = intercept + columns.to_numpy() @ slopes
    with np.errstate(over="ignore"):
        y, truth = _response(family, eta, truth, rng)
    return Case(family, columns, y, truth, slopes)


def _response(family, eta, truth, rng):
    n = len(eta)
    if family.startswith("binomial"):
        noise = {"binomial": rng.logistic, "binomial_probit": rng.normal, "binomial_cloglog": rng.gumbel}
        return 1 * (eta + noise[family](size=n) > 0), truth
    if family == "poisson":
        return rng.poisson(np.exp(eta)), truth
    if family == "neg_binomial_2":
        return rng.poisson(rng.gamma(2, np.exp(eta) / 2)), np.append(truth, 0.5)
    if family == "gamma":
        return rng.gamma(5, np.exp(eta) / 5), truth
    if family == "multinomial":
        utilities = np.outer(eta, [0, 0.7, 1]) + rng.gumbel(size=(n, 3))
        return utilities.argmax(axis=1), np.append(0.7 * truth, truth)
    if family == "ordinal":
        cutpoints = np.array([0, 1.5, 3])
        y = np.digitize(eta + rng.logistic(size=n), cutpoints)
        return y, np.concatenate([truth[1:], [-truth[0]], np.log(np.diff(cutpoints))])
    return rng.poisson(4, n) * (rng.random(n) > special.expit(eta)), np.append(truth, np.log(4))


def maximum_likelihood(case):
    """Estimates and standard errors in the order of the draws, or None if they are not well determined."""
    x, y, family, width = sm.add_constant(case.columns.to_numpy()), case.y, case.family, len(case.slopes)
    links, origin = sm.families.links, 0 * case.truth
    # statsmodels clips tiny means and overflows on huge odds, so it is spared both.
    eta = case.columns.to_numpy() @ case.slopes
    if family == "gamma":
        y, origin = y / np.exp(x @ case.truth), case.truth
    elif family == "multinomial":
        x, y = x[eta < 300], y[eta < 300]
    model = {
        "binomial": lambda: sm.Logit(y, x),
        "binomial_probit": lambda: sm.Probit(y, x),
        "binomial_cloglog": lambda: sm.GLM(y, x, sm.families.Binomial(links.CLogLog())),
        "poisson": lambda: sm.Poisson(y, x),
        "neg_binomial_2": lambda: sm.NegativeBinomial(y, x),
        "gamma": lambda: sm.GLM(y, x, sm.families.Gamma(links.Log())),
        "multinomial": lambda: sm.MNLogit(y, x),
        "ordinal": lambda: OrderedModel(y, x[:, 1:], distr="logit"),
        "zero-inflated": lambda: sm.ZeroInflatedPoisson(y, x[:, :1], exog_infl=x),
    }[family]()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            found = model.fit(start_params=case.truth - origin, method="newton", maxiter=30, disp=0)
            estimate, error = (np.ravel(part, order="F") for part in (found.params, found.bse))
            estimate = estimate + origin
        except (np.linalg.LinAlgError, ValueError):
            return None
    first = int(family != "ordinal")
    slopes = first + np.flatnonzero(case.slopes)
    if not (found.mle_retvals["converged"] and (np.abs(estimate / error)[slopes] > DETERMINED).all()):
        return None
    if family == "zero-inflated":
        return np.roll(estimate, 1), np.roll(error, 1)
    count = len(estimate) if family == "multinomial" else width + 1
    return estimate[:count], error[:count]


def gap(case, **arguments):
    """The default fit's largest distance from maximum likelihood, in errors, and whether it widened."""
    if (reference := maximum_likelihood(case)) is None:
        return None
    fit, (estimate, error) = tulpa(**case.call, mode="laplace", **arguments), reference
    widened = prior_summary(fit).table["prior"].str.endswith("widened").any()
    return float(np.abs((fit.mode.to_numpy()[: len(estimate)] - estimate) / error).max()), bool(widened)


if __name__ == "__main__":
    cases = {seed: simulate(seed) for seed in range(int(sys.argv[1]))}
    rows = {seed: (case.family, *found) for seed, case in cases.items() if (found := gap(case))}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["family", "gap", "widened"])
    for by in ("family", "widened"):
        print(table.groupby(by)["gap"].agg(["count", "median", "max"]).round(2))
    print(table["gap"].agg(["count", "median", "max"]).round(2))
    print(table.nlargest(5, "gap"))
