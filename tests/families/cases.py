"""Every family and link, with data drawn for it and an independent density built on scipy.stats."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special, stats

from pytulpa.families import resolve_family
from pytulpa.families.base import Family
from pytulpa.families.registry import FAMILIES
from pytulpa.families.rows import Rows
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
PLAIN = [kind(link=link) for kind in FAMILIES for link in kind.links]
NAMES = [family.name for family in PLAIN]
NAMES += [f"zi {family.name}" for family in PLAIN if family.limits[0] >= 0 and not family.atoms]
# With a phi for each row: from a dispersion formula, from precision weights, or from both.
VARYING = [
    prefix + kind(link=link).name
    for kind in FAMILIES
    if getattr(kind, "phi", None)
    for link in kind.links
    for prefix in (("disp ", "disp zi ") if kind.counts else ("disp ", "weighted ", "disp weighted "))
]
VARYING += ["disp ordbeta", "disp zi gamma", "weighted zi lognormal", "disp zi beta"]
VARYING += [
    "se gaussian",
    "se t",
    "se sigma gaussian",
    "se sigma t",
    "disp se sigma gaussian_log",
    "disp se sigma t",
]
# Censored or truncated: each distribution, each kind of link, and each other wrapper.
WITH_TAILS = [kind.base_name for kind in FAMILIES if not kind.categorical and kind.base_name != "ordbeta"]
WITH_TAILS += [
    "gaussian_log",
    "gamma_inverse",
    "binomial_probit",
    "zi poisson",
    "zi tnbinom2",
    "zi lognormal",
]
INCOMPLETE = [f"{kind} {name}" for kind in ("cens", "trunc") for name in WITH_TAILS]
INCOMPLETE += [f"cens trunc {name}" for name in ("gaussian", "weibull", "poisson", "disp t", "disp gamma")]
INCOMPLETE += [
    f"cens {name}" for name in ("disp weibull", "disp zi nb2", "weighted gaussian", "se sigma gaussian")
]
INCOMPLETE += ["trunc disp gaussian_inverse", "trunc weighted loglogistic", "trunc se gaussian"]


def design(y, levels=None, ordered=False, **fields):
    y = np.asarray(y, float)
    index = fields.pop("index", pd.RangeIndex(len(y)))
    fields = {key: np.asarray(value) for key, value in fields.items()}
    columns = Columns((), np.empty((len(y), 0)), None)
    return Design(pd.Index(index), columns, Response("y", y, levels, ordered), **fields)


def wrappers(name):
    words = name.split()
    return dict(
        zero_inflated="zi" in words,
        dispersion_model="disp" in words,
        precision_weights="weighted" in words,
        additions={"cens", "trunc", "se", "sigma"}.intersection(words),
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
    additions = wrappers(name)["additions"]
    weighs = wrappers(name)["precision_weights"] or "se" in additions
    probe = Rows(
        np.array([1.0, 2.0]), np.ones(2), trials=np.full(2, 3.0), precision=np.ones(2) if weighs else None
    )
    probe = replace(probe, y=np.array([0.3, 0.6])) if family.name == "ordbeta" else probe
    eta = rng.uniform(-1.5, 1.5, (len(family.predictors(probe, None)), particles, n))
    if family.link == "log" and family.takes_trials:
        eta[0] -= 1.6
    elif family.link in ("identity", "sqrt", "inverse", "1mu2"):
        eta[0] += 1.8
    auxiliary = family.auxiliary(probe, None, None)
    aux = auxiliary.values(rng.uniform(-0.7, 0.5, (particles, len(auxiliary.names))))
    trials = rng.integers(1, most_trials + 1, n).astype(float) if family.takes_trials else None
    precision = rng.uniform(0.5, 2, n) if weighs else None
    if "disp" in family.parts:
        eta /= 2  # or some beta draws would round to one
    if family.name == "ordbeta":
        aux = aux + np.array([0, -1.0, 1.0])  # so that most rows are inside
    if family.name == "loglogistic":
        aux = aux * 16  # so that it has a variance
    rows = Rows(np.ones(n), np.ones(n), trials=trials, precision=precision)

    def bounds():
        """Two values in each row that owe nothing to its y. A quarter of the rows have each form of them."""
        whole = named(" ".join(word for word in name.split() if word not in ("cens", "trunc")))
        size = precision if trials is None else trials
        low, high = np.sort([whole.simulate(rng, eta[:, :1], aux[:1], size)[0] for _ in range(2)], axis=0)
        low, form = low - (family.discrete or (low == 0)), rng.integers(0, 4, n)
        low = np.where((form % 2 == 0) & (low >= family.limits[0]), low, -np.inf)
        return low, np.where((form < 2) & (high < (np.inf if trials is None else trials)), high, np.inf)

    if "trunc" in additions:
        rows = replace(rows, **dict(zip(("lb", "ub"), bounds(), strict=True)))
    y = family.simulate(rng, eta[:, :1], aux[:1], rows.size)[0]
    if "cens" in additions:
        low, high = bounds()
        edges = np.array([np.full(n, -np.inf), low, high, np.full(n, np.inf)])
        place = (y > low) * 1 + (y > high)
        lower, upper = edges[place, range(n)], edges[place + 1, range(n)]
        hidden = np.isfinite([lower, upper]).any(axis=0)
        if "trunc" in additions:
            lower, upper = np.maximum(lower, rows.lb), np.minimum(upper, rows.ub)
        rows = replace(rows, lower=np.where(hidden, lower, 0), upper=np.where(hidden, upper, 0))
    return Case(
        family, eta, replace(rows, y=y, weights=rng.uniform(0.5, 2, n) if weighted else np.ones(n)), aux
    )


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


class WithAtoms:
    """Atoms at 0 and 1 beside a continuous distribution."""

    def __init__(self, inside, zero, one=0.0):
        self.inside, self.zero, self.one, self.share = inside, zero, one, 1 - zero - one

    def logpdf(self, y):
        at_one = (y == 1) & np.any(self.one)
        return np.where(
            y == 0,
            np.log(self.zero),
            np.where(at_one, np.log(self.one), np.log(self.share) + self.inside.logpdf(y)),
        )

    def cdf(self, y):
        return self.zero * (y >= 0) + self.share * self.inside.cdf(y) + self.one * (y >= 1)

    def mean(self):
        return self.share * self.inside.mean() + self.one

    def var(self):
        return self.share * (self.inside.var() + self.inside.mean() ** 2) + self.one - self.mean() ** 2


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
    """The distribution of y before any truncation, with the methods of a frozen one of scipy.stats."""
    size = size if size is None or size.ndim == 1 else size[:, 0]
    inverse = INVERSE_LINKS[family.link]
    if family.absorbs_intercept:
        return Levels(np.diff(inverse(aux.T[:, :, None] - eta[0]), axis=0, prepend=0, append=1))
    if family.categorical:
        return Levels(special.softmax(np.insert(eta, family.reference, 0, axis=0), axis=0))
    base, mu, phi = family.name.removesuffix(f"_{family.link}"), inverse(eta[0]), aux[:, :1]
    if "disp" in family.parts:
        phi = phi * np.exp(eta[-1]) ** (2 if base in ("gaussian", "lognormal") else 1)
    if base == "ordbeta":
        inside = stats.beta(mu * phi, (1 - mu) * phi)
        return WithAtoms(inside, special.expit(aux[:, 1:2] - eta[0]), special.expit(eta[0] - aux[:, 2:]))
    if "known standard errors" in (note := family.response_note or ""):
        extra = "further noise" in note
        phi = np.sqrt(phi**2 * extra + 1 / size) if base == "t" else phi * extra + 1 / size
    elif size is not None and base in ("weibull", "loglogistic"):
        phi = phi * np.sqrt(size)
    elif size is not None and not family.takes_trials and base != "exponential" and not family.discrete:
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
        "weibull": lambda: stats.weibull_min(phi, scale=mu),
        "exponential": lambda: stats.expon(scale=mu),
        "loglogistic": lambda: stats.fisk(phi, scale=mu),
        "beta": lambda: stats.beta(mu * phi, (1 - mu) * phi),
        "tweedie": lambda: CompoundPoisson(mu, phi, family.phi2),
    }[base.removeprefix("truncated_")]()
    if base == "loglogistic":  # scipy's own cancels
        plain.sf = lambda y: stats.logistic.sf(phi * np.log(np.maximum(y, 0) / mu))
    truncated = base.startswith("truncated_")
    if "zi" in family.parts:
        extra = special.expit(eta[1])
        return Mixture(plain, truncated, extra) if family.discrete else WithAtoms(plain, extra)
    return Mixture(plain, True) if truncated else plain


def oracle_log_density(family, eta, rows, aux):
    distribution = oracle(family, eta, aux, rows.size)
    density = distribution.logpmf(rows.y) if family.discrete else distribution.logpdf(rows.y)
    if rows.lower is not None:
        density = np.where(
            rows.lower == rows.upper, density, np.log(chance(distribution, rows.lower, rows.upper))
        )
    return density if rows.lb is None else density - np.log(chance(distribution, rows.lb, rows.ub))


def chance(distribution, lower, upper):
    if not hasattr(distribution, "sf"):
        return distribution.cdf(upper) - distribution.cdf(lower)
    from_below = distribution.cdf(upper) - distribution.cdf(lower)
    return np.where(
        distribution.cdf(lower) < 0.5, from_below, distribution.sf(lower) - distribution.sf(upper)
    )
