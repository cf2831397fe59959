"""Random models that are awkward on purpose, simulated without the package's help. Every prior is given."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from tests.stress import posteriors
from tests.stress.densities import LINKS, Prior
from tests.stress.intercepts import random_intercepts
from tests.stress.normal_mixed import NormalMixed
from tests.stress.regressions import Levels, Regression

FAMILIES = {
    "gaussian": ["identity", "log", "inverse"],
    "lognormal": ["identity", "log"],
    "t": ["identity"],
    "binomial": ["logit", "probit", "cauchit", "log", "cloglog"],
    "beta_binomial": ["logit"],
    "poisson": ["log", "identity", "sqrt"],
    "neg_binomial_2": ["log", "identity", "sqrt"],
    "neg_binomial_1": ["log"],
    "truncated_poisson": ["log"],
    "truncated_neg_binomial_2": ["log"],
    "gamma": ["log", "inverse", "identity"],
    "inverse_gaussian": ["log", "1mu2", "inverse", "identity"],
    "beta": ["logit", "probit", "cauchit", "cloglog"],
    "tweedie": ["log"],
}
PAIRS = [(family, link) for family, links in FAMILIES.items() for link in links]
PAIRS += [("t", "identity")] * 5 + [("binomial", "logit"), ("poisson", "log"), ("gaussian", "identity")] * 3
GROUPED_PAIRS = [("binomial", "logit")] * 6 + [("poisson", "log")] * 4 + [("neg_binomial_2", "log")] * 2
GROUPED_PAIRS += [("binomial", "probit"), ("binomial", "cloglog"), ("gamma", "log"), ("t", "identity")]
NO_PHI = ("binomial", "poisson", "truncated_poisson")


@dataclass
class Problem:
    """`call` has the arguments of `tulpa`, with each prior as a `Prior`."""

    call: dict
    posterior: posteriors.Posterior
    twists: list = field(default_factory=list)

    def __str__(self):
        shown = {key: value for key, value in self.call.items() if key != "data"}
        return f"{len(self.call['data'])} rows, {self.twists}, {shown}"


class Dice:
    """A random generator that notes the twists that it deals."""

    def __init__(self, seed):
        self.rng, self.twists = np.random.default_rng(seed), []

    def twist(self, name, chance):
        dealt = self.rng.random() < chance
        self.twists += [name] * dealt
        return dealt

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        """Uniform in the logarithm, to three digits."""
        return float(f"{np.exp(self.rng.uniform(np.log(low), np.log(high))):.3g}")

    def column(self, n):
        x = self.rng.normal(size=n)
        return np.exp(self.between(1, 2.5) * x) / 2 if self.twist("skewed", 0.2) else x

    def recorded(self, x):
        """The column as a user would have it: in any units, about any origin."""
        x = x + self.pick([3, 10, 100, 700]) * x.std() if self.twist("uncentred", 0.3) else x
        return x * self.between(1e-3, 1e3) if self.twist("units", 0.25) else x

    def groups(self, count, size):
        sizes = np.full(count, size)
        if self.twist("unbalanced", 0.4):
            sizes = np.clip(np.rint(size * self.rng.lognormal(-0.5, 1.2, count)), 1, 8 * size).astype(int)
            sizes[0] = max(sizes[0], 3)
        return np.arange(count).repeat(sizes)

    def sd(self, huge):
        return (
            0 if self.twist("zero SD", 0.2) else huge if self.twist("huge SD", 0.2) else self.between(0.2, 3)
        )

    def scale_prior(self, scale):
        if self.twist("scale prior in conflict", 0.35):
            scale = scale * self.pick([0.03, 0.1, 30])
        name, scale = (
            self.pick(["half_cauchy"] * 3 + ["half_normal", "exponential", "lognormal"]),
            float(f"{scale:.3g}"),
        )
        return Prior(
            name, {"exponential": (1 / scale,), "lognormal": (float(np.log(scale)), 1.0)}.get(name, (scale,))
        )

    def coefficient_prior(self, x, z, heavy=0.0):
        """For columns `x`, the first constant, where the predictor is about `z`."""
        slopes = 2.5 * max(z.std(), abs(z.mean()) / 10, 1e-3) / x[:, 1:].std(axis=0)
        wide = np.array(
            [2.5 * np.sqrt(np.mean(z**2)) + 1e-3 + slopes @ np.abs(x[:, 1:].mean(axis=0)), *slopes]
        )
        mean, sd = np.zeros(len(wide)), wide
        if self.twist("raw prior", 0.2):
            sd = np.full(len(wide), self.pick([1.0, 2.5, 10.0]))
        elif self.twist("prior in conflict", 0.25):
            mean, sd = wide * self.rng.normal(0, 0.5, len(wide)), wide * self.between(0.003, 0.2)
        mean, sd = ([float(f"{value:.3g}") for value in each] for each in (mean, sd))
        if self.twist("heavy prior", heavy):
            return (
                Prior("cauchy", (mean, sd)) if self.rng.random() < 0.6 else Prior("student_t", (3, mean, sd))
            )
        return Prior("normal", (mean, sd))


def respond(rng, family, mean, phi=None, trials=1):
    if family in ("gaussian", "lognormal"):
        y = rng.normal(mean, np.sqrt(phi))
        return y if family == "gaussian" else np.exp(y)
    if family == "t":
        return mean + phi * rng.standard_t(4, len(mean))
    if family.startswith("beta"):
        mean = np.clip(rng.beta(mean * phi + 1e-3, (1 - mean) * phi + 1e-3), 1e-6, 1 - 1e-6)
    if family in ("beta", "binomial", "beta_binomial"):
        return mean if family == "beta" else rng.binomial(trials, mean)
    if family in ("gamma", "inverse_gaussian"):
        return rng.gamma(phi, mean / phi) if family == "gamma" else rng.wald(mean, 1 / phi)
    if family == "tweedie":
        return rng.gamma(rng.poisson(2 * np.sqrt(mean) / phi), phi * np.sqrt(mean) / 2)
    size = mean / phi if family == "neg_binomial_1" else phi
    counts = rng.poisson(rng.gamma(size, mean / size) if "neg" in family else mean)
    return np.maximum(counts, 1) if family.startswith("truncated") else counts


def _mean_and_phi(dice, family, link, eta):
    """The data follow the family's usual link, so under another the model is wrong, as most are."""
    if family in ("binomial", "beta_binomial", "beta"):
        return special.expit(eta) * (0.8 if link == "log" else 1), dice.between(2, 50)
    if link == "identity" and not posteriors.edge_of(family, link):
        level = 3 if family == "lognormal" else dice.pick([0, 0, 30])
        return np.clip(eta, -50, 50) + level, dice.between(0.01, 1)
    mean = np.exp(np.clip(eta, -6, 1.5 if family == "lognormal" else 5) + (0 if family == "lognormal" else 1))
    return mean, dice.between(0.7, 20) if family.endswith(("gamma", "_2")) else dice.between(0.03, 1)


def _call(family, link, formula, table, **arguments):
    name = family if link == FAMILIES.get(family, [link])[0] else f"{family}_{link}"
    given = {key: value for key, value in arguments.items() if value is not None}
    if isinstance(given.get("phi"), Prior):
        given["phi_prior"] = given.pop("phi")
    if "zi_prior" in given:
        given["ziformula"] = "~ 1"
    extra = {"phi2": 1.5} if family == "tweedie" else {}
    return dict(formula=formula, data=pd.DataFrame(table), family=name, **given, **extra)


def _trials(dice, family):
    return {"binomial": dice.pick([1, 1, 1, 5, 20]), "beta_binomial": dice.pick([8, 20])}.get(family)


def regression(dice):
    rng, (family, link) = dice.rng, dice.pick(PAIRS)
    n = int(dice.between(5, 12) if dice.twist("tiny", 0.15) else dice.between(15, 120))
    trials = _trials(dice, family)
    inflated = ("poisson" in family or "binomial" in family) and dice.twist("extra zeros", 0.25)
    free = family not in NO_PHI and rng.random() < 0.75
    width = min(dice.pick([1, 2, 2]), 2 - free - inflated, 1 if posteriors.edge_of(family, link) else 2)
    x = np.array([dice.column(n) for _ in range(width)]).reshape(width, n)
    if width == 2 and dice.twist("collinear", 0.3):
        x[1] = x[0] + dice.between(0.01, 0.3) * rng.normal(size=n)
    slopes = rng.normal(0, 3 if dice.twist("steep", 0.15) else 0.6, width)
    mean, phi = _mean_and_phi(dice, family, link, rng.normal(0, 0.7) + slopes @ x)
    y = respond(rng, family, mean, phi, trials)
    if width and dice.twist("leverage", 0.6 if family == "t" else 0.25):
        far = max(int(n * rng.uniform(0.05, 0.3)), 1)
        x[0, :far] = dice.between(4, 15) + 0.2 * rng.normal(size=far)
        if family == "t":
            y[:far] += rng.normal(0, 1.5) * x[0, :far]
    if family == "t" and dice.twist("clusters", 0.3):
        y += rng.normal(0, 8, 3)[rng.integers(3, size=n)]
    if not trials and family != "beta" and dice.twist("outlier", 0.25):
        y[-1] = np.abs(y).max() * dice.pick([3, 30]) + 1
    y = y * (rng.random(n) < dice.pick([1, 0.8, 0.5])) if inflated else y
    columns = {"(Intercept)": np.ones(n)} | {
        name: dice.recorded(each) for name, each in zip("xz", x, strict=False)
    }
    z = posteriors.linked(family, link, y, trials)
    prior = dice.coefficient_prior(np.column_stack(list(columns.values())), z, heavy=0.25)
    if free:
        phi = dice.scale_prior(np.sqrt(phi) if family in ("gaussian", "lognormal") else phi)
    phi = None if family in NO_PHI else phi
    zi_prior = Prior("normal", (0, dice.pick([1, 2.5, 5]))) if inflated else None
    formula = "y ~ " + " + ".join(["1", *list(columns)[1:]])
    table = {"y": y} | dict(list(columns.items())[1:])
    call = _call(family, link, formula, table, beta_prior=prior, phi=phi, n_trials=trials, zi_prior=zi_prior)
    return call, Regression(family, link, y, columns, prior, phi, trials or 1, zi_prior)


def levels(dice):
    family, n = dice.pick(["ordinal", "ordinal_probit", "multinomial"]), int(dice.between(8, 100))
    x = dice.column(n)
    latent = x * dice.rng.normal(0, 8 if dice.twist("steep", 0.25) else 1) + dice.rng.logistic(size=n)
    y = np.searchsorted(
        np.quantile(latent, [dice.rng.uniform(0.05, 0.4), dice.rng.uniform(0.6, 0.9)]), latent
    )
    x = dice.recorded(x)
    wide = dice.coefficient_prior(np.column_stack([np.ones(n), x]), np.array([-1.0, 1.0]), heavy=0.25)
    prior = Prior(wide.name, (*wide.arguments[:-2], *(each[1] for each in wide.arguments[-2:])))
    table = {"y": pd.Categorical.from_codes(y, list("abc"), ordered=family != "multinomial"), "x": x}
    call = _call(family, None, "y ~ 0 + x" if family == "multinomial" else "y ~ x", table, beta_prior=prior)
    return call, Levels(family, y, x, prior)


def _by_group(dice, g):
    """A column, and its part in the predictor."""
    x, slope = dice.column(len(g)), dice.rng.normal(0, 0.8)
    if not dice.twist("within and between", 0.6):
        return x, slope * x
    means, within = dice.rng.normal(size=g.max() + 1)[g], dice.between(0.02, 1) * x
    return means + within, dice.rng.normal(0, 3) * means + dice.rng.normal(0, 3) * within


def normal(dice):
    rng, term = dice.rng, dice.pick(["1 | g"] * 4 + ["crossed", "nested", "x || g", "x | g", "x | g"])
    count = int(dice.between(3, 150 if term == "1 | g" else 30))
    g = dice.groups(count, int(dice.between(2, 25)))
    (x, eta), h, noise = _by_group(dice, g), None, dice.between(0.03, 3)
    eta = eta + dice.pick([0, 0, 10, 100]) + dice.sd(dice.between(30, 1000)) * rng.normal(size=count)[g]
    if "x" in term:
        x = np.arange(len(g)) % 10 - 4.5 if dice.twist("years", 0.3) else x
        eta += dice.sd(20) * rng.normal(size=count)[g] * x
    elif "|" not in term:
        h = (
            rng.integers(dice.pick([3, 5, 8]), size=len(g))
            if term == "crossed"
            else g % min(count // 2 + 1, 6)
        )
        h = np.unique(h, return_inverse=True)[1]
        eta += dice.sd(50) * rng.normal(size=h.max() + 1)[h]
    y, x = eta + noise * rng.normal(size=len(g)), x + 2014.5 if "years" in dice.twists else dice.recorded(x)
    prior = dice.coefficient_prior(np.column_stack([np.ones(len(g)), x]), y)
    re_prior = dice.scale_prior(dice.pick([1, 2.5, 2.5 * y.std()]))
    phi = (
        noise**2
        if rng.random() < (0.6 if term == "x | g" else 0.1)
        else dice.scale_prior(dice.pick([noise, y.std()]))
    )
    formula = f"y ~ x + ({term})" if h is None else "y ~ x + (1 | g) + (1 | h)"
    table = dict(y=y, x=x, g=g) | ({} if h is None else {"h": h})
    call = _call("gaussian", "identity", formula, table, beta_prior=prior, re_prior=re_prior, phi=phi)
    columns, slope = {"(Intercept)": np.ones(len(g)), "x": x}, "x" if "x" in term else None
    return call, NormalMixed(y, columns, prior, re_prior, phi, g, slope, term == "x | g", h)


def grouped(dice):
    rng, (family, link) = dice.rng, dice.pick(GROUPED_PAIRS)
    inflated = family == "poisson" and dice.twist("extra zeros", 0.2)
    free = family == "neg_binomial_2" and rng.random() < 0.5
    sloped, trials = not (inflated or free) and rng.random() < 0.8, _trials(dice, family)
    if family in ("binomial", "poisson") and dice.twist("tiny groups", 0.45):
        g = np.arange(int(dice.between(15, 300 if family == "binomial" else 60))).repeat(
            dice.pick([1, 2, 2, 3])
        )
        x, trials = rng.permutation(np.arange(len(g)) % 2) * 1.0, trials and 1
        eta = rng.normal() * x - dice.pick([0, 2])
    else:
        g = dice.groups(int(dice.between(3, 14)), int(dice.between(2, 7)))
        x, eta = _by_group(dice, g)
    eta = eta * sloped + dice.sd(20 if family == "binomial" else 4) * rng.normal(size=g.max() + 1)[g]
    if family == "t":
        mean, phi = np.clip(eta, -10, 10), dice.between(0.5, 1.5)
    else:
        mean, phi = LINKS[link][1](np.minimum(eta, 30 if trials else 4)), dice.between(1, 8)
    y = respond(rng, family, np.maximum(mean, 1e-4) if link == "log" else mean, phi, trials)
    y, x = y * (rng.random(len(g)) < 0.7) if inflated else y, dice.recorded(x) if sloped else None
    columns = np.column_stack([np.ones(len(g)), *[x] * sloped])
    prior = dice.coefficient_prior(columns, posteriors.linked(family, link, y, trials), heavy=0.15)
    re_prior = dice.scale_prior(dice.pick([1, 2.5]))
    phi = None if family in NO_PHI else dice.scale_prior(phi) if free else phi
    zi_prior = Prior("normal", (0, 2.5)) if inflated else None
    call = _call(
        *(
            family,
            link,
            f"y ~ {'x' if sloped else 1} + (1 | g)",
            dict(y=y, g=g) | ({"x": x} if sloped else {}),
        ),
        **dict(beta_prior=prior, re_prior=re_prior, phi=phi, n_trials=trials, zi_prior=zi_prior),
    )
    return call, random_intercepts(family, link, y, g, prior, re_prior, x, phi, trials or 1, zi_prior)


KINDS = {"regression": regression, "levels": levels, "normal": normal, "grouped": grouped}
_CYCLE = ["regression", "normal"] * 2 + ["grouped"]


def kind_of(seed):
    return "levels" if seed % 25 == 12 else _CYCLE[seed % 5] if seed % 10 != 3 else "regression"


def random_problem(seed):
    """A response that never varies says nothing of a model, so it is drawn again."""
    dice = Dice(seed)
    while True:
        call, posterior = KINDS[kind_of(seed)](dice)
        if len(set(posterior.y)) > 1:
            return Problem(call, posterior, dice.twists)
        dice.twists.clear()


def wants_wbic(seed):
    """A third of each kind. The rest are fitted by the default call."""
    return seed % 3 == 0
