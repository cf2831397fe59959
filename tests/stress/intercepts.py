"""Posteriors with random intercepts, which are integrated by quadrature."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from tests.stress import densities, grid
from tests.stress.densities import LOG_2PI, Prior
from tests.stress.posteriors import Posterior, linked, log_scale_prior


class Intercepts(Posterior):
    """Normal intercepts t for one factor, each integrated by quadrature.

    The axes are any other parameters, then t's mean and its log SD. `log_lik(others, t)` gives each kind of
    group's log-likelihood, (len(t), kinds), and `counts` how many there are of each kind. `log_prior` takes
    all the axes but the last. The nodes are `step` apart within `core` of zero, and spread out beyond it.
    `report` takes points to the quantities in `names`.
    """

    most = 120_000
    _NODES, _WEIGHTS = hermegauss(8)

    def __init__(
        self, y, log_lik, counts, log_prior, re_prior, names, guesses, step=0.35, core=14.0, report=np.asarray
    ):
        self.y, self.log_lik, self.counts, self.log_prior = y, log_lik, counts, log_prior
        self.scales, self.names, self.guesses, self.report = [(-1, re_prior)], names, guesses, report
        self.units = np.array([*(np.ptp(axis) / 30 for axis in guesses), 0.3])
        self._rule, self._finer, self._tables = (
            self._trapezoid(step, core),
            self._trapezoid(0.7 * step, core),
            {},
        )

    @staticmethod
    def _trapezoid(step, core, growth=8):
        last = int(core / step + growth * np.log(1e8 / step))
        j, shift = np.arange(-last, last + 1), core / step
        up, down = np.exp((j - shift) / growth), np.exp((-j - shift) / growth)
        return step * (j + growth * (up - down)), step * (1 + up + down)

    def _table(self, others, t):
        key = (*others, len(t))
        if key not in self._tables:
            if len(self._tables) > 300:
                self._tables.clear()
            self._tables[key] = np.nan_to_num(self.log_lik(others, t), nan=-1e300, neginf=-1e300)
        return self._tables[key]

    def _groups(self, others, mean, sd, beta, rule):
        (t, widths), found = rule, np.empty((len(mean), len(self.counts)))
        # An SD too small for the nodes is smaller than the likelihood's width, where Gauss-Hermite is exact.
        small = sd < np.interp(mean, t, widths)
        if small.any():
            at = mean[small, None] + sd[small, None] * self._NODES
            logs = beta * self.log_lik(others, at.ravel()).reshape(*at.shape, -1)
            top = logs.max(axis=1)
            found[small] = top + np.log(self._WEIGHTS @ np.exp(logs - top[:, None])) - LOG_2PI / 2
        if not small.all():
            logs, mean, sd = beta * self._table(others, t), mean[~small, None], sd[~small, None]
            top = logs.max(axis=0)
            kernel = np.exp(np.maximum(-(((t - mean) / sd) ** 2) / 2, -340))  # the floors avoid denormals
            total = kernel @ (np.exp(np.maximum(logs - top, -340)) * widths[:, None])
            found[~small] = np.where(total > 1e-130, top + np.log(total / sd) - LOG_2PI / 2, -np.inf)
        return found @ self.counts

    def height(self, points, beta, rule=None):
        found = self.log_prior(points[:, :-1]) + self.log_scales_prior(points)
        distinct, which = np.unique(points[:, :-2], axis=0, return_inverse=True)
        for k, others in enumerate(distinct):
            at = which == k
            found[at] += self._groups(
                others, points[at, -2], np.exp(points[at, -1]), beta, rule or self._rule
            )
        return found

    def doubt(self, nodes, beta):
        points = np.random.default_rng(0).choice(nodes.points, 30, p=nodes.weights)
        with np.errstate(all="ignore"):
            gaps = self.height(points, beta) - self.height(points, beta, self._finer)
        return super().doubt(nodes, beta) + np.abs(gaps).mean()

    def values(self, points):
        return self.report(points), np.zeros_like(points)

    def starts(self, height):
        axes = [*self.guesses, np.linspace(-5, 9, 13)]
        sides = grid.product(*(np.quantile(axis, [0.5]) for axis in self.guesses), [-2, 1.5, 6])
        return np.vstack([grid.peaks(height, axes, 5), sides.reshape(3, -1)])


def random_intercepts(family, link, y, g, prior, re_prior, x=None, phi=None, trials=1, zi_prior=None):
    """`y ~ x + (1 | g)`. The first axes are any slope, logit of extra zeros, and log dispersion."""
    column = np.zeros(len(y)) if x is None else x
    centre = column.mean()  # t is the predictor at the column's mean
    rows, which = np.unique(np.column_stack([y, column - centre]), axis=0, return_inverse=True)
    members = np.zeros((g.max() + 1, len(rows)))
    np.add.at(members, (g, which), 1)
    kinds, counts = np.unique(members, axis=0, return_counts=True)
    free = isinstance(phi, Prior)

    def log_lik(others, t):
        eta = t[:, None] + (0 if x is None else others[0]) * rows[:, 1]
        each = densities.log_density(
            family, link, rows[:, 0], eta, np.exp(others[-1]) if free else phi, trials
        )
        if zi_prior:
            each = densities.inflated(family, rows[:, 0], each, others[int(x is not None)])
        return np.fmax(each, -1e200) @ kinds.T

    def raw(points):
        slope = points[:, : int(x is not None)]
        return np.hstack([points[:, -1:] - centre * slope.sum(axis=1, keepdims=True), slope])

    def log_prior(points):
        total = prior(raw(points)).sum(axis=1) + (log_scale_prior(phi, points[:, -2]) if free else 0)
        return total + (zi_prior(points[:, int(x is not None)]) if zi_prior else 0)

    names = ["x"] * (x is not None) + ["zi_(Intercept)"] * bool(zi_prior) + ["log phi"] * free
    guesses = [np.linspace(-6, 6, 13) / column.std()] if x is not None else []
    guesses += [np.linspace(-4, 2, 4)] * bool(zi_prior) + (
        [np.log(phi.typical) + np.arange(-3.0, 4)] if free else []
    )
    z = linked(family, link, y, trials)
    # The most that one row can know of its predictor sets the step.
    information = {"binomial": trials * (0.25 if link == "logit" else 1.0), "poisson": y + 0.5}.get(family)
    if information is None:
        information = (
            np.minimum(y + 0.5, np.inf if free else phi) if "neg" in family else 2 * phi + 1.25 / phi**2
        )
    step = min(0.35, 0.55 / np.sqrt(np.bincount(g, np.broadcast_to(information, len(y))).max()))

    def report(points):
        return np.column_stack([points[:, :-2], raw(points[:, :-1])[:, 0], points[:, -1]])

    names, guesses = [*names, "(Intercept)", "log sigma_re[g]"], [*guesses, z.mean() + np.linspace(-8, 8, 17)]
    return Intercepts(
        y, log_lik, counts, log_prior, re_prior, names, guesses, step, np.abs(z).max() + 9, report
    )
