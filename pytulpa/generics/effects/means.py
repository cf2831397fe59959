"""Estimated marginal means: predictions on a reference grid, averaged over the factors not asked about.

Searle, Speed and Milliken (1980), The American Statistician 34, 216-221, as R's emmeans computes them.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.dispatch import generic_for
from pytulpa.fit_data import FitData
from pytulpa.formula.syntax import Node
from pytulpa.generics.effects.averaging import Averager
from pytulpa.generics.effects.quantity import Quantity
from pytulpa.generics.effects.reference import ReferenceGrid
from pytulpa.generics.effects.table import Effects, Source, interval_note
from pytulpa.generics.estimates import tail_probabilities
from pytulpa.generics.prediction.scales import PART_OF, follows_one_predictor, places
from pytulpa.imports import scipy
from pytulpa.model.estimability import null_spaces
from pytulpa.model.regression import RegressionModel

_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda value: 10.0**value,
    "log1p": np.expm1,
    "sqrt": lambda value: np.maximum(value, 0) ** 2,
}


@generic_for(FitData)
def emmeans(
    fit: FitData,
    specs: Any = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    type: str = "link",
    weights: str = "equal",
    level: float = 0.95,
    ndraws: int | None = None,
    *,
    times: Any = None,
    p: Any = None,
) -> Effects:
    """Marginal means on a reference grid, without random effects, as in R's emmeans package.

    The grid has every level of each factor, both values of a column that has two, and the mean of any other.
    A factor that is nested in another is averaged within that one's levels.
    Smooths count. Spatial and temporal fields count only if one of their times, sites or groups is named.

    Parameters
    ----------
    specs : str or sequence of str, optional
        The data's columns to give means for, or a formula such as ``"~ a | b"``, in which b is `by`.
    by : str or sequence of str, optional
        More such columns. `pairs` and `contrast` compare within each of their combinations.
    at : dict, optional
        Values for any columns, in place of the grid's.
    type : {"link", "response", "conditional", "zprob", "disp", "survival", "hazard", "quantile"}
        As in `predict`. The linear predictor is averaged, and then transformed. A curve, or a response that
        has several levels or predictors, is averaged itself. ``log(y) ~`` is undone by "response".
    weights : {"equal", "proportional", "outer", "cells", "flat"}
        Of the combinations averaged over: equal; their counts in the data; the product of each factor's
        counts; their counts within each mean's own rows; or equal over those that have such rows.
    level : float
        The probability that each interval holds.
    ndraws : int, optional
        Use this many evenly spaced draws.
    times, p
        As in `predict`.

    Returns
    -------
    Effects
        A row a mean. One that cannot be estimated is NaN, with a warning.

    Examples
    --------
    >>> from pytulpa import emmeans, load_data, tulpa
    >>> fit = tulpa("breaks ~ wool * tension", load_data("warpbreaks"), "poisson")
    >>> emmeans(fit, "wool", type="response")["estimate"].round().tolist()
    [30.0, 25.0]
    """
    averager = Averager.of(fit, "emmeans", (type, times, p), "NA", ndraws, True)
    tails, model = tail_probabilities("level", level), averager.model
    grid = ReferenceGrid.of(averager, specs, by, at, weights)
    averager, cells = grid.averager, grid.cells
    quantity = averager.quantity
    bounded = any(name in cells.table for name in quantity.bound_columns)
    linear = type == "link" or (quantity.levels is None and len(quantity.parts) == 1 and not bounded)
    sums = averager.sums(cells, linear=linear)
    aux, count = model.aux(averager.draws), quantity.width
    labels = quantity.labelled(cells.labels)
    with np.errstate(all="ignore"):
        eta = sums.values.transpose(1, 2, 0)
        values = quantity.values(eta, aux).T if linear else sums.values.swapaxes(0, 1)
        values = values.reshape(len(labels), -1)
        if type == "link" and model.family.absorbs_intercept:
            values = values - aux.mean(axis=1)  # or it would depend on which level is the reference
        if not linear:
            values = np.where(np.tile(sums.unknown, count)[:, None], np.nan, values)
        values, what = _in_original_units(quantity, values)
        ratio = _ratio(model, type)
        if ratio == "odds ratio" and follows_one_predictor(model, type, aux):
            additive = eta[places(model, PART_OF[type])[0]].T  # a probability can round to 1
        else:
            additive = {"ratio": np.log, "odds ratio": scipy.special.logit, None: np.asarray}[ratio](values)
    source = Source(
        values,
        tails,
        what,
        (interval_note(f"marginal means of {what}", tails), *grid.notes),
        within=grid.within,
        linear=additive,
        ratio=ratio,
        aliasing=tuple(
            (null_spaces(model)[part], np.tile(columns, (count, 1)), np.ones(len(labels)))
            for part, columns in sums.columns.items()
            if linear
        ),
    )
    known = source.estimable()
    source = dataclasses.replace(source, draws=np.where(known[:, None], values, np.nan))
    return Effects.of(labels, source, [(np.tile(sums.unknown, count), grid.why_inestimable)])


def transformation(model: RegressionModel, scale: str) -> Node | None:
    """The response, if it is a call of a function that this scale undoes."""
    response = model.recipe.structure.response
    if scale != "response" or response is None or not response.is_call(*_INVERSES) or len(response.args) != 1:
        return None
    return response if model.family.link == "identity" and "zi" not in model.family.parts else None


def _in_original_units(quantity: Quantity, values: Floats) -> tuple[Floats, str]:
    if (response := transformation(quantity.model, quantity.type)) is None:
        return values, quantity.name
    inner, shift = _shifted(response.args[0])
    return _INVERSES[response.value](values) - shift, f"{inner.text}, back-transformed from {response.value}"


def _shifted(node: Node) -> tuple[Node, float]:
    """Read ``y + 1`` as y and 1."""
    if node.is_chain("+") and len(node.args) == 2:
        for inner, number in (node.args, node.args[::-1]):
            if number.kind == "number":
                return inner, float(number.value)
    return node, 0.0


def _ratio(model: RegressionModel, scale: str) -> str | None:
    """What a contrast is on this scale, if it is not a difference."""
    family = model.family
    if scale in ("zprob", "disp", "hazard"):
        return "odds ratio" if scale == "zprob" else "ratio"
    if scale in ("link", "survival") or family.categorical:
        return None
    if response := transformation(model, scale):
        return (
            "ratio"
            if response.is_call("log", "log2", "log10") and not _shifted(response.args[0])[1]
            else None
        )
    if family.on_logs:
        return "ratio"
    return {"log": "ratio", "logit": "odds ratio"}.get(family.link)
