"""What the tests of residual correlation share: the residuals, their places, and a p-value for a fit's."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.criteria.inputs import check_order, numeric_array
from pytulpa.errors import InputError, InputTypeError, check_choice, suggestion
from pytulpa.fit_data import FitData, plug_in, posterior_of, regression_of, thinned
from pytulpa.formula.functions.table import describe_rows
from pytulpa.generics.checks.replicates import CELLS
from pytulpa.generics.checks.result import p_value
from pytulpa.generics.prediction.cases import Cases
from pytulpa.generics.prediction.residuals import TYPES, residuals_at, usual_type
from pytulpa.imports import scipy
from pytulpa.model.regression import RegressionModel

_DRAWS = 40, 400  # the fewest and the most: 40 give z to a sixth of its spread over the draws
_NEGLIGIBLE = 0.2  # in SDs of the statistic. A bias of this size turns a two-sided 5% into 5.5%
_LEAST_VARIANCE = 0.25  # below this, the estimate is mostly noise; the floor errs towards a large p


@dataclass(frozen=True, eq=False)
class Residuals:
    """`values` is (1 + draws, rows): the residuals, then for a fit those at some posterior draws."""

    values: Floats
    index: pd.Index  # of all the rows, counted or not
    rows: Ints  # those that count
    model: RegressionModel | None

    @classmethod
    def of(cls, source: Any, resid_type: str | None, caller: str, draws: bool = True) -> Self:
        model = None
        if isinstance(source, FitData):
            model, sample = regression_of(source, caller), posterior_of(source, caller).sample
            points, index, cases = plug_in(source)[None], model.design.index, Cases.of(model)
            kind = (
                usual_type(cases, points)
                if resid_type is None
                else check_choice("resid_type", resid_type, TYPES)
            )
            if model.family.categorical and kind != "quantile":
                raise InputError(
                    'A categorical response has one residual a row only for resid_type="quantile".'
                )
            if draws:
                count = min(int(np.clip(CELLS // len(index), *_DRAWS)), len(sample))
                points = np.vstack([points, thinned(sample, count)])
            values = residuals_at(cases, points, kind, 123)[..., 0]
            counted = model.rows.weights > 0
        elif np.ndim(source) == 1:
            values = numeric_array("fit", source).astype(float)[None]
            index = source.index if isinstance(source, pd.Series) else pd.RangeIndex(values.size)
            counted = ~np.isnan(values[0])
        else:
            raise InputTypeError(
                f"{caller}() needs a fit from tulpa(), or a vector of residuals; got {type(source).__name__}."
            )
        if (wild := counted & ~np.isfinite(values[0])).any():
            raise InputError(
                f"{caller}() needs finite residuals, unlike those of {describe_rows(index, wild)}."
            )
        values = values[:, counted]
        if values.shape[1] < 4 or np.ptp(values[0]) == 0:
            raise InputError(f"{caller}() needs at least 4 residuals that are not all equal.")
        values = values[np.isfinite(values).all(axis=1)]
        return cls(values - values.mean(axis=1, keepdims=True), index, np.flatnonzero(counted), model)

    def __len__(self) -> int:
        return len(self.rows)

    def columns(self, argument: str, given: Any) -> pd.DataFrame:
        """Read names of the data's columns, or values for its rows, as a table of the rows that count."""
        if isinstance(given, str):
            given = [name.strip(" `") for name in given.split("~")[1].split("+")] if "~" in given else [given]
        named = (
            isinstance(given, list | tuple) and 0 < len(given) < 4 and all(isinstance(x, str) for x in given)
        )
        if named:
            if self.model is None:
                raise InputError(f"`{argument}` can name columns only beside a fit. Pass the values.")
            for name in set(given).difference(self.model.data.columns):
                hint = suggestion(name, self.model.data.columns) or " Pass the values themselves."
                raise InputError(
                    f"`{argument}` names {name!r}, which is not a column of the fit's data.{hint}"
                )
            given = self.model.data[list(given)]
        if not pd.api.types.is_list_like(given):
            raise InputTypeError(
                f"`{argument}` takes names of columns, or a value for each row; got {given!r}."
            )
        table = pd.DataFrame(
            given if isinstance(given, pd.Series | pd.DataFrame | dict) else np.asarray(given)
        )
        whole = self.model is not None and len(table) == len(self.model.data)
        if not whole and len(table) != len(self.index):
            raise InputError(
                f"`{argument}` has {len(table):,} rows, and there are {len(self.index):,} residuals."
            )
        if isinstance(given, pd.Series | pd.DataFrame):
            check_order(
                argument, table.iloc[:, 0], self.model.data.index if self.model and whole else self.index
            )
        table = (table.iloc[self.model.recipe.kept] if self.model and whole else table).iloc[self.rows]
        if (missing := table.isna().any(axis=1).to_numpy()).any():
            raise InputError(f"`{argument}` is missing in {describe_rows(self.index[self.rows], missing)}.")
        return table


def normal_test(z: Floats, alternative: str) -> tuple[float, float, str]:
    """Give z, its p-value and a note for the method, from the classical z of each row of `Residuals.values`.

    Fitting leaves residuals correlated: those of one group sum to about zero. At a posterior draw they are
    independent, if the model is right (Johnson 2007), so z is standard normal there. Its posterior mean
    then has mean zero, and variance one less its posterior variance.
    """
    score, note = float(z[0]), ""
    if len(z) > 2:
        adjusted = float(z[1:].mean() / np.sqrt(max(1 - z[1:].var(ddof=1), _LEAST_VARIANCE)))
        if abs(adjusted - score) > _NEGLIGIBLE:
            score, note = adjusted, ", allowing for the fitted effects"
    return score, p_value(alternative, *scipy.special.ndtr([score, -score])), note
