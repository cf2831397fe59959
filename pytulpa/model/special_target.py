"""A regression some of whose coefficients have shrinkage, bounded or other special priors."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.frames import Frames
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.swept_reference import noise_at, swept_reference
from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.model.target import RegressionTarget
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.priors.special import Stated
from pytulpa.samplers.approximation import Approximation
from pytulpa.samplers.frame import Frame
from pytulpa.samplers.swept import SweptReference, SweptTarget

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
class SpecialTarget(RegressionTarget, SweptTarget):
    """`joint` and `frames` are those of the stand-in."""

    prior: CoefficientPrior

    @property
    def has_prior_density(self) -> bool:  # type: ignore[override]
        return all(each.has_density for each in self.prior.special)

    def _frames_of(self, joint: Joint) -> Frames:
        return dataclasses.replace(RegressionTarget(**_fields(self)), joint=joint).frames

    @functools.cached_property
    def frames(self) -> Frames:
        return self._frames_of(self.joint)

    def reference(self, temperature: float) -> SweptReference:
        def frames_of(joint: Joint) -> Frames:
            return self.frames if joint is self.joint else self._frames_of(joint)

        return swept_reference(self.joint, self.prior.special, temperature, frames_of)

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

    def frame(self, temperature: float) -> Frame:
        raise InputError(_ONLY_SMC)

    def approximation(self, tol: float, max_iter: int) -> Approximation:
        raise InputError(_ONLY_SMC)
