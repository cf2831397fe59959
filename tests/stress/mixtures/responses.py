"""Families and what a formula's left-hand side adds to them. `spread` is what `phi_prior` is on."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tests.stress import densities
from tests.stress.models import respond

LIFETIMES = ("weibull", "loglogistic", "exponential")
COUNTS = ("poisson", "neg_binomial_2")
ON_SD = ("gaussian", "lognormal")
NO_PHI = ("poisson", "truncated_poisson", "binomial", "exponential", "ordinal", "multinomial")
# The power of a precision weight that multiplies the spread, and that of the spread which is half-Cauchy.
WEIGHTED = {
    "gaussian": -0.5,
    "lognormal": -0.5,
    "t": -0.5,
    "weibull": 0.5,
    "loglogistic": 0.5,
    "gamma": 1,
    "beta": 1,
}
DEFAULT_POWER = {"gaussian": 1, "lognormal": 1, "t": 1, "weibull": -1, "loglogistic": -1}


def link_of(family):
    if family in (*ON_SD, "t"):
        return "identity"
    return (
        "logit"
        if family in ("binomial", "beta_binomial", "beta", "ordbeta", "ordinal", "multinomial")
        else "log"
    )


def draw(rng, family, eta, spread, trials):
    if family in LIFETIMES:
        noise = rng.logistic(size=len(eta)) if family == "loglogistic" else -rng.gumbel(size=len(eta))
        return np.exp(eta + noise / spread)
    mean = densities.LINKS[link_of(family)][1](eta)
    y = respond(rng, family, mean, spread ** (1 + (family in ON_SD)), trials)
    return np.maximum(y, 1e-6) if family == "gamma" else y * 1.0


def _log_density(family, link, y, eta, spread, trials):
    if family not in LIFETIMES:
        return densities.log_density(family, link, y, eta, spread ** (1 + (family in ON_SD)), trials)
    z = spread * (np.log(y) - eta)
    return np.log(spread / y) + z - (2 * np.logaddexp(0, z) if family == "loglogistic" else np.exp(z))


def _log_tail(family, y, eta, spread, above):
    """Of P(Y > y), or of P(Y <= y)."""
    sign = -1 if above else 1
    if family in ON_SD:
        return special.log_ndtr(sign * ((y if family == "gaussian" else np.log(y)) - eta) / spread)
    if family == "loglogistic":
        return special.log_expit(sign * spread * (np.log(y) - eta))
    if family in LIFETIMES:
        return densities.log_chances("cloglog", spread * (np.log(y) - eta))[int(above)]
    if family == "t":
        return np.log(special.stdtr(4, sign * (y - eta) / spread))
    mu = np.exp(eta)
    if family == "gamma":
        x = spread * y / mu
        chances = special.gammainc(spread, x)
        if above:  # by subtraction where that keeps its digits, since it is far quicker
            far = (chances := 1 - chances) < 1e-4
            chances[far] = special.gammaincc(spread[far], x[far])
        return np.log(chances)
    if family == "poisson":
        logs = np.log((special.gammainc if above else special.gammaincc)(y + 1, mu))
        # Where that underflows, the terms fall almost geometrically from the first.
        first, ratio = (y + 1, mu / (y + 2)) if above else (y, y / mu)
        return np.where(logs > -690, logs, first * eta - mu - special.gammaln(first + 1) - np.log1p(-ratio))
    pair = (y + 1, spread, mu / (mu + spread)) if above else (spread, y + 1, spread / (mu + spread))
    return np.log(special.betainc(*pair))


@dataclass
class Response:
    """Intervals are open below and closed above, (2, rows). A row that is not censored has NaN."""

    family: str
    link: str
    y: np.ndarray
    trials: int = 1
    censored: np.ndarray | None = None
    truncated: np.ndarray | None = None
    weights: np.ndarray | None = None
    errors: np.ndarray | None = None

    def rows(self, eta, spread, zi=None):
        if self.weights is not None:
            spread = spread * self.weights ** WEIGHTED[self.family]
        if self.errors is not None:
            spread = np.sqrt(spread**2 + self.errors**2)
        if "binomial" in self.family:  # beyond this it has reached its limit, and would lose its digits
            spread = np.minimum(spread, 1e8)
        hurdle = zi is not None and self.family not in (*COUNTS, "binomial", "beta_binomial")
        y = np.where(self.y == 0, 0.5 + 0.5 * (self.family != "beta"), self.y) if hurdle else self.y
        rows = _log_density(self.family, self.link, y, eta, spread, self.trials)
        if zi is not None:
            rows = densities.inflated("truncated" * hurdle, self.y, rows, zi)
        if self.censored is not None:
            rows = np.where(np.isnan(self.censored[0]), rows, self._between(self.censored, eta, spread, zi))
        return rows if self.truncated is None else rows - self._between(self.truncated, eta, spread, zi)

    def _between(self, bounds, eta, spread, zi):
        def tail(ends, own, above):
            logs = _log_tail(
                self.family, ends[own], eta[..., own], np.broadcast_to(spread, eta.shape)[..., own], above
            )
            if zi is None:
                return logs
            extra, rest = densities.log_chances("logit", zi[..., own])
            return rest + logs if above else np.logaddexp(extra, rest + logs)

        (lower, upper), (has_lower, has_upper), logs = bounds, np.isfinite(bounds), np.zeros(eta.shape)
        logs[..., has_lower] = tail(lower, has_lower, True)
        logs[..., has_upper & ~has_lower] = tail(upper, has_upper & ~has_lower, False)
        if (both := has_lower & has_upper).any():
            high = logs[..., both] < np.log(0.5)  # differences keep their digits in the nearer tail
            whole = np.where(high, logs[..., both], tail(upper, both, False))
            less = np.where(high, tail(upper, both, True), tail(lower, both, False))
            logs[..., both] = whole + np.log(-np.expm1(less - whole))
        return logs


def ordered_beta(y, eta, spread, cutpoints):
    level = (y > 0) * 1 + (y == 1)
    inside = densities.log_density("beta", "logit", np.where(level == 1, y, 0.5), eta, spread)
    return densities.cumulative("logit", level, cutpoints, eta) + np.where(level == 1, inside, 0)


def multinomial(y, eta):
    return np.where(y == 0, eta[0], np.where(y == 1, eta[1], 0)) - np.logaddexp(np.logaddexp(*eta), 0)


def censor(dice, response, table):
    """Give the left-hand side. `response.y` becomes what the manual says that `fit.y` is."""
    rng, y, counts = dice.rng, response.y, response.family in COUNTS
    positive = response.family not in ("gaussian", "t")
    form = dice.pick(
        ["right", "left", "interval"] + ["Surv", "Surv", "late entry"] * (positive and not counts)
    )
    share = dice.pick([0.7, 0.85]) if dice.twist("heavy censoring", 0.2) else rng.uniform(0.1, 0.5)
    dice.twists.append(f"censored: {form}")
    seen, (lower, upper) = y[y > 0] if positive else y, np.full((2, len(y)), np.nan)
    if form == "interval":
        cuts = np.unique(np.quantile(seen, [0.15, 0.4, 0.6, 0.85], method="lower"))
        ends, own = np.concatenate([[-np.inf], cuts, [np.inf]]), (rng.random(len(y)) < share) & (y != 0)
        place = np.searchsorted(cuts, y[own])
        lower[own], upper[own] = ends[place], ends[place + 1]
        first, last = np.where(own, lower + counts, y), np.where(own, upper, y)
        table |= {
            "lo": np.where(np.isfinite(first), first, np.nan),
            "hi": np.where(np.isfinite(last), last, np.nan),
        }
        middle = np.nanmean([table["lo"], table["hi"]], axis=0)
        response.y, words = np.floor(middle) if counts else middle, "y | cens(lower = lo, upper = hi)"
    else:
        levels = share if form == "left" else 1 - share
        levels = np.clip(levels + rng.uniform(-0.15, 0.15, len(y)) * dice.pick([0, 1]), 0, 1)
        limit = np.quantile(seen, levels, method="lower")
        own = y <= limit if form == "left" else y > limit
        lower[own], upper[own] = (-np.inf, limit[own]) if form == "left" else (limit[own], np.inf)
        response.y = np.where(own, limit, y)
        table["code"] = own * (-1 if form == "left" else 1) if form in ("left", "right") else 1 - own
        words = {"Surv": "Surv(y, code)", "late entry": "Surv(entry, y, code)"}.get(form, "y | cens(code)")
    if form == "late entry" and (y > 0).all():
        table["entry"] = response.y * rng.uniform(0, 0.9, len(y)) * (rng.random(len(y)) < 0.7)
        response.truncated = np.array(
            [np.where(table["entry"] > 0, table["entry"], -np.inf), np.full(len(y), np.inf)]
        )
    elif form == "late entry":
        words = "Surv(y, code)"
    response.censored = np.array([lower, upper])
    return words


def truncate(dice, response, again):
    """Draw rows `again` until they lie within some bounds, and give the words for those."""
    y, counts, sides = response.y, response.family in COUNTS, dice.pick(["lb", "lb", "ub", "lb ub"])
    lower, upper = (
        float(f"{q:.4g}") for q in np.quantile(y, [dice.rng.uniform(0.1, 0.5), 0.85], method="lower")
    )
    lower, upper = max(lower, 1) if counts else lower, max(upper, lower + 3) if counts else upper
    bounds = {"lb": lower, "ub": upper}
    lower, upper = lower if "lb" in sides else -np.inf, upper if "ub" in sides else np.inf
    for attempt in range(60):
        outside = (y < lower) | (y > upper)
        y[outside] = (again() if attempt < 30 else dice.rng.permutation(y))[outside]
    np.clip(y, lower, upper, out=y)
    response.truncated = np.outer([lower - counts, upper], np.ones(len(y)))
    dice.twists.append("truncated")
    return f"trunc({', '.join(f'{side} = {bounds[side]}' for side in sides.split())})"
