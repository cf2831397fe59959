"""What the array-level criteria need, taken from a fit."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria import LogLik, relative_efficiency
from pytulpa.criteria.groups import grouped_loglik
from pytulpa.criteria.inputs import as_labels, check_order
from pytulpa.errors import InputError, suggestion
from pytulpa.fit_data import FitData, plug_in, posterior_of
from pytulpa.formula.frames import view_as_frame
from pytulpa.generics.unseen import Unseen, scored_weights
from pytulpa.model.regression import RegressionModel


def streamed_loglik(fit: FitData, caller: str) -> LogLik:
    return fit.model.loglik(posterior_of(fit, caller).sample)


def left_out_rows(fit: FitData, grouped: bool = False) -> Unseen:
    """Score each row given the others. Where rows go in groups, each must have its level to itself."""
    model = fit.model
    assert isinstance(model, RegressionModel)
    weights = model.rows.weights
    leaving = weights <= scored_weights(model)
    return Unseen.of(model, fit.inference.sample, weights > 0, leaving, partly=not grouped)


def efficiency_of(fit: FitData, source: LogLik, group: Any = None) -> Floats | None:
    """Give `r_eff` where the draws are chains. Other draws count as independent."""
    if fit.inference.kind != "chain":
        return None
    return relative_efficiency(source if group is None else grouped_loglik(source, group), fit.n_chains)


def loglik_at_means(fit: FitData) -> Floats:
    """Of one repeat of each row. The predictor is linear in the draws, so this is at its mean too."""
    source = fit.model.loglik(plug_in(fit)[None])
    return source.read(slice(0, source.n_obs))[0]


def labels_of(fit: FitData, argument: str, labels: Any) -> Any:
    """Read a column's name, or labels for all of the data's rows, as labels for the rows that were fitted."""
    model = fit.model
    if not isinstance(model, RegressionModel):
        return labels
    if isinstance(labels, str):
        if labels not in model.data.columns:
            raise InputError(
                f"`{argument}` names {labels!r}, which is not a column of the fit's data."
                f"{suggestion(labels, model.data.columns) or ' Pass the labels themselves.'}"
            )
        labels = model.data[labels]
    if pd.api.types.is_list_like(labels) and hasattr(labels, "__len__") and len(labels) == len(model.data):
        check_order(argument, labels, model.data.index)
        return as_labels(argument, labels, len(model.data), "row")[model.recipe.kept]
    return labels


def check_own_data(model: RegressionModel, data: Any, n_trials: Any = None) -> None:
    """R's functions are handed the data again. Here that is optional, and anything else is refused."""
    if data is None and n_trials is None:
        return
    table = model.data if data is None else view_as_frame(data)
    same = len(table) == len(model.data) and all(
        name in table and _values(table[name]) == _values(model.data[name]) for name in model.recipe.variables
    )
    if not same:
        raise InputError("`data` is not the table that was fitted. The fit holds its own: leave `data` out.")
    if n_trials is not None:
        given = table.get(n_trials) if isinstance(n_trials, str) else n_trials
        trials = np.ravel(given)[model.recipe.kept] if np.size(given) == len(table) else np.ravel(given)
        if len(trials) not in (1, len(model.rows.y)) or not np.all(trials == model.rows.trials):
            raise InputError(
                "`n_trials` is not what was fitted. The fit holds its own: leave `n_trials` out."
            )


def _values(column: pd.Series) -> list[Any]:
    return column.astype(object).where(column.notna(), None).tolist()
