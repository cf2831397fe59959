"""What a posterior of a few unconstrained parameters offers, and its exact answers. None uses the package.

A posterior has `height(points, beta)`, the log of prior times likelihood^beta, with any latent values
integrated out; `starts(height)` and `units` for the search; and `values(points)`, the conditional means and
variances of the quantities in `names`. A name is a column of the draws, or "log " and such a column.
"""

import functools
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from tests.stress import grid
from tests.stress.densities import LINKS, Prior

REACH = 25.0  # a log scale this far from its prior's is left out, as textbook densities lose their digits
LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
CUTPOINTS = Prior("normal", (0, 10))  # sorted
# The trapezoid rule for a standard normal pair, as a group with two effects needs.
PLANE = grid.product(*[np.linspace(-5, 5, 25)] * 2).reshape(-1, 2)
PLANE = PLANE[(PLANE**2).sum(axis=1) < 26]
PLANE_WEIGHTS = special.softmax(-(PLANE**2).sum(axis=1) / 2)


@dataclass
class Truth:
    log_evidence: float
    error: float
    moments: dict  # the mean, SD and kurtosis of each quantity whose tails allow them
    wbic: float | None = None
    wbic_error: float = 0.0
    modes: int = 1  # that hold a thousandth of the mass
    quantiles: dict = field(default_factory=dict)  # at `LEVELS`, of each quantity on a heavy-tailed plateau


def summarise(posterior, nodes):
    weights, (values, variances) = nodes.weights, posterior.values(nodes.points)
    mean = weights @ values
    squares = (values - mean) ** 2
    variance, fourths = (
        weights @ (squares + variances),
        squares**2 + 6 * squares * variances + 3 * variances**2,
    )
    faint = weights < weights.max() * np.exp(4 - grid.DEPTH)
    settled = weights[faint] @ fourths[faint] < 0.1 * weights @ fourths
    rows = np.column_stack([mean, np.sqrt(variance), weights @ fourths / variance**2]).tolist()
    return {name: row for name, row, ok in zip(posterior.names, rows, settled, strict=True) if ok}


def quantiles(values, weights):
    distinct, which = np.unique(values, return_inverse=True)
    weights = np.bincount(which, weights)
    return np.interp(LEVELS, weights.cumsum() - weights / 2, distinct)


def _integrate(posterior, beta):
    height = functools.partial(posterior.height, beta=beta)
    modes = grid.find_modes(height, posterior.starts(height), posterior.units)
    coarse, fine, gap = grid.integrate(height, modes, posterior.most)
    return coarse, fine, gap + posterior.doubt(fine, beta), modes


def _expected_log_lik(posterior, nodes, beta, nudge=1e-4):
    up, down = (
        grid.evaluate(functools.partial(posterior.height, beta=beta + by), nodes.points)
        for by in (nudge, -nudge)
    )
    live = np.isfinite(up + down)
    return float(nodes.weights[live] @ (up[live] - down[live]) / (2 * nudge))


def solve(posterior, wbic=False):
    """A lattice can lose the end of a ridge, so of the posterior's forms the one with most mass is right."""
    truths = (_solve(form, wbic) for form in posterior.forms())
    return max(truths, key=lambda truth: truth.log_evidence - 3 * truth.error)


def _solve(posterior, wbic):
    _, nodes, error, modes = _integrate(posterior, 1.0)
    count = sum(mode.log_mass > modes[0].log_mass - np.log(1000) for mode in modes)
    truth = Truth(nodes.log_total, float(error), summarise(posterior, nodes), modes=int(count))
    if posterior.plateau:
        # Such a tail has no mean or no variance, whatever a lattice that ends somewhere may give.
        for name, values in zip(
            posterior.names[: posterior.width], posterior.values(nodes.points)[0].T, strict=False
        ):
            truth.moments.pop(name, None)
            truth.quantiles[name] = quantiles(values, nodes.weights).tolist()
    if wbic:
        beta = 1 / np.log(len(posterior.y))
        *both, error, _ = _integrate(posterior, beta)
        rough, truth.wbic = (-_expected_log_lik(posterior, each, beta) for each in both)
        truth.wbic_error = float(max(abs(truth.wbic - rough), error))
    return truth


def solve_by_sampling(posterior, power=13):
    height = functools.partial(posterior.height, beta=1.0)
    modes = grid.find_modes(height, posterior.starts(height), posterior.units)
    nodes, error = grid.sample(height, modes, power)
    return Truth(nodes.log_total, error, summarise(posterior, nodes), modes=len(modes))


def log_scale_prior(prior, logs):
    return np.where(np.abs(logs - np.log(prior.typical)) < REACH, prior.of_log(logs), -np.inf)


class Posterior:
    most = 400_000  # nodes of one lattice
    plateau = False  # whether the likelihood levels off, and leaves the coefficients a prior's heavy tail
    scales = ()  # the axis and prior of each parameter that is the log of a scale

    def forms(self):
        """The same density on each set of axes that might suit it."""
        return [self]

    def log_scales_prior(self, points):
        return sum(log_scale_prior(prior, points[:, axis]) for axis, prior in self.scales)

    def doubt(self, nodes, beta):
        """An error that refining the lattice would not show: the mass at the ends of the scales' range."""
        far = (
            np.abs(nodes.points[:, axis] - np.log(prior.typical)) > REACH - 1 for axis, prior in self.scales
        )
        return sum(nodes.weights[each].sum() for each in far)


def log_phi(family, logs):
    """The normal families have their prior on the SD, and report the variance."""
    return logs * (2 if family in ("gaussian", "lognormal") else 1)


def edge_of(family, link):
    """The sign that every linear predictor must have, or 0."""
    if link == "identity":
        return int(family not in ("gaussian", "lognormal", "t"))
    return -1 if (family, link) == ("binomial", "log") else int(link in ("inverse", "sqrt", "1mu2"))


def linked(family, link, y, trials=1):
    """Each response on the predictor's scale, moved inside the link's domain."""
    if family == "lognormal":
        y = np.log(y)
    if family in ("binomial", "beta_binomial"):
        y = (y + 0.5) / (trials + 1)
    elif link != "identity" or edge_of(family, link):
        y = np.where(y > 0, y, y[y > 0].min() / 3 if (y > 0).any() else 0.3)
    return LINKS[link][0](y * 1.0)
