"""Correlation between successive residuals."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Ints
from pytulpa.dispatch import generic
from pytulpa.errors import InputError, warn
from pytulpa.generics.checks.correlation import Residuals, normal_test
from pytulpa.generics.checks.result import ResidualTest
from pytulpa.imports import importing


@generic
def durbin_watson(
    fit: Any,
    alternative: str = "two.sided",
    time: Any = None,
    *,
    group: Any = None,
    resid_type: str | None = None,
) -> ResidualTest:
    """Whether successive residuals are correlated, as R's ``durbin_watson``.

    Parameters
    ----------
    fit : Fit, or array-like (n_obs,) of residuals
    alternative : {"two.sided", "greater", "less"}
        "greater" is positive correlation, and so a statistic below 2.
    time : str or array-like (n_obs,), optional
        Numbers, dates or periods that order the rows. By default they are in order already.
    group : str or array-like (n_obs,), optional
        Each group is a series of its own.
    resid_type : {"pearson", "response", "quantile"}, optional
        By default Pearson's, or quantile residuals where the model has none.

    Returns
    -------
    ResidualTest
        `parameter` has the lag-1 correlation, 1 - DW / 2.

    Examples
    --------
    >>> from pytulpa import durbin_watson, load_data, tulpa
    >>> fit = tulpa("Reaction ~ Days + (1 | Subject)", load_data("sleepstudy"))
    >>> durbin_watson(fit, time="Days", group="Subject").p_value < 0.001
    True
    """
    with importing:
        from statsmodels.stats import stattools
    residuals = Residuals.of(fit, resid_type, "durbin_watson")
    count = len(residuals)
    times = np.arange(count) if time is None else _ranks(residuals.columns("time", time))
    series = np.zeros(count, int)
    if group is not None:
        labels = residuals.columns("group", group)
        series = labels.groupby(list(labels), observed=True, sort=False).ngroup().to_numpy()
    order = np.lexsort((times, series))
    values, paired = residuals.values[:, order], np.diff(series[order]) == 0
    if (paired & (np.diff(times[order]) == 0)).any():
        warn("Some rows share a `time`, and stay in the data's order. For several series, pass `group`.")
    if paired.all():
        statistic = stattools.durbin_watson(values, axis=1)
    elif (count := int(paired.sum())) >= 3:
        earlier, later = values[:, :-1][:, paired], values[:, 1:][:, paired]
        statistic = 2 * np.square(later - earlier).sum(axis=1) / (earlier**2 + later**2).sum(axis=1)
    else:
        raise InputError("`group` leaves under 3 pairs of successive rows. Groups must be whole series.")
    correlation = 1 - statistic / 2
    z, p, note = normal_test(correlation * np.sqrt(count), alternative)
    numbers = {"lag-1 r": float(correlation[0]), "z": z, "n": len(residuals)}
    return ResidualTest(f"Durbin-Watson test{note}", float(statistic[0]), p, alternative, numbers, "DW")


def _ranks(table: pd.DataFrame) -> Ints:
    column = table.iloc[:, 0].infer_objects()
    if table.shape[1] > 1 or (pd.api.types.is_string_dtype(column) and column.dtype != "category"):
        raise InputError(
            "`time` must be one column of numbers, dates or periods. Text has no reliable order: convert it "
            "with pandas.to_datetime or pandas.to_numeric."
        )
    return pd.factorize(column, sort=True)[0]
