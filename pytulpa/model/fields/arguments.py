"""From `spatial`, `temporal`, `spatiotemporal` and the formulas' smooths to a model's terms."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, distinct_names
from pytulpa.errors import InputError, InputTypeError
from pytulpa.families.base import Predictor
from pytulpa.formula import Recipe
from pytulpa.formula.design import Design
from pytulpa.formula.recipe import Added
from pytulpa.formula.variables import Special, Variable, Variables
from pytulpa.imports import importing
from pytulpa.linalg.geometry import Geometry
from pytulpa.model.fields.spec import Context, FieldSpec
from pytulpa.model.fields.term import FieldTerm

MOST_NODES = 1_000_000  # of all fields together: a thousand draws of them take 8 GB

_EXAMPLES = {
    "spatial": 'spatial_gp("~ x + y")',
    "temporal": 'temporal_rw1("year")',
    "spatiotemporal": 'spatiotemporal(type="I")',
}
ARGUMENTS = tuple(_EXAMPLES)  # in the order in which they are built

Specs = dict[str, tuple[FieldSpec, ...]]


def read_specs(arguments: Mapping[str, Any]) -> Specs:
    """Check the arguments, each of which is one term, a list of them or None."""
    specs = {}
    for argument in ARGUMENTS:
        given = arguments[argument]
        items = () if given is None else given if isinstance(given, list | tuple) else (given,)
        specs[argument] = tuple(_read_spec(argument, item) for item in items)
    return specs


def _read_spec(argument: str, item: Any) -> FieldSpec:
    if isinstance(item, Mapping) and argument == "spatial":
        with importing:
            from pytulpa.model.fields.spatial.areal_spec import areas_from_dict
        return areas_from_dict(item)
    if not isinstance(item, FieldSpec):
        raise InputTypeError(
            f"`{argument}` must be a term such as {_EXAMPLES[argument]}, or a list of them; "
            f"got {type(item).__name__}."
        )
    if item.argument != argument:
        raise InputError(f"`{argument}` was given a {item.argument} term. Pass it as `{item.argument}`.")
    return item


def variables_of(specs: Specs) -> list[Variable]:
    return [variable for own in specs.values() for spec in own for variable in spec.variables()]


def field_terms(
    specs: Specs,
    specials: Sequence[Special],
    design: Design,
    predictors: Sequence[Predictor],
    weights: Floats,
) -> tuple[FieldTerm, ...]:
    """The formulas' smooths, then the arguments' fields."""
    if not specials and not any(specs.values()):
        return ()
    with importing:
        from pytulpa.model.fields.smooths import smooth_fields
    areas = [special for special in specials if special.node.value == "spatial"]
    context = Context(design.variables, weights, _area(areas, specs))
    found = [
        (label, field, "smooth", special.part)
        for special in specials
        if special not in areas
        for label, field in smooth_fields(special, context).items()
    ]
    for argument, own in specs.items():
        built = [each for spec in own for each in spec.build(context).items()]
        labels = distinct_names(label for label, _ in built)
        context.built[argument] = dict(zip(labels, (field for _, field in built), strict=True))
        found += [(label, field, argument, "mu") for label, field in context.built[argument].items()]
    terms: list[FieldTerm] = []
    for label, field, source, part in found:
        taken = [term.name for term, each in zip(terms, found, strict=False) if each[3] == part]
        own_predictors = {k: each for k, each in enumerate(predictors) if each.part == part}
        terms.append(FieldTerm.of(distinct_names([*taken, label])[-1], field, source, own_predictors))
    if (size := sum(term.size for term in terms)) > MOST_NODES:
        raise InputError(
            f"The fields have {size:,} nodes, above the limit of {MOST_NODES:,}. "
            "Use fewer groups, or coarser times or areas."
        )
    return tuple(terms)


def _area(calls: Sequence[Special], specs: Specs) -> Variable | None:
    if not calls:
        return None
    node = calls[-1].node
    if len(calls) > 1 or calls[0].part != "mu" or len(node.args) != 1 or node.tags[0]:
        raise node.error("spatial() names one column, once, in the main formula: y ~ x + spatial(area).")
    if not any(spec.takes_area for spec in specs["spatial"]):
        raise node.error(
            f"{node.text} needs the areas' graph, as spatial=spatial_bym2(W). For independent effects of "
            f"the areas, write (1 | {node.args[0].text})."
        )
    return calls[0].covariates[0]


@dataclass(frozen=True, eq=False)
class _FlatColumns:
    terms: tuple[FieldTerm, ...]

    def __call__(self, variables: Variables) -> dict[str, Floats]:
        own = ((term.name, term.field.flat_columns(variables)) for term in self.terms)
        return {name.format(label): column for label, columns in own for name, column in columns.items()}


def with_flat_columns(
    design: Design,
    recipe: Recipe,
    terms: Sequence[FieldTerm],
    predictors: Sequence[Predictor],
    weights: Floats,
    constant: bool,
) -> tuple[Design, Recipe]:
    """Add to the fixed effects what the fields leave to them, unless the formula spans it.

    `constant` says that the family's own parameters are an intercept.
    """
    added = []
    for part, columns in design.parts.items():
        own = [term for term in terms if predictors[min(term.predictors)].part == part]
        for smooth in (True, False) if own else ():
            source = _FlatColumns(tuple(term for term in own if (term.source == "smooth") == smooth))
            if offered := source(design.variables):
                geometry, count = (
                    Geometry.of(np.column_stack([columns.matrix, *offered.values()]), weights),
                    len(columns.names),
                )
                spanned = geometry.aliased(constant and part == "mu")[count:]
                # Without its field a line is zero, and a group's level is the average one.
                is_level = [not name.startswith(tuple(f"{term.name}." for term in own)) for name in offered]
                means = zip(offered, (geometry.means[count:] * is_level).tolist(), spanned, strict=True)
                added.append(
                    Added(part, {name: mean for name, mean, out in means if not out}, source, smooth)
                )
                columns = added[-1].joined(columns, design)
    if not added:
        return design, recipe
    recipe = dataclasses.replace(recipe, added=tuple(added))
    return recipe.with_added(design), recipe
