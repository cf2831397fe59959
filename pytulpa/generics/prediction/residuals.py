"""Fitted values, and what the data leave beside them."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.dispatch import generic, no_method
from pytulpa.errors import InputError, check_choice
from pytulpa.fit_data import FitData, plug_in, posterior_of, regression_of
from pytulpa.generics.prediction.cases import Cases


@generic
def fitted(fit: Any, effects: str = "conditional") -> Any:
    """The mean of each fitted row at the posterior mean of its linear predictor, as R's ``fitted``.

    Parameters
    ----------
    effects : {"conditional", "population"}
        Whether to use the random effects, or set them to zero.

    Returns
    -------
    pandas.Series or DataFrame
        With the data's index. A binomial mean is a count of successes, and a categorical family has a
        column of probabilities a level.

    Examples
    --------
    >>> from pytulpa import fitted, load_data, tulpa
    >>> round(fitted(tulpa("mpg ~ wt", load_data("mtcars"))).mean())
    20
    """
    no_method("fitted", fit)


@fitted.register
def _(fit: FitData, effects: str = "conditional") -> pd.Series | pd.DataFrame:
    cases, point = _fitted_cases(fit, "fitted", effects, "response")
    return cases.labelled(cases.at_point(point, "response", with_size=True), cases.columns("response"))


@generic
def residuals(fit: Any, type: str = "pearson", effects: str = "conditional") -> Any:
    """The response less its `fitted` value, as R's ``residuals``.

    Parameters
    ----------
    type : {"pearson", "response"}
        Pearson residuals are divided by the model's SD of the response, dispersion included. A precision
        weight divides that row's variance; a row with any other has the residual of one of its repeats.
    effects : {"conditional", "population"}
        Whether to use the random effects, or set them to zero.

    Returns
    -------
    pandas.Series or DataFrame
        With the data's index. A categorical family has a column for each level's indicator.

    Examples
    --------
    >>> from pytulpa import load_data, residuals, tulpa
    >>> round(residuals(tulpa("mpg ~ wt", load_data("mtcars"))).std())
    1
    """
    no_method("residuals", fit)


@residuals.register
def _(fit: FitData, type: str = "pearson", effects: str = "conditional") -> pd.Series | pd.DataFrame:
    cases, point = _fitted_cases(fit, "residuals", effects, "response" if type == "response" else None)
    check_choice("type", type, ("pearson", "response"))
    model, mean = cases.model, cases.at_point(point, "response", with_size=True)
    gaps = model.family.observed(model.rows).reshape(mean.shape) - mean
    if type == "pearson":
        with np.errstate(all="ignore"):
            eta = cases.predictor.evaluate(cases.coefficients(point))
            variance = model.family.variance(eta, model.aux(point), cases.size).reshape(mean.shape)
            if np.isinf(variance).all():
                raise InputError(
                    f"This {model.family.name} model has no finite variance, so no Pearson residuals. "
                    'Use type="response".'
                )
            np.divide(gaps, np.sqrt(variance), out=gaps, where=gaps != 0)
    return cases.labelled(gaps, cases.columns("response"))


def _fitted_cases(fit: FitData, caller: str, effects: str, scale: str | None) -> tuple[Cases, Floats]:
    groups = check_choice("effects", effects, ("conditional", "population")) == "conditional"
    posterior_of(fit, caller)
    return Cases.of(regression_of(fit, caller), groups=groups, scale=scale), plug_in(fit)[None]
