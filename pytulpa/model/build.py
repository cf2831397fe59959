"""From the arguments of `tulpa` to a model. Whatever can be refused before sampling is refused here."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats, Ints, distinct_names
from pytulpa.errors import InputError, listing, warn
from pytulpa.families import resolve_family
from pytulpa.families.base import Auxiliary, Family, Predictor
from pytulpa.families.dispersion import Estimated, Held
from pytulpa.families.rows import Rows
from pytulpa.families.scales import average
from pytulpa.formula import Recipe, build_design
from pytulpa.formula.design import Columns, Design
from pytulpa.formula.evaluate import Memory
from pytulpa.formula.layout import Layout
from pytulpa.formula.left import LeftSide, read_left
from pytulpa.formula.parser import parse
from pytulpa.linalg.geometry import Geometry
from pytulpa.memory import within_memory
from pytulpa.model.block import Block, columns_of, constant_coefficients
from pytulpa.model.centring import Centring
from pytulpa.model.default_prior import default_prior, for_levels
from pytulpa.model.fields.arguments import field_terms, read_specs, variables_of, with_flat_columns
from pytulpa.model.given_priors import Coefficients
from pytulpa.model.regression import RegressionModel
from pytulpa.model.snapshot import snapshot
from pytulpa.model.spec import ModelSpec
from pytulpa.model.terms.arguments import random_terms
from pytulpa.model.terms.layout import Fields, RandomEffects
from pytulpa.model.weights import Weighting, WeightSums, check_weights_type, weighting_of
from pytulpa.priors import Prior
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.priors.coefficients_given import GivenPrior, independent_prior, read_given
from pytulpa.threads import thread_pool

MOST_COEFFICIENTS = 5000
PRIOR_ARGUMENTS = {"mu": "beta_prior", "zi": "zi_prior", "disp": "disp_prior"}


@dataclasses.dataclass(frozen=True, eq=False)
class Arguments:
    """A call's arguments, checked as far as they can be without the data."""

    spec: ModelSpec
    family: Family
    priors: dict[str, GivenPrior]  # by part
    fields: dict[str, Any]  # by argument

    @classmethod
    def read(cls, spec: ModelSpec) -> "Arguments":
        left = read_left(parse(spec.formula).left)
        _check_arguments(spec, left)
        family = resolve_family(
            spec.family,
            phi2=spec.phi2,
            baseline=spec.baseline,
            zero_inflated=spec.ziformula is not None,
            dispersion_model=spec.dispformula is not None,
            precision_weights=spec.weights_type == "precision",
            additions=left.additions,
            phi=spec.phi,
        )
        given = {part: read_given(name, getattr(spec, name)) for part, name in PRIOR_ARGUMENTS.items()}
        return cls(spec, family, given, read_specs(vars(spec)))

    def design(self, frame: pd.DataFrame, known: Memory | None = None) -> tuple[Design, Recipe]:
        spec = self.spec
        design, recipe = build_design(
            spec.formula,
            frame,
            na_action=spec.na_action,
            ziformula=spec.ziformula,
            dispformula=spec.dispformula,
            weights=spec.weights,
            n_trials=spec.n_trials,
            of_fields=variables_of(self.fields),
            known=known,
        )
        if design.response is None:
            raise InputError(
                f'The formula {spec.formula!r} has no response. Put it on the left, as in "y ~ x".'
            )
        return design, recipe


@within_memory
def build_model(spec: ModelSpec, data: Any) -> RegressionModel:
    arguments = Arguments.read(spec)
    frame, design, recipe = snapshot(data, arguments.design)
    family = arguments.family.bind(design)
    rows = family.read(design)
    sums = WeightSums.of(design, rows)
    weighting = weighting_of(spec.weights_type, family, rows, sums, spec.phi is not None)
    return assemble_model(arguments, frame, design, recipe, family, weighting.scaled(rows), weighting)


def assemble_model(
    arguments: Arguments,
    frame: pd.DataFrame,
    design: Design,
    recipe: Recipe,
    family: Family,
    rows: Rows,
    weighting: Weighting,
) -> RegressionModel:
    """Give the rows that were read their coefficients and priors."""
    spec, given, specs = arguments.spec, arguments.priors, arguments.fields
    if "disp" in family.parts:  # its predictor takes the place of phi
        auxiliary = family.auxiliary(rows, 1.0, None).with_phi(Held())
    else:
        auxiliary = family.auxiliary(rows, spec.phi, spec.phi_prior)
    predictors = family.predictors(rows, design.fixed.offset)
    fields = Fields(field_terms(specs, recipe.structure.specials(), design, predictors, rows.weights))
    design, recipe = with_flat_columns(
        design, recipe, fields.terms, predictors, rows.weights, family.absorbs_intercept
    )
    check_size(sum(len(columns_of(predictor, design).names) for predictor in predictors))
    random = RandomEffects(
        random_terms(design.groups, predictors, rows.weights, spec.re_prior, spec.sigma_re)
    )
    blocks, priors, centring = [], [], None
    with thread_pool(1):
        for part in family.parts:
            own = [predictor for predictor in predictors if predictor.part == part]
            layout = recipe.layouts[list(recipe.structure.parts).index(part)]
            columns = _Part.of(family, own, layout, design.parts[part], rows)
            named = columns.by_name(given[part])
            made, part_priors = columns.blocks_and_priors(named, auxiliary)
            if part == "disp" and (centring := _centring(family, columns, named, spec.phi_prior)):
                part_priors = columns.take(centring.slopes).blocks_and_priors(named, auxiliary)[1]
            blocks += made
            priors += part_priors
    names = distinct_names(
        [*(name for block in blocks for name in block.names), *auxiliary.names, *(random + fields).names]
    )
    if not names:
        raise InputError(f"The model {spec.formula!r} has no parameters. Add a term or the intercept.")
    # Later changes to the user's arrays and dicts must not reach the fit.
    checked: dict[str, Any] = {PRIOR_ARGUMENTS[part]: prior for part, prior in given.items()}
    checked |= {argument: own for argument, own in specs.items() if own}
    return RegressionModel(
        spec=dataclasses.replace(copy.deepcopy(spec), **checked),
        data=frame,
        recipe=recipe,
        design=design,
        family=family,
        rows=rows,
        blocks=tuple(blocks),
        prior=CoefficientPrior.stacked(priors),
        auxiliary=auxiliary,
        names=names,
        random=random,
        fields=fields,
        weighting=weighting,
        centring=centring,
    )


def _check_arguments(spec: ModelSpec, left: LeftSide) -> None:
    check_weights_type(spec.weights_type, left.counts.get("weights", spec.weights))
    for part in ("zi", "disp"):
        if getattr(spec, f"{part}_prior") is not None and getattr(spec, f"{part}formula") is None:
            raise InputError(f'`{part}_prior` needs a `{part}formula`, such as "~ 1".')
    if spec.phi is not None and spec.dispformula is not None:
        raise InputError(
            "`phi` holds phi fixed and `dispformula` estimates it: pass only one of them. For a known "
            'dispersion in each row, write dispformula="~ 0 + offset(log(s))".'
        )


def check_size(count: int) -> None:
    if count > MOST_COEFFICIENTS:
        raise InputError(
            f"The model has {count:,} coefficients, above the limit of {MOST_COEFFICIENTS:,}. "
            "Write a factor with very many levels as a random effect, (1 | g)."
        )


@dataclasses.dataclass(frozen=True, eq=False)
class _Part(Coefficients):
    """Predictors that share their columns, and which of those columns get coefficients."""

    offered: Bools  # all but an intercept that cutpoints stand in for
    full_rank: bool
    centred: bool  # the family's own parameters carry the predictor's mean

    @classmethod
    def of(
        cls, family: Family, predictors: Sequence[Predictor], layout: Layout, columns: Columns, rows: Rows
    ) -> "_Part":
        geometry, absorbed = Geometry.of(columns.matrix, rows.weights), family.absorbs_intercept
        offered = np.array([not (absorbed and name == "(Intercept)") for name in columns.names], bool)
        aliased = geometry.aliased(absorbed) & offered
        # With too few rows any column may be aliased by chance, and the prior is what identifies it.
        enough_rows = max(rows.weights.sum(), np.count_nonzero(rows.weights)) >= offered.sum() + absorbed
        if enough_rows and aliased.any():
            names = listing([predictors[0].prefix + columns.names[j] for j in np.flatnonzero(aliased)], 20)
            warn(
                f"Dropped {names}: aliased with earlier columns, so the data cannot tell their effects apart."
            )
        kept = np.flatnonzero(offered & ~(aliased & enough_rows))
        if predictors[0].part == "disp":
            predictors = [_net_of(average(columns.offset, rows.weights), p) for p in predictors]
        full_rank = bool(enough_rows or not aliased.any())
        argument, geometry = PRIOR_ARGUMENTS[predictors[0].part], geometry.take(kept)
        return cls(
            argument, family, rows, predictors, layout, columns, kept, geometry, offered, full_rank, absorbed
        )

    def names(self, predictor: Predictor) -> tuple[str, ...]:
        return tuple(predictor.prefix + self.columns.names[j] for j in self.kept)

    def take(self, slopes: Ints) -> "_Part":
        """Some of the kept columns, about their means."""
        return dataclasses.replace(
            self, kept=self.kept[slopes], geometry=self.geometry.take(slopes), centred=True
        )

    def blocks_and_priors(
        self, given: GivenPrior, auxiliary: Auxiliary
    ) -> tuple[list[Block], list[CoefficientPrior]]:
        centred = self.centred and not isinstance(given, Prior)
        centre = self.geometry.means if centred else None
        blocks = [Block(p, self.kept, self.names(p), centre) for p in self.predictors]
        if isinstance(given, Prior):
            offered = [self.columns.names[j] for j in np.flatnonzero(self.offered)]
            places = np.cumsum(self.offered)[self.kept] - 1
            parts = _per_block(self.argument, given, self.predictors, offered)
            return blocks, [CoefficientPrior.independent(*part[:, places]) for part in parts]
        n_obs = float(self.rows.weights.sum())
        default = default_prior(
            self.geometry, self.predictors[0], n_obs, full_rank=self.full_rank, centred=centred
        )
        return blocks, [self.in_place_of(for_levels(default, len(blocks)), given or {}, auxiliary)]


def _net_of(offset: float, predictor: Predictor) -> Predictor:
    return dataclasses.replace(
        predictor, location=predictor.location - offset, start=predictor.start - offset
    )


def _centring(family: Family, part: _Part, given: GivenPrior, phi_prior: Any) -> Centring | None:
    """Give phi's prior to the dispersion at the columns' means, unless it is fixed or has another."""
    geometry, names = part.geometry, np.array(part.names(part.predictors[0]))
    if not (len(names) and geometry.spans_constant()):
        conflict = "`dispformula` has no intercept, so that is not free. Add one"
    else:
        constant = 1.0 * (names == "disp_(Intercept)")
        if not constant.any():
            constant = constant_coefficients(geometry)
        if not isinstance(given, Prior) and set(given or ()).isdisjoint(names[constant != 0]):
            phi = family.auxiliary(part.rows, None, phi_prior).of_phi()
            assert isinstance(phi, Estimated) and family.dispersion is not None
            offset = average(part.columns.offset, part.rows.weights)
            return Centring(phi, family.dispersion.stated_power, geometry.means, offset, constant)
        conflict = (
            f"`disp_prior` covers {listing(names[constant != 0].tolist())} too. Give `disp_prior` as a dict "
            "that names only slopes"
        )
    if phi_prior is not None:
        raise InputError(
            f"`phi_prior` is on the dispersion at the columns' means, but {conflict}, "
            "or leave `phi_prior` out."
        )
    return None


def _per_block(
    argument: str, given: Prior, predictors: Sequence[Predictor], names: list[str]
) -> list[Floats]:
    """A vector has one value a column, aliased ones included, or one a coefficient of every predictor."""
    if len(predictors) > 1 and max(map(np.size, vars(given).values())) > len(names):
        every = [predictor.prefix + name for predictor in predictors for name in names]
        return np.hsplit(independent_prior(argument, given, every), len(predictors))
    return [independent_prior(argument, given, names)] * len(predictors)
