"""A model with random effects, as a sampler sees it."""

import functools
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.families import resolve_family
from pytulpa.families.base import Rows
from pytulpa.model.base import ModelTarget
from pytulpa.model.compress import merged_rows
from pytulpa.model.glm_target import GlmTarget
from pytulpa.model.likelihood import Likelihood
from pytulpa.model.mixed.compress import grouped_least_squares_rows
from pytulpa.model.mixed.frame import MixedFrame
from pytulpa.model.mixed.frames import USABLE_MISFIT, MixedFrames, misfit
from pytulpa.model.mixed.laplace import nested_approximation
from pytulpa.model.mixed.layout import RandomEffects
from pytulpa.model.mixed.stacks import LARGEST_UNROLLED
from pytulpa.model.predictor import Effect, LinearPredictor
from pytulpa.samplers.approximation import Approximation
from pytulpa.samplers.frame import Frame

_SUMMARISED_EFFECTS = 4
_FEWEST_PASSES = 8
_TRIAL_SECONDS = (1, 1000)  # outside these, even the worst case is short or even the best is long


@dataclass(frozen=True, eq=False)
class MixedTarget(ModelTarget):
    """theta is that of the model without random effects, then their hyperparameters, then v.

    v is the standardised effects, so nothing degenerates as an SD goes to zero. The family's parameters
    and the hyperparameters are together the `scales`: given those, the rest is close to normal.
    """

    fixed: GlmTarget
    random: RandomEffects
    likelihood: Likelihood  # of the coefficients in `fixed`'s basis, and the effects in the sampler's order

    has_gradient = True
    log_lik_goal = 0.15  # every effect adds noise to WBIC, which is itself nats from the evidence here

    @classmethod
    def build(
        cls, fixed: GlmTarget, random: RandomEffects, predictor: LinearPredictor, rows: Rows
    ) -> "MixedTarget":
        family, basis = fixed.family, fixed.basis.root
        if not rows.weights.all():
            predictor = predictor.take(rows.weights > 0)
        matrices = tuple(x @ basis[s, s].T for x, s in zip(predictor.matrices, predictor.spans, strict=True))
        effects = [Effect(random.reported_order[each.index], each.values) for each in predictor.effects]
        effects.sort(key=lambda each: each.index[0])
        predictor = LinearPredictor(matrices, predictor.offsets, tuple(effects), random.n_effects)
        if (squares := family.least_squares(fixed.rows)) is None:
            return cls(fixed, random, Likelihood(family, *merged_rows(family, predictor, fixed.rows)))
        rows = Rows(*squares)
        if len(random.factors) == 1:
            predictor, rows = grouped_least_squares_rows(predictor, *squares)
            _refuse_exact_fit(fixed, predictor, rows)
        return cls(fixed, random, Likelihood(resolve_family("gaussian"), predictor, rows))

    @property
    def size(self) -> int:
        """The number of fixed effects."""
        return self.fixed.size

    @property
    def scales(self) -> slice:
        return slice(self.fixed.size, self.fixed.dim + self.random.n_hyper)

    @property
    def n_scales(self) -> int:
        return self.scales.stop - self.size

    @property
    def dim(self) -> int:  # type: ignore[override]
        return self.scales.stop + self.random.n_effects

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.fixed.smooth

    @property
    def cost(self) -> float:  # type: ignore[override]
        """The frame's share is included, since every evaluation goes through it."""
        predictor = self.likelihood.predictor
        each_row = 8 * len(predictor.matrices) + 10 * bool(self.fixed.auxiliary.names) + self.size / 15
        each_row = (3 if self.fixed.least_squares else each_row) + 2 * len(predictor.effects)
        return 1e-9 * each_row * predictor.n_rows + self.frames.cost

    @property
    def factorising_cost(self) -> float:
        """Rough seconds to factorise the border's precision for one particle."""
        border = self.size + self.random.factors[-1].span.start
        return 1e-9 * (40 * min(border, LARGEST_UNROLLED) ** 2 + border**2 * (8 + border / 100))

    @property
    def frame_cost(self) -> float:
        """The same with the main factor's part, and applying both."""
        main = self.random.factors[-1]
        return self.factorising_cost + 5e-8 * main.n_levels * main.width**2

    def smc_seconds(self, n_particles: int) -> float:
        """Roughly how long the SMC takes on one core. Where that is in doubt, the frame is tried out."""

        def passes(count: float, frames_a_pass: int) -> float:
            return (
                n_particles * count * (self.cost + (frames_a_pass - 1) * self.frames.cost + 1e-7 * self.dim)
            )

        self.frames.tangent(1.0)  # which sets the frames' cost
        least = passes(_FEWEST_PASSES, 2)  # the control variates go through the frame again
        if self.fixed.least_squares or not _TRIAL_SECONDS[0] < least < _TRIAL_SECONDS[1]:
            return least
        frame = self.frames.at(1.0)
        if frame is not None and not isinstance(frame, MixedFrame):  # one that was fitted to the true density
            return passes(_FEWEST_PASSES, 2)
        error = 5.0 if frame is None else misfit(frame)
        # A poor frame calls for stages of trajectories, and each leapfrog factorises once for each scale.
        leapfrogs = 0 if error < USABLE_MISFIT else 10 * error**2 * self.dim**0.25
        return least + passes(leapfrogs, 1 + self.n_scales)

    @functools.cached_property
    def start(self) -> Floats:
        hyper = [term.start() for term in self.random.terms]
        return np.concatenate([self.fixed.start, *hyper, np.zeros(self.random.n_effects)])

    def _split(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """The model without random effects, their hyperparameters, and the effects."""
        first, second = self.fixed.dim, self.scales.stop
        return theta[:, :first], theta[:, first:second], theta[:, second:]

    def aux(self, scales: Floats) -> Floats:
        return self.fixed.auxiliary.values(scales[:, : self.fixed.dim - self.size])

    def roots(self, scales: Floats) -> list[Floats]:
        return self.random.roots(scales[:, self.fixed.dim - self.size :])

    def coefficients(self, theta: Floats) -> Floats:
        """What the likelihood's predictor takes."""
        out = np.empty((len(theta), self.size + self.random.n_effects))
        out[:, : self.size] = theta[:, : self.size]
        self.random.stretch(self.roots(theta[:, self.scales]), self._split(theta)[2], out[:, self.size :])
        return out

    def eta(self, theta: Floats) -> Floats:
        """Give (predictors, particles, rows), for the likelihood's own rows."""
        return self.likelihood.predictor.evaluate(self.coefficients(theta))

    def scales_log_prior(self, scales: Floats) -> Floats:
        own = self.fixed.dim - self.size
        hyper = sum(term.log_prior(u) for term, u in self.random.by_term(scales[:, own:]))
        return self.fixed.auxiliary.log_prior(scales[:, :own]) + hyper

    def log_prior(self, theta: Floats) -> Floats:
        v = self._split(theta)[2]
        standard = (np.einsum("ij,ij->i", v, v) + v.shape[1] * np.log(2 * np.pi)) / 2
        coefficients = self.fixed.prior.log_density(theta[:, : self.size])
        return coefficients + self.scales_log_prior(theta[:, self.scales]) - standard

    def constant(self, aux: Floats) -> Floats:
        """The part of the log-likelihood that its kernel leaves out."""
        return self.fixed.family.constant_sum(self.fixed.rows, aux)

    def log_lik(self, theta: Floats) -> Floats:
        aux = self.aux(theta[:, self.scales])
        return self.likelihood.kernel(self.coefficients(theta), aux) + self.constant(aux)

    def gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        (plain, u, v), size, auxiliary = self._split(theta), self.size, self.fixed.auxiliary
        coefficients, aux = self.coefficients(theta), self.aux(theta[:, self.scales])
        pull = temperature * self.likelihood.gradient(coefficients, aux, rough)
        gradient = np.empty(theta.shape)
        in_plain, in_u, in_v = self._split(gradient)
        in_plain[:, :size] = self.fixed.prior.gradient(plain[:, :size]) + pull[:, :size]
        in_u[...] = self.random.hyper_gradient(u, v, pull[:, size:])
        self.random.stretch(self.random.roots(u), pull[:, size:], in_v, transposed=True)
        in_v -= v
        if auxiliary.names:
            own, in_aux = plain[:, size:], self.likelihood.aux_gradient(coefficients, aux)
            if self.fixed.least_squares:  # each row that compression removed had its own -log(phi) / 2
                in_aux = (
                    in_aux - (self.fixed.rows.weights.sum() - self.likelihood.rows.weights.sum()) / 2 / aux
                )
            in_plain[:, size:] = auxiliary.log_prior_gradient(own) + temperature * auxiliary.pull_back(
                own, in_aux
            )
        return gradient

    def sample_prior(self, rng: np.random.Generator, count: int) -> Floats:
        plain, hyper = self.fixed.sample_prior(rng, count), [t.sample(rng, count) for t in self.random.terms]
        return np.column_stack([plain, *hyper, rng.standard_normal((count, self.random.n_effects))])

    @functools.cached_property
    def frames(self) -> MixedFrames:
        return MixedFrames(self)

    def frame(self, temperature: float) -> Frame | None:
        return self.frames.at(temperature)

    def approximation(self, tol: float, max_iter: int) -> Approximation:
        return nested_approximation(self, tol, max_iter)

    def summaries(self, theta: Floats) -> Floats:
        plain, u, v = self._split(theta)
        values = [term.values(part) for term, part in self.random.by_term(u)]
        # The first term's first effects, which the draws hold next.
        factor = next(factor for factor in self.random.factors if factor.terms[0][0] == 0)
        root = self.random.terms[0].root(u[:, self.random.hyper_spans[0]])
        first = np.einsum("ijp,jpg->pgi", root, factor.block(v)[: len(root), :, :_SUMMARISED_EFFECTS])
        effects = first.reshape(len(theta), -1)[:, :_SUMMARISED_EFFECTS]
        return np.column_stack([self.fixed.summaries(plain), *values, effects])

    def report(self, theta: Floats) -> Floats:
        plain, u, _ = self._split(theta)
        values = [term.values(part) for term, part in self.random.by_term(u)]
        effects = self.coefficients(theta).take(self.size + self.random.reported_order, axis=1)
        return np.column_stack([self.fixed.report(plain), *values, effects])

    def report_fixed(self, theta: Floats) -> Floats:
        return self.fixed.report(self._split(theta)[0])

    def locate(self, draws: Floats) -> Floats:
        plain, values, effects = self._split(draws)
        u = np.column_stack([term.unconstrain(part) for term, part in self.random.by_term(values)])
        effects = effects.take(np.argsort(self.random.reported_order), axis=1)
        v = self.random.standardise(self.random.roots(u), effects)
        return np.column_stack([self.fixed.locate(plain), u, v])


def _refuse_exact_fit(fixed: GlmTarget, predictor: LinearPredictor, rows: Rows) -> None:
    """With rows to spare and no residual, the likelihood grows without bound as the variance shrinks."""
    if not fixed.auxiliary.names or fixed.auxiliary.log_prior(np.array([[-100.0]]))[0] < -1e4:
        return
    (matrix,), within = predictor.matrices, slice(predictor.n_effects, None)
    left, sizes, _ = np.linalg.svd(matrix[within], full_matrices=False)
    left = left[:, sizes > 1e-10 * np.linalg.norm(matrix)]
    residual = rows.y[within] - left @ (rows.y[within] @ left)
    used = np.count_nonzero(abs(predictor.incidence).sum(axis=0))
    spare = fixed.rows.weights.sum() - used - left.shape[1]
    if spare >= 1 and np.linalg.norm(residual) <= 1e-14 * np.linalg.norm(rows.y):
        raise InputError(
            "The fixed and random effects reproduce the response exactly, so its variance cannot be "
            "estimated. Check that the response varies within groups, or hold the variance with `phi`."
        )
