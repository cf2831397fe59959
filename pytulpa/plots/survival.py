"""A fit's survival curves, over those that the data give without a model."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.errors import InputError, check_choice
from pytulpa.families.rows import Rows
from pytulpa.fit_data import FitData, posterior_of, regression_of, thinned
from pytulpa.formula.reading import read_column
from pytulpa.formula.values import as_factor
from pytulpa.generics.checks.replicates import rows_in_proportion
from pytulpa.generics.estimates import tail_probabilities
from pytulpa.generics.prediction.curves import require_tails
from pytulpa.model.regression import RegressionModel
from pytulpa.plots.canvas import MAIN, Axes, few_ticks, ink, legend, literal, one_panel, percent, words
from pytulpa.plots.kaplan_meier import estimator_name, kaplan_meier

_GRID, _MOST_DRAWS, _MOST_ROWS = 80, 400, 500
_MOST_GROUPS, _FEW_VALUES, _MOST_TICKS = 10, 5, 300


def curves(fit: FitData, term: Any, ax: Any, *, by: str | None = None, level: float = 0.95) -> Axes:
    model, sample = regression_of(fit, "plot"), posterior_of(fit, "plot").sample
    require_tails(model, 'type="survival"')
    if term is not None and by is not None:
        raise InputError('type="survival" has a curve for each level of one column. Give `term` or `by`.')
    by, tails = by if term is None else term, tail_probabilities("level", level)
    groups, draws = _groups(model, by), thinned(sample, min(_MOST_DRAWS, len(sample)))
    ax, handles = one_panel(ax, (6.4, 4.0)), []
    for k, members in enumerate(groups.values()):
        own, colour = model.rows.take(members), f"C{k}"
        start = _start(own, model.family.limits[0])
        end = _draw_steps(ax, own, start, ticks=True, color=ink() if by is None else colour, linewidth=1)
        grid = np.linspace(start, end, _GRID)
        values = expected_curve(model, members, draws, grid)
        ax.fill_between(grid, *np.quantile(values, tails, axis=0), color=colour, alpha=0.2, linewidth=0)
        handles += ax.plot(grid, values.mean(axis=0), color=colour, linewidth=2)
    fitted = f"model, {percent(level)} band"
    keys = ax.plot([], [], color=ink(), linewidth=1)
    if by is None:
        legend(ax, [*handles, *keys], [fitted, estimator_name(model.rows)])
    else:
        keys = ax.plot([], [], color=ink(), linewidth=2) + keys
        names = [f"{by} {name}" for name in groups]
        legend(ax, [*handles, *keys], [*names, fitted, estimator_name(model.rows)], loc="upper right")
    assert model.design.response is not None
    ax.set(xlabel=literal(model.design.response.label, 40, 2), ylabel="survival", ylim=(0, 1.02))
    few_ticks(ax.xaxis, 6)
    return ax


def draw_km_overlay(ax: Axes, rows: Rows, simulated: Floats, least: float) -> None:
    """The data's curve over those of uncensored replicates, (draws, rows). Each row is one observation."""
    rows = rows.with_columns(weights=np.ones(len(rows.y)))
    start = _start(rows, least)
    for y in simulated[~np.isnan(simulated).any(axis=1)]:
        _draw_steps(ax, Rows(y, rows.weights, lb=rows.lb), start, color=MAIN, linewidth=0.6, alpha=0.3)
    end = _draw_steps(ax, rows, start, color=ink(), linewidth=2)
    ax.set(ylabel="survival", xlim=(start, end if end > start else None), ylim=(0, 1.02))
    legend(ax, [ax.lines[-1], ax.lines[0]], [f"observed ({estimator_name(rows)})", "simulated"])


def expected_curve(model: RegressionModel, members: Ints, draws: Floats, grid: Floats) -> Floats:
    """What the product-limit estimate of these rows would tend to, (draws, grid).

    Unless rows enter late, that is the average of their own curves.
    """
    weights = model.rows.weights[members]
    if len(members) > _MOST_ROWS:
        members = members[
            rows_in_proportion(weights / weights.sum() * _MOST_ROWS, _MOST_ROWS, np.random.default_rng(0))
        ]
        weights = np.ones(len(members))
    rows, aux = model.rows.take(members), model.aux(draws)
    entry = np.full(len(members), -np.inf) if rows.lb is None else rows.lb
    with np.errstate(all="ignore"):
        eta = model.predictor().take(members).evaluate(model.coefficients(draws))
        steps, before, present = [], np.ones(eta.shape[1:]), weights * (entry <= grid[0])
        for time in grid:
            after = np.exp(model.family.log_tail(eta, aux, np.full(len(members), time), True, rows.size))
            steps.append(np.nan_to_num(after @ present / (before @ present), nan=1.0))
            before, present = after, weights * (entry <= time)
    return np.cumprod(steps, axis=0).T


def _start(rows: Rows, least: float) -> float:
    """When the first row comes to be at risk."""
    if np.isfinite(first := max(least, -np.inf if rows.lb is None else rows.lb.min())):
        return float(first)
    ends = np.array(rows.interval)[np.isfinite(rows.interval)]
    return float(ends.min() - 0.05 * np.ptp(ends))


def _draw_steps(ax: Axes, rows: Rows, start: float, ticks: bool = False, **style: Any) -> float:
    """Give the last time."""
    times, survival = kaplan_meier(rows)
    # Before a first time that left-censored rows lie under, the curve is unknown.
    begun = int((rows.interval[1][rows.interval[0] == -np.inf] == times[0]).any())
    ax.step(
        np.append(min(start, times[0]), times)[begun:], np.append(1, survival)[begun:], where="post", **style
    )
    lost = np.isin(times, rows.interval[0][rows.interval[1] == np.inf])
    if ticks and 0 < lost.sum() <= _MOST_TICKS:
        ax.plot(times[lost], survival[lost], "|", color=style["color"], markersize=5)
    return float(times[-1])


def _groups(model: RegressionModel, by: Any) -> dict[str, Ints]:
    """The rows of each level. A number with many values is cut into thirds."""
    used = np.flatnonzero(model.rows.weights)
    if by is None:
        return {"": used}
    column = model.data[check_choice("by", by, list(model.data.columns))].iloc[model.recipe.kept[used]]
    value = read_column(column)
    if value.kind == "number" and column.nunique() > _FEW_VALUES:
        codes = np.nan_to_num(pd.qcut(value.data, 3, labels=False, duplicates="drop"), nan=-1).astype(int)
        ranges = {k: value.data[codes == k] for k in np.unique(codes[codes >= 0])}
        names = {k: f"{words(own.min())} to {words(own.max())}" for k, own in ranges.items()}
    else:
        factor = as_factor(value)
        codes = factor.data
        names = {k: factor.levels[k] for k in np.unique(codes[codes >= 0])}
    if not 0 < len(names) <= _MOST_GROUPS:
        raise InputError(f"{by!r} has {len(names)} levels, and the plot takes 1 to {_MOST_GROUPS}.")
    return {name: used[codes == k] for k, name in names.items()}
