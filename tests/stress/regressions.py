"""Posteriors of models without random effects."""

import functools
import itertools

import numpy as np

from tests.stress import densities, grid
from tests.stress.densities import Prior
from tests.stress.posteriors import (
    CUTPOINTS,
    Posterior,
    edge_of,
    linked,
    log_phi,
)


class Regression(Posterior):
    """The axes are the coefficients, then any logit of extra zeros, then any log dispersion.

    `phi` is a number, or a prior. Under a link with an edge there is at most one slope, and the first axes
    are the logs of the predictor at the column's two ends, so the edge lies at infinity. On a plateau
    they are the asinh of the coefficients in prior scales, so a lattice can follow the tails to their end.
    """

    def __init__(self, family, link, y, columns, prior, phi=None, trials=1, zi_prior=None):
        self.family, self.link, self.y, self.prior = family, link, y, prior
        self.phi, self.trials, self.zi_prior = phi, trials, zi_prior
        self.x = np.column_stack(list(columns.values()))
        self.width, self.sign = self.x.shape[1], edge_of(family, link)
        self.ends = self.x[[self.x[:, -1].argmin(), self.x[:, -1].argmax()][: self.width]]
        self.names = [*columns, *["zi_(Intercept)"] * bool(zi_prior), *["log phi"] * isinstance(phi, Prior)]
        self.scales = [(-1, phi)] * isinstance(phi, Prior)
        self.units = np.full(len(self.names), 0.3)
        if not self.sign:
            spread = np.std(linked(family, link, y, trials)) + 1e-3
            self.units[: self.width] = 0.1 * spread / np.sqrt((self.x**2).mean(axis=0))
        if not self.sign and prior.name in ("cauchy", "student_t") and self._levels_off():
            self.plateau, self.units[: self.width] = True, 0.1

    def _levels_off(self):
        """Whether the likelihood is all but as high a million prior scales along an axis as at any start."""
        starts = self.starts(functools.partial(self.height, beta=1.0))
        steps = 1e6 * np.eye(len(self.names))[: self.width] * np.reshape(self.prior.arguments[-1], (-1, 1))
        points = starts + np.vstack([0 * steps[:1], steps, -steps])[:, None]
        with np.errstate(invalid="ignore"):
            near, *far = np.subtract(
                *(grid.evaluate(functools.partial(self.height, beta=beta), points) for beta in (2.0, 1.0))
            )
        return np.any(np.array(far) > np.nanmax(near) - grid.DEPTH)

    def coefficients(self, points):
        first = points[:, : self.width]
        if self.plateau:
            return self.prior.arguments[-2] + np.sinh(first) * self.prior.arguments[-1]
        return self.sign * np.exp(first) @ np.linalg.inv(self.ends).T if self.sign else first

    def height(self, points, beta):
        coefficients = self.coefficients(points)
        prior = self.prior(coefficients).sum(axis=1) + self.log_scales_prior(points)
        if self.plateau:
            prior += np.log(np.cosh(points[:, : self.width]) * self.prior.arguments[-1]).sum(axis=1)
        if self.sign:
            prior += points[:, : self.width].sum(axis=1) - np.linalg.slogdet(self.ends)[1]
            eta = self.sign * np.exp(points[:, : self.width]) @ np.abs(self.x @ np.linalg.inv(self.ends)).T
        else:
            eta = coefficients @ self.x.T
        phi = np.exp(log_phi(self.family, points[:, -1:])) if self.scales else self.phi
        rows = densities.log_density(self.family, self.link, self.y, eta, phi, self.trials)
        if self.zi_prior:
            rows = densities.inflated(self.family, self.y, rows, points[:, self.width, None])
            prior += self.zi_prior(points[:, self.width])
        return prior + beta * rows.sum(axis=1)

    def values(self, points):
        values = np.hstack([self.coefficients(points), points[:, self.width :]])
        if self.scales:
            values[:, -1] = log_phi(self.family, values[:, -1])
        return values, np.zeros_like(values)

    def _guesses(self):
        """Least squares with each subset of coefficients at its prior's centre, and fits to single rows."""
        rng, z = np.random.default_rng(0), linked(self.family, self.link, self.y, self.trials)
        centre = np.broadcast_to(self.prior.arguments[-2], self.width)
        subsets = [
            (slice(None), np.array(free)) for free in itertools.product([True, False], repeat=self.width)
        ]
        subsets += [(rng.permutation(len(z))[: self.width], subsets[0][1]) for _ in range(200)]
        guesses = np.tile(centre * 1.0, (len(subsets), 1))
        for guess, (rows, free) in zip(guesses, subsets, strict=True):
            if free.any():
                guess[free] += np.linalg.lstsq(self.x[rows][:, free], (z - self.x @ centre)[rows])[0]
        if self.sign:
            guesses = np.log(np.maximum(self.sign * guesses @ self.ends.T, np.abs(z).min() / 3))
        return np.arcsinh((guesses - centre) / self.prior.arguments[-1]) if self.plateau else guesses

    def starts(self, height):
        guesses, plain = self._guesses(), 2**self.width
        others = [[-5.0, -2, 0, 2]] * bool(self.zi_prior)
        others += [np.log(prior.typical) + np.arange(-9.0, 12, 2) for _, prior in self.scales]
        rest = grid.product(*others).reshape(-1, len(others)) if others else np.zeros((1, 0))
        points = np.concatenate(
            [guesses[:, None].repeat(len(rest), 1), rest[None].repeat(len(guesses), 0)], 2
        )
        values = grid.evaluate(height, points)
        best = points[np.arange(len(points)), values.argmax(axis=1)]
        highest = np.argsort(-values.max(axis=1))[:12]
        return np.vstack(
            [best[: plain + 12], best[highest], points[[0, plain - 1], ::3].reshape(-1, best.shape[1])]
        )


class Levels(Posterior):
    """Three levels and a column. Ordinal: a cutpoint, the log gap and the slope. Multinomial: two slopes."""

    def __init__(self, family, y, x, prior):
        self.family, self.y, self.x, self.prior = family, y, x, prior
        slope = 1 / np.sqrt(np.mean(x**2))
        self.names = ["a:x", "b:x"] if family == "multinomial" else ["a|b", "b|c", "x"]
        self.units = np.array([slope, slope] if family == "multinomial" else [1, 1, slope]) / 3

    def values(self, points):
        values = points.copy()
        if self.family != "multinomial":
            values[:, 1] = points[:, 0] + np.exp(points[:, 1])
        return values, np.zeros_like(values)

    def height(self, points, beta):
        if self.family == "multinomial":
            eta = np.stack([*(points.T[..., None] * self.x), np.zeros((len(points), len(self.x)))], axis=2)
            rows = eta[:, np.arange(len(self.y)), self.y] - np.logaddexp.reduce(eta, axis=2)
            return self.prior(points).sum(axis=1) + beta * rows.sum(axis=1)
        cutpoints, link = self.values(points)[0][:, :2], "probit" if "probit" in self.family else "logit"
        prior = np.log(2) + CUTPOINTS(cutpoints).sum(axis=1) + points[:, 1] + self.prior(points[:, 2:])[:, 0]
        return prior + beta * densities.cumulative(link, self.y, cutpoints, points[:, 2:] * self.x).sum(
            axis=1
        )

    def starts(self, height):
        return grid.product(*[[-6 * unit, 0, 6 * unit] for unit in self.units]).reshape(-1, len(self.units))
