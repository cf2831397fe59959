"""What a new row's distribution depends on besides its predictors: trials, precision and truncation."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.families.rows import joined_size
from pytulpa.families.wrappers.intervals import within_support
from pytulpa.formula.additions import row_numbers
from pytulpa.formula.evaluate import Evaluator
from pytulpa.formula.functions.table import describe_rows
from pytulpa.formula.rows import read_counts
from pytulpa.model.regression import RegressionModel


def new_sizes(model: RegressionModel, table: pd.DataFrame) -> tuple[Any, Floats | None]:
    """New rows' trials, as `n_trials` takes them, and precisions, from where the fit had its own."""
    recipe, rows = model.recipe, model.rows
    if "se" in recipe.structure.left.nodes:
        return None, _precisions(model, table)
    weights = recipe.count_source("weights", table.columns)
    if rows.trials is None:
        given = None if rows.precision is None else weights
        return None, read_counts(Evaluator(table, recipe.memory), weights=given).get("weights")
    assert model.design.response is not None
    if (trials := recipe.count_source("n_trials", table.columns)) is not None:
        return trials, None
    if model.design.response.values.ndim == 2:
        return recipe.trials_in_response(table), None
    # As in glm, the weights of a proportion that has no other trials are its trials.
    weights_are_trials = model.design.n_trials is None and (rows.trials > 1).any()
    return weights if weights_are_trials else None, None


def _addition(model: RegressionModel, table: pd.DataFrame, role: str, absent: float) -> Floats:
    node = model.recipe.left_source(role, table.columns)
    with np.errstate(all="ignore"):
        return (
            np.full(len(table), absent)
            if node is None
            else row_numbers(Evaluator(table, model.recipe.memory), node)
        )


def _precisions(model: RegressionModel, table: pd.DataFrame) -> Floats:
    """A study without a standard error has none, so its response is its true effect."""
    errors = _addition(model, table, "se", 0.0)
    if (wrong := (errors < 0) | np.isinf(errors)).any():
        raise InputError(
            f"The standard error is negative or infinite in {describe_rows(table.index, wrong)} of `newdata`."
        )
    with np.errstate(divide="ignore"):
        return errors**-2.0


def with_truncation(model: RegressionModel, table: pd.DataFrame, size: Floats | None) -> Floats | None:
    """Add the bounds of new rows. One whose columns they lack is open."""
    assert model.design.response is not None
    if (fitted := model.design.response.truncation) is None:
        return size
    given = (
        np.fmax(_addition(model, table, "lb", -np.inf), -np.inf),
        np.fmin(_addition(model, table, "ub", np.inf), np.inf),
    )
    lb, ub, empty = within_support(model.family, None, *given, fitted.closed)
    if empty.any():
        raise InputError(
            f"The truncation bounds exclude every value in {describe_rows(table.index, empty)} of `newdata`."
        )
    if size is None and model.design.response.se is not None:
        size = np.full(len(table), np.inf)
    return joined_size(size, lb, ub)
