"""Normal fits to the latent values given the hyperparameters, for a batch of hyperparameters at once.

Laplace's fit is at the mode. The tilted fit goes on to match moments, as `likelihood/tilted.py` describes,
and also gives each coordinate's skewness.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.approximation.cutpoints import moves_of_edges, tilted_cutpoints
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.newton import climb
from pytulpa.approximation.probes import Probes
from pytulpa.approximation.propagation import Sites
from pytulpa.arrays import Bools, Floats
from pytulpa.likelihood.barrier import BarrierLikelihood
from pytulpa.likelihood.curvature import made_positive
from pytulpa.likelihood.tilted import CLIFF, Tilted
from pytulpa.threads import BLOCK_SIZE, map_blocks, slices

_MOST_TILTED_PREDICTORS = 4  # the work grows with their cube
_MOST_TILTS, _SETTLED = 15, 0.03  # nats
_NEAR_THE_MODE = 0.05  # nats, to start matching moments
_DIVERGED, _BOUNDING_DRAWS = 3.0, 32  # the first is nats from Laplace's
_WIDE = 1.0  # natural scales: a row's SD, but for its innermost effect, at which it needs its own site
_NUDGE = 1e-3  # in an unconstrained dispersion
_LEAST_CURVATURE = 0.2  # of an effect's own curvature when each row's is made positive
_PLENTY = 30  # rows and units of information a node. Tilting then takes a third of the time, for nothing
_CHEAP_FACTOR = 3e-4  # seconds
_LARGE_MAP = 1500  # unknowns, beyond which skewness calls for moves whatever the factor
_FIELD_FACTOR, _CHAIN_FACTOR = 2e-3, 1e-6  # seconds: in all, and for each unknown of a trend with its season


@dataclass(frozen=True, eq=False)
class Normals:
    """One fit a row."""

    theta: Floats  # the latent values' mean, and the hyperparameters
    heights: Floats  # the log density of the hyperparameters, with the latent values integrated out
    gradient: Floats  # of that
    curvature: Floats  # minus the diagonal of the joint density's Hessian in the hyperparameters
    information: (
        Floats  # the likelihood's part of the precision: all its entries, or in a dear batch its diagonal
    )
    dense_factor: Floats  # the lower Cholesky factor of the marginal precision of the joint's `dense` values
    shapes: Floats  # (batch, 2, latent values): each coordinate's, for `Skew`
    crowding: Floats  # where the link has a boundary, each row's variance over its squared distance from it
    loading: Floats  # the most that an inner coordinate's SD moves a predictor, in natural scales, if tilted
    converged: Bools
    pivots: Floats  # of the factor
    by_rows: Bools  # whether each row had its own site. Heights compare only between fits of one kind

    def diagonal(self, joint: Joint) -> Floats:
        """Of the `information`."""
        whole = self.information.shape[1] > joint.n_latent
        return self.information[:, joint.algebra.pattern.diagonal] if whole else self.information

    def take(self, which: Any) -> "Normals":
        return Normals(*(values[which] for values in vars(self).values()))

    def put(self, row: int, other: "Normals", source: int, joint: Joint) -> None:
        for name, own in vars(self).items():
            value = getattr(other, name)[source]
            own[row] = value if value.shape == own[row].shape else value[joint.algebra.pattern.diagonal]


class _TooWide(Exception):
    """The other latent values leave the rows too uncertain for a variational fit."""


def factorises_cheaply(joint: Joint) -> bool:
    """Whether each particle can afford a factorisation of its own."""
    affordable = max(_CHEAP_FACTOR, joint.cost)
    if fields := [term for term in joint.latent.terms if term.is_field]:
        # No rescaling of a shared factor follows a field's smoothness, so far more is worth paying for each.
        if not joint.algebra.pattern.fronts:
            count = sum(term.n_hyper for term in fields)
            affordable = max(affordable, _FIELD_FACTOR * max(count / 2, 1), _CHAIN_FACTOR * joint.dim)
        elif joint.least_squares or joint.dim < _LARGE_MAP:
            affordable = max(affordable, _FIELD_FACTOR)
        if (space := joint.algebra.subspace) is not None and not joint.least_squares:
            # Conditioning takes a solve for each constraint, and a QR of them all.
            affordable -= space.normals.size * (2e-8 + 2e-10 * len(space.normals))
    return joint.algebra.pattern.cost < affordable


def is_exactly_normal(joint: Joint) -> bool:
    return joint.least_squares and not joint.prior.heavy.any()


def can_tilt(joint: Joint) -> bool:
    """The regression of scores cannot see a boundary that binds."""
    narrow = len(joint.scales) <= _MOST_TILTED_PREDICTORS
    # Nor can the cutpoints' curvature be matched to that of rows that are not log-concave.
    matchable = joint.n_latent == joint.effects.stop or joint.likelihood.family.log_concave
    return (
        narrow and matchable and not (joint.least_squares or isinstance(joint.likelihood, BarrierLikelihood))
    )


def _is_all_but_normal(joint: Joint, near: Normals) -> bool:
    """Whether the model is of smooths alone, with many rows and much information for each node."""
    terms, rows = joint.latent.terms, joint.likelihood.predictor.n_rows
    if not (terms and all(term.is_field for term in terms) and rows > _PLENTY * joint.n_latent):
        return False
    return bool(np.median(near.diagonal(joint)[0, joint.effects]) * joint.scales.min() ** 2 > _PLENTY)


def laplace_fits(
    joint: Joint, starts: Floats, temperature: float, tol: float = 0.01, most_steps: int = 100
) -> Normals:
    """Climb from each row of `starts`, which also has the hyperparameters."""
    return _in_blocks(
        joint, starts, 1, lambda theta: _Fit(joint, theta, temperature).laplace(tol, most_steps)
    )


def best_fits(joint: Joint, near: Normals, hyper: Floats, temperature: float) -> Normals:
    """Fit at each row of `hyper`, as well as the model allows, starting from the one fit `near`."""
    starts = np.column_stack([near.theta[:, : joint.n_latent].repeat(len(hyper), axis=0), hyper])
    if not can_tilt(joint) or _is_all_but_normal(joint, near):
        return laplace_fits(joint, starts, temperature)
    by_rows = bool(near.by_rows[0])

    def matched(theta: Floats, near: Normals | None) -> Normals:
        fit = _Fit(joint, theta, temperature)
        return fit.propagated() if by_rows else fit.tilted(near)

    try:
        fits = _in_blocks(joint, starts, 4, lambda theta: matched(theta, near))
    except _TooWide:
        by_rows = True
        fits = _in_blocks(joint, starts, 4, lambda theta: matched(theta, None))
    if fits.converged.all():
        return fits
    # Unlike Newton's method, matching moments can diverge, and then give any height at all.
    modes = laplace_fits(joint, starts, temperature)
    if not by_rows:
        with contextlib.suppress(_TooWide):
            failed = np.flatnonzero(~fits.converged)
            again = _in_blocks(joint, modes.theta[failed], 4, lambda theta: matched(theta, None))
            for k, j in enumerate(failed.tolist()):
                if again.converged[k] or not again.heights[k] > fits.heights[j] > -np.inf:
                    fits.put(j, again, k, joint)
    for j in np.flatnonzero(_diverged(joint, fits, modes, temperature)).tolist():
        fits.put(j, modes, j, joint)
    fits.by_rows[:] = by_rows
    return fits


def _diverged(joint: Joint, fits: Normals, modes: Normals, temperature: float) -> Bools:
    """Which unsettled fits have heights that Laplace's refute."""
    low = ~fits.converged & ~(fits.heights > modes.heights - _DIVERGED)
    # Beside a cliff Laplace's height is the less reliable, so only a bound from its draws counts.
    if (doubted := low & (fits.loading > CLIFF) & np.isfinite(fits.heights)).any():
        bounds = _in_blocks(
            joint, modes.theta[doubted], 4, lambda theta: _Fit(joint, theta, temperature).sampled()
        )
        low[doubted] = fits.heights[doubted] < bounds.heights - _DIVERGED
    risen = fits.heights > modes.heights + _DIVERGED + joint.n_latent
    return low | (~fits.converged & risen & np.isfinite(modes.heights))


def _in_blocks(joint: Joint, theta: Floats, copies: int, fit: Callable[[Floats], Normals]) -> Normals:
    pattern, predictor = joint.algebra.pattern, joint.likelihood.predictor
    size = max(pattern.n_entries // 8, copies * predictor.n_rows * len(predictor.matrices))
    whole = len(theta) == 1 or factorises_cheaply(joint)

    def work(part: slice) -> Normals:
        found = fit(theta[part])
        return (
            found if whole else dataclasses.replace(found, information=found.information[:, pattern.diagonal])
        )

    parts = list(map_blocks(work, slices(len(theta), BLOCK_SIZE // size)))
    return Normals(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class _Fit:
    """The state of one batch. `information` is (entries, batch), and `rows` is its part from each row."""

    def __init__(self, joint: Joint, theta: Floats, temperature: float) -> None:
        self.joint, self.theta, self.temperature = joint, theta.copy(), temperature
        self.coefficients = (
            joint.latent.precision(theta[:, joint.own.stop :])[0] if joint.latent.terms else None
        )
        self._has_cutpoints = joint.n_latent > joint.effects.stop

    def _with_prior(self, information: Floats, theta: Floats, coefficients: Floats | None) -> Floats:
        fixed = self.joint.prior.precision(theta[:, : self.joint.size], majorised=True).T
        return self.joint.algebra.add_prior(information.copy(), fixed, coefficients)

    def _expand(
        self, theta: Floats, score: Floats, rows: Floats, tilted: Tilted | None = None
    ) -> tuple[Floats, Floats]:
        """The gradient and the likelihood's curvature in the latent values, given those of each row."""
        joint = self.joint
        gradient, information = (
            joint.likelihood.predictor.pull_back(score),
            joint.algebra.curvature.entries(rows),
        )
        joint.add_prior_gradient(gradient, theta, self.coefficients)
        if self._has_cutpoints:
            if tilted:
                own, curvature = tilted_cutpoints(joint, theta, self.temperature, rows, tilted)
            else:
                own = joint.own_gradient(theta, self.temperature)
                curvature = joint.own_curvature(theta, self.temperature)
            information[joint.algebra.cutpoint_places] = curvature.transpose(1, 2, 0)
            gradient = np.column_stack([gradient, own])
        elif not joint.likelihood.family.log_concave:
            information = self._concave(
                information, joint.algebra.curvature.entries(made_positive(rows)), theta
            )
        return gradient.T, information

    def _concave(self, true: Floats, positive: Floats, theta: Floats) -> Floats:
        """As much of the `true` curvature as would stay positive definite under twice the SDs."""
        algebra, left = self.joint.algebra, np.arange(len(theta))
        body = slice(algebra.pattern.n_body)
        for share in (1.0, 0.7, 0.35):
            blend = (1 - share) * positive[:, left] + share * true[:, left]
            np.maximum(blend[body], _LEAST_CURVATURE * positive[body, left], out=blend[body])
            weaker = None if self.coefficients is None else self.coefficients[:, left] / 4
            fine = algebra.is_positive(self._with_prior(blend, theta[left], weaker))
            positive[:, left[fine]] = blend[:, fine]
            if not len(left := left[~fine]):
                break
        return positive

    def _newton(self, theta: Floats) -> tuple[Floats, Floats, None]:
        joint = self.joint
        eta = joint.eta(theta)
        score, rows = (
            self.temperature * each for each in joint.likelihood.derivatives(eta, joint.aux(theta))
        )
        self._sites = Sites(eta, score, rows)
        gradient, self.information = self._expand(theta, score, rows)
        return *self._step(theta, gradient), None

    def _step(self, theta: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """Factorise, and give Newton's step and the nats that it promises."""
        self.factor = self.joint.algebra.factorise(
            self._with_prior(self.information, theta, self.coefficients)
        )
        self.__dict__.pop("probes", None)
        whitened, direction = self.factor.pull_back(gradient), np.zeros_like(theta)
        direction[:, : self.joint.n_latent] = self.factor.colour(whitened).T
        return direction, np.einsum("ib,ib->b", whitened, whitened) / 2

    @functools.cached_property
    def probes(self) -> Probes:
        return Probes(self.joint, self.factor, self.theta)

    def laplace(self, tol: float, most_steps: int) -> Normals:
        joint = self.joint
        if is_exactly_normal(joint):
            self.theta += self._newton(self.theta)[0]
            heights, converged = joint.log_density(self.theta, self.temperature), self.factor.positive
        else:
            found = climb(
                lambda theta: joint.log_density(theta, self.temperature),
                self._newton,
                self.theta,
                tol,
                most_steps,
            )
            self.theta, heights, converged = found.points, found.heights, found.converged
        if isinstance(joint.likelihood, BarrierLikelihood):
            heights = (
                heights
                - self.temperature * np.log(np.abs(joint.eta(self.theta)[0])) @ joint.likelihood.powers
            )

        def spread_part(aux: Floats) -> Floats:
            probes, likelihood = self.probes, joint.likelihood
            rows = likelihood.family.information(joint.eta(self.theta), likelihood.rows, aux)
            covariance = probes.total_covariance
            return (
                -self.temperature / 2 * np.einsum("jkbr,jkbr->br", rows, covariance) @ likelihood.rows.weights
            )

        return self._summary(
            heights,
            converged,
            spread_part,
            np.zeros((len(heights), 2, joint.n_latent)),
            np.zeros(len(heights)),
        )

    def sampled(self) -> Normals:
        """Laplace's fit, with its heights by importance sampling, which seldom overstates them by much."""
        joint, fit = self.joint, self.laplace(_NEAR_THE_MODE, 100)
        z = np.random.default_rng(0).standard_normal((joint.n_latent, _BOUNDING_DRAWS, len(self.theta)))
        theta = np.tile(self.theta, (_BOUNDING_DRAWS, 1))
        theta[:, : joint.n_latent] += self.factor.colour(z).reshape(joint.n_latent, -1).T
        falls = joint.log_density(theta, self.temperature).reshape(z.shape[1:])
        falls -= joint.log_density(self.theta, self.temperature) - np.square(z).sum(axis=0) / 2
        mean = np.logaddexp.reduce(falls) - math.log(_BOUNDING_DRAWS)
        return dataclasses.replace(fit, heights=fit.heights + mean)

    def _climb(self) -> None:
        height = functools.partial(self.joint.log_density, temperature=self.temperature)
        self.theta = climb(height, self._newton, self.theta, _NEAR_THE_MODE, 100).points

    def tilted(self, near: Normals | None) -> Normals:
        """Iterate from `near`'s quadratic, or the mode's, with steps that are damped unless they shrink."""
        joint, count = self.joint, len(self.theta)
        gradient = np.zeros((joint.n_latent, count))
        if near is None:
            self._climb()
        else:
            # At its own mean the quadratic's slope offset its own prior's.
            before = np.zeros((1, joint.n_latent))
            joint.add_prior_gradient(gradient.T, self.theta, self.coefficients)
            joint.add_prior_gradient(before, near.theta)
            self.information, gradient = near.information.T.repeat(count, axis=1), gradient - before.T
        damping, last_gain, last_height = np.ones(count), np.full(count, np.inf), np.full(count, np.inf)
        for _ in range(_MOST_TILTS):
            step, gain = self._step(self.theta, gradient)
            self.theta += step
            probes = self.probes
            if probes.outer_sd > _WIDE:
                raise _TooWide
            tilted = probes.tilted(self.coefficients, self.temperature)
            # The tilted integral replaces the outer coordinates' part of Laplace's quadratic.
            outer = (
                probes.outer_curvature(self.coefficients, self.information)
                if tilted.covariance.any()
                else 0.0
            )
            heights = joint.log_density(self.theta, self.temperature) + tilted.log_ratio + outer / 2
            marginal = heights + self.factor.log_det
            settled = (np.abs(marginal - last_height) < _SETTLED) & (gain < 10 * _SETTLED * damping**2)
            if (settled | ~np.isfinite(marginal)).all():
                break
            damping = np.where(
                (gain > 0.7 * last_gain) & (gain > _SETTLED), np.maximum(damping / 2, 0.1), damping
            )
            last_gain, last_height = np.where(np.isinf(last_height), np.inf, gain), marginal
            gradient, information = self._expand(self.theta, *tilted.derivatives(), tilted)
            gradient, self.information = (
                damping * gradient,
                self.information + damping * (information - self.information),
            )
        return self._summary(
            heights, settled, tilted.mean_log_density, probes.shapes(tilted, self.temperature), tilted.loading
        )

    def propagated(self) -> Normals:
        """Iterate from the mode, with a site for each row."""
        joint, count, temperature = self.joint, len(self.theta), self.temperature
        self._climb()
        sites = self._sites.towards(self._sites.score, made_positive(self._sites.information), np.ones(count))
        damping, last_gain, last_height = np.full(count, 0.7), np.full(count, np.inf), np.full(count, np.inf)
        gain = last_gain
        for _ in range(_MOST_TILTS):
            tilted = sites.tilted(joint, joint.aux(self.theta), temperature, self.probes.total_covariance)
            heights = joint.log_density(self.theta, temperature) + tilted.log_ratio
            marginal = heights + self.factor.log_det
            settled = (np.abs(marginal - last_height) < _SETTLED) & (gain < 10 * _SETTLED * damping**2)
            if (settled | ~np.isfinite(marginal)).all():
                break
            score, rows = map(np.nan_to_num, tilted.derivatives())
            gradient, information = self._expand(self.theta, score, rows := made_positive(rows), tilted)
            sites = sites.towards(score, rows, damping)
            self.information = self.information + damping * (information - self.information)
            step, gain = self._step(self.theta, damping * gradient)
            damping = np.where(
                (gain > last_gain) & (gain > _SETTLED), np.maximum(damping / 1.5, 0.15), damping
            )
            last_gain, last_height = gain, marginal
            if self._has_cutpoints:
                sites = dataclasses.replace(sites, eta=sites.eta + moves_of_edges(joint, self.theta, step))
            self.theta += step
            sites = sites.about(joint.eta(self.theta))
        return self._summary(
            heights,
            settled,
            tilted.mean_log_density,
            self.probes.shapes_by_rows(tilted),
            tilted.loading,
            by_rows=True,
        )

    def _summary(
        self,
        heights: Floats,
        converged: Bools,
        spread_part: Callable[[Floats], Floats],
        shapes: Floats,
        loading: Floats,
        by_rows: bool = False,
    ) -> Normals:
        """By Fisher's identity. `spread_part` is what the variance adds to the mean log-likelihood."""
        joint, theta, size = self.joint, self.theta, len(self.joint.dense)
        slopes = [np.empty((2, len(theta), 0))]
        if joint.has_dispersion:
            nudged = np.tile(theta, (3, 1))
            nudged[:, joint.own.start] += np.repeat([0, _NUDGE, -_NUDGE], len(theta))
            own = joint.auxiliary.log_prior(nudged[:, joint.own]) + self.temperature * joint.log_lik(nudged)
            (here, up, down), aux = own.reshape(3, -1), np.split(joint.aux(nudged), 3)
            slope = (up - down + spread_part(aux[1]) - spread_part(aux[2])) / (2 * _NUDGE)
            slopes.append(np.array([slope, (2 * here - up - down) / _NUDGE**2])[..., None])
        if joint.latent.n_hyper:
            squares, hyper = (
                joint.latent.squares(theta[:, joint.effects].T[:, None]),
                theta[:, joint.own.stop :],
            )
            slopes.append(np.array(joint.latent.hyper_derivatives(hyper, squares, self.probes.squares())))
        gradient, curvature = np.concatenate(slopes, axis=2)
        heights = heights + self.factor.log_det + joint.n_latent / 2 * math.log(2 * math.pi)
        # In a log-concave model, a factor that is not positive is rounding error.
        usable = np.isfinite(heights + gradient.sum(axis=1)) & (
            self.factor.positive | (not joint.log_concave)
        )
        converged = converged & self.factor.positive
        crowding = (
            np.empty((len(theta), 0)) if joint.smooth else self.probes.variances[0] / joint.eta(theta)[0] ** 2
        )
        return Normals(
            theta,
            np.where(usable, heights, -np.inf),
            gradient,
            curvature,
            self.information.T,
            self.factor.marginal_factor(size).transpose(2, 0, 1).copy(),
            shapes,
            crowding,
            loading,
            converged & usable,
            self.factor.pivots.T,
            np.full(len(theta), by_rows),
        )
