"""The second-order expansion of the log-likelihood about one point. It adds over rows."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Family
from pytulpa.families.rows import Rows
from pytulpa.imports import scipy
from pytulpa.likelihood.predictor import LinearPredictor, spans_of

# The line along which each row's remainder is probed, in SDs of the widest posterior that is sampled.
PROBES = np.array([0.0, -4.0, -2.0, 2.0, 4.0])
_DIFFERENCES = np.array([[0, -0.5, 1, -1, 0.5], [6, 1, -4, -4, 1]])  # third and fourth, of those points
_NUDGE = 1e-3  # SDs of an auxiliary parameter, for its row of the Hessian
_WILD = 1e8  # nats. A term this large would cost a sum the digits that matter
_LARGEST_BOUND = 1e100
_SKETCHED = 12  # dimensions, which put fewer than one SD in 500 below 0.45 of its value
_COLLINEAR = 1e3  # rounding in sums over raw columns grows by the square of this


@dataclass(frozen=True, eq=False)
class Taylor:
    """A quadratic in the displacement from an expansion's point, which is (particles, dim)."""

    value: float
    gradient: Floats
    information: Floats  # minus the Hessian

    def __add__(self, other: "Taylor") -> "Taylor":
        return Taylor(
            self.value + other.value, self.gradient + other.gradient, self.information + other.information
        )

    def __sub__(self, other: "Taylor") -> "Taylor":
        return self + Taylor(-other.value, -other.gradient, -other.information)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value + self.gradient.sum() + self.information.sum()))

    def at(self, delta: Floats) -> Floats:
        return self.value + np.vecdot(delta, self.gradient - delta @ self.information / 2)

    def slope(self, delta: Floats) -> Floats:
        return self.gradient - delta @ self.information


@dataclass(frozen=True, eq=False)
class Expansion:
    """A point, and coordinates in which the widest posterior that is sampled has about unit variances.

    They are each predictor's coefficients, then the auxiliary parameters that are not held.
    """

    family: Family
    centres: tuple[Floats | None, ...]  # taken from each predictor's columns
    point: Floats  # the coefficients
    roots: tuple[Floats, ...]  # a displacement z moves a predictor's coefficients by z @ root
    aux_line: Floats  # (len(PROBES), n_aux): `aux` at the point, and at the probes
    aux_sds: Floats  # empty if `aux` is held

    @property
    def aux(self) -> Floats:
        return self.aux_line[:1]

    @functools.cached_property
    def spans(self) -> tuple[slice, ...]:
        return spans_of(map(len, self.roots))

    @property
    def size(self) -> int:
        return len(self.point)

    @property
    def dim(self) -> int:
        return self.size + len(self.aux_sds)

    def zero(self) -> Taylor:
        return Taylor(0.0, np.zeros(self.dim), np.zeros((self.dim, self.dim)))

    def _centred(self, predictor: LinearPredictor) -> LinearPredictor:
        pairs = zip(predictor.matrices, self.centres, strict=True)
        return LinearPredictor(tuple(m if c is None else m - c for m, c in pairs), predictor.offsets)

    def standardised(self, predictor: LinearPredictor) -> LinearPredictor:
        """The same rows, with the displacement for coefficients."""
        centred = self._centred(predictor)
        matrices = ((root @ matrix.T).T for matrix, root in zip(centred.matrices, self.roots, strict=True))
        return LinearPredictor(tuple(matrices), tuple(centred.evaluate(self.point[None])[:, 0]))

    def slope(self, predictor: LinearPredictor, rows: Rows) -> Taylor:
        """The gradient alone, which costs far less than the rest."""
        centred = self._centred(predictor)
        eta = centred.evaluate(self.point[None])
        own = self._aux_score(eta, rows, self.aux)
        raw = centred.pull_back(self.family.score(eta, rows, self.aux) * rows.weights)[0]
        parts = [root @ raw[span] for root, span in zip(self.roots, self.spans, strict=True)]
        return Taylor(0.0, np.concatenate([*parts, own]), np.zeros((self.dim, self.dim)))

    def expand(self, standard: LinearPredictor, rows: Rows) -> Taylor:
        """Sum over rows that are `standardised`."""
        if not standard.n_rows:
            return self.zero()
        eta = np.array(standard.offsets)[:, None]
        return self._sum(
            standard, rows, self.family.log_density(eta, rows, self.aux)[0], *self._terms(eta, rows)
        )

    @functools.cached_property
    def _sketches(self) -> list[Floats] | None:
        """Random projections that give each row's SDs roughly. None if the sums need `standardised` rows."""
        if max(map(len, self.roots)) <= _SKETCHED:
            return None
        for root in self.roots:
            if len(root) and (np.abs(root) @ np.linalg.norm(np.linalg.inv(root), axis=1)).max() > _COLLINEAR:
                return None
        rng = np.random.default_rng(0)
        axes = (np.linalg.qr(rng.standard_normal((len(root), _SKETCHED)))[0] for root in self.roots)
        return [
            own.T @ root * np.sqrt(len(root) / max(own.shape[1], 1))
            for own, root in zip(axes, self.roots, strict=True)
        ]

    def expand_and_bound(self, predictor: LinearPredictor, rows: Rows) -> tuple[Taylor, Floats]:
        """Give sums whose total is to be `finished`, and the size of each row's remainder.

        That is inf for a row whose terms are too large to add, which the sums leave out.
        """
        if self._sketches is None:
            working = self.standardised(predictor)
            loadings = [matrix.T for matrix in working.matrices]
        else:
            centred = self._centred(predictor)
            working = LinearPredictor(centred.matrices, tuple(centred.evaluate(self.point[None])[:, 0]))
            loadings = [s @ matrix.T for s, matrix in zip(self._sketches, centred.matrices, strict=True)]
        eta, (bounds, sizes) = np.array(working.offsets)[:, None], np.zeros((2, working.n_rows))
        score, information = self._terms(eta, rows)
        line = self.aux_line if len(self.aux_sds) else self.aux
        for k, loading in enumerate(loadings):
            sd, probed = np.sqrt(np.einsum("ij,ij->j", loading, loading)), eta.repeat(len(PROBES), axis=1)
            probed[k] += PROBES[:, None] * sd
            densities = self.family.log_density(probed, rows, line)
            bounds += np.abs(_DIFFERENCES @ densities).sum(axis=0)
            sizes += (np.abs(score[k, 0]) + np.abs(information[k, k, 0]) * sd) * sd
        bounds = np.fmin(bounds * rows.weights, _LARGEST_BOUND)
        tame: Bools = sizes + np.abs(densities[0]) * rows.weights < _WILD * np.maximum(rows.weights, 1)
        if tame.all():
            return self._sum(working, rows, densities[0], score, information), bounds
        return self.expand(working.take(tame), rows.take(tame)), np.where(tame, bounds, np.inf)

    def finished(self, total: Taylor) -> Taylor:
        """Turn sums over the raw columns into this expansion's coordinates."""
        if self._sketches is None:
            return total
        root = scipy.linalg.block_diag(*self.roots, np.eye(len(self.aux_sds)))
        return Taylor(total.value, root @ total.gradient, root @ total.information @ root.T)

    def _terms(self, eta: Floats, rows: Rows) -> tuple[Floats, Floats]:
        information = self.family.information(eta, rows, self.aux) * rows.weights
        return self.family.score(eta.copy(), rows, self.aux) * rows.weights, information

    def _aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        if not len(self.aux_sds):
            return self.aux_sds
        return self.family.aux_score(eta.copy(), rows, aux)[0] * self.aux_sds

    def _sum(
        self, standard: LinearPredictor, rows: Rows, density: Floats, score: Floats, information: Floats
    ) -> Taylor:
        eta, size, curvature = np.array(standard.offsets)[:, None], self.size, np.empty((self.dim, self.dim))
        gradient = np.append(standard.pull_back(score), self._aux_score(eta, rows, self.aux))
        for j, k in itertools.combinations_with_replacement(range(len(self.spans)), 2):
            left, weights = standard.matrices[j].T, information[j, k, 0]
            if j == k and weights.min() >= 0:  # a symmetric product takes half the work
                rooted = left * np.sqrt(weights)
                block = rooted @ rooted.T
            else:
                block = (left * weights) @ standard.matrices[k]
            curvature[self.spans[j], self.spans[k]], curvature[self.spans[k], self.spans[j]] = block, block.T
        # An error in a difference leaves the estimate unbiased, since the sampled rows' terms have it too.
        for j, nudge in enumerate(np.diag(_NUDGE * self.aux_sds)):
            moved = self.family.score(eta.copy(), rows, self.aux + nudge) * rows.weights
            own = self._aux_score(eta, rows, self.aux + nudge)
            curvature[size + j] = (gradient - np.append(standard.pull_back(moved), own)) / _NUDGE
        curvature[:size, size:] = curvature[size:, :size].T
        return Taylor(float(density @ rows.weights), gradient, (curvature + curvature.T) / 2)
