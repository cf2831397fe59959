"""Predictions, comparisons and slopes, averaged over rows, as R's marginaleffects defines them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError, check_choice, listing, warn
from pytulpa.fit_data import FitData
from pytulpa.formula.evaluate import Evaluator
from pytulpa.formula.frames import view_as_frame
from pytulpa.formula.functions.table import describe_rows
from pytulpa.formula.rows import read_counts
from pytulpa.generics.effects.averaging import Averager, Cells, Settings, distinct_rows
from pytulpa.generics.effects.changes import change_of
from pytulpa.generics.effects.differences import COMPARISONS, Difference, slope_of
from pytulpa.generics.effects.grid import combinations, crossed
from pytulpa.generics.effects.table import (
    INCOMPLETE,
    INESTIMABLE,
    Effects,
    Source,
    interval_note,
    label_names,
)
from pytulpa.generics.effects.variables import (
    Variable,
    fitted_table,
    group_columns,
    level_codes,
    names_in,
    predictor_columns,
)
from pytulpa.generics.estimates import tail_probabilities

_READ = "a column that the model reads"


@generic_for(FitData)
def avg_predictions(
    fit: FitData,
    by: Any = None,
    newdata: Any = None,
    wts: Any = None,
    re_form: Any = None,
    *,
    variables: Any = None,
    type: str = "response",
    conf_level: float = 0.95,
    ndraws: int | None = None,
    include_field: bool = True,
    times: Any = None,
    p: Any = None,
) -> Effects:
    """The mean response, averaged over rows, as marginaleffects' function of this name.

    With a population's cells as `newdata` and their counts as `wts`, this is poststratification.

    Parameters
    ----------
    by : str or sequence of str, optional
        Average within each combination of these columns, which need not be in the model.
    newdata : table, optional
        The rows to average over. By default, the fitted ones.
    wts : str, array-like (rows,) or False, optional
        Each row's weight. By default the fitted rows have their frequency or sampling weights, if any.
    re_form : None, "NA" or str
        As in `predict`. At each draw, the rows of a new group share one effect from the population.
    variables : str, sequence of str or dict, optional
        Set these columns in every row, to each level in turn or to the values in the dict. A numeric
        column without values takes its minimum, quartiles and maximum.
    type : {"response", "link", "conditional", "zprob", "disp", "survival", "hazard", "quantile"}
        As in `predict`.
    conf_level : float
        The probability that each interval holds.
    ndraws : int, optional
        Use this many evenly spaced draws.
    include_field, times, p
        As in `predict`.

    Returns
    -------
    Effects
        With the columns of `variables` and `by`, and for a type with several values, `group`, `time` or `p`.

    Examples
    --------
    >>> from pytulpa import avg_predictions, load_data, tulpa
    >>> fit = tulpa("breaks ~ wool * tension", load_data("warpbreaks"), "poisson")
    >>> avg_predictions(fit, by="wool")["estimate"].round().tolist()
    [31.0, 25.0]
    """
    averager = Averager.of(fit, "avg_predictions", (type, times, p), re_form, ndraws, include_field)
    tails, model = tail_probabilities("conf_level", conf_level), averager.model
    chosen = {
        name: _values(Variable.of(model, name), given)
        for name, given in _entries(averager, variables).items()
    }
    by = [by] if isinstance(by, str) else by
    by = [name for name in by if name not in list(chosen)] if pd.api.types.is_list_like(by) else by
    cells, versions = _cells(averager, by, newdata, wts), combinations(chosen)[0]
    sums = averager.sums(cells, Settings(len(versions), dict(versions.items())))
    sums.values[sums.unknown] = np.nan
    labels, count = averager.quantity.labelled(crossed(versions, cells.labels)), averager.quantity.width
    draws, what = sums.values.swapaxes(0, 1).reshape(len(labels), -1), averager.quantity.name
    names = label_names(labels.columns)
    within = names[len(chosen) :] if chosen else names[cells.labels.shape[1] :]
    notes = (interval_note(f"average {what}", tails),)
    source = Source(draws, tails, what, notes, within=tuple(within), groups=group_columns(model))
    reasons = [(np.tile(sums.incomplete, count), INCOMPLETE), (np.tile(sums.unknown, count), INESTIMABLE)]
    return Effects.of(labels, source, reasons)


@generic_for(FitData)
def avg_comparisons(
    fit: FitData,
    variables: Any = None,
    by: Any = None,
    comparison: str = "difference",
    *,
    newdata: Any = None,
    wts: Any = None,
    re_form: Any = None,
    type: str = "response",
    conf_level: float = 0.95,
    ndraws: int | None = None,
    include_field: bool = True,
    times: Any = None,
    p: Any = None,
) -> Effects:
    """How the average response changes when one column does, as marginaleffects' function of this name.

    Parameters
    ----------
    variables : str, sequence of str or dict, optional
        The data's columns, by default every predictor. A factor's levels are compared with its first, 1 with
        0, and any other number with one more. A dict gives each its change: two values, from and to; for a
        factor, "reference", "sequential", "pairwise" or "revpairwise"; for a number, a step, "sd", "2sd",
        "iqr" or "minmax".
    comparison : {"difference", "ratio", "lnratio", "lnor"}
        Of the two averages. "lnor" is the log of their odds ratio.
    by, newdata, wts, re_form, type, conf_level, ndraws, include_field, times, p
        As in `avg_predictions`.

    Returns
    -------
    Effects
        With `term`, `contrast`, the columns of `by`, and any `group`, `time` or `p`.

    Examples
    --------
    >>> from pytulpa import avg_comparisons, load_data, tulpa
    >>> fit = tulpa("breaks ~ wool * tension", load_data("warpbreaks"), "poisson")
    >>> avg_comparisons(fit, "wool")[["term", "contrast", "estimate"]].round().values.tolist()
    [['wool', 'B - A', -6.0]]
    """
    averager = Averager.of(fit, "avg_comparisons", (type, times, p), re_form, ndraws, include_field)
    check_choice("comparison", comparison, COMPARISONS)
    tails, cells = tail_probabilities("conf_level", conf_level), _cells(averager, by, newdata, wts)
    terms = [
        Difference.of(
            averager, name, cells, change_of(Variable.of(averager.model, name), cells.table, how), comparison
        )
        for name, how in _effects_wanted(averager, variables).items()
    ]
    what = f"{COMPARISONS[comparison][2]} in average {averager.quantity.name}"
    return _tabulated(averager, terms, cells, tails, what, ratio=comparison == "ratio")


@generic_for(FitData)
def avg_slopes(
    fit: FitData,
    variables: Any = None,
    by: Any = None,
    *,
    newdata: Any = None,
    wts: Any = None,
    re_form: Any = None,
    type: str = "response",
    conf_level: float = 0.95,
    ndraws: int | None = None,
    include_field: bool = True,
    times: Any = None,
    p: Any = None,
) -> Effects:
    """Average marginal effects: the mean response's derivative in a column, averaged over rows.

    As in marginaleffects' function of this name, a factor or a 0/1 column gives `avg_comparisons`'
    differences. The slope in a date is for one day.

    Parameters
    ----------
    variables : str or sequence of str, optional
        The data's columns, by default every predictor.
    by, newdata, wts, re_form, type, conf_level, ndraws, include_field, times, p
        As in `avg_predictions`.

    Returns
    -------
    Effects
        As from `avg_comparisons`. A derivative's `contrast` is "dY/dX".

    Examples
    --------
    >>> from pytulpa import avg_slopes, load_data, tulpa
    >>> fit = tulpa("mpg ~ wt + I(wt^2)", load_data("mtcars"))
    >>> avg_slopes(fit)[["term", "contrast", "estimate"]].round().values.tolist()
    [['wt', 'dY/dX', -6.0]]
    """
    averager = Averager.of(fit, "avg_slopes", (type, times, p), re_form, ndraws, include_field)
    if isinstance(variables, Mapping):
        raise InputError(
            "avg_slopes() takes `variables` by name alone. For chosen changes, use avg_comparisons()."
        )
    tails, cells = tail_probabilities("conf_level", conf_level), _cells(averager, by, newdata, wts)
    wanted = [Variable.of(averager.model, name) for name in _effects_wanted(averager, variables)]
    indexes = {name for names in averager.indexes for name in names}
    if rough := [
        each.name for each in wanted if each.name in indexes and not (each.is_factor or each.is_binary)
    ]:
        reason = (
            f"There is no slope in {listing(rough)}, on which random effects or a field are indexed. Leave "
            "those out with `re_form` or `include_field`, or use avg_comparisons()."
        )
        if variables is not None or len(rough) == len(wanted):
            raise InputError(reason)
        warn(reason)
    terms = [
        Difference.of(averager, each.name, cells, change_of(each, cells.table, None))
        if each.is_factor or each.is_binary
        else slope_of(averager, each, cells)
        for each in wanted
        if each.name not in rough
    ]
    return _tabulated(averager, terms, cells, tails, f"average effect on {averager.quantity.name}")


def _tabulated(
    averager: Averager,
    terms: list[Difference],
    cells: Cells,
    tails: tuple[float, float],
    what: str,
    ratio: bool = False,
) -> Effects:
    labels = pd.concat([term.labels for term in terms], ignore_index=True)
    draws, names = np.concatenate([term.draws for term in terms]), label_names(labels.columns)
    within = (*names[:2], *names[2 + cells.labels.shape[1] :]) if cells.labels.shape[1] else tuple(names[2:])
    notes, groups = (interval_note(what, tails, ratio),), group_columns(averager.model)
    source = Source(draws, tails, what, notes, float(ratio), within, groups=groups)
    if ratio:
        with np.errstate(all="ignore"):
            source = dataclasses.replace(source, linear=np.log(draws), ratio="ratio")
    reasons = [(np.concatenate([term.reasons[text] for term in terms]), text) for text in terms[0].reasons]
    return Effects.of(labels, source, reasons)


def _entries(averager: Averager, variables: Any) -> dict[str, Any]:
    names = names_in("variables", variables, averager.needed, _READ)
    return (
        dict(zip(names, variables.values(), strict=True))
        if isinstance(variables, Mapping)
        else dict.fromkeys(names)
    )


def _effects_wanted(averager: Averager, variables: Any) -> dict[str, Any]:
    model = averager.model
    if variables is None:
        variables = predictor_columns(model, bool(averager.groups), averager.quantity.parts)
    if not (entries := _entries(averager, variables)):
        raise InputError("There is no effect to give: the model has no predictor, or `variables` is empty.")
    return entries


def _values(variable: Variable, given: Any) -> pd.Series:
    if given is not None:
        return variable.given(given, "variables")
    if variable.is_factor or variable.has_two_values:
        return variable.levels
    return variable.from_numbers(np.unique(variable.quantiles([0, 0.25, 0.5, 0.75, 1])))


def _cells(averager: Averager, by: Any, newdata: Any, wts: Any) -> Cells:
    """The rows to average over, in the cells of `by`, which are sorted as factors' levels are."""
    model = averager.model
    whole = model.data if newdata is None else view_as_frame(newdata, "newdata")
    by = names_in(
        "by", by, list(whole.columns), f"a column of {'the data' if newdata is None else '`newdata`'}"
    )
    table, weights = (whole, np.ones(len(whole)))
    if newdata is None:
        table, weights = fitted_table(model, [*averager.needed, *by])
    if wts is False:
        weights = np.ones(len(table))
    elif wts is not None:
        # An array may be for the data as given, or for the rows that were fitted.
        rows = model.recipe.kept[model.rows.weights > 0]
        of_data = newdata is None and (isinstance(wts, str) or np.shape(wts) == (len(whole),))
        weights = read_counts(
            Evaluator(whole if of_data else table, None if newdata is None else {}), wts=wts
        )["wts"]
        weights = weights[rows] if of_data else weights
        if np.isnan(weights).any():
            raise InputError(f"`wts` is missing in {describe_rows(table.index, np.isnan(weights))}.")
    if not weights.any():
        raise InputError("There are no rows to average over, or every weight is zero.")
    if not (counted := weights > 0).all():
        table, weights = table[counted], weights[counted]
    codes = pd.DataFrame(
        {name: level_codes(Evaluator(table).series(name)) for name in by}, pd.RangeIndex(len(table))
    )
    if (missing := codes.lt(0)).any(axis=None):
        where = describe_rows(table.index, missing.any(axis=1).to_numpy())
        raise InputError(
            f"`by`: {listing(codes.columns[missing.any()])} is missing in {where}. Drop or fill those."
        )
    first, places = distinct_rows(codes)
    order = np.lexsort(codes.to_numpy()[first].T[::-1]) if by else np.zeros(1, np.intp)
    return Cells.averaging(table, np.argsort(order)[places], weights, table[by].iloc[first[order]])
