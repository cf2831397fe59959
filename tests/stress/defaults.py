"""Default fits against maximum likelihood, on skewed columns, far rows and steep effects."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special

from tests.stress.densities import LINKS
from tests.stress.models import Dice, respond

_LINKS = sm.families.links
# The family and link that draw the response, and statsmodels' counterpart.
FAMILIES = {
    "gaussian": ("gaussian", "identity", sm.families.Gaussian()),
    "binomial": ("binomial", "logit", sm.families.Binomial()),
    "binomial_probit": ("binomial", "probit", sm.families.Binomial(_LINKS.Probit())),
    "binomial_cloglog": ("binomial", "cloglog", sm.families.Binomial(_LINKS.CLogLog())),
    "poisson": ("poisson", "log", sm.families.Poisson()),
    "neg_binomial_2": ("neg_binomial_2", "log", sm.families.NegativeBinomial(alpha=0.2)),
    "gamma": ("gamma", "log", sm.families.Gamma(_LINKS.Log())),
    "gamma_inverse": ("gamma", "inverse", sm.families.Gamma()),
    "multinomial": None,
}
PHI = 5.0


def _simulate(dice, name):
    rng, n = dice.rng, int(dice.between(60, 1500))
    (x, z), shape = rng.normal(size=(2, n)), dice.pick(["plain", "skewed", "far row", "doses", "steep"])
    if shape == "skewed":
        x = np.exp(dice.between(1.5, 3) * x)
    elif shape == "far row":
        x[0] = dice.between(100, 1e4)
    elif shape == "doses":
        x = np.resize([0, 0.3, 1, 2, 3, 10, 100, 1000], n)
    dice.twists.append(shape)
    eta = (x - np.median(x)) * dice.between(0.5, 2) * (6 if shape == "steep" else 1) + 0.5 * z
    if name == "multinomial":
        y = (np.outer(eta, [1, -0.5, 0.4, 0]) + rng.gumbel(size=(n, 4))).argmax(axis=1)
    else:
        family, link, _ = FAMILIES[name]
        # Counts decay towards the far rows. Amounts would underflow, so their slope is gentler.
        eta = {"log": 2 - eta, "inverse": eta - eta.min() + 0.1}.get(link, eta)
        eta = (
            eta * min(1, 40 / np.ptp(eta))
            if name == "gamma"
            else np.minimum(eta, 12)
            if link == "log"
            else eta
        )
        with np.errstate(over="ignore"):
            y = respond(rng, family, LINKS[link][1](eta) + 1e-300, PHI)
    return pd.DataFrame({"y": y, "x": dice.recorded(x), "z": z})


def _maximise(name, table):
    """Give the estimates, their covariance, and the log-likelihood as a function."""
    x, y = sm.add_constant(table[["x", "z"]].to_numpy()), table["y"].to_numpy()
    if name == "multinomial":
        found = sm.MNLogit(y, x).fit(disp=False, maxiter=200)

        def log_lik(values):
            eta = np.column_stack([np.zeros(len(y)), x @ values.reshape(-1, 3).T])
            return special.log_softmax(eta, axis=1)[np.arange(len(y)), y].sum()

        return found.params.ravel(order="F"), found.cov_params(), log_lik
    model = sm.GLM(y, x, FAMILIES[name][2])
    found = model.fit(maxiter=200)
    return found.params, found.cov_params(), lambda values: model.loglike(values, found.scale)


def random_comparison(seed):
    """A call with default priors, and maximum likelihood's estimates, errors and skew, in those errors.

    Data are drawn until the estimate is well determined: two standard errors from it, along each axis, the
    log-likelihood has fallen by 1.2 to 3.2, where a parabola's falls by 2.
    """
    dice = Dice(seed)
    name = list(FAMILIES)[seed % len(FAMILIES)]
    while True:
        dice.twists.clear()
        table = _simulate(dice, name)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                estimate, covariance, log_lik = _maximise(name, table)
                root = np.linalg.cholesky(covariance)
            except ValueError:
                continue
            falls = log_lik(estimate) - np.array(
                [[log_lik(estimate + by * axis) for axis in root.T] for by in (-2, 2)]
            )
        if ((falls > 1.2) & (falls < 3.2)).all():
            break
    errors = np.sqrt(np.diag(covariance))
    skew = np.abs(root) @ np.abs(falls[0] - falls[1]) * 3 / 16 / errors  # a cubic term moves the mean so far
    extra = {"multinomial": {"baseline": 0}, "neg_binomial_2": {"phi": PHI}}.get(name, {})
    return dict(formula="y ~ x + z", data=table, family=name, **extra), dice.twists, (estimate, errors, skew)


def distance(fit, estimate, errors, skew):
    """The furthest that a coefficient lies from its estimate, in standard errors, skew aside."""
    return float(np.max(np.abs(fit.coef().to_numpy() - estimate) / errors - skew))
