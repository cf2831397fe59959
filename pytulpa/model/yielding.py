"""A model's default priors yield to informative data. `widening` has the rule."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import Auxiliary
from pytulpa.families.cutpoints import Cutpoints
from pytulpa.model.base import Model, ModelTarget
from pytulpa.model.fixed_modes import mode_search
from pytulpa.model.regression import RegressionModel
from pytulpa.model.tall import TallTarget
from pytulpa.model.target import RegressionTarget
from pytulpa.model.widening import has_far_rows, looks_ordinary, widened_to_fit
from pytulpa.priors.coefficients import NORMAL, CoefficientPrior
from pytulpa.samplers.shape import Shape

M = TypeVar("M", bound=Model)


def yield_to_data(
    model: M, target_of: Callable[[M], ModelTarget] = lambda model: model.target()
) -> tuple[M, ModelTarget]:
    """Give the model to fit, and its target. Where nothing is widened, that target has been searched."""
    with np.errstate(all="ignore"):
        target = target_of(model)
        if isinstance(model, RegressionModel) and (
            priors := _wider_priors(model.sampled, cast(RegressionTarget, target))
        ):
            wider = model.with_priors(*priors)
            return cast(M, wider), target_of(cast(M, wider))
    return model, target


def _wider_priors(
    model: RegressionModel, target: RegressionTarget
) -> tuple[CoefficientPrior, Auxiliary] | None:
    size, auxiliary, parts = model.n_fixed, model.auxiliary, _parts(model)
    default, cutpoints = model.prior.stand_in, None
    if isinstance(auxiliary, Cutpoints):
        # Beside one given prior for all coefficients, the cutpoints have R's, on the raw columns.
        of_cutpoints = _as_coefficients(auxiliary, from_data=model.blocks[0].centre is not None)
        default = CoefficientPrior.stacked([default, of_cutpoints])
        parts.append(cutpoints := slice(size, len(default.df)))
    # With no rows to spare there is no maximum likelihood estimate to defer to.
    if not default.from_data.any() or max(model.n_obs, model.n_rows) <= size:
        return None
    # Unless the likelihood is log-concave, it may do best to give up on far rows, at a mode that the prior
    # has erased. What is left then looks ordinary.
    afresh = not model.family.log_concave and _has_far_rows(model, target)
    search = mode_search(target)
    if not afresh and (modes := search()) and all(looks_ordinary(default, mode) for mode in modes):
        return None

    def fit(prior: CoefficientPrior) -> Shape | None:
        free: Auxiliary = auxiliary
        if isinstance(auxiliary, Cutpoints):
            free = _Unpushed(auxiliary.names, auxiliary.guess, _last_sd(prior))
        return next(iter(search(prior.take(slice(size)), free, afresh)), None)

    wider = widened_to_fit(default, parts, fit, lambda: _has_far_rows(model, target), tied=cutpoints)
    if wider is default:
        return None
    if isinstance(auxiliary, Cutpoints) and not math.isclose(_last_sd(wider), auxiliary.sd):
        auxiliary = dataclasses.replace(auxiliary, sd=_last_sd(wider))
    prior = dataclasses.replace(wider.take(slice(size)), df=model.prior.df, special=model.prior.special)
    return prior, auxiliary


def _has_far_rows(model: RegressionModel, target: RegressionTarget) -> bool:
    if isinstance(target, TallTarget):
        predictor, rows = target.likelihood.sample.predictor, target.likelihood.sample.rows
    else:
        predictor, rows = model.fixed_predictor(), model.rows
    return any(has_far_rows(matrix, rows.weights) for matrix in predictor.matrices)


def _parts(model: RegressionModel) -> list[slice]:
    """The coefficients of each part of the model. A multinomial's levels are one part."""
    names = [block.predictor.part for block in model.blocks for _ in block.names]
    return [slice(names.index(part), names.index(part) + names.count(part)) for part in dict.fromkeys(names)]


def _as_coefficients(cutpoints: Cutpoints, from_data: bool) -> CoefficientPrior:
    ones = np.ones(len(cutpoints.names))
    prior = CoefficientPrior.independent(0 * ones, cutpoints.sd * ones, NORMAL * ones)
    return dataclasses.replace(prior, from_data=np.full(len(ones), from_data))


def _last_sd(prior: CoefficientPrior) -> float:
    return 1 / float(prior.root[-1, -1])


@dataclass(frozen=True)
class _Unpushed(Cutpoints):
    """Without the gaps' Jacobian, which would give separated data a mode that looks well determined."""

    def log_prior(self, u: Floats) -> Floats:
        return -np.square(self.values(u) / self.sd).sum(axis=1) / 2

    def log_prior_gradient(self, u: Floats) -> Floats:
        return self.pull_back(u, -self.values(u) / self.sd**2)
