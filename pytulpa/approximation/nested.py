"""The frame for latent terms: the hyperparameters follow their marginal, and the rest is whitened."""

import copy
import math

import numpy as np

from pytulpa.approximation.charts import StatedChart
from pytulpa.approximation.conditional import Normals, is_exactly_normal
from pytulpa.approximation.factors import OwnFactors
from pytulpa.approximation.hyper_map import HyperMap
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.modes import NEGLIGIBLE
from pytulpa.approximation.noise_map import Conditional
from pytulpa.approximation.pinning import with_less_noise
from pytulpa.approximation.scattered import surrogate_at
from pytulpa.approximation.search import HyperMode, hyper_modes, scan
from pytulpa.approximation.tables import PASSES, Tabulated
from pytulpa.arrays import Floats, qr_root
from pytulpa.likelihood.barrier import BarrierLikelihood
from pytulpa.samplers.approximation import Approximation
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.split_frame import SplitFrame
from pytulpa.samplers.weights import normalise, systematic
from pytulpa.threads import BLOCK_SIZE

_FEWEST_IN_A_BLOCK = 16
_INTEGRATING_DRAWS, _COVARIANCE_DRAWS = (500, 2000), 100  # of the hyperparameters, in the approximation
_INTEGRATING_SECONDS = 2.0
_MOST_HEAVY, _BINDS, _WIDENING = 40, 0.4, 30.0  # coefficients; then two in the prior's scales
_LEAST_SHARE = 0.2  # of a rival mode in a chain's proposals, relative to the largest


class NestedFrame(SplitFrame):
    """Removes the funnel at an SD of zero. For a normal response only the hyperparameters are inexact."""

    def __init__(self, joint: Joint, modes: list[HyperMode], temperature: float, minor: bool = False) -> None:
        self._joint, self._mode, self._temperature = joint, modes[0], temperature
        self.surrogate = surrogate = surrogate_at(modes[0], temperature, minor)
        own = isinstance(surrogate, OwnFactors)
        self._map = HyperMap.along(surrogate.axes, surrogate.log_marginal)
        pattern = joint.algebra.pattern
        self.cost = 3e-8 * joint.dim + (pattern.cost if own else 1e-10 * pattern.n_entries)
        if own and len(self._map.profiles) > 1:
            self._map = self._map.adapted(surrogate.log_marginal, self.cost, joint.hyper_scales, minor)
        self.n_noise, self.held_reference, self.log_mass = (
            joint.n_latent,
            self._map.reference,
            modes[0].log_mass,
        )
        fewest = (
            max(_FEWEST_IN_A_BLOCK, surrogate.fewest)
            if own
            else min(max(8 * BLOCK_SIZE // joint.dim, 24), 64)
        )
        self.block = max(2 * BLOCK_SIZE // max(surrogate.width // 4, joint.dim), fewest)
        self.n_global, self.may_have_tails = len(joint.dense), not (joint.log_concave and joint.smooth)
        tabulable = pattern.rounds and joint.algebra.subspace is None and not joint.least_squares
        self.n_exact = pattern.rounds[0].stop if tabulable else 0
        self.exact_cost = self.cost + PASSES * (joint.cost + 2e-8 * self.n_exact)
        # A table holds one effect given the rest, and so cannot follow a cliff that many effects share.
        shared = surrogate.nodes[0].by_rows[0] or any(term.is_field for term in joint.latent.terms)
        cliffs = surrogate.has_cliffs and not shared
        self.needs_exact = cliffs or isinstance(modes[0].joint.likelihood, BarrierLikelihood)
        self.rivals = tuple(NestedFrame(joint, [mode], temperature, minor=True) for mode in modes[1:])
        self._elsewhere = float(normalise(np.array([mode.log_mass for mode in modes]))[0][1:].sum())

    def with_stated_chart(self, ends: list[Normals]) -> "NestedFrame":
        """Add a rival in the coordinates that the priors are stated in, if those differ.

        It also starts from the scan's `ends`, as a mode that is round there may be lost in the samplers'.
        """
        if (chart := StatedChart.of(self._joint)).parts:
            twin, hyper = copy.copy(self), np.vstack([end.theta[:, self.n_noise :] for end in ends])
            heights = np.concatenate([end.heights for end in ends]) + chart.forward(chart.inverse(hyper))[1]
            others = hyper[heights > np.nanmax(heights) - NEGLIGIBLE]
            twin._map = HyperMap.in_chart(chart, self.surrogate.axes, others).adapted(
                self.surrogate.log_marginal, self.cost, self._joint.hyper_scales
            )
            twin.held_reference, twin.rivals = twin._map.reference, ()
            self.rivals = (*self.rivals, twin)
        return self

    def with_prior_tails(self) -> "NestedFrame":
        """Add a rival for a heavy-tailed prior that binds: in its tails, the data alone decide."""
        joint, prior, size = self._joint, self._joint.prior, self._joint.size
        if not (prior.heavy.any() and size <= _MOST_HEAVY):
            return self
        roots = np.linalg.solve(self._mode.fit.dense_factor[0][-size:, -size:], prior.root[prior.heavy].T)
        if np.linalg.norm(roots, axis=0).max() > _BINDS:
            wide = joint.replace(prior=prior.widened(_WIDENING))
            for mode in hyper_modes(wide, scan(wide, self._temperature), self._temperature)[:1]:
                rival, beta = NestedFrame(joint, [mode], self._temperature), mode.fit.theta[:, :size]
                gain = float(prior.log_density(beta)[0] - wide.prior.log_density(beta)[0])
                rival.log_mass = min(rival.log_mass + gain, self.log_mass - 1)
                self.rivals = (*self.rivals, rival)
        return self

    def with_pinned_dispersions(self) -> "NestedFrame":
        for mode, log_mass in with_less_noise(self._joint, self._mode, self._temperature):
            rival = NestedFrame(self._joint, [mode], self._temperature, minor=True)
            rival.log_mass = log_mass
            self.rivals = (*self.rivals, rival)
        return self

    def forward_held(self, held: Floats) -> tuple[Floats, Floats]:
        return self._map.forward(held)

    def inverse_held(self, values: Floats) -> Floats:
        return self._map.inverse(values)

    def given(self, values: Floats, sharpening: float = 0.0) -> Conditional:
        return self.surrogate.given(values, sharpening)

    def exactly_given(self, values: Floats, sharpening: float = 0.0) -> Tabulated:
        return Tabulated(self._joint, self._temperature, self.surrogate.given(values), sharpening)

    def rescaled(self, rng: np.random.Generator, theta: Floats, steps: Floats) -> tuple[Floats, Floats]:
        """One term, or all of them, or those and the fixed effects, which is how separated data level off."""
        count = len(self._joint.latent.terms) + 1
        choices = np.vstack([np.eye(count)[:-1], np.tri(count)[-2:], np.ones(count)])
        return self._joint.rescaled(theta, rng.choice(choices, len(theta)) * steps[:, None])

    def log_affinity(self, theta: Floats) -> Floats:
        fit, dense, held = self._mode.fit, self._joint.dense, self.inverse_held(theta[:, self.n_noise :])
        factor, distance = fit.dense_factor[0], (theta[:, dense] - fit.theta[:, dense]) @ fit.dense_factor[0]
        fixed = np.log(factor.diagonal()).sum() - (len(dense) + 4) / 2 * np.log1p(
            np.vecdot(distance, distance) / 4
        )
        if not is_exactly_normal(self._joint):  # the map is then good only near its nodes
            away = self.surrogate.axes.whiten(theta[:, self.n_noise :])
            fixed -= (away.shape[1] + 8) / 2 * np.log1p(np.vecdot(away, away) / 8)
        return np.fmax(
            self.log_mass + fixed + self.held_reference.log_density(held) - self.forward_held(held)[1],
            -np.inf,
        )

    def reference(self, dim: int) -> Mixture:
        """For chains, whose jumps must reach the rival modes."""
        shapes, z = [Shape.standard(dim)], np.random.default_rng(0).standard_normal((200, dim))
        for rival in self.rivals:
            points = self.inverse(rival.forward(z)[0])
            shapes.append(Shape(points.mean(axis=0), points.std(axis=0)))
        weights = np.maximum(
            np.exp([each.log_mass - self.log_mass for each in (self, *self.rivals)]), _LEAST_SHARE
        )
        return Mixture(tuple(shapes), tuple(weights / weights.sum()))

    def approximation(self, max_iter: int) -> Approximation:
        """The surrogate's posterior, taken as it is. It integrates over the hyperparameters."""
        rng, size, surrogate = np.random.default_rng(1), self._joint.size, self.surrogate
        free = self._map.profiles
        # So many effects as to make a draw dear leave the hyperparameters close to their reference.
        count = 2 * int(np.clip(_INTEGRATING_SECONDS / self.cost, *_INTEGRATING_DRAWS) / 2) if free else 2
        hyper, heights, log_weights = self._map.weighted_sample(rng, count, surrogate.log_marginal)
        order = np.argsort(hyper[:, -1]) if free else slice(None)
        hyper, heights, (weights, log_evidence) = hyper[order], heights[order], normalise(log_weights[order])

        def draw(rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
            chosen = rng.permutation(systematic(weights, count // 2, rng.random()))
            theta, log_density = np.empty((2, len(chosen), self._joint.dim)), np.empty((2, len(chosen)))
            for part in self._blocks(len(chosen)):
                normal = self.given(hyper[chosen[part]])
                z = rng.standard_normal((self.n_noise, len(normal.hyper)))
                noise = (np.einsum("ip,ip->p", z, z) + self.n_noise * math.log(2 * math.pi)) / 2
                for side, mirrored in enumerate((z, -z)):
                    theta[side, part], log_det = normal.forward(mirrored)
                    log_density[side, part] = heights[chosen[part]] - log_evidence - noise - log_det
            return theta.reshape(log_density.size, -1), log_density.ravel()

        values = hyper[systematic(weights, _COVARIANCE_DRAWS if free else 1, 0.5)]
        moments = (self.given(values[part]).fixed_moments(size) for part in self._blocks(len(values)))
        means, roots = map(np.concatenate, zip(*moments, strict=True))
        root = qr_root(np.vstack([means - means.mean(axis=0), *roots])) / math.sqrt(len(values))
        peak = self.given(self._map.forward(np.zeros((1, len(free))))[0]).centre()[0]
        root = np.pad(root, ((0, 0), (0, len(peak) - size)))
        return Approximation(peak, draw, log_evidence, self._mode.steps < max_iter, root, self._elsewhere)
