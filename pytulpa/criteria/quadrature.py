"""A row's density integrated over a normal linear predictor, for every draw at once.

The integrand may be a spike far narrower than the normal (a large count), the normal cut off by a cliff
(a zero), or have two modes (an outlier under the t family). So nodes are dense at its mode and spread out
from there, by a sinh, until they span the normal. They are a lattice with another shift at each draw
(Cranley and Patterson 1976): the errors then average out over the draws, and their spread says when to
double the nodes.

Shapes: `eta` is (predictors, draws, rows), and equals ``mean + root @ v`` for standard normal v, which is
(axes, draws, rows). Callers silence numpy's floating-point warnings.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy

# The root mean square error of a log integral. It biases a leave-one-out density by its square.
_TOLERANCE = 0.015
_FIRST_NODES, _MOST_NODES = 8, 1024
_MULTIPLIER = 325  # of a Korobov lattice: the least P2 error over 16 to 2,048 nodes on 2 to 4 axes
_NORMAL_RANGE = 4.5  # SDs that hold all but 1e-5 of the normal; the nodes' 1% and 99% points reach that far
_QUANTILE = 2.33
_CORE = 1.5  # the integrand's SDs within which nodes are nearly normal
_MOST_STEPS = 30
_NEAR_MODE = 0.1  # Newton's decrement; the nodes need only be near the mode


class RowDensity(Protocol):
    """The log densities of some rows, as functions of eta."""

    def take(self, rows: Any) -> Self: ...

    def log_density(self, eta: Floats) -> Floats: ...

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The score, shaped as eta, and the information, (predictors, predictors, draws, rows)."""


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Nodes for each draw and row. On each axis, v = mode + scale * sinh(stretch * x) for a normal x."""

    density: RowDensity
    mean: Floats
    root: Floats  # (predictors, axes, draws, rows)
    mode: Floats
    scale: Floats
    stretch: Floats
    height: Floats  # the log integrand at the mode, (draws, rows)

    @classmethod
    def around_mode(cls, density: RowDensity, mean: Floats, root: Floats, likely: Floats) -> "Quadrature":
        """`likely`, (predictors, 1, rows), is an eta at which each row's density is high."""
        root = _fewest_axes(root)
        mode, height, precision = _mode(density, mean, root, likely)
        values, axes = _eigen(precision)
        mode, scale = _times(axes.swapaxes(0, 1), mode), _CORE / np.sqrt(np.fmax(values, 1))
        stretch = np.arcsinh((np.abs(mode) + _NORMAL_RANGE) / scale) / _QUANTILE
        root = np.einsum("pk...,kj...->pj...", root, axes)
        return cls(density, mean, root, mode, scale, stretch, np.where(np.isfinite(height), height, 0))

    def log_integral(self) -> Floats:
        """Give (draws, rows): the mean of two rules, each with enough nodes for them to agree."""
        count, unsettled, part = self._first_nodes, np.arange(self.height.shape[1]), self
        log_mean = np.empty(self.height.shape)
        while len(unsettled) and count <= _MOST_NODES:
            first, second = (part._log_mean(count, rule) for rule in range(2))
            log_mean[:, unsettled] = both = np.logaddexp(first, second) - math.log(2)
            rough = np.square(np.nan_to_num(np.expm1(first - both))).mean(axis=0) > _TOLERANCE**2
            count, unsettled, part = 2 * count, unsettled[rough], part._take(rough)
        return log_mean

    def average(self, function: Callable[[Floats], Floats]) -> Floats:
        """The mean of `function(eta)` under the normal alone, for one that changes where the density does.

        Nodes where it is NaN, outside a link's domain, do not count.
        """
        count, total, mass = 2 * self._first_nodes, np.zeros(()), np.zeros(())
        while count < _MOST_NODES:  # until the rule integrates the normal itself
            whole = sum(np.exp(log_weight) for _, log_weight in self._nodes(count, 0)) / count
            if not (np.square(whole - 1).mean(axis=0) > _TOLERANCE**2).any():
                break
            count *= 2
        for eta, log_weight in self._nodes(count, 0):
            values = function(eta)
            weight = np.where(np.isnan(values), 0, np.exp(log_weight))
            total, mass = total + weight * np.nan_to_num(values), mass + weight
        return total / np.fmax(mass, np.finfo(float).tiny)

    @property
    def _first_nodes(self) -> int:
        return min(_FIRST_NODES * 4 ** (len(self.mode) - 1), _MOST_NODES // 2)

    def _log_mean(self, count: int, rule: int) -> Floats:
        total = np.zeros(self.height.shape)
        for eta, log_term in self._nodes(count, rule):
            log_term += self.density.log_density(eta)
            log_term -= self.height
            total += np.fmax(np.exp(np.minimum(log_term, 700, out=log_term), out=log_term), 0, out=log_term)
        return np.log(total / count) + self.height

    def _nodes(self, count: int, rule: int) -> Iterator[tuple[Floats, Floats]]:
        """Give eta at each node, and the log of the normal's density over that of the nodes."""
        n_axes, n_draws = self.mode.shape[:2]
        shifts = np.random.default_rng(rule).random((n_axes, n_draws, 1))
        # On one axis the second rule bisects the first, and their mean is far better than either.
        shifts[0] = np.random.default_rng(0).random((n_draws, 1)) + rule / (2 * count)
        generator = np.array([pow(_MULTIPLIER, j, count) for j in range(n_axes)])[:, None, None]
        half, log_slope = self.scale / 2, np.log(self.scale * self.stretch / 2).sum(axis=0)
        for node in range(count):
            x = scipy.special.ndtri((node / count * generator + shifts) % 1)
            rising = np.exp(self.stretch * x)
            falling = 1 / rising
            v = self.mode + half * (rising - falling)
            log_weight = (np.log(rising + falling) + (x * x - v * v) / 2).sum(axis=0) + log_slope
            yield self.mean + _times(self.root, v), log_weight

    def _take(self, rows: Any) -> "Quadrature":
        arrays = (getattr(self, field.name)[..., rows] for field in dataclasses.fields(self)[1:])
        return Quadrature(self.density.take(rows), *arrays)


def _mode(density: RowDensity, mean: Floats, root: Floats, likely: Floats) -> tuple[Floats, Floats, Floats]:
    """Climb by damped Newton steps. Give v, the log integrand there, and its precision."""
    transposed, identity = root.swapaxes(0, 1), np.eye(root.shape[1])[:, :, None, None]

    def height_at(v: Floats) -> Floats:
        return np.fmax(density.log_density(mean + _times(root, v)), -np.inf) - (v * v).sum(axis=0) / 2

    gram = _product(transposed, root)
    v = _solve(gram, _times(transposed, likely - mean), 1e-12 * np.trace(gram) + np.finfo(float).tiny)
    height, at_mean = height_at(v), height_at(np.zeros_like(v))
    v, height = np.where(height > at_mean, v, 0), np.fmax(height, at_mean)
    damping = np.ones(height.shape)
    for _ in range(_MOST_STEPS):
        score, information = density.derivatives(mean + _times(root, v))
        gradient = np.nan_to_num(_times(transposed, score), posinf=0, neginf=0) - v
        precision = identity + np.nan_to_num(
            _product(transposed, _product(information, root)), posinf=0, neginf=0
        )
        step = damping * _solve(precision, gradient, 1)
        climbing = (step * gradient).sum(axis=0) > _NEAR_MODE
        if not climbing.any():
            break
        trial = height_at(v + step)
        better = climbing & (trial > height)
        v, height = np.where(better, v + step, v), np.where(better, trial, height)
        damping = np.where(better, np.minimum(2 * damping, 1), damping / 4)
    # At the edge of a link's domain the slope does not vanish, and it sets the integrand's width.
    return v, height, precision + gradient[:, None] * gradient


def _fewest_axes(root: Floats) -> Floats:
    """A root of the same covariance, with no more axes than there are predictors that vary."""
    varies = np.array([part.any() for part in root])
    varies[0] |= not varies.any()
    if root.shape[1] <= varies.sum():
        return root
    values, axes = _eigen(_product(root[varies], root[varies].swapaxes(0, 1)))
    fewer = np.zeros((len(root), *axes.shape[1:]))
    fewer[varies] = axes * np.sqrt(np.fmax(values, 0))
    return fewer


def _times(matrix: Floats, vector: Floats) -> Floats:
    return matrix[:, 0] * vector[0] if len(vector) == 1 else np.einsum("ij...,j...->i...", matrix, vector)


def _product(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij...,jk...->ik...", left, right)


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Of symmetric matrices on the first two axes. LAPACK would take most of the time on scalars."""
    if len(matrix) == 1:
        return matrix[0], np.ones_like(matrix)
    values, vectors = np.linalg.eigh(np.moveaxis(np.nan_to_num(matrix), (0, 1), (-2, -1)))
    return np.moveaxis(values, -1, 0).copy(), np.moveaxis(vectors, (-2, -1), (0, 1)).copy()


def _solve(matrix: Floats, vector: Floats, least: float) -> Floats:
    """With the eigenvalues raised to `least`."""
    values, axes = _eigen(matrix)
    return _times(axes, _times(axes.swapaxes(0, 1), vector) / np.fmax(values, least))
