"""Predictions for a Dask table, which are made where its rows are, when they are asked for."""

import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd

from pytulpa.errors import TulpaWarning
from pytulpa.formula.frames import view_as_frame
from pytulpa.imports import importing
from pytulpa.model.regression import RegressionModel
from pytulpa.partitioned.table import empty_frame, with_columns

Predict = Callable[[pd.DataFrame], pd.Series | pd.DataFrame]


def lazily(predict: Predict, model: RegressionModel, table: Any) -> Any:
    """Give a Dask collection with the table's partitions and index. `predict` must pickle."""
    with importing:
        import dask

    table = with_columns(table, {*model.recipe.variables, "(weights)", "(n_trials)"})
    empty = view_as_frame(empty_frame(table), "newdata")
    # One fitted row shows the result's columns, and refuses bad arguments now rather than on a worker.
    row = model.data.iloc[model.recipe.kept[:1]].assign(**{"(weights)": 1, "(n_trials)": 1})
    with warnings.catch_warnings(action="ignore", category=TulpaWarning):
        meta = _flattened(predict(row[list(empty.columns)])).iloc[:0].set_axis(empty.index)
    return table.map_partitions(_of_partition, dask.delayed(_Predictor(predict, meta)), meta=meta)


class _Predictor:
    """A plain object, which Dask sends once and does not take apart."""

    def __init__(self, predict: Predict, meta: pd.Series | pd.DataFrame) -> None:
        self.predict, self.meta = predict, meta


def _of_partition(rows: pd.DataFrame, predictor: _Predictor) -> pd.Series | pd.DataFrame:
    return _flattened(predictor.predict(rows)) if len(rows) else predictor.meta


def _flattened(result: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Dask has only one row of column names."""
    if isinstance(result, pd.Series) or result.columns.nlevels == 1:
        return result
    return result.set_axis([".".join(str(part) for part in name if part != "") for name in result], axis=1)
