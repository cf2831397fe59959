"""From the arguments of `tulpa` to a model. Whatever can be refused before sampling is refused here."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, listing, warn
from pytulpa.families import resolve_family
from pytulpa.families.base import Family, Predictor, Rows
from pytulpa.formula import as_frame, build_design
from pytulpa.formula.design import Columns
from pytulpa.model.base import distinct_names
from pytulpa.model.block import Block, columns_of
from pytulpa.model.default_prior import default_prior
from pytulpa.model.geometry import Geometry
from pytulpa.model.mixed.arguments import random_terms
from pytulpa.model.mixed.layout import RandomEffects
from pytulpa.model.regression import RegressionModel
from pytulpa.model.spec import ModelSpec
from pytulpa.priors import Prior
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.priors.coefficients_given import (
    GivenPrior,
    check_names,
    independent_prior,
    read_given,
    with_named,
)
from pytulpa.threads import thread_pool

MOST_COEFFICIENTS = 5000
PRIOR_ARGUMENTS = {"mu": "beta_prior", "zi": "zi_prior"}


def build_model(spec: ModelSpec, data: Any) -> RegressionModel:
    family = resolve_family(
        spec.family, phi2=spec.phi2, baseline=spec.baseline, zero_inflated=spec.ziformula is not None
    )
    if spec.zi_prior is not None and spec.ziformula is None:
        raise InputError('`zi_prior` needs a `ziformula`, such as "~ 1".')
    given = {part: read_given(name, getattr(spec, name)) for part, name in PRIOR_ARGUMENTS.items()}
    frame = as_frame(data)
    design, recipe = build_design(
        spec.formula,
        frame,
        na_action=spec.na_action,
        ziformula=spec.ziformula,
        weights=spec.weights,
        n_trials=spec.n_trials,
    )
    if design.response is None:
        raise InputError(f'The formula {spec.formula!r} has no response. Put it on the left, as in "y ~ x".')
    family = family.bind(design)
    rows = family.read(design)
    if not rows.weights.any():
        raise InputError("Every weight is zero, so there are no data to fit.")
    auxiliary = family.auxiliary(rows, spec.phi, spec.phi_prior)
    predictors = family.predictors(rows, design.fixed.offset)
    _check_size(sum(len(columns_of(predictor, design).names) for predictor in predictors))
    random = RandomEffects(
        random_terms(design.groups, family, predictors[0].scale, rows.weights, spec.re_prior, spec.sigma_re)
    )
    blocks, priors = [], []
    with thread_pool(1):
        for part in family.parts:
            own = [predictor for predictor in predictors if predictor.part == part]
            made = _blocks(family, own, design.parts[part], rows, PRIOR_ARGUMENTS[part], given[part])
            blocks += made[0]
            priors += made[1]
    names = distinct_names(
        [*(name for block in blocks for name in block.names), *auxiliary.names, *random.names]
    )
    if not names:
        raise InputError(f"The model {spec.formula!r} has no parameters. Add a term or the intercept.")
    # Later changes to the user's arrays and dicts must not reach the fit.
    checked: dict[str, Any] = {PRIOR_ARGUMENTS[part]: prior for part, prior in given.items()}
    spec = dataclasses.replace(copy.deepcopy(spec), **checked)
    prior = CoefficientPrior.stacked(priors)
    return RegressionModel(
        spec, frame, recipe, design, family, rows, tuple(blocks), prior, auxiliary, names, random
    )


def _check_size(count: int) -> None:
    if count > MOST_COEFFICIENTS:
        raise InputError(
            f"The model has {count:,} coefficients, above the limit of {MOST_COEFFICIENTS:,}. "
            "Write a factor with very many levels as a random effect, (1 | g)."
        )


def _blocks(
    family: Family,
    predictors: Sequence[Predictor],
    columns: Columns,
    rows: Rows,
    argument: str,
    given: GivenPrior,
) -> tuple[list[Block], list[CoefficientPrior]]:
    """The coefficients and priors of predictors that share their columns."""
    geometry, n_obs = Geometry.of(columns.matrix, rows.weights), float(rows.weights.sum())
    offered = np.array(
        [not (family.absorbs_intercept and name == "(Intercept)") for name in columns.names], bool
    )
    aliased = geometry.aliased(family.absorbs_intercept) & offered
    # With too few rows any column may be aliased by chance, and the prior is what identifies it.
    enough_rows = max(n_obs, np.count_nonzero(rows.weights)) >= offered.sum() + family.absorbs_intercept
    if enough_rows and aliased.any():
        names = listing([predictors[0].prefix + columns.names[j] for j in np.flatnonzero(aliased)], 20)
        warn(f"Dropped {names}: aliased with earlier columns, so the data cannot tell their effects apart.")
    kept = np.flatnonzero(offered & ~(aliased & enough_rows))
    geometry = geometry.take(kept)
    centred = family.absorbs_intercept and not isinstance(given, Prior)
    blocks = [
        Block(p, kept, tuple(p.prefix + columns.names[j] for j in kept), geometry.means if centred else None)
        for p in predictors
    ]
    check_names(argument, given, [name for block in blocks for name in block.names])
    if isinstance(given, Prior):
        parts = _per_block(argument, given, predictors, [columns.names[j] for j in np.flatnonzero(offered)])
        return blocks, [
            CoefficientPrior.independent(*part[:, np.cumsum(offered)[kept] - 1]) for part in parts
        ]
    full_rank = enough_rows or not aliased.any()
    defaults = (default_prior(geometry, p, n_obs, full_rank=full_rank, centred=centred) for p in predictors)
    return blocks, [
        with_named(argument, d, given or {}, b.names) for d, b in zip(defaults, blocks, strict=True)
    ]


def _per_block(
    argument: str, given: Prior, predictors: Sequence[Predictor], names: list[str]
) -> list[Floats]:
    """A vector has one value a column, aliased ones included, or one a coefficient of every predictor."""
    if len(predictors) > 1 and max(map(np.size, vars(given).values())) > len(names):
        every = [predictor.prefix + name for predictor in predictors for name in names]
        return np.hsplit(independent_prior(argument, given, every), len(predictors))
    return [independent_prior(argument, given, names)] * len(predictors)
