"""Tables of chosen values, with the other predictors at typical ones."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Ints
from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError
from pytulpa.fit_data import FitData, regression_of
from pytulpa.generics.effects.variables import Variable, names_in, needed_columns

MOST_GRID_ROWS = 2**20


def combinations(columns: Mapping[str, pd.Series]) -> tuple[pd.DataFrame, dict[str, Ints]]:
    """Every combination, the last column changing fastest, and each row's place in each column."""
    count = math.prod(map(len, columns.values()))
    if count > MOST_GRID_ROWS:
        sizes = " x ".join(f"{len(values)} of {name}" for name, values in columns.items() if len(values) > 1)
        raise InputError(
            f"The grid would have {count:,} rows ({sizes}), and the limit is {MOST_GRID_ROWS:,}. Give some "
            "of those fewer values, or average over the data with avg_predictions(variables=)."
        )
    places, run = {}, count
    for name, values in columns.items():
        run //= len(values)
        places[name] = np.arange(count) // run % len(values)
    table = {name: values.array.take(places[name]) for name, values in columns.items()}
    return pd.DataFrame(table, pd.RangeIndex(count)), places


def crossed(outer: pd.DataFrame, inner: pd.DataFrame) -> pd.DataFrame:
    """Each row of `outer` beside each row of `inner`."""
    j, k = np.divmod(np.arange(len(outer) * len(inner)), len(inner))
    return pd.concat([outer.iloc[j].reset_index(drop=True), inner.iloc[k].reset_index(drop=True)], axis=1)


@generic_for(FitData)
def datagrid(fit: FitData, /, **values: Any) -> pd.DataFrame:
    """A table for `newdata`, as marginaleffects' function of this name.

    Parameters
    ----------
    **values
        For any of the model's columns: one value, several, or a function of the fitted column. Every
        combination gets a row. Other columns are at their mean, rounded if they are whole numbers, or if they
        are factors, grouping factors or 0/1, at their commonest value.

    Examples
    --------
    >>> from pytulpa import datagrid, load_data, tulpa
    >>> datagrid(tulpa("mpg ~ log(hp) + wt + factor(cyl)", load_data("mtcars")), hp=[100, 200]).round(1)
        hp   wt  cyl
    0  100  3.2    8
    1  200  3.2    8
    """
    model = regression_of(fit, "datagrid")
    names = names_in("datagrid", list(values), model.recipe.variables, "a column of the model")
    chosen = {
        name: Variable.of(model, name).given(given, "datagrid")
        for name, given in zip(names, values.values(), strict=True)
    }
    others = (name for name in needed_columns(model, groups=True) if name not in chosen)
    return combinations(chosen | {name: Variable.of(model, name).typical() for name in others})[0]
