"""The fixed-effect columns of a formula or a fit."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.dispatch import generic
from pytulpa.errors import InputTypeError
from pytulpa.fit_data import FitData, regression_of
from pytulpa.formula import design_frame


@generic
def model_matrix(formula: Any, data: Any = None, na_action: str = "fail") -> pd.DataFrame:
    """The fixed-effect columns of a formula, as R's ``model.matrix``.

    ``model_matrix(fit, newdata=None)`` gives instead the columns of a fit's main formula that have a
    coefficient, with the training levels, knots and scales. A row of `newdata` with a missing value is NaN.

    Parameters
    ----------
    formula : str or Fit
        With or without a response. Aliased columns are kept.
    data : table
    na_action : {"fail", "omit"}
        Whether rows with missing values are refused or dropped.

    Returns
    -------
    pandas.DataFrame (rows, columns)
        With R's column names and the data's index.

    Examples
    --------
    >>> from pytulpa import model_matrix
    >>> model_matrix("~ g + I(x^2)", {"g": ["a", "b"], "x": [2, 3]})
       (Intercept)   gb  I(x^2)
    0          1.0  0.0     4.0
    1          1.0  1.0     9.0
    """
    if data is None:
        raise InputTypeError("model_matrix() needs a formula and its `data`, or a fit.")
    return design_frame(formula, data, na_action)


@model_matrix.register
def _(fit: FitData, newdata: Any = None) -> pd.DataFrame:
    model = regression_of(fit, "model_matrix")
    design = (
        model.design if newdata is None else model.recipe.apply(newdata, groups=False, weights=1, n_trials=1)
    )
    block = model.blocks[0]
    matrix = block.matrix(design)
    if design.incomplete is not None:
        matrix[design.incomplete] = np.nan
    names = [design.fixed.names[j] for j in block.kept]
    return pd.DataFrame(matrix, design.index, names, copy=newdata is None)
