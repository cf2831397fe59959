"""Each row's log density averaged over its predictors, and the quadratic that best stands in for it.

Under a normal fit, each row's predictors are moved by one *inner* coordinate, such as its group's own effect,
and by all the others. The others are averaged over, as in a variational fit. The inner coordinate is tilted
by its rows' true density, as in expectation propagation, so a group of any shape gets its own moments.
"""

import functools
from dataclasses import dataclass

import numpy as np
import scipy

from pytulpa.arrays import Floats, Ints
from pytulpa.likelihood.tiles import Likelihood
from pytulpa.linalg import stacks

_RIDGE = (
    1e-4  # of a predictor's variance: the regression falls back on the derivative where tilting leaves none
)
_SMALL_SD = 0.04  # in the predictor's natural scale. Its part in a mean is half its square


@dataclass(frozen=True, eq=False)
class Spread:
    """The rows' predictors under a normal fit. Arrays end in (batch, rows), and `groups` is (rows,)."""

    eta: Floats  # the means
    inner: Floats  # each predictor's loading on its row's inner coordinate
    covariance: Floats  # from all the other coordinates
    groups: Ints  # numbers the inner coordinates from 0

    @property
    def variances(self) -> Floats:
        return stacks.diagonal(self.covariance) + self.inner**2


@functools.cache
def _inner_rule(size: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite, or for a large SD, which makes a density a cliff, close and even nodes."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    if size > 15:
        nodes = np.linspace(-6, 6, size)
        weights = np.exp(-(nodes**2) / 2)
    return nodes, np.log(weights / weights.sum())


def _outer_rule(root: Floats) -> tuple[Floats, Floats]:
    """The unscented transform: shifts (predictors, points, batch, rows), and their weights."""
    count = len(root)
    reach = max(3, count)
    shifts = np.concatenate([root, -root, *[0 * root[:, :1]] * (count < 3)], axis=1) * np.sqrt(reach)
    return shifts, np.append(np.full(2 * count, 0.5 / reach), 1 - count / reach)[: shifts.shape[1]]


class Tilted:
    """The rows' distribution on a grid. Its arrays are (..., inner nodes, outer points, batch, rows).

    The prior's log density along each inner coordinate z is ``-z (pull + z stiffness / 2)``; both are
    (batch, groups). `scales` is each predictor's natural one.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        aux: Floats,
        temperature: float,
        spread: Spread,
        cavity: tuple[Floats, Floats],
        scales: Floats,
    ) -> None:
        self._likelihood, self._aux, self._eta, self._variances = (
            likelihood,
            aux,
            spread.eta,
            spread.variances,
        )
        self._weights, (pull, stiffness) = temperature * likelihood.rows.weights, cavity
        widest = float((np.abs(spread.inner).max(axis=(1, 2)) / scales).max())
        nodes, log_weights = _inner_rule(
            1 if widest == 0 else 5 if widest < 0.25 else 11 if widest < 1.3 else 29
        )
        outer, chances = np.zeros_like(spread.eta[:, None]), np.ones(1)
        self.covariance = 0 * spread.covariance  # the part that is averaged over
        if (
            widest == 0
            or (stacks.diagonal(spread.covariance).max(axis=(1, 2)) > (_SMALL_SD * scales) ** 2).any()
        ):
            self.covariance = spread.covariance
            outer, chances = _outer_rule(stacks.cholesky(spread.covariance.copy())[0])
        self._shifts = spread.inner[:, None, None] * nodes[:, None, None, None] + outer[:, None]
        centre, at = likelihood.family.log_density(spread.eta, likelihood.rows, aux), nodes[:, None, None]
        changes = (np.einsum("o,qobr->qbr", chances, self.log_density(aux)) - centre) * self._weights
        heights = _group_sums(changes, spread.groups, pull.shape[1]) - at * (pull + at * (stiffness - 1) / 2)
        heights, groups = np.fmax(heights + log_weights[:, None, None], -np.inf), spread.groups
        top = heights.max(axis=0)
        shares = np.exp(heights - top)
        total = shares.sum(axis=0)
        shares /= total
        self.log_ratio = (top + np.log(total)).sum(axis=1)  # of the integral to Laplace's
        self.mean = np.einsum("q,qbg->bg", nodes, shares)  # of each inner coordinate, like the next
        centred = at - self.mean
        second = shares * centred**2
        variance = second.sum(axis=0) + 1e-9
        self.skewness = (second * centred).sum(axis=0) / variance**1.5
        self.kurtosis = (second * centred**2).sum(axis=0) / variance**2 - 3
        self._shares = shares.take(groups, axis=2)[:, None] * chances[:, None, None]

    def _points(self, aux: Floats) -> tuple[Floats, Floats]:
        """As a family takes them."""
        points = self._eta[:, None, None] + self._shifts
        copies = points.shape[1] * points.shape[2]
        return points.reshape(len(points), -1, points.shape[-1]), aux if len(aux) == 1 else np.tile(
            aux, (copies, 1)
        )

    def log_density(self, aux: Floats) -> Floats:
        eta, aux = self._points(aux)
        return self._likelihood.family.log_density(eta, self._likelihood.rows, aux).reshape(
            self._shifts.shape[1:]
        )

    def _weighted(self, values: Floats) -> Floats:
        """Points that overflow have no share."""
        return np.where(self._shares > 1e-30, values, 0) * self._shares

    def mean_log_density(self, aux: Floats) -> Floats:
        """The weighted, tempered sum over the rows, (batch,), less its value at their means."""
        centre = self._likelihood.family.log_density(self._eta, self._likelihood.rows, aux)
        return (self._weighted(self.log_density(aux)).sum(axis=(0, 1)) - centre) @ self._weights

    def mean_aux_score(self) -> Floats:
        """Tempered, (batch, n_aux)."""
        family, rows, points = (
            self._likelihood.family,
            self._likelihood.rows,
            self._eta[:, None, None] + self._shifts,
        )
        tiled = rows.take(np.tile(np.arange(len(rows.y)), points.shape[1] * points.shape[2]))
        weights = np.moveaxis(self._shares * self._weights, 2, 0)
        return np.vstack([
            family.aux_score(eta.reshape(len(eta), 1, -1), tiled.with_columns(weights=own.ravel()), aux[None])
            for eta, own, aux in zip(np.moveaxis(points, 3, 0), weights, self._aux, strict=True)
        ])  # fmt: skip

    def derivatives(self) -> tuple[Floats, Floats]:
        """The tempered score at the means and the curvature, from regressing each row's score on its predictors."""
        family, rows, count = self._likelihood.family, self._likelihood.rows, len(self._eta)
        eta, aux = self._points(self._aux)
        scores = self._weighted(family.score(eta, rows, aux).reshape(self._shifts.shape))
        shift = np.einsum("kqobr,qobr->kbr", self._shifts, self._shares)
        centred = self._shifts - shift[:, None, None]
        ridge = _RIDGE * self._variances + 1e-200
        spread = np.einsum("jqobr,kqobr->jkbr", centred * self._shares, centred)
        stacks.diagonal(spread)[...] += ridge
        pull = family.information(self._eta + shift, rows, self._aux) * ridge[:, None]
        pull -= np.einsum("jqobr,kqobr->jkbr", centred, scores)
        if count == 1:
            information = pull / spread
        else:
            root = stacks.cholesky(spread)[0]
            information = stacks.solve(root, stacks.solve(root, pull), transposed=True)
            # A predictor that hardly varies says little, so each pair's slope comes from the more variable.
            share = ridge[:, None] / (ridge[:, None] + ridge)
            information = information * share + (information * share).swapaxes(0, 1)
        score = scores.sum(axis=(1, 2)) + np.einsum("jkbr,kbr->jbr", information, shift)
        return score * self._weights, information * self._weights


def _group_sums(values: Floats, groups: Ints, count: int) -> Floats:
    """Along the last axis."""
    parts = np.ones(len(groups)), groups, np.arange(len(groups) + 1)
    sums = scipy.sparse.csc_array(parts, (count, len(groups))) @ values.reshape(-1, len(groups)).T
    return np.ascontiguousarray(sums.T).reshape(*values.shape[:-1], -1)
