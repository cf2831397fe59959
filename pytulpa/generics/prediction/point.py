"""Point predictions, with their standard errors and intervals."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError, check_choice, check_flag
from pytulpa.fit_data import FitData, plug_in, posterior_of, regression_of
from pytulpa.formula.frames import is_dask, view_as_frame
from pytulpa.generics.estimates import tail_probabilities
from pytulpa.generics.prediction.cases import Cases
from pytulpa.generics.prediction.curves import Curve
from pytulpa.generics.prediction.intervals import normal_intervals, quantile_intervals, standard_errors
from pytulpa.generics.prediction.lazy import lazily
from pytulpa.generics.prediction.posterior import prediction_intervals
from pytulpa.generics.prediction.re_form import wanted_groups
from pytulpa.generics.prediction.scales import PART_OF, check_scale
from pytulpa.generics.prediction.terms import term_table
from pytulpa.model.regression import RegressionModel
from pytulpa.threads import slices, thread_pool

_PIECE_CELLS = 2**24  # of the model matrix, or of new groups' effects, that exist at one time
_LM_INTERVALS = ("confidence", "prediction")  # as in lm, asking for one is enough to get it


@generic_for(FitData)
def predict(
    fit: FitData,
    newdata: Any = None,
    type: str = "link",
    se_fit: bool = False,
    level: float = 0.95,
    re_form: Any = None,
    interval: str = "quantile",
    include_field: bool = True,
    *,
    times: Any = None,
    p: Any = None,
) -> Any:
    """Predict each row from the posterior mean of its linear predictor, as R's ``predict``.

    Parameters
    ----------
    newdata : table, optional
        By default the fitted rows. Levels, knots and scales are the training data's, and a row with a
        missing value gives NaN. So does one that cannot be estimated, with a warning. For a Dask table the
        result is a lazy one too.
    type : {"link", "response", "conditional", "zprob", "disp", "survival", "hazard", "quantile", "terms"}
        The linear predictor, or the mean of the response; a binomial mean is a probability. The others are
        glmmTMB's: the mean without the extra zeros, the probability of one, and the dispersion (the SD for
        gaussian and lognormal, else phi). Next come P(Y > t) and the hazard at `times`, and quantiles at `p`.
        "terms" has a column for each fixed term and smooth of the linear predictor, centred as in ``lm``,
        and what they leave over in ``attrs["constant"]``.
    se_fit : bool
        Add the posterior SD on the link scale, and an equal-tailed credible interval on the scale of `type`.
    level : float
        The probability that each interval holds.
    re_form : None, "NA" or str
        None uses each known group's effect, and a new group's comes from the population. ``"NA"`` (also
        nan or ``"~0"``) sets all random effects to zero, and ``"~ (1 | g)"`` all but those named.
    interval : {"quantile", "normal", "confidence", "prediction"}
        Quantiles of the draws, which follow a skewed posterior; or the prediction plus and minus a multiple
        of its SD on the link scale, which is much faster for very many rows. The last two imply `se_fit`:
        "confidence" is "quantile", and "prediction" bounds a new response, always on the response scale.
    include_field : bool
        Whether to add the spatial and temporal fields, whose new times and sites are drawn given the fitted
        ones. If not, their columns need not be there. Smooths always count.
    times, p : number or sequence, optional
        By default up to 200 observed times, and 0.1 and 0.9. A sequence gives a column for each value. With
        their three types, `se.fit` is on their own scale.

    Returns
    -------
    pandas.Series or DataFrame
        With the data's index. With `se_fit`, the columns are `fit`, `se.fit`, `lower` and `upper`. A
        categorical family has a column a level, under each of those.

    Examples
    --------
    >>> from pytulpa import load_data, predict, tulpa
    >>> fit = tulpa("mpg ~ wt", load_data("mtcars"))
    >>> predict(fit, {"wt": [2, 4]}).round().tolist()
    [27.0, 16.0]
    >>> list(predict(fit, se_fit=True))
    ['fit', 'se.fit', 'lower', 'upper']
    """
    if is_dask(newdata):
        options = dict(
            type=type,
            se_fit=se_fit,
            level=level,
            re_form=re_form,
            interval=interval,
            include_field=include_field,
            times=times,
            p=p,
        )
        return lazily(functools.partial(predict, fit, **options), regression_of(fit, "predict"), newdata)
    model, inference = regression_of(fit, "predict"), posterior_of(fit, "predict")
    check_choice("interval", interval, ("quantile", "normal", *_LM_INTERVALS))
    if (curve := Curve.of(model, type, interval, times=times, p=p)) is None:
        check_scale(model, type, "terms")
    se_fit = check_flag("se_fit", se_fit) or interval in _LM_INTERVALS
    if new_response := interval == "prediction":
        if model.family.categorical or type not in ("link", "response"):
            raise InputError(
                'interval="prediction" bounds a new numeric response, so it takes neither another `type` nor '
                "a categorical family. For simulated responses of any kind, use posterior_predict()."
            )
        type = "response"
    tails, groups = tail_probabilities("level", level), wanted_groups(model, re_form)
    point, draws = plug_in(fit)[None], inference.sample
    # A new response has its row's precision and late entry, and so has their mean. Successes are a share.
    with_size = new_response and not model.family.takes_trials
    rng = np.random.default_rng(0)  # for new groups, so that a prediction repeats

    def predicted(table: pd.DataFrame | None) -> pd.Series | pd.DataFrame:
        if type == "terms":
            return term_table(model, table, point, draws, tails if se_fit else None)
        if curve is not None:
            cases = Cases.of(model, table, groups, fields=include_field)
            return curve.table(cases, point, draws, se_fit, tails, rng)
        cases = Cases.of(
            model,
            table,
            groups,
            None if new_response else 1,
            None if new_response else type,
            fields=include_field,
        )
        columns = cases.columns(type)
        centre = cases.labelled(cases.at_point(point, type, with_size, draws), columns)
        if not se_fit:
            return centre
        coefficients, aux = cases.coefficients(draws, rng), model.aux(draws)
        errors = standard_errors(cases, coefficients, aux, type)
        if new_response:
            limits = prediction_intervals(cases, draws, tails, rng)
        elif interval == "normal":
            limits = normal_intervals(cases, cases.central(point, draws), errors, aux, type, tails)
        else:
            limits = quantile_intervals(cases, coefficients, aux, type, tails)
        parts = [centre, cases.labelled(errors, cases.columns("link") if PART_OF[type] == "mu" else None)]
        parts += [cases.labelled(limit, columns) for limit in limits]
        if columns is not None:
            parts = [part.to_frame("") if part.ndim == 1 else part for part in parts]
        return pd.concat(parts, axis=1, keys=["fit", "se.fit", "lower", "upper"])

    with thread_pool():
        if newdata is None:
            return predicted(None)
        table = view_as_frame(newdata, "newdata")
        step = _PIECE_CELLS // (
            _cells_a_row(model, len(draws) if se_fit and groups else 0) + _field_cells(model, len(draws))
        )
        if len(table) <= step:
            return predicted(table)
        return pd.concat([predicted(table.iloc[rows]) for rows in slices(len(table), step)])


def _field_cells(model: RegressionModel, n_draws: int) -> int:
    """At worst, when each row is a new time or site."""
    terms = model.fields.terms
    return sum(len(term.predictors) * (32 if term.source == "smooth" else n_draws) for term in terms)


def _cells_a_row(model: RegressionModel, n_draws: int) -> int:
    """At worst, when each row is a new group."""
    design = model.design
    fixed = sum(len(part.names) for part in design.parts.values())
    return 1 + fixed + (1 + n_draws) * sum(len(term.names) for term in design.groups)
