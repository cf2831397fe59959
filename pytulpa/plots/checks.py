"""Posterior predictive checks."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.criteria.inputs import as_labels
from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError, check_choice
from pytulpa.fit_data import FitData, plug_in, posterior_of, regression_of, thinned
from pytulpa.generics.checks.replicates import rows_in_proportion
from pytulpa.generics.comparison.scoring import labels_of
from pytulpa.generics.estimates import tail_probabilities
from pytulpa.generics.export.selection import cases_at
from pytulpa.generics.prediction.cases import check_cells
from pytulpa.generics.prediction.completed import completed_response
from pytulpa.generics.prediction.posterior import replicates
from pytulpa.model.regression import RegressionModel
from pytulpa.plots import overlays as draw
from pytulpa.plots.canvas import (
    MOST_PANELS,
    Axes,
    heading,
    literal,
    one_panel,
    panels,
    returned,
    without_repeated_legends,
    words,
)
from pytulpa.plots.survival import draw_km_overlay
from pytulpa.seeds import as_generator
from pytulpa.spellings import CHECKS, answer

_TYPES = ("dens_overlay", "scatter", "intervals", "stat", "bars", "rootogram", "km_overlay")
_GROUP_PANEL = (3.8, 2.6), (5.4, 2.6)  # inches, and for a legend that lies in one line
_MOST_ROWS = {"scatter": 5000, "intervals": 300}
_MOST_OBSERVATIONS, _CELLS, _CURVES = 100_000, 5_000_000, 50
_LARGE_COUNT = 100  # counts that are all this large are smoothed as amounts are
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": functools.partial(np.std, ddof=1),
    "var": functools.partial(np.var, ddof=1),
    "min": np.min,
    "max": np.max,
    "zeros": lambda y: np.count_nonzero(y == 0),
}


@generic_for(FitData)
def pp_check(
    fit: FitData,
    type: str = "dens_overlay",
    component: None = None,
    stat: str | Callable[[Floats], float] = "mean",
    ndraws: int | None = None,
    *,
    group: Any = None,
    level: float = 0.9,
    seed: Any = None,
    ax: Axes = None,
) -> Axes:
    """Draw the observed response beside responses simulated from the fit, as R's ``pp_check``.

    Parameters
    ----------
    type : {"dens_overlay", "bars", "rootogram", "stat", "scatter", "intervals", "km_overlay"}
        Densities, which for small counts and levels become "bars" of frequencies; those frequencies' square
        roots, hung from the expected ones; one statistic of each data set; each row against its simulated
        average; or each row within its simulated interval. For a binary or categorical response, those
        two give shares in bins of the predicted probability. "km_overlay" gives survival curves, and is what
        densities become if rows are censored; the other types impute those rows at one posterior draw.
    component : None
        R's, for ratio models, which pytulpa lacks.
    stat : callable or {"mean", "median", "sd", "var", "min", "max", "zeros"}
        For ``type="stat"``. A function takes one data set, (n_obs,), on the scale of ``fit.y``.
    ndraws : int, optional
        The number of data sets. By default 50 densities, and otherwise up to 1,000.
    group : str or array-like (n_obs,), optional
        A column of the data, or labels, with a panel for each.
    level : float
        The probability that each simulated interval holds.
    seed : int or numpy.random.Generator, optional
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
        Or an array of them, one a group.

    Examples
    --------
    >>> from pytulpa import load_data, pp_check, tulpa
    >>> fit = tulpa("y ~ x", load_data("poisson80"), "poisson")
    >>> pp_check(fit, type="stat", stat="zeros").get_xlabel()
    'zeros of y'
    """
    model, inference = regression_of(fit, "pp_check"), posterior_of(fit, "pp_check")
    if ours := answer(CHECKS, str(type)):
        raise InputError(f"`type` cannot be {type!r}.{ours}")
    check_choice("type", type, _TYPES)
    tails, rng = tail_probabilities("level", level), as_generator(seed)
    statistic = stat if callable(stat) else _STATISTICS[check_choice("stat", stat, _STATISTICS)]
    if component is not None:
        raise InputError("`component` is for R's ratio models. A pytulpa fit has one response: leave it out.")
    if type != "stat" and stat != "mean":
        raise InputError(f'`stat` is for type="stat"; got type={type!r}.')
    levels = _levels(model)
    if type in ("bars", "rootogram") and not model.family.discrete:
        raise InputError(
            f'type="{type}" is for counts and levels. For {model.family.name!r}, use "dens_overlay".'
        )
    if type == "dens_overlay" and model.rows.censored.any():
        type = "km_overlay"
    if type == "km_overlay" and levels:
        raise InputError('type="km_overlay" is for times, amounts and counts. For levels, use "bars".')
    if type == "dens_overlay" and model.family.discrete and (levels or model.rows.y.min() < _LARGE_COUNT):
        type = "bars"
    by_row = type in _MOST_ROWS and levels is None
    weights = 1.0 * (model.rows.weights > 0) if by_row else model.rows.weights
    titles, codes = _groups(fit, group, weights > 0)
    most = _MOST_ROWS[type] if by_row else _MOST_OBSERVATIONS // len(titles)
    parts = [rows_in_proportion(weights * (codes == k), most, rng) for k in range(len(titles))]
    rows = np.concatenate(parts)
    if ndraws is None:
        ndraws = min(
            _CURVES if type.endswith("overlay") else min(_CELLS // len(rows), 1000), len(inference.sample)
        )
    draws, cases = thinned(inference.sample, ndraws), cases_at(model, rows)
    check_cells("ndraws", len(draws), len(rows))
    all_simulated = replicates(cases, draws, rng)
    observed = completed_response(model, rows, inference.sample, rng)
    members = [codes[rows] == k for k in range(len(titles))]
    assert model.design.response is not None
    label = model.design.response.label
    if type == "stat":
        values = [_evaluated(statistic, [observed[own], *all_simulated[:, own]]) for own in members]
        label = f"{getattr(stat, '__name__', stat if isinstance(stat, str) else 'statistic')} of {label}"
        label = label.replace("<lambda>", "statistic", 1)
    elif type in _MOST_ROWS and levels is not None:
        chances = cases.at_point(plug_in(fit)[None], "response")
        chances = chances if model.family.categorical else np.hstack([1 - chances, chances])
    axes = [one_panel(ax)] if group is None else panels(ax, len(titles), _GROUP_PANEL[type == "intervals"])
    for k, (ax, own) in enumerate(zip(axes, members, strict=True)):
        y, simulated = observed[own], all_simulated[:, own]
        if type == "stat":
            draw.draw_statistic(ax, values[k][0], values[k][1:])
        elif type == "dens_overlay":
            draw.draw_overlay(ax, y, simulated)
        elif type == "km_overlay":
            draw_km_overlay(ax, model.rows.take(rows[own]), simulated, model.family.limits[0])
        elif type in ("bars", "rootogram"):
            bins = draw.bins_of(observed, all_simulated, levels, fewer=group is not None)
            (draw.draw_bars if type == "bars" else draw.draw_rootogram)(ax, y, simulated, bins, tails)
        elif levels is not None:
            draw.draw_calibration(ax, y, simulated, chances[own], levels, tails)
            ax.get_legend().set_title(literal(label))
        elif type == "scatter":
            draw.draw_scatter(ax, y, simulated)
        else:
            draw.draw_intervals(ax, y, simulated, tails)
        if type not in _MOST_ROWS or by_row:
            (ax.set_ylabel if by_row else ax.set_xlabel)(literal(label, 40, 2))
        note = (
            f"a random {len(y):,} of {total:,.0f}" if len(y) < round(total := weights @ (codes == k)) else ""
        )
        if group is None:
            ax.set_title(note, fontsize="small", loc="right")
        else:
            heading(ax, f"{titles[k]}, {note}" if note else titles[k], 36)
    without_repeated_legends(axes)
    return returned(axes)


def _groups(fit: FitData, group: Any, counted: Bools) -> tuple[list[str], Ints]:
    """Each panel's title, and each row's panel."""
    if group is None:
        return [""], np.zeros(len(counted), int)
    labels = as_labels("group", labels_of(fit, "group", group), len(counted), "row").where(counted)
    if labels[counted].hasnans:
        raise InputError("`group` has missing values. Give those rows a label of their own.")
    codes, names = pd.factorize(labels, sort=True)
    if len(names) > MOST_PANELS:
        raise InputError(
            f"`group` has {len(names):,} levels, and a figure holds {MOST_PANELS} panels. Pass coarser "
            "labels, such as those of pandas.qcut."
        )
    return [f"{group} = {words(name)}" if isinstance(group, str) else words(name) for name in names], codes


def _levels(model: RegressionModel) -> tuple[str, ...] | None:
    """The names of the outcomes, if the response is binary or categorical."""
    trials = model.rows.trials
    if model.family.takes_trials and (trials is None or (trials == 1).all()):
        return model.family.levels or ("0", "1")
    return model.family.levels if model.family.categorical else None


def _evaluated(statistic: Callable[[Floats], Any], data_sets: list[Floats]) -> Floats:
    values = np.array([statistic(each) for each in data_sets])
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InputError(f"`stat` must give one number for a data set; got {values[0]!r}.")
    if not (np.isfinite(values[0]) and np.isfinite(values[1:]).any()):
        raise InputError(
            f"`stat` must be finite; it is {values[0]} for the data, and {values[1]} for a simulation."
        )
    return values.astype(float)
