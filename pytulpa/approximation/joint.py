"""The joint density of a latent Gaussian model, in the coordinates that samplers use."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.latent_prior import LatentPrior
from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import InputError
from pytulpa.families.base import Auxiliary
from pytulpa.likelihood.curvature import Curvature, sharing_a_row
from pytulpa.likelihood.tiles import Likelihood
from pytulpa.linalg.cholesky import Cholesky
from pytulpa.linalg.pattern import Pattern
from pytulpa.linalg.subspace import ConditionedCholesky
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.samplers.shape import Shape

MOST_CROSSED = 5000  # effects that share one dense matrix
_JITTER = 1e-12  # on the diagonal of a precision that only its constraints make definite
_NUDGE = 1e-5  # in an unconstrained auxiliary parameter, for its row of the Hessian


class Algebra:
    """Where the entries of the latent values' precision lie. It depends on the design alone."""

    def __init__(self, likelihood: Likelihood, latent: LatentPrior, dense: Ints) -> None:
        n_latent = latent.size + len(dense)
        predictor, size, own = likelihood.predictor, likelihood.predictor.n_fixed, latent.structure
        first, second = map(np.append, sharing_a_row(predictor), (own.first, own.second))
        priority = np.zeros(n_latent, np.intp)
        # Grouped terms go one after another. Fields over the same times must be interleaved, or they fill in.
        priority[size : predictor.size] = np.concatenate(
            [[], *(64 * term.priority() + k * (not term.is_field) for k, term in enumerate(latent.terms))]
        )
        whole = [
            size + np.arange(span.start, span.stop)
            for t, span in zip(latent.terms, latent.spans, strict=True)
            if t.dense
        ]
        self.pattern = Pattern(
            n_latent, np.concatenate([*whole, dense]), size + first, size + second, priority
        )
        self.subspace = latent.subspace and dataclasses.replace(
            latent.subspace,
            normals=np.pad(latent.subspace.normals, ((0, 0), (size, n_latent - predictor.size))),
        )
        self._singular = self.pattern.diagonal[
            [size + j for span in latent.constrained for j in range(span.start, span.stop)]
        ]
        if (crossed := self.pattern.n_border - len(dense)) > MOST_CROSSED:
            raise InputError(
                f"The model has {crossed:,} crossed or dense effects besides those of its largest factor, "
                f"above the limit of {MOST_CROSSED:,}. Drop such a term, or give it fewer levels or knots."
            )
        self.curvature = Curvature(predictor, self.pattern)
        self.cutpoint_places = self.pattern.position(dense[: len(dense) - size, None], np.arange(n_latent))
        self._fixed = np.tril_indices(size)
        self._fixed_places = self.pattern.position(*self._fixed)
        if latent.terms:
            self._places, self._placing = latent.placing(
                self.pattern.position(size + own.first, size + own.second)
            )

    def add_prior(self, entries: Floats, fixed: Floats, coefficients: Floats | None) -> Floats:
        """Add the fixed effects' precision, (fixed, fixed, batch), and the terms', in place."""
        entries[self._fixed_places] += fixed[self._fixed]
        if coefficients is not None:
            entries[self._places] += self._placing @ coefficients
        return entries

    def factorise(self, entries: Floats) -> Cholesky:
        """Overwrites `entries`."""
        if self.subspace is None:
            return Cholesky(self.pattern, entries)
        return ConditionedCholesky(self.pattern, self._jittered(entries), self.subspace)

    def is_positive(self, entries: Floats) -> Bools:
        """Overwrites `entries`."""
        return Cholesky(self.pattern, self._jittered(entries), repair=False).positive

    def _jittered(self, entries: Floats) -> Floats:
        entries[self._singular] *= 1 + _JITTER
        return entries


@dataclass(frozen=True, eq=False)
class Joint:
    """theta is the fixed effects, the terms' effects, the family's own parameters, then the terms'.

    Its leading `n_latent` coordinates are near normal given the rest, the *hyperparameters*. So cutpoints are
    latent, and a dispersion is not. The fixed effects are in a basis with near orthonormal columns,
    so units and collinearity never reach the sampler.
    """

    likelihood: Likelihood
    prior: CoefficientPrior
    auxiliary: Auxiliary
    latent: LatentPrior
    basis: Shape  # from theta to the reported coefficients
    start: Floats
    scales: Floats  # each predictor's natural one
    _algebra: list[Algebra] = dataclasses.field(default_factory=list)  # made once, and shared by all copies

    @property
    def size(self) -> int:
        """The number of fixed effects."""
        return len(self.prior.df)

    @property
    def dim(self) -> int:
        return len(self.start)

    @functools.cached_property
    def effects(self) -> slice:
        return slice(self.size, self.size + self.latent.size)

    @functools.cached_property
    def own(self) -> slice:
        """The family's parameters."""
        return slice(self.effects.stop, self.effects.stop + len(self.auxiliary.names))

    @property
    def has_dispersion(self) -> bool:
        return self.auxiliary.names == ("phi",)

    @property
    def n_latent(self) -> int:
        return self.own.start if self.has_dispersion else self.own.stop

    @property
    def hyper_scales(self) -> Bools:
        """Which hyperparameters are the logs of a dispersion or an SD."""
        return np.append(np.ones(int(self.has_dispersion), bool), self.latent.scales)

    @functools.cached_property
    def dense(self) -> Ints:
        """Any cutpoints and the fixed effects: eliminated last, which gives their marginal covariance."""
        return np.append(np.arange(self.effects.stop, self.n_latent), np.arange(self.size))

    @property
    def least_squares(self) -> bool:
        return self.likelihood.source.least_squares

    @property
    def smooth(self) -> bool:
        """Whether the link takes any eta."""
        return not self.likelihood.family.boundary

    @property
    def log_concave(self) -> bool:
        """In the latent values, which then have one mode for any hyperparameters."""
        return self.likelihood.family.log_concave and not self.prior.heavy.any()

    @property
    def cost(self) -> float:
        """Rough seconds a particle."""
        own = 10 * bool(self.auxiliary.names and not self.least_squares) * self.likelihood.predictor.n_rows
        return self.likelihood.cost + 1e-9 * (own + 3 * self.latent.size)

    @property
    def algebra(self) -> Algebra:
        if not self._algebra:
            self._algebra.append(Algebra(self.likelihood, self.latent, self.dense))
        return self._algebra[0]

    def coefficients(self, theta: Floats) -> Floats:
        """What the likelihood's predictor takes."""
        if self.latent.subspace is None:
            return theta[:, : self.effects.stop]
        return np.concatenate(
            [theta[:, : self.size].T, self.latent.subspace.project(theta[:, self.effects].T)]
        ).T

    def with_slack(self, rng: np.random.Generator, theta: Floats) -> Floats:
        """Give effects that meet their constraints the noise across those that theta has, in place."""
        if (space := self.latent.subspace) is not None:
            theta[:, self.effects] += (
                space.slack * rng.standard_normal((len(theta), len(space.normals))) @ space.normals
            )
        return theta

    def rescaled(self, theta: Floats, steps: Floats) -> tuple[Floats, Floats]:
        """Multiply each term's SDs and effects, and last the fixed effects, by the exponentials of
        `steps`, (particles, terms + 1). Also give the log of the Jacobian's determinant.
        """
        latent, theta = self.latent, theta.copy()
        of_effects = steps[:, :-1].repeat([term.size for term in latent.terms], axis=1)
        effects, log_det = self.coefficients(theta)[:, self.effects], of_effects.sum(axis=1)
        theta[:, self.effects] += np.expm1(of_effects) * effects
        if latent.subspace:  # the noise across the constraints keeps its size
            log_det -= of_effects @ np.square(latent.subspace.normals).sum(axis=0)
        theta[:, self.own.stop :] += latent.scales * steps[:, :-1].repeat(
            [t.n_hyper for t in latent.terms], axis=1
        )
        theta[:, : self.size] *= np.exp(steps[:, -1:])
        return theta, log_det + self.size * steps[:, -1]

    def aux(self, theta: Floats) -> Floats:
        return self.auxiliary.values(theta[:, self.own])

    def eta(self, theta: Floats) -> Floats:
        """Give (predictors, particles, rows), for the likelihood's own rows."""
        return self.likelihood.predictor.evaluate(self.coefficients(theta))

    def log_prior(self, theta: Floats) -> Floats:
        total = self.prior.log_density(theta[:, : self.size]) + self.auxiliary.log_prior(theta[:, self.own])
        if self.latent.terms:
            total += self.latent.log_density(theta[:, self.own.stop :], theta[:, self.effects].T)
        return total

    def log_lik(self, theta: Floats) -> Floats:
        return self.likelihood.value(self.coefficients(theta), self.aux(theta))

    def log_density(self, theta: Floats, temperature: float) -> Floats:
        heights = self.log_prior(theta) + temperature * self.log_lik(theta)
        return np.where(np.isfinite(heights), heights, -np.inf)

    def gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        """Of log prior + temperature * log likelihood. `rough` allows single precision."""
        parts = [self.latent_gradient(theta, temperature, rough)]
        if self.has_dispersion:
            parts.append(self.own_gradient(theta, temperature, rough))
        if self.latent.n_hyper:
            squares = self.latent.squares(self.coefficients(theta)[:, self.effects].T[:, None])
            parts.append(self.latent.hyper_derivatives(theta[:, self.own.stop :], squares)[0])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def latent_gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        """The leading `n_latent` columns of `gradient`."""
        gradient = temperature * self.likelihood.gradient(self.coefficients(theta), self.aux(theta), rough)
        self.add_prior_gradient(gradient, theta)
        if self.n_latent == self.effects.stop:
            return gradient
        return np.concatenate([gradient, self.own_gradient(theta, temperature, rough)], axis=1)

    def add_prior_gradient(self, gradient: Floats, theta: Floats, coefficients: Floats | None = None) -> None:
        """For the fixed effects and the terms', whose precision's `coefficients` may be known."""
        gradient[:, : self.size] += self.prior.gradient(theta[:, : self.size])
        if self.latent.terms:
            own = self.latent.applied(theta[:, self.own.stop :])[0] if coefficients is None else coefficients
            gradient[:, self.effects] = self.latent.score(
                own, theta[:, self.effects].T, gradient[:, self.effects].T
            ).T

    def own_gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        in_aux = self.likelihood.aux_gradient(self.coefficients(theta), self.aux(theta), rough)
        u = theta[:, self.own]
        return self.auxiliary.log_prior_gradient(u) + temperature * self.auxiliary.pull_back(u, in_aux)

    def own_curvature(self, theta: Floats, temperature: float) -> Floats:
        """Minus the Hessian's rows for the family's parameters, (particles, n_aux, own.stop)."""
        nudges = np.zeros((len(self.auxiliary.names), self.dim))
        nudges[:, self.own] = _NUDGE * np.eye(len(nudges))
        points = (theta[:, None] + np.stack([-nudges, nudges])[:, None]).reshape(-1, self.dim)
        # Like the rest of the precision, these are not projected onto any constraints.
        in_latent = temperature * self.likelihood.gradient(self.coefficients(points), self.aux(points))
        gradients = np.hstack([in_latent, self.own_gradient(points, temperature)])
        below, above = gradients.reshape(2, len(theta), len(nudges), -1)
        return (below - above) / (2 * _NUDGE)

    def precision(self, theta: Floats, temperature: float) -> Floats:
        """Minus the whole Hessian, (particles, dim, dim), of a model without latent terms."""
        size, precision = self.size, np.empty((len(theta), self.dim, self.dim))
        information = self.likelihood.information(theta[:, :size], self.aux(theta))
        precision[:, :size, :size] = self.prior.precision(theta[:, :size]) + temperature * information
        if size < self.dim:
            precision[:, size:] = self.own_curvature(theta, temperature)
            precision[:, :, size:] = precision[:, size:].mT
        return precision

    def replace(self, **changes: object) -> "Joint":
        """The same design under another prior or likelihood."""
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def without_terms(self) -> "Joint":
        """The fixed effects and the family's parameters alone, on the same rows."""
        own, start = self.likelihood, np.append(self.start[: self.size], self.start[self.own])
        if not self.latent.terms:
            return self
        plain = Likelihood(own.family, own.predictor.with_effects((), 0), own.rows, own.source)
        return self.replace(likelihood=plain, latent=LatentPrior(()), start=start, _algebra=[])
