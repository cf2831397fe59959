"""Random regression problems, ordinary and awkward, simulated without the package's help."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pytulpa import prior_cauchy, prior_student_t

# The commonest families are drawn most often.
FAMILIES = [
    *["gaussian"] * 3, *["binomial"] * 3, *["poisson"] * 2, *["neg_binomial_2"] * 2,
    "gaussian_log", "lognormal", "t", "binomial_probit", "binomial_cloglog", "binomial_cauchit",
    "binomial_log", "beta_binomial", "poisson_identity", "poisson_sqrt", "neg_binomial_1",
    "truncated_poisson", "truncated_neg_binomial_2", "gamma", "gamma_inverse", "gamma_identity",
    "inverse_gaussian", "beta", "beta_probit", "tweedie", "multinomial", "ordinal", "ordinal_probit",
]  # fmt: skip
CATEGORICAL = ("multinomial", "ordinal", "ordinal_probit")
TWISTS = ("collinear", "outlier", "separation", "tiny", "raw prior", "heavy prior")


@dataclass
class Problem:
    call: dict
    twists: tuple

    def __str__(self):
        shown = {key: value for key, value in self.call.items() if key not in ("data", "weights")}
        return f"n={len(self.call['data'])} {self.twists} {shown}"


def random_problem(seed, groups=True):
    """About half have no twist: those are the ordinary ones, though their columns have any units."""
    rng = np.random.default_rng(seed)
    family = str(rng.choice(FAMILIES))
    twists = tuple(twist for twist in TWISTS if rng.random() < 0.12)
    n = int(rng.integers(3, 12)) if "tiny" in twists else int(np.exp(rng.uniform(np.log(25), np.log(600))))
    width = int(rng.integers(1, min(7, 3 + n // 12)))
    x = rng.normal(size=(n, width))
    if "collinear" in twists:
        x[:, -1] = x[:, 0] + 10 ** rng.uniform(-7, -1) * x[:, -1]
    eta = x @ rng.normal(0, 0.6 / np.sqrt(width), width)
    frame = pd.DataFrame((x + rng.choice([0, 3, 100], width)) * 10 ** rng.uniform(-8, 8, width)).add_prefix(
        "x"
    )
    if {"raw prior", "heavy prior"} & set(twists) and rng.random() < 0.7:
        frame = pd.DataFrame(x * 10 ** rng.uniform(-1, 1, width)).add_prefix("x")
    terms, call = list(frame), dict(family=family)
    if n > 20 and rng.random() < 0.3:
        frame["f"] = rng.permutation(np.resize(list("abc"), n))
        eta += 0.5 * (frame.f == "b").to_numpy()
        terms.append("f")
    if rng.random() < 0.2 and groups and family not in CATEGORICAL:
        count = int(rng.integers(2, max(min(n // 2, 30), 3)))
        frame["g"] = rng.permutation(np.arange(n) % count)
        eta += rng.choice([0, 0.3, 0.8]) * rng.normal(size=count)[frame.g]
        frame["s"] = x[:, 0]
        terms.append(str(rng.choice(["(1 | g)", "(1 | g)", "(1 | g)", "(1 + s | g)", "(s || g)"])))
    if "separation" in twists:
        eta *= 30 if family.startswith("binomial") or family in CATEGORICAL else 4
    y = _response(rng, family, eta, call)
    if "outlier" in twists:
        y = _with_outlier(rng, family, y, call)
    if family in ("poisson", "neg_binomial_2", "truncated_poisson") and rng.random() < 0.3:
        y, call["ziformula"] = y * (rng.random(n) < 0.7), "~ 1"
    if rng.random() < 0.1:
        call |= dict(weights=rng.integers(1, 4, n), weights_type="frequency")
    if "heavy prior" in twists:
        scale = float(10 ** rng.uniform(-1, 0.7))
        call["beta_prior"] = prior_cauchy(0, scale) if rng.random() < 0.6 else prior_student_t(4, 0, scale)
    elif "raw prior" in twists:
        call["beta_prior"] = dict(mean=0, sd=float(10 ** rng.uniform(-1, 1.5)))
    frame["y"] = pd.Categorical(y, ordered=family != "multinomial") if family in CATEGORICAL else y
    return Problem(dict(formula="y ~ " + " + ".join(terms), data=frame, **call), twists)


def _response(rng, family, eta, call):
    n, size = len(eta), 10 ** rng.uniform(0, 1.5)
    mean, chance = np.exp(np.clip(eta, -6, 6) + rng.uniform(0, 2)), special.expit(eta + rng.uniform(-1, 1))
    unit = 10 ** rng.uniform(-3, 3)
    if family in ("gaussian", "t"):
        noise = rng.normal(size=n) if family == "gaussian" else rng.standard_t(4, n)
        return unit * (rng.choice([0, 50]) + eta + noise * 10 ** rng.uniform(-2, 0.5))
    if family in ("gaussian_log", "lognormal"):
        return unit * mean * np.exp(rng.normal(0, 0.3, n))
    if "binomial" in family and "neg" not in family:
        call["n_trials"] = int(rng.choice([8, 20] if family == "beta_binomial" else [1, 1, 10]))
        if family == "beta_binomial":
            chance = rng.beta(chance * size + 1e-3, (1 - chance) * size + 1e-3)
        return rng.binomial(call["n_trials"], chance / 2 if family == "binomial_log" else chance)
    if family.startswith(("gamma", "inverse_gaussian")):
        return unit * (rng.gamma(size, mean / size) if "gamma" in family else rng.wald(mean, size * 3))
    if family.startswith("beta"):
        return np.clip(rng.beta(3 * chance * size + 1e-3, 3 * (1 - chance) * size + 1e-3), 1e-6, 1 - 1e-6)
    if family == "tweedie":
        call["phi2"] = 1.5
        return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
    if family in CATEGORICAL:
        latent = eta + rng.logistic(size=n)
        return np.searchsorted(np.quantile(latent, [0.3, 0.65]), latent)
    counts = rng.poisson(rng.gamma(size, mean / size) if "neg" in family else mean)
    return np.maximum(counts, 1) if family.startswith("truncated") else counts


def _with_outlier(rng, family, y, call):
    y = y.copy()
    if "n_trials" in call:
        y[0] = call["n_trials"] * (y[0] < call["n_trials"] / 2)
    elif family.startswith("beta"):
        y[0] = 1e-5
    elif family not in CATEGORICAL:
        y[0] = np.abs(y).max() * rng.choice([5, 100]) + 1
    return y
