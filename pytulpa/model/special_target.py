"""A regression some of whose coefficients have shrinkage, bounded or other special priors."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.exact_fit import refuse_exact_events
from pytulpa.approximation.frames import Frames
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.swept_reference import matched_normals, noise_at, swept_reference
from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.model.target import RegressionTarget
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.priors.special import Stated
from pytulpa.samplers.approximation import Approximation
from pytulpa.samplers.frame import Frame
from pytulpa.samplers.swept import SweptReference, SweptTarget
from pytulpa.samplers.target import Target

_MOST_FRAMED = 8  # scores
_ONLY_SMC = (
    'A bounded, shrinkage or SciPy prior on coefficients needs mode="smc", which gives the evidence too.'
)


def with_special(target: RegressionTarget, prior: CoefficientPrior) -> RegressionTarget:
    """From the target under the prior's `stand_in` to that under the prior itself."""
    return SpecialTarget(
        **_fields(target), prior=prior.in_basis(target.joint.basis.root, target.joint.basis.log_det)
    )


def _fields(target: RegressionTarget) -> dict:
    return {field.name: getattr(target, field.name) for field in dataclasses.fields(RegressionTarget)}


@dataclass(frozen=True, eq=False, kw_only=True)
class _UnderSpecial(RegressionTarget):
    """`joint` and `frames` are those of the stand-in."""

    prior: CoefficientPrior

    def log_prior(self, theta: Floats) -> Floats:
        fixed = theta[:, : self.joint.size]
        own = self.prior.log_density(fixed, noise_at(self.joint, theta))
        return self.joint.log_prior(theta) - self.joint.prior.log_density(fixed) + own

    def sample_prior(self, rng: np.random.Generator, count: int) -> Floats:
        theta, size = super().sample_prior(rng, count), self.joint.size
        scores, noise = self.prior.scores(theta[:, :size]), noise_at(self.joint, theta)
        for each in self.prior.special:
            scores[:, each.which] = each.sample(rng, noise).T
        theta[:, :size] = self.prior.from_scores(scores)
        return theta

    def _plain(self, theta: Floats) -> list[Floats]:
        """Rounding in the change of basis must not carry a coefficient over its bound."""
        beta, *others = super()._plain(theta)
        for each in self.prior.special:
            if isinstance(each, Stated):
                lower, upper = each.prior.support
                inside = np.nextafter([lower + 1e-300, upper - 1e-300], [upper, lower])
                beta[:, each.which] = np.clip(beta[:, each.which], *inside)
        return [beta, *others]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Framed(_UnderSpecial):
    """Its frames are fitted under normal priors, and weights and moves make up the difference."""

    stand_in: Frames
    matched: dict[float, Frames]  # at each recorded temperature

    def __post_init__(self) -> None:
        super().__post_init__()
        stated = (each.prior.support for each in self.prior.special if isinstance(each, Stated))
        vars(self).update(smooth=False, bounded=bool(np.isfinite([*stated]).any()))

    @functools.cached_property
    def frames(self) -> Frames:
        return self.stand_in

    @functools.cached_property
    def _true(self) -> Joint:
        return self.joint.replace(prior=self.prior)

    def gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        return self._true.gradient(theta, temperature, rough)

    def leading_gradient(self, theta: Floats, temperature: float) -> Floats:
        return self._true.latent_gradient(theta, temperature)

    def frame(self, temperature: float) -> Frame:
        return self.matched.get(temperature, self.stand_in).at(temperature)


@dataclass(frozen=True, eq=False, kw_only=True)
class SpecialTarget(_UnderSpecial, SweptTarget):
    @property
    def has_prior_density(self) -> bool:  # type: ignore[override]
        return all(each.has_density for each in self.prior.special)

    @functools.cached_property
    def frames(self) -> Frames:
        return RegressionTarget(**_fields(self)).frames

    def _frames_of(self, joint: Joint) -> Frames:
        if joint is self.joint:
            return self.frames
        return dataclasses.replace(RegressionTarget(**_fields(self)), joint=joint).frames

    def reference(self, temperature: float) -> SweptReference:
        return swept_reference(self.joint, self.prior.special, temperature, self._frames_of)

    def framed(self, stops: Sequence[float]) -> Target | None:
        """Sweeps rest on one quadratic, which knows nothing of other modes or of a likelihood's plateau."""
        special = self.prior.special
        few = sum(len(each.which) for each in special) <= _MOST_FRAMED
        if self.frames.unimodal or not (few and all(each.is_mild for each in special)):
            return None
        refuse_exact_events(self.joint)
        matched = {t: matched_normals(self.joint, special, t, self._frames_of).frames for t in stops}
        return _Framed(**_fields(self), prior=self.prior, stand_in=self.frames, matched=matched)

    def frame(self, temperature: float) -> Frame:
        raise InputError(_ONLY_SMC)

    def approximation(self, tol: float, max_iter: int) -> Approximation:
        raise InputError(_ONLY_SMC)
