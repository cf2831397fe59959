"""Every family and link, with data drawn for it and an independent density built on scipy.stats."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from pytulpa.families import resolve_family
from pytulpa.families.base import Family, Rows
from pytulpa.families.counts import Inflatable
from pytulpa.families.registry import FAMILIES
from pytulpa.formula.design import Columns, Design, Response

LEVELS = ("a", "b", "c", "d")
INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": lambda eta: 1 / eta,
    "sqrt": np.square,
    "1mu2": lambda eta: eta**-0.5,
    "logit": stats.logistic.cdf,
    "probit": stats.norm.cdf,
    "cauchit": stats.cauchy.cdf,
    "cloglog": stats.gumbel_l.cdf,
}
NAMES = [
    prefix + kind(link=link).name
    for kind in FAMILIES
    for link in kind.links
    for prefix in (("", "zi ") if issubclass(kind, Inflatable) else ("",))
]
# With a phi for each row: from a dispersion formula, from precision weights, or from both.
VARYING = [
    prefix + kind(link=link).name
    for kind in FAMILIES
    if getattr(kind, "phi", None)
    for link in kind.links
    for prefix in (("disp ", "disp zi ") if kind.counts else ("disp ", "weighted ", "disp weighted "))
]


def design(y, levels=None, ordered=False, **fields):
    y = np.asarray(y, float)
    index = fields.pop("index", pd.RangeIndex(len(y)))
    fields = {key: np.asarray(value) for key, value in fields.items()}
    columns = Columns((), np.empty((len(y), 0)), None)
    return Design(pd.Index(index), columns, Response("y", y, levels, ordered), **fields)


def wrappers(name):
    words = name.split()
    return dict(
        zero_inflated="zi" in words, dispersion_model="disp" in words, precision_weights="weighted" in words
    )


def named(name):
    plain = name.split()[-1]
    phi2 = {"t": 5.5, "tweedie": 1.35}.get(plain)
    baseline = "b" if plain == "multinomial" else None
    family = resolve_family(plain, phi2=phi2, baseline=baseline, **wrappers(name))
    return family.bind(design(range(4), LEVELS, True)) if family.categorical else family


@dataclass
class Case:
    family: Family
    eta: np.ndarray
    rows: Rows
    aux: np.ndarray

    def log_density(self):
        return self.family.log_density(self.eta, self.rows, self.aux)

    def fast_sum(self, tile=1000):
        total = self.family.constant_sum(self.rows, self.aux)
        for start in range(0, len(self.rows.y), tile):
            part = slice(start, start + tile)
            total = total + self.family.kernel_sum(self.eta[..., part].copy(), self.rows.take(part), self.aux)
        return total


def draw(name, particles=3, n=40, seed=0, weighted=True, most_trials=12):
    family, rng = named(name), np.random.default_rng(seed)
    probe = Rows(np.array([1.0, 2.0]), np.ones(2), trials=np.full(2, 3.0))
    eta = rng.uniform(-1.5, 1.5, (len(family.predictors(probe, None)), particles, n))
    if family.link == "log" and family.takes_trials:
        eta[0] -= 1.6
    elif family.link in ("identity", "sqrt", "inverse", "1mu2"):
        eta[0] += 1.8
    auxiliary = family.auxiliary(probe, None, None)
    aux = auxiliary.values(rng.uniform(-0.7, 0.5, (particles, len(auxiliary.names))))
    trials = rng.integers(1, most_trials + 1, n).astype(float) if family.takes_trials else None
    precision = rng.uniform(0.5, 2, n) if wrappers(name)["precision_weights"] else None
    if "disp" in family.parts:
        eta /= 2  # or some beta draws would round to one
    y = family.simulate(rng, eta[:, :1], aux[:1], precision if trials is None else trials)[0]
    weights = rng.uniform(0.5, 2, n) if weighted else np.ones(n)
    return Case(family, eta, Rows(y, weights, trials=trials, precision=precision), aux)


class Mixture:
    """An atom at zero, and the rest from a distribution of counts, perhaps given that it is not zero."""

    def __init__(self, counts, truncated, extra=0.0):
        self.counts, self.extra = counts, extra
        self.removed = counts.pmf(0) if truncated else 0.0
        self.scale = (1 - extra) / (1 - self.removed)

    def logpmf(self, y):
        return np.log(self.scale * self.counts.pmf(y) + (y == 0) * (self.extra - self.scale * self.removed))

    def cdf(self, y):
        return (y >= 0) * (self.extra + self.scale * (self.counts.cdf(y) - self.removed))

    def mean(self):
        return self.scale * self.counts.mean()

    def var(self):
        return self.scale * (self.counts.var() + self.counts.mean() ** 2) - self.mean() ** 2


class CompoundPoisson:
    def __init__(self, mu, phi, p, terms=150):
        self.mu, self.phi, self.p = mu, phi, p
        self.events = mu ** (2 - p) / (phi * (2 - p))
        count = np.arange(1, terms).reshape(-1, *[1] * np.ndim(self.events))
        self.log_mass = stats.poisson.logpmf(count, self.events)
        self.sums = stats.gamma(count * (2 - p) / (p - 1), scale=phi * (p - 1) * mu ** (p - 1))

    def logpdf(self, y):
        positive = special.logsumexp(self.log_mass + self.sums.logpdf(np.where(y > 0, y, 1)), axis=0)
        return np.where(y > 0, positive, -self.events)

    def cdf(self, y):
        return (y >= 0) * (np.exp(-self.events) + (np.exp(self.log_mass) * self.sums.cdf(y)).sum(axis=0))

    def mean(self):
        return self.mu

    def var(self):
        return self.phi * self.mu**self.p


class Levels:
    def __init__(self, probabilities):
        self.p, self.level = probabilities, np.arange(len(probabilities))[:, None, None]

    def logpmf(self, y):
        return np.log((self.p * (self.level == y)).sum(axis=0))

    def cdf(self, y):
        return (self.p * (self.level <= y)).sum(axis=0)

    def mean(self):
        return np.moveaxis(self.p, 0, -1)

    def var(self):
        return self.mean() * (1 - self.mean())


def oracle(family, eta, aux, size):
    """The distribution of y, with the methods of a frozen one of scipy.stats."""
    inverse = INVERSE_LINKS[family.link]
    if family.absorbs_intercept:
        return Levels(np.diff(inverse(aux.T[:, :, None] - eta[0]), axis=0, prepend=0, append=1))
    if family.categorical:
        return Levels(special.softmax(np.insert(eta, family.reference, 0, axis=0), axis=0))
    base, mu, phi = family.name.removesuffix(f"_{family.link}"), inverse(eta[0]), aux
    if "disp" in family.parts:
        phi = phi * np.exp(eta[-1]) ** (2 if base in ("gaussian", "lognormal") else 1)
    if size is not None and not family.takes_trials:
        phi = phi / {"t": np.sqrt(size), "gamma": 1 / size, "beta": 1 / size}.get(base, size)
    plain = {
        "gaussian": lambda: stats.norm(mu, np.sqrt(phi)),
        "lognormal": lambda: stats.lognorm(np.sqrt(phi), scale=np.exp(mu)),
        "t": lambda: stats.t(family.phi2, mu, phi),
        "binomial": lambda: stats.binom(size, mu),
        "beta_binomial": lambda: stats.betabinom(size.astype(int), mu * phi, (1 - mu) * phi),
        "poisson": lambda: stats.poisson(mu),
        "neg_binomial_2": lambda: stats.nbinom(phi, phi / (phi + mu)),
        "neg_binomial_1": lambda: stats.nbinom(mu / phi, 1 / (1 + phi)),
        "gamma": lambda: stats.gamma(phi, scale=mu / phi),
        "inverse_gaussian": lambda: stats.invgauss(mu * phi, scale=1 / phi),
        "beta": lambda: stats.beta(mu * phi, (1 - mu) * phi),
        "tweedie": lambda: CompoundPoisson(mu, phi, family.phi2),
    }[base.removeprefix("truncated_")]()
    truncated = base.startswith("truncated_")
    if "zi" in family.parts:
        return Mixture(plain, truncated, special.expit(eta[1]))
    return Mixture(plain, True) if truncated else plain


def oracle_log_density(family, eta, rows, aux):
    distribution = oracle(family, eta, aux, rows.size)
    return distribution.logpmf(rows.y) if family.discrete else distribution.logpdf(rows.y)
