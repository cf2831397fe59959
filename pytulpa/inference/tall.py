"""The SMC on tall data, from a few passes over the rows.

A pilot sample finds the mode roughly. Each pass expands the log-likelihood about the best point so far, until
the posterior lies where the pass looked. The sample then grows until its error is small beside the sampler's.
"""

import contextlib
import dataclasses
import functools
import math
import operator
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from pytulpa.approximation.joint import Joint
from pytulpa.approximation.modes import climb_from
from pytulpa.approximation.newton import Mode, find_modes
from pytulpa.approximation.starts import feasible_start, in_contention, subset_starts
from pytulpa.arrays import Floats
from pytulpa.criteria import wbic_temperature
from pytulpa.errors import InputError, SamplerError
from pytulpa.families.rows import Rows
from pytulpa.inference.remainder import RemainderError, with_remainder_errors
from pytulpa.inference.smc import SmcInference, infer_by_smc
from pytulpa.likelihood.predictor import LinearPredictor
from pytulpa.likelihood.summary import Request, Summary
from pytulpa.likelihood.tall import Correction
from pytulpa.likelihood.taylor import Expansion
from pytulpa.model.base import Model
from pytulpa.model.regression import RegressionModel
from pytulpa.model.tall import TallTarget, expansion_at, sample_joint, tall_target
from pytulpa.model.widening import has_far_rows
from pytulpa.model.yielding import yield_to_data
from pytulpa.priors.coefficients import FLAT, NORMAL
from pytulpa.samplers.smc import SmcControl
from pytulpa.threads import slices, thread_pool

_FEWEST_SAMPLED, _SAMPLED_A_PARAMETER = 600, 20
_TALL = 16  # times the least sample. With fewer rows, passes over them all cost little more
_SPARE, _LARGEST_SHARE, _MOST_ENTRIES = 8, 0.25, 2**25  # of a pass's sample, so that it can grow
_PILOT_SHARE, _LARGEST_PILOT = 0.01, 100_000
_COVERED = 2.5  # the posterior's second moments about the point, over those that the pass assumed
_STALE = 9.0  # the reverse ratio, beyond which a pass has spent its sample on the wrong rows
_REACHED, _WALL = 5.0, 8.0  # SDs beyond the typical radius of a normal: of any draw, and of the correction
_CHECKED_PAIRS = 64
_SAFETY, _LENIENCY = 1.3, 1.7  # over the rows that errors call for; for the noise that draws add to errors
_PART_ROWS = 2**18  # at a time, so that a pass's arrays are reused and not mapped afresh
_ROWS_A_KEPT = 16  # or more, in a part: each part's sample is copied, and merged with the others'
_MOST_STEPS = 3  # of Newton's method, by passes for the gradient alone
_STRIDE = 3  # the most by which a sample grows while it needs no new pass
_ALL_BUT_FLAT, _TOLERANCE = 1e12, 1e-10  # until far rows are deep in a tail, they hide what others would gain
_VAGUE = 1e4  # the SD that stands in for a flat prior in a pilot, which may lack a rare level


class NeedsAllRows(SamplerError):
    """A summary cannot stand for the rows."""


class Table(Protocol):
    def summarise(self, request: Request) -> Summary:
        """One pass over the rows of the model's `sampled`."""


@dataclass(frozen=True, eq=False)
class InMemory:
    predictor: LinearPredictor
    rows: Rows

    def summarise(self, request: Request) -> Summary:
        parts = enumerate(slices(self.predictor.n_rows, max(_PART_ROWS, _ROWS_A_KEPT * request.capacity)))
        own = (request(self.predictor.take(part), self.rows.take(part), key) for key, part in parts)
        return functools.reduce(operator.add, own)


@dataclass(frozen=True, eq=False)
class TallFit:
    model: RegressionModel  # with any priors that were widened
    inference: SmcInference
    target: TallTarget


def infer_if_tall(model: Model, control: SmcControl) -> TallFit | None:
    """Give None where all rows would serve as well, or are needed."""
    if not isinstance(model, RegressionModel) or model.random or model.fields:
        return None
    if (
        model.n_rows < _TALL * _least_sample(len(model.names))
        or model.family.least_squares(model.rows) is not None
    ):
        return None
    own = model.sampled
    with contextlib.suppress(NeedsAllRows):
        return infer_from_summaries(model, InMemory(own.fixed_predictor(), own.rows), control, quick=True)
    return None


def infer_from_summaries(
    model: RegressionModel, table: Table, control: SmcControl, most_passes: int = 8, quick: bool = False
) -> TallFit:
    """Fit a model without latent terms, whose own rows are not used. Raises `NeedsAllRows`.

    `most_passes` bounds those after the pilot. `quick` adds one for the gradient alone, which usually saves a
    full one, and suits rows that cost nothing to read.
    """
    if model.prior.special:
        raise NeedsAllRows("Bounded, Laplace, horseshoe and JZS priors need all the rows.")
    with thread_pool(control.n_threads), np.errstate(all="ignore"):
        passes = _Passes(model, table, control)
        try:
            expansion = passes.pilot(quick)
            for _ in range(most_passes):
                if not isinstance(found := passes.attempt(expansion), Expansion):
                    return found
                expansion = found
        except (InputError, SamplerError, np.linalg.LinAlgError) as error:
            if isinstance(error, NeedsAllRows) or passes.reading:
                raise
            raise NeedsAllRows(f"A sample of the rows could not be fitted. {error}") from error
    raise NeedsAllRows(f"The expansion of the likelihood had not settled after {most_passes} passes.")


def _least_sample(n_parameters: int) -> int:
    return max(_FEWEST_SAMPLED, _SAMPLED_A_PARAMETER * n_parameters)


def pilot_size(n_rows: int, n_parameters: int) -> int:
    return max(int(min(_PILOT_SHARE * n_rows, _LARGEST_PILOT)), 4 * _least_sample(n_parameters))


def _cool(model: RegressionModel) -> float:
    """WBIC's temperature, whose posterior is the widest that a summary must serve."""
    return wbic_temperature(max(model.n_obs, 3))


def covers(target: TallTarget, model: RegressionModel) -> bool:
    """Whether the posterior, perhaps under another prior, lies where the target's pass looked."""
    with contextlib.suppress(NeedsAllRows), np.errstate(all="ignore"):
        return _Place.of(target, _cool(model)).covered
    return False


class _Passes:
    def __init__(self, model: RegressionModel, table: Table, control: SmcControl) -> None:
        self.model, self.own, self.table, self.control = model, model.sampled, table, control
        self.fitted = model  # with any priors that were widened
        self.rng = np.random.default_rng([cast(int, control.seed), 1])  # not the sampler's stream
        self.size = _least_sample(len(model.names))
        self.capacity = _SPARE * self.size
        self.pilot_size = pilot_size(model.n_rows, len(model.names))
        self.cool = _cool(model)
        self.reading = False  # so that an error in the data themselves is not taken for the sample's

    def _read(self, capacity: int, expansion: Expansion | None = None) -> Summary:
        self.reading = True
        summary = self.table.summarise(Request(capacity, int(self.rng.integers(2**63)), expansion))
        self.reading = False
        return summary

    def _radius(self, sds: float, variance: float) -> float:
        return (math.sqrt(len(self.model.names)) + sds) * math.sqrt(variance)

    @property
    def _inflation(self) -> float:
        """The variance of the pilot's mode, in posterior variances."""
        return max(self.model.n_obs / self.pilot_size, 1.0)

    def pilot(self, quick: bool) -> Expansion:
        prior, sample = self.own.prior, self._read(self.pilot_size).sample(self.pilot_size)
        prior = prior.stretched(np.where(prior.df == FLAT, _VAGUE, 1.0))
        prior = dataclasses.replace(prior, df=np.full(len(prior.df), NORMAL))
        joint = sample_joint(dataclasses.replace(self.own, prior=prior), sample)
        start = feasible_start(joint)
        if not joint.log_concave:
            start = self._only_mode(joint, start)
        (mode,) = find_modes(joint, start[None], 1.0, tol=self._inflation / 100, max_iter=50)
        point, spread = mode.point, mode.shape.root / math.sqrt(self.cool)
        if quick:
            point = self._refined(joint, mode, spread)
        return expansion_at(self.own, joint, point, spread)

    def _only_mode(self, joint: Joint, start: Floats) -> Floats:
        """At the temperature where each of the pilot's rows counts once."""
        temperature = 1 / self._inflation
        starts = [start, *(subset_starts(joint, start, temperature) if joint.size else ())]
        modes = sorted(climb_from(joint, np.array(starts), temperature), key=lambda mode: -mode.height)
        best, *others = in_contention(joint, modes, temperature) or modes[:1]
        if any(
            mode.converged and np.linalg.norm((mode.point - best.point) @ best.factor) > 1 for mode in others
        ):
            raise NeedsAllRows("The likelihood may have several modes.")
        return best.point

    def _refined(self, joint: Joint, mode: Mode, spread: Floats) -> Floats:
        """Newton's steps with the whole gradient and the pilot's curvature, while they shrink."""
        point, expected = mode.point, self._radius(_WALL, self._inflation) ** 2
        lowest = mode.height - expected
        for _ in range(_MOST_STEPS):
            step = mode.shape.pull_back(self._gradient(joint, point, spread))
            moved = point + mode.shape.stretch(step)
            if not (step @ step < expected and joint.log_density(moved[None], 1.0)[0] > lowest):
                break
            # The pilot's curvature is out by about the root of its parameters over its rows.
            point, expected = moved, float(step @ step)
            if 4 * expected * joint.dim / self.pilot_size < 1 / self.cool:
                break
        return point

    def _gradient(self, joint: Joint, point: Floats, spread: Floats) -> Floats:
        """Of the log posterior, from a pass."""
        expansion = expansion_at(self.own, joint, point, spread)
        total, gradient = self._read(0, expansion).taylor, joint.gradient(point[None], 0.0)[0]
        assert total is not None
        pairs = zip(expansion.roots, expansion.spans, strict=True)
        raw = np.concatenate([np.linalg.solve(root, total.gradient[span]) for root, span in pairs])
        gradient[: joint.size] += joint.basis.pull_back(raw)
        own = total.gradient[None, joint.size :] / expansion.aux_sds
        gradient[joint.own] += joint.auxiliary.pull_back(point[None, joint.own], own)[0]
        return gradient

    def attempt(self, expansion: Expansion) -> Expansion | TallFit:
        """Make one pass, and give the fit, or else where to expand next."""
        summary = self._read(self.capacity, expansion)
        total = summary.taylor
        if total is None or not total.finite or summary.n_left_out > self.capacity / 2:
            raise NeedsAllRows("Too many rows have no density near the mode of a sample.")

        def target_of(model: RegressionModel, variance: float = 1 / self.cool) -> TallTarget:
            sample = summary.sample(self.size)
            correction = Correction.of(expansion, total, sample, self._radius(_WALL, variance))
            return tall_target(model, expansion, sample, correction)

        place = _Place.of(target_of(self.fitted, max(self._inflation, 1 / self.cool)), self.cool)
        if place.covered and self.own.prior.from_data.any():
            self._check_defaults(place)
        while place.covered:
            fitted, target = yield_to_data(self.model, target_of)
            self.fitted, place = fitted, _Place.of(cast(TallTarget, target), self.cool)
            if not place.covered:
                break
            if (excess := self._forecast(place)) <= 1:
                inference, excess = self._sampled(place.target)
                if excess <= 1:
                    return TallFit(fitted, inference, place.target)
            needed = int(self.size * min(_SAFETY * excess**2, _SPARE))
            # Errors can fall much faster than the root of the size, as the worst rows become certain.
            if _STRIDE * self.size <= self.capacity:
                needed = min(needed, _STRIDE * self.size)
            if (needed > self.capacity and place.stale) or self._grow(needed):
                break
        return expansion_at(self.own, place.target.joint, place.modes[1.0].point, place.spread)

    def _check_defaults(self, place: "_Place") -> None:
        """Whether a default prior must yield depends on the likelihood's own mode, which must be in reach."""
        target, joint = place.target, place.target.joint
        sample = target.likelihood.sample
        # Unless it is log-concave, the likelihood may do best to give up on far rows, at a distant mode.
        hidden = not self.own.family.log_concave and any(
            has_far_rows(matrix, sample.rows.weights) for matrix in sample.predictor.matrices
        )
        free = joint.replace(prior=joint.prior.stretched(np.where(joint.prior.from_data, _ALL_BUT_FLAT, 1.0)))
        (mode,) = find_modes(free, place.modes[1.0].point[None], 1.0, tol=_TOLERANCE, max_iter=60)
        if hidden or not self._within_reach(target, mode.point[None]):
            raise NeedsAllRows("A few far rows set a column's spread, and with it the default prior.")

    def _within_reach(self, target: TallTarget, theta: Floats) -> bool:
        distances = target.likelihood.correction.distance(target.displacement(theta))
        return bool(distances.max() < self._radius(_REACHED, 1 / self.cool))

    def _grow(self, needed: int) -> bool:
        """Raise the sample's size, and say whether that takes another pass."""
        most = max(
            min(_LARGEST_SHARE * self.model.n_rows, _MOST_ENTRIES / len(self.model.names)), self.capacity
        )
        if self.size >= int(most):
            raise NeedsAllRows(
                f"The log-likelihood is too far from quadratic for {self.size:,} rows to give the remainder."
            )
        self.size = min(needed, int(most))
        if self.size <= self.capacity:
            return False
        self.capacity = min(_SPARE * self.size, int(most))
        return True

    def _forecast(self, place: "_Place") -> float:
        """The errors over their goals under the normal approximation, whose pairs of draws cancel noise."""
        half = self.rng.standard_normal((_CHECKED_PAIRS, place.target.dim))
        z, excesses = np.concatenate([half, -half]), []
        for temperature in (self.cool, 1.0) if self.control.wbic else (1.0,):
            theta = place.modes[temperature].shape.colour(z)
            errors = place.target.errors(theta)
            possible = np.isfinite(errors).all(axis=0)
            log_lik = -np.vecdot(z, z) / (2 * temperature)
            error = RemainderError(errors[:, possible], log_lik[possible], temperature, paired=True)
            excesses.append(
                error.excess(theta[possible], self.control.n_particles) if possible.any() else np.inf
            )
        return max(excesses)

    def _sampled(self, target: TallTarget) -> tuple[SmcInference, float]:
        inference, at = infer_by_smc(self.fitted, self.control, target), {}
        samples = {1.0: inference.sample}
        if inference.tempered is not None:
            samples[inference.tempered.beta] = inference.tempered.sample
        for temperature, draws in samples.items():
            theta = target.locate(draws)
            if not self._within_reach(target, theta):
                raise NeedsAllRows(
                    "The posterior reaches further than the expansion of the likelihood holds."
                )
            at[temperature] = theta, RemainderError(target.errors(theta), target.log_lik(theta), temperature)
        excess = max(error.excess(theta, self.control.n_particles) for theta, error in at.values())
        return with_remainder_errors(inference, self.fitted, target, at), excess / _LENIENCY


@dataclass(frozen=True, eq=False)
class _Place:
    """Where a target's posterior lies, beside where its pass looked."""

    target: TallTarget
    modes: dict[float, Mode]  # at WBIC's temperature, and at 1
    spread: Floats  # a root of the former's second moments about the latter
    covered: bool
    stale: bool

    @classmethod
    def of(cls, target: TallTarget, cool: float) -> "_Place":
        joint = target.joint
        (mode,) = find_modes(joint, feasible_start(joint)[None], 1.0, tol=1e-2)
        (wide,) = find_modes(joint, mode.point[None], cool, tol=1e-2)
        spread = np.vstack([wide.shape.root, wide.point - mode.point])
        if not np.isfinite(spread).all() or mode.height == -np.inf:
            raise NeedsAllRows("A sample of the rows gave the likelihood no mode.")
        centre, nudge = target.displacement(wide.point[None]), 1e-3
        moments = np.vstack(
            [centre, (target.displacement(wide.point + nudge * wide.shape.root) - centre) / nudge]
        )
        expansion = target.likelihood.expansion
        spans = [*expansion.spans, *(slice(j, j + 1) for j in range(expansion.size, expansion.dim))]
        ratios = np.concatenate([np.linalg.eigvalsh(moments[:, span].T @ moments[:, span]) for span in spans])
        covered = bool(ratios.max() < _COVERED)
        if covered and not (mode.converged and wide.converged):
            raise NeedsAllRows("The likelihood's mode is at the boundary of its link.")
        return cls(target, {cool: wide, 1.0: mode}, spread, covered, bool(ratios.min() < 1 / _STALE))
