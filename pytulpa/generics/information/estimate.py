"""The two divergences, from SMC runs under the prior and under a flat one.

With the evidence Z, v = E[log L] - log Z, and u = E[log prior] - log Z + log Z_flat.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria import PriorInfo
from pytulpa.criteria.mean_error import error_of_mean
from pytulpa.errors import SamplerError, listing
from pytulpa.generics.refits import SmcPosterior
from pytulpa.model.base import Model
from pytulpa.model.custom import CustomModel
from pytulpa.model.integrability import why_not_integrable
from pytulpa.model.regression import RegressionModel
from pytulpa.priors import prior_uniform
from pytulpa.priors.coefficients import NORMAL, CoefficientPrior
from pytulpa.samplers.smc import Estimate, SmcControl

_WEAK = 0.1  # the variance of the log prior over the posterior, below which draws give u most precisely
_UNKNOWN = Estimate(math.nan, math.nan)


def n_coefficients(model: RegressionModel) -> int:
    """Count the regression coefficients. Those of zero inflation follow them."""
    return sum(len(block.names) for block in model.blocks if block.predictor.part == "mu")


def with_normal_prior(model: RegressionModel, mean: Floats, sd: float) -> RegressionModel:
    """Put independent normals, flat if `sd` is infinite, on the regression coefficients alone."""
    size, old = n_coefficients(model), model.prior
    parts = [CoefficientPrior.independent(mean, np.full(size, sd), np.full(size, NORMAL))]
    if size < len(old.df):
        parts.append(old.take(slice(size, None)))
    return dataclasses.replace(model, prior=CoefficientPrior.stacked(parts))


@dataclass(frozen=True, eq=False)
class Flattened:
    """The model whose posterior is the normalised likelihood, or the reason that there is none."""

    model: Model | None
    reason: str = ""

    @classmethod
    def of(cls, model: Model) -> "Flattened":
        if isinstance(model, CustomModel):
            return cls._of_custom(model)
        assert isinstance(model, RegressionModel)
        if model.rows.lb is not None:
            return cls(None, "a truncated density can level off, so the likelihood may not be normalisable.")
        flat = with_normal_prior(model, np.zeros(n_coefficients(model)), math.inf)
        if reason := why_not_integrable(flat):
            return cls(None, f"there is no normalised likelihood, because {reason}")
        return cls(flat)

    @classmethod
    def _of_custom(cls, model: CustomModel) -> "Flattened":
        supports = [prior.support for prior in model.parameters.priors]
        unbounded = [name for name, ends in zip(model.names, supports, strict=True) if np.isinf(ends).any()]
        if unbounded:
            return cls(
                None,
                f"a custom likelihood cannot be shown to be integrable over {listing(unbounded)}, whose "
                "range is unbounded. It is given where every prior has a bounded range.",
            )
        priors = tuple(prior_uniform(*ends) for ends in supports)
        return cls(
            dataclasses.replace(model, parameters=dataclasses.replace(model.parameters, priors=priors))
        )


def flat_log_mass(model: Model, control: SmcControl) -> Estimate | str:
    """Give log Z_flat, or why the sampler could not."""
    try:
        return SmcPosterior.run(model, control).log_mass
    except SamplerError as error:
        return f"the normalised likelihood could not be sampled. {error}"


def information(
    model: Model, posterior: SmcPosterior, flattened: Flattened, flat_mass: Estimate | str
) -> PriorInfo:
    """Put the runs together. `flat_mass` is log Z_flat, or the reason that there is none."""
    notes, u, v = [], _UNKNOWN, _UNKNOWN
    if isinstance(flat_mass, str):
        notes.append(f"The prior information is NaN: {flat_mass}")
    else:
        assert flattened.model is not None
        u = _prior_information(model, flattened.model, posterior, flat_mass)
    if model.proper:
        v = _difference(posterior.mean_log_lik, posterior.log_mass)
    else:
        notes.append(
            "The likelihood information is NaN: it and the evidence are undefined under an improper prior. "
            "Give every `sd` a finite value."
        )
    return PriorInfo(u.value, v.value, u.mcse, v.mcse, model.prior_table(), "SMC", tuple(notes))


def _difference(first: Estimate, second: Estimate) -> Estimate:
    return Estimate(first.value - second.value, math.hypot(first.mcse, second.mcse))


def _mean(values: Floats) -> Estimate:
    return Estimate(float(values.mean()), error_of_mean(values))


def _prior_information(model: Model, flat: Model, posterior: SmcPosterior, flat_mass: Estimate) -> Estimate:
    kept = flat.fixed_log_prior(posterior.sample)  # varies only where other predictors keep their priors
    log_ratio = model.fixed_log_prior(posterior.sample) - kept
    # The sampler's own mean has more points, but says nothing of the priors that both sides keep.
    mean = _mean(log_ratio) if np.ptp(kept) else _difference(posterior.mean_log_prior, _mean(kept))
    u = _difference(mean, _difference(posterior.log_mass, flat_mass))
    if not np.isfinite(log_ratio).all():  # draws round to a bound, which the sampler's own points do not
        return u
    # Under a weak prior the draws give u = log E[exp(-deviation)] to a few percent, however small it is.
    # They cannot see mass that the prior cut off, so the flat run must agree.
    deviation = log_ratio - log_ratio.mean()
    if deviation.var() < _WEAK and len(deviation) >= 100:
        excess = _mean(np.expm1(-deviation) + deviation)
        if excess.mcse < u.mcse and abs(math.log1p(excess.value) - u.value) < 4 * u.mcse:
            return Estimate(math.log1p(excess.value), excess.mcse)
    return u
