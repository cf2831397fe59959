"""A model without random effects, as a sampler sees it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from pytulpa.arrays import Floats, qr_root
from pytulpa.errors import InputError
from pytulpa.families import resolve_family
from pytulpa.families.base import Auxiliary, Family, Rows
from pytulpa.model.base import ModelTarget
from pytulpa.model.block import Block
from pytulpa.model.compress import least_squares_rows, merged_rows
from pytulpa.model.frames.choice import FrameMaker
from pytulpa.model.gathered import gathered_if_faster
from pytulpa.model.geometry import Geometry, aliased_columns
from pytulpa.model.likelihood import Likelihood
from pytulpa.model.predictor import LinearPredictor
from pytulpa.priors.coefficients import FLAT, CoefficientPrior
from pytulpa.samplers.frame import Frame
from pytulpa.samplers.shape import Shape

_NUDGE = 1e-5  # in an unconstrained auxiliary parameter, for its row of the Hessian
_PROBED_ROWS = 200


@dataclass(frozen=True, eq=False)
class GlmTarget(ModelTarget):
    """theta is the coefficients, in a basis where the columns are near orthonormal, then the family's own.

    So units and collinearity never reach the sampler, or its single-precision gradients.
    """

    family: Family
    rows: Rows  # every row with a positive weight, for the constants
    likelihood: Likelihood  # on compressed rows
    least_squares: bool
    prior: CoefficientPrior
    auxiliary: Auxiliary
    basis: Shape  # from theta to the reported coefficients
    centre: Floats | None
    start: Floats
    recoding: tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]] | None = (
        None  # to the draws, and back
    )

    has_gradient = True

    @classmethod
    def build(
        cls,
        family: Family,
        predictor: LinearPredictor,
        rows: Rows,
        blocks: Sequence[Block],
        prior: CoefficientPrior,
        auxiliary: Auxiliary,
    ) -> "GlmTarget":
        if not rows.weights.all():
            predictor, rows = predictor.take(rows.weights > 0), rows.take(rows.weights > 0)
        squares = family.least_squares(rows)
        predictor, kernel_rows = (
            (predictor, rows) if squares is not None else merged_rows(family, predictor, rows)
        )
        matrices, bases, starts = [], [], []
        for block, matrix, span in zip(blocks, predictor.matrices, predictor.spans, strict=True):
            matrix = matrix if block.centre is None else matrix - block.centre
            geometry = Geometry.of(matrix, kernel_rows.weights)
            informative = prior.root[span, span][prior.df[span] != FLAT]
            bases.append(_basis(np.vstack([geometry.columns / block.predictor.scale, informative])))
            matrices.append(matrix @ bases[-1].T)
            constant = geometry.constant * block.predictor.start
            starts.append(np.linalg.lstsq(geometry.columns @ bases[-1].T, constant, rcond=1e-12)[0])
        raw, predictor = predictor.matrices[0], LinearPredictor(tuple(matrices), predictor.offsets)
        basis = Shape(
            np.zeros(predictor.size), bases[0] if len(bases) == 1 else scipy.linalg.block_diag(*bases)
        )
        if squares is None:
            likelihood = Likelihood(family, predictor, kernel_rows)
            if blocks[0].centre is None:
                likelihood = gathered_if_faster(likelihood, raw, basis.root)
        else:
            likelihood = Likelihood(resolve_family("gaussian"), *least_squares_rows(predictor, *squares))
        prior, start = prior.in_basis(basis.root, basis.log_det), np.concatenate([*starts, auxiliary.start()])
        return cls(
            family, rows, likelihood, squares is not None, prior, auxiliary, basis, blocks[0].centre, start
        )

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.prior.df)

    @property
    def dim(self) -> int:  # type: ignore[override]
        return len(self.start)

    @property
    def cost(self) -> float:  # type: ignore[override]
        predictor = self.likelihood.predictor
        each_row = 8 * len(predictor.matrices) + 10 * bool(self.auxiliary.names) + predictor.size / 15
        return 1e-9 * each_row * predictor.n_rows

    @functools.cached_property
    def _probe(self) -> tuple[LinearPredictor, Rows]:
        every = slice(None, None, max(self.likelihood.predictor.n_rows // _PROBED_ROWS, 1))
        return self.likelihood.predictor.take(every), self.likelihood.rows.take(every)

    @functools.cached_property
    def smooth(self) -> bool:  # type: ignore[override]
        """Whether the link takes any eta."""
        return not self.family.boundary

    def row_information(self, theta: Floats) -> Floats:
        """The curvature of some rows in each predictor, (predictors, particles, rows)."""
        predictor, rows = self._probe
        eta = predictor.evaluate(theta[:, : self.size])
        return (
            np.einsum("kkpr->kpr", self.likelihood.family.information(eta, rows, self._aux(theta)))
            * rows.weights
        )

    def _aux(self, theta: Floats) -> Floats:
        return self.auxiliary.values(theta[:, self.size :])

    def log_prior(self, theta: Floats) -> Floats:
        return self.prior.log_density(theta[:, : self.size]) + self.auxiliary.log_prior(theta[:, self.size :])

    @functools.cached_property
    def _held_constant(self) -> Floats:
        return self.family.constant_sum(self.rows, self._aux(self.start[None]))

    def log_lik(self, theta: Floats) -> Floats:
        aux = self._aux(theta)
        constant = self.family.constant_sum(self.rows, aux) if self.auxiliary.names else self._held_constant
        return self.likelihood.kernel(theta[:, : self.size], aux) + constant

    def gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        own, u, aux = theta[:, : self.size], theta[:, self.size :], self._aux(theta)
        gradient = self.prior.gradient(own) + temperature * self.likelihood.gradient(own, aux, rough)
        if not self.auxiliary.names:
            return gradient
        dtype = np.float32 if rough and not self.least_squares else np.float64
        in_aux = self.likelihood.aux_gradient(own.astype(dtype), aux.astype(dtype))
        if self.least_squares:  # each row that compression removed had its own -log(phi) / 2
            in_aux = in_aux - (self.rows.weights.sum() - self.likelihood.predictor.n_rows) / (2 * aux)
        in_u = self.auxiliary.log_prior_gradient(u) + temperature * self.auxiliary.pull_back(u, in_aux)
        return np.concatenate([gradient, in_u], axis=1)

    def precision(self, point: Floats, temperature: float) -> Floats:
        """Minus the Hessian of log prior + temperature * log likelihood."""
        size, own = self.size, point[: self.size]
        precision = np.empty((self.dim, self.dim))
        information = self.likelihood.information(own, self._aux(point[None]))
        precision[:size, :size] = self.prior.precision(own) + temperature * information
        if size < self.dim:
            nudges = _NUDGE * np.eye(self.dim)[size:]
            below, above = np.split(self.gradient(point + np.vstack([-nudges, nudges]), temperature), 2)
            precision[size:] = (below - above) / (2 * _NUDGE)
            precision[:, size:] = precision[size:].T
        return precision

    def sample_prior(self, rng: np.random.Generator, count: int) -> Floats:
        return np.column_stack([self.prior.sample(rng, count), self.auxiliary.sample(rng, count)])

    def with_prior(self, prior: CoefficientPrior) -> "GlmTarget":
        """Swap in another prior on theta's coefficients."""
        return dataclasses.replace(self, prior=prior)

    @functools.cached_property
    def frames(self) -> FrameMaker:
        return FrameMaker(self)

    def frame(self, temperature: float) -> Frame | None:
        return self.frames.at(temperature)

    @property
    def may_hide_mass(self) -> bool:  # type: ignore[override]
        return self.smooth and self.prior.proper and (bool(self.prior.heavy.any()) or not self.frames.concave)

    def summaries(self, theta: Floats) -> Floats:
        return np.column_stack([self.basis.stretch(theta[:, : self.size])[:, :100], theta[:, self.size :]])

    def report(self, theta: Floats) -> Floats:
        beta = self.basis.stretch(theta[:, : self.size])
        draws = (
            np.column_stack([beta, self._aux(theta) + self._shift(beta)]) if self.auxiliary.names else beta
        )
        return draws if self.recoding is None else self.recoding[0](draws)

    def locate(self, draws: Floats) -> Floats:
        draws = draws if self.recoding is None else self.recoding[1](draws)
        beta = draws[:, : self.size]
        if not self.auxiliary.names:
            return self.basis.whiten(beta)
        u = self.auxiliary.unconstrain(draws[:, self.size :] - self._shift(beta))
        return np.column_stack([self.basis.whiten(beta), u])

    def _shift(self, beta: Floats) -> Floats | float:
        return 0.0 if self.centre is None else (beta @ self.centre)[:, None]


def _basis(stacked: Floats) -> Floats:
    """Rows that combine the columns of `stacked` into orthonormal ones."""
    root = qr_root(stacked)
    if len(root) < root.shape[1] or (not root.diagonal().all() and aliased_columns(root).any()):
        raise InputError(
            "The data cannot identify every coefficient that has a flat prior, so there is no posterior. "
            "Give those a finite `sd`."
        )
    return np.linalg.inv(root).T
