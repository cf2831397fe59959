"""The generic `plot`, and what it draws for each kind of object."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd

from pytulpa.criteria import Criteria
from pytulpa.dispatch import generic
from pytulpa.errors import InputTypeError, check_choice, listing, suggestion
from pytulpa.fit_data import FitData, posterior_of
from pytulpa.generics.checks import Sbc
from pytulpa.generics.checks.spatial import Variogram
from pytulpa.generics.effects import Effects
from pytulpa.generics.information.path import PriorInfoPath
from pytulpa.plots import (
    calibration,
    criteria,
    effects,
    fields,
    forest,
    maps,
    parameters,
    predictions,
    residuals,
    sampling,
    survival,
)
from pytulpa.spellings import PLOT_OPTIONS, answer

_TYPES: dict[str, Callable[..., Any]] = {
    "density": parameters.densities,
    "intervals": forest.intervals,
    "pairs": parameters.pairs,
    "prior": parameters.priors,
    "predictions": predictions.predictions,
    "survival": survival.curves,
    "ranef": forest.random_effects,
    "smooth": fields.smooths,
    "spatial": maps.maps,
    "temporal": fields.series,
    "trace": sampling.traces,
    "tempering": sampling.tempering,
}


@generic
def plot(x: Any, type: str = "density", term: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw a fit or a result, as R's ``plot``. It needs matplotlib, the ``plot`` extra.

    Parameters
    ----------
    x : Fit, Effects, or a result of `loo`, `compare_models`, `prior_info_path`, `sbc` or `tulpa_variogram`
        A result has one picture, and takes `ax` alone.
    type : str
        "density", "intervals", "pairs", "prior", "predictions", "ranef", "trace" or "tempering"; "smooth",
        for each ``s()`` with its partial residuals; "temporal", for the mean response over time;
        "spatial", for a map of a field; or "survival", for the rows' average curve over their Kaplan-Meier
        estimate.
    term : str or sequence of str, optional
        Parameters, by name or by its start. For "predictions", columns of the data; for "ranef", groups;
        for "smooth" and "temporal", single terms, as in `smooth_effects` and `temporal`, or "all".
    ax : matplotlib Axes, or an array of them, optional
        Where to draw, one for each panel. By default a new figure, sized to its content.
    level : float
        The probability that each interval or band holds, 0.95 by default.
    by : str or sequence of str, optional
        For "predictions": other columns. The first has a colour for each of up to 10 levels; the rest, and
        one with more levels, have a panel for each. For "survival": one column, with a curve for each level.
    at : dict, optional
        For "predictions" and "temporal": other columns' values, in place of their median or commonest level.
    ahead : int, optional
        For "temporal": the steps to forecast.
    geometry, id, coords : optional
        For "spatial", with areas: a GeoDataFrame and its column of labels; or two columns of the data.
    points : bool, optional
        For "predictions": whether to draw the data. By default yes, unless there is an offset.

    Returns
    -------
    matplotlib Axes, or an array of them if there are several panels

    Examples
    --------
    >>> from pytulpa import load_data, plot, tulpa
    >>> fit = tulpa("mpg ~ wt", load_data("mtcars"))
    >>> [ax.get_title() for ax in plot(fit)]
    ['(Intercept)', 'wt', 'phi']
    >>> plot(fit, "predictions", "wt").get_ylabel()
    'mpg'
    """
    raise InputTypeError(
        "plot() draws a fit, effects, or a result of loo(), compare_models() or prior_info_path(); got "
        f"{x.__class__.__name__}. To support your own class, add a method with plot.register(YourClass)."
    )


@plot.register
def _(x: FitData, type: str = "density", term: Any = None, *, ax: Any = None, **options: Any) -> Any:
    draw = _TYPES[check_choice("type", type, _TYPES)]
    known = list(inspect.signature(draw).parameters)[1:]
    for name in options.keys() - known:
        hint = answer(PLOT_OPTIONS, name) or suggestion(name, known)
        raise InputTypeError(f"plot(type={type!r}) takes {listing(known)}; got `{name}`.{hint}")
    if type != "tempering":
        posterior_of(x, "plot")
    return draw(x, term, ax, **options)


plot.register(Criteria, criteria.pareto_k)
plot.register(Effects, effects.effects)
plot.register(pd.DataFrame, criteria.comparison)
plot.register(PriorInfoPath, criteria.information_path)
plot.register(Sbc, calibration.ranks)
plot.register(Variogram, residuals.variogram)


class _TablePlots(pd.plotting.PlotAccessor):
    """Our tables' ``plot()`` draws it. With pandas' arguments, or as ``plot.bar()``, it stays pandas'."""

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__(table)
        self._table = table

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        table = self._table
        ours = (
            table.is_result()
            if isinstance(table, Effects)
            else table.attrs.keys() & {"criterion", "variance"}
        )
        if args or kwargs.keys() - {"ax"} or not ours:
            return super().__call__(*args, **kwargs)
        return plot(self._table, **kwargs)


table_plot = property(_TablePlots)
