"""A fit made again with some arguments changed."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pandas as pd

from pytulpa.api.fitting import refuse_unknown, tulpa
from pytulpa.errors import InputError, UnusedPrior, listing, suggestion, warn
from pytulpa.fit import Fit, update
from pytulpa.fit_data import FitData, regression_of
from pytulpa.formula import update_formula
from pytulpa.formula.evaluate import column_names
from pytulpa.formula.frames import view_as_frame
from pytulpa.formula.structure import analyse
from pytulpa.imports import importing
from pytulpa.inference.selection import read_mode
from pytulpa.model.build import PRIOR_ARGUMENTS
from pytulpa.model.fields.arguments import ARGUMENTS, read_specs, variables_of
from pytulpa.model.regression import RegressionModel
from pytulpa.model.terms.arguments import SETTINGS
from pytulpa.priors.coefficients_given import PLAIN
from pytulpa.samplers.control import Control

__all__ = ["update"]

# Taking an argument away takes with it those that have no meaning without it.
_GO_WITH = {"weights": ["weights_type"], "ziformula": ["zi_prior"], "dispformula": ["disp_prior"]}


@update.register
def _(fit: FitData, formula: str | None = None, **changes: Any) -> Fit:
    with importing:
        from pytulpa.partitioned.model import PartitionedModel
    model = regression_of(fit, "update")
    if isinstance(model, PartitionedModel) and "data" not in changes:
        changes["data"] = model.partitions("update() without `data`").source
    arguments = {**vars(model.spec), "data": model.data, "mode": fit.mode_asked, "control": None}
    refuse_unknown("update", changes)
    for source, dependents in _GO_WITH.items():
        if source in changes and changes[source] is None:
            arguments |= dict.fromkeys(dependents)
    arguments |= changes
    if formula is not None:
        arguments["formula"] = update_formula(model.spec.formula, formula)
    if "control" not in changes:
        arguments["control"] = _carried(fit.control, arguments["mode"] or "auto")
    if arguments["data"] is None:
        raise InputError("`data` is None. Leave it out to use the fit's own.")
    if "data" in changes:
        _check_rows_are_the_same(model, arguments["data"], changes)
    else:
        _check_columns_were_kept(model, arguments)
    new_terms = formula is not None or not changes.keys().isdisjoint(("ziformula", "dispformula", *ARGUMENTS))
    while True:  # priors are checked before any sampling, so a further try costs little
        try:
            updated = tulpa(**{name: value for name, value in arguments.items() if value is not None})
        except UnusedPrior as unused:
            if not new_terms or unused.argument in changes:
                raise
            arguments[unused.argument] = _without(arguments[unused.argument], unused)
        else:
            _warn_if_moved(model, regression_of(updated, "update"), changes)
            return updated


def _without(given: Any, unused: UnusedPrior) -> Any:
    """What is left of the fit's argument, once the part for a term that has gone is taken out."""
    entries = given if isinstance(given, Mapping) else {}
    gone = [key for key in entries if key in unused.keys or not unused.keys]
    if unused.keys and not gone:
        raise unused
    for key in gone:
        # The term may only have been renamed, as from x to log(x).
        if unused.argument != "re_prior" or key not in (".", *SETTINGS):
            warn(
                f"The new model has no {(unused.keys or [key])[0]!r}, so its prior is dropped. To choose the "
                f"new model's priors, pass `{unused.argument}`."
            )
    return {key: value for key, value in entries.items() if key not in gone} or None


def _warn_if_moved(old: RegressionModel, new: RegressionModel, changes: dict[str, Any]) -> None:
    """A vector gives its values by position, so a term that changes its place takes another's."""
    owned = {"sigma_re": [name for term in old.random.terms if term.held for name in term.sd_names]}
    for block in old.blocks:
        if isinstance(getattr(old.spec, argument := PRIOR_ARGUMENTS[block.predictor.part]), PLAIN):
            owned.setdefault(argument, []).extend(block.names)
    for argument, names in owned.items():
        if names and argument not in changes:
            before, after = (model.prior_table()["prior"] for model in (old, new))
            if moved := [name for name in names if after.get(name, before[name]) != before[name]]:
                warn(
                    f"`{argument}` gives its values by position, so {moved[0]} was {before[moved[0]]} and "
                    f"is now {after[moved[0]]}. Pass `{argument}` in the new model's order."
                )


def _check_rows_are_the_same(model: RegressionModel, data: Any, changes: dict[str, Any]) -> None:
    """Weights or trials that are not a column stay with their rows only while those stay in place."""
    for argument, number in model.recipe.other_counts.items():
        if number is not None or argument in changes:
            continue
        old, new = model.data, view_as_frame(data)
        rows = old
        if isinstance(getattr(model.spec, argument), pd.Series) and old.index.is_unique:
            rows = old.loc[new.index] if new.index.isin(old.index).all() else old.iloc[:0]
        shared = set(old.columns).intersection(new.columns) - model.recipe.only_removed
        if len(rows) != len(new) or not shared or not all(_same(rows[name], new[name]) for name in shared):
            raise InputError(
                f"The fit had `{argument}` as an array, whose values belong to the rows of its own data. "
                f"Pass `{argument}` for the rows of the new `data`, best as the name of a column."
            )


def _same(old: pd.Series, new: pd.Series) -> bool:
    first, second = (pd.DataFrame(each.to_numpy(object, na_value=None)) for each in (old, new))
    return first.equals(second)


def _check_columns_were_kept(model: RegressionModel, arguments: dict[str, Any]) -> None:
    """A fit that was saved or pickled has only the columns that it used, and the gaps of those it removed."""
    table, recipe = model.data, model.recipe
    if set(table.columns) != set(recipe.variables):
        return
    counts = [arguments[name] for name in ("weights", "n_trials") if isinstance(arguments[name], str)]
    others = {part: arguments[f"{part}formula"] for part in ("zi", "disp")}
    nodes = analyse(arguments["formula"], others, table, counts).expressions()
    nodes += [variable.node for variable in variables_of(read_specs(arguments))]
    blanked = {name for name in recipe.only_removed if table[name].dropna().eq(0).all()}
    wanted = dict.fromkeys([*(name for node in nodes for name in column_names(node)), *counts])
    if lacking := [name for name in wanted if name in blanked or name not in table.columns]:
        raise InputError(
            f"The fit's data has no column {listing(lacking)}.{suggestion(lacking[0], set(table) - blanked)} "
            "A fit that was saved or pickled keeps only the columns that its model used. Pass `data`."
        )


def _carried(control: Control, mode: Any) -> Any:
    wanted = read_mode(mode, None)
    if type(wanted) is type(control):
        return control
    shared = set.intersection(*({f.name for f in dataclasses.fields(c)} for c in (Control, control, wanted)))
    return {name: getattr(control, name) for name in shared}
