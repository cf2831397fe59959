"""Predictions averaged over models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.criteria import pseudo_bma_plus_weights, pseudo_bma_weights, stacking_weights
from pytulpa.errors import InputError, InputTypeError, check_choice
from pytulpa.generics.comparison.compare import Predictions, by_evidence
from pytulpa.generics.comparison.rivals import for_each, named_models, require_same_data
from pytulpa.generics.prediction import fitted
from pytulpa.results import Layout, Result

_METHODS = {
    "loo": "stacking of leave-one-out densities",
    "waic": "stacking of WAIC densities",
    "pbma": "pseudo-BMA",
    "pbma+": "pseudo-BMA with the Bayesian bootstrap",
    "evidence": "posterior model probability, from equal prior odds",
}
_WEIGHERS: dict[str, Callable[..., Any]] = {"pbma": pseudo_bma_weights, "pbma+": pseudo_bma_plus_weights}


@dataclass(frozen=True, repr=False, eq=False)
class ModelAverage(Result):
    """`averaged` is the sum of each model's predictions times its entry in the Series `weights`.

    `comparison` is the table of `compare_models`, with these weights. `method` says how they were chosen.
    """

    averaged: Any
    weights: pd.Series
    comparison: pd.DataFrame
    method: str

    def layout(self, digits: int) -> Layout:
        return [
            f"Model average by {_METHODS[self.method]}",
            self.weights.round(digits).rename_axis(None).to_frame(),
            *(f"Note: {note}" for note in self.comparison.attrs["notes"]),
        ]


def model_average(
    *fits: Any, weights: str = "loo", fitted_fn: Callable[[Any], Any] = fitted, **named_fits: Any
) -> ModelAverage:
    """Average the predictions of models of the same data, as R's ``model_average``.

    Parameters
    ----------
    *fits, **named_fits : Fit
        As for `compare_models`.
    weights : {"loo", "waic", "pbma", "pbma+", "evidence"}
        The first two stack: they find the mixture that predicts best. The next two are proportional to
        exp(elpd_loo), without and with a Bayesian bootstrap. The last is the posterior model probability.
        Rows with a high Pareto k are scored by refitting, as in `compare_models`.
    fitted_fn : callable
        Takes a fit and gives what to average, as ``lambda fit: predict(fit, new, type="response")``.

    Returns
    -------
    ModelAverage

    Examples
    --------
    >>> from pytulpa import load_data, model_average, tulpa
    >>> d = load_data("poisson80")
    >>> result = model_average(flat=tulpa("y ~ 1", d, "poisson"), slope=tulpa("y ~ x", d, "poisson"))
    >>> result.weights.idxmax(), result.averaged.shape
    ('slope', (80,))
    """
    check_choice("weights", weights, _METHODS)
    if not callable(fitted_fn):
        raise InputTypeError(f"`fitted_fn` must be a function of a fit; got {type(fitted_fn).__name__}.")
    models = named_models("model_average", fits, named_fits, ["weights", "fitted_fn"])
    require_same_data(models)
    if weights == "evidence":
        table = by_evidence(models)
        shares = table.set_index("model")["weight"][list(models)]
    else:
        scores = Predictions.of(models, "waic" if weights == "waic" else "loo")
        values = _WEIGHERS.get(weights, stacking_weights)(scores.elpd, scores.repeats)
        table, shares = scores.table(), pd.Series(values, pd.Index(scores.names, name="model"), name="weight")
        table["weight"] = shares[table["model"]].to_numpy()
    parts = [
        part if isinstance(part, pd.Series | pd.DataFrame) else np.asarray(part, dtype=float)
        for part in for_each(models, fitted_fn)
    ]
    for name, part in zip(models, parts, strict=True):
        if not _alike(part, parts[0]):
            raise InputError(
                f"`fitted_fn` gave {name!r} other rows or columns than the first model (shapes {part.shape} "
                f"and {parts[0].shape}), so they cannot be averaged."
            )
    averaged = sum(share * part for share, part in zip(shares, parts, strict=True))
    return ModelAverage(averaged, shares, table, weights)


def _alike(first: Any, second: Any) -> bool:
    if type(first) is not type(second) or first.shape != second.shape:
        return False
    if isinstance(first, pd.DataFrame) and set(first.columns) != set(second.columns):
        return False
    return isinstance(first, np.ndarray) or first.index.equals(second.index)
