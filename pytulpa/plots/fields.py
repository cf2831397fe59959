"""A smooth with its band and the data, and a series in time with its forecast."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, check_choice, check_count, check_flag
from pytulpa.fit_data import FitData, plug_in, regression_of
from pytulpa.generics.effects.variables import field_indexes, needed_columns
from pytulpa.generics.fields.effects import smooths_chosen
from pytulpa.generics.fields.in_time import by_component
from pytulpa.generics.fields.units import summarised, terms_of, unit_draws, values_at
from pytulpa.generics.prediction import predict
from pytulpa.imports import scipy
from pytulpa.model.fields.combined import Derived, Replicated, Scaled
from pytulpa.model.fields.splines import Spline
from pytulpa.model.fields.term import FieldTerm
from pytulpa.model.fields.times import MOST_STEPS, Times, as_column
from pytulpa.model.regression import RegressionModel
from pytulpa.plots.canvas import (
    FAINT,
    MOST_PANELS,
    Axes,
    date_ticks,
    few_ticks,
    heading,
    ink,
    legend,
    literal,
    panels,
    percent,
    returned,
    words,
)
from pytulpa.plots.curves import typical
from pytulpa.plots.parameters import as_names
from pytulpa.plots.predictions import mean_label
from pytulpa.plots.smoothing import window

_MOST_POINTS, _MOST_TIMES, _MOST_SERIES = 2000, 2000, 12
_NUDGE = 1e-6  # of the predictor's natural scale
_TOO_FAR = 0.1  # of the plot's side, from any row, for a surface to be drawn: mgcv's default


def smooths(fit: FitData, term: Any, ax: Any, *, level: float = 0.95, points: bool = True) -> Any:
    """A panel for each curve or surface, on the scale of its predictor."""
    check_flag("points", points)
    calls = [
        call
        for name in ([None] if term is None else as_names(term))
        for call in smooths_chosen(fit, "plot", name)
    ]
    terms = [own for _, curves in calls for own in curves][:MOST_PANELS]
    axes = panels(ax, len(terms), (6.0, 3.8) if len(terms) == 1 else (3.8, 3.0))
    for panel, own in zip(axes, terms, strict=True):
        spline = _layers(own)[-1]
        assert isinstance(spline, Spline)
        table, draws = unit_draws(fit, own)
        table = pd.concat([table, summarised(draws, level)], axis=1)
        model = regression_of(fit, "plot")
        every, x = _rows_of(model, own), spline.covariates(model.design.variables)
        rows = every[: _MOST_POINTS * points]
        observed = [as_column(row[rows], margin.kind) for row, margin in zip(x, spline.margins, strict=True)]
        if len(spline.margins) == 2:
            sides = np.ptp(spline.grid, axis=1)
            gaps = scipy.spatial.KDTree(x.T[every] / sides).query(spline.grid.T / sides)[0]
            _surface(panel, table, gaps <= _TOO_FAR, observed)
            panel.set_ylabel(literal(spline.margins[1].variable.label))
            heading(panel, own.label)
        else:
            _bands(panel, table, "x")
            _data(panel, table, observed[0], _partial_residuals(fit, own, rows))
            panel.set_ylabel(literal(own.label))
        _label_x(panel, table["x"], spline.margins[0].variable.label)
    return returned(axes)


def _layers(term: FieldTerm) -> list[Any]:
    layers: list[Any] = [term.field]
    while isinstance(layers[-1], Derived):
        layers.append(layers[-1].inner)
    return layers


def _rows_of(model: RegressionModel, term: FieldTerm) -> Any:
    """Those that inform a smooth, shuffled."""
    weights = model.rows.weights
    if isinstance(term.field, Scaled):
        weights = weights * term.field.column(model.design.variables)
    return np.random.default_rng(0).permutation(np.flatnonzero(weights))


def _partial_residuals(fit: FitData, term: FieldTerm, rows: Any) -> Floats | None:
    """The curve plus each row's working residual, where that is on the curve's scale and tells something."""
    model, point = regression_of(fit, "plot"), plug_in(fit)[None]
    slope = isinstance(term.field, Scaled) and not term.field.levels
    if slope or list(term.predictors) != [0] or model.family.categorical or len(np.unique(model.rows.y)) < 3:
        return None
    variables, own = model.design.variables, model.rows.take(rows)
    lines = {name: x for name, x in term.field.flat_columns(variables).items() if name.startswith("{}")}
    (curve,) = values_at(model, point, term, term.place(variables), lines)
    with np.errstate(all="ignore"):
        eta, aux = model.predictor().take(rows).evaluate(model.coefficients(point)), model.aux(point)
        if model.family.log_concave:
            gap = model.family.score(eta.copy(), own, aux)[0, 0]
            slope = model.family.information(eta, own, aux)[0, 0, 0]
        else:  # the curvature can pass through zero, so linearise the mean, as R does
            nudge = _NUDGE * model.blocks[0].predictor.scale
            steps = nudge * np.eye(len(eta))[0, :, None, None]
            here, there = (model.family.mean(each, aux, own.trials)[0] for each in (eta, eta + steps))
            gap, slope = own.y - here, (there - here) / nudge
        return curve[0, rows] + np.where(slope != 0, gap / slope, np.nan)


def _bands(ax: Axes, table: pd.DataFrame, along: str) -> None:
    keys = [name for name in ("category", "group") if name in table]
    parts = list(table.groupby(keys, sort=False)) if keys else [((), table)]
    handles = []
    for k, (_, part) in enumerate(parts):
        x = _plottable(part[along])
        ax.fill_between(
            x, part["conf.low"], part["conf.high"], color=f"C{k}", alpha=0.25 / len(parts) ** 0.5, linewidth=0
        )
        handles += ax.plot(x, part["estimate"], color=f"C{k}")
    if 1 < len(parts) <= 10:
        legend(ax, handles, [", ".join(key) for key, _ in parts])


def _data(ax: Axes, table: pd.DataFrame, x: pd.Index, y: Floats | None) -> None:
    if y is None or not np.isfinite(y).any():
        ax.plot(
            _plottable(x),
            np.full(len(x), 0.02),
            "|",
            color=FAINT,
            alpha=0.5,
            transform=ax.get_xaxis_transform(),
        )
        return
    ax.scatter(_plottable(x), y, 10, FAINT, alpha=0.7 if len(y) < 500 else 0.3, linewidths=0, zorder=0)
    low, high = window(y[np.isfinite(y)])
    low, high = min(low, table["conf.low"].min()), max(high, table["conf.high"].max())
    ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _surface(ax: Axes, table: pd.DataFrame, near: Bools, observed: list[pd.Index]) -> None:
    if "category" in table:
        raise InputError(
            'A multinomial has a surface for each level. Use type="predictions" or smooth_effects().'
        )
    grid = table.assign(shown=table["estimate"].where(near)).pivot(index="z", columns="x", values="shown")
    size, x, z = np.nanmax(np.abs(grid.to_numpy())), _plottable(grid.columns), _plottable(grid.index)
    filled = ax.contourf(x, z, grid, 14, cmap="RdBu_r", vmin=-size, vmax=size)
    ax.figure.colorbar(filled, ax=ax).ax.tick_params(labelsize="small")
    ax.scatter(*map(_plottable, observed), 3, ink(), alpha=0.35, linewidths=0)


def _plottable(values: Any) -> Floats:
    """Dates on their own clock, and durations in days."""
    index = pd.Index(values)
    if index.dtype.kind == "m":
        return np.asarray(index / pd.Timedelta(days=1))
    return np.asarray(index.tz_localize(None) if index.dtype.kind == "M" else index)


def _label_x(ax: Axes, values: pd.Series | pd.Index, name: str) -> None:
    ax.set_xlabel(literal(name, 40, 2))
    if values.dtype.kind == "M":
        date_ticks(ax, 6)
    else:
        few_ticks(ax.xaxis, 6)


def series(
    fit: FitData,
    term: Any,
    ax: Any,
    *,
    ahead: int = 0,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
) -> Any:
    """The mean response over time, or with `term` single fields on the scale of the predictor."""
    terms, model = terms_of(fit, "plot", "temporal"), regression_of(fit, "plot")
    if not terms:
        raise InputError('type="temporal" needs a fit with a field such as temporal=temporal_rw1("year").')
    check_count("ahead", ahead, 0, MOST_STEPS)
    if term is not None or model.family.categorical:
        if ahead or at:
            raise InputError(
                "`ahead` and `at` are for a numeric response's plot. Use predict() for this forecast."
            )
        return _components(fit, terms, term, ax, level)
    times = max(
        (_times(own) for own in terms if _times(own).variable == _times(terms[0]).variable),
        key=lambda t: t.nodes[-1],
    )
    if times.variable.node.kind != "name":
        raise InputError(
            f"The times are {times.variable.text}, not a column. Pass `term` to draw the field itself."
        )
    time, data = times.variable.label, model.data.iloc[model.recipe.kept]
    group = next(
        (each.group.label for own in terms for each in _layers(own) if isinstance(each, Replicated)), None
    )
    others = [name for name in needed_columns(model, groups=False) if name != time]
    at = {check_choice("at", name, others): value for name, value in (at or {}).items()}
    indexes = [name for name in field_indexes(model) if name != time]
    held = {name: typical(data[name]) for name in others if name not in indexes} | at
    split = (
        [] if group not in indexes or group in at else data[group].drop_duplicates().sort_values().tolist()
    )
    settings = [held | {group: value} for value in split[:_MOST_SERIES] if group] or [held]
    observed = times.positions(model.design.variables)
    last = observed.max() if times.period is None else max(times.nodes[-1], 0)
    past = np.arange(last + 1.0) if times.regular else times.nodes
    past = past[np.unique(np.linspace(0, len(past) - 1, _MOST_TIMES).astype(np.intp))]
    x = times.column(np.append(past, past[-1] + 1 + np.arange(ahead)))
    axes = panels(ax, len(settings), (7.5, 3.8) if len(settings) == 1 else (4.2, 2.8))
    for panel, given in zip(axes, settings, strict=True):
        own, rows = _one_series(data, model.rows.weights > 0, indexes, given)
        _series(panel, fit, pd.DataFrame({time: x, **own}), len(past), level, key=panel is axes[0])
        if model.design.fixed.offset is None:
            y = model.rows.y / (
                1 if model.rows.trials is None else np.where(model.rows.trials > 0, model.rows.trials, np.nan)
            )
            shown = np.random.default_rng(0).permutation(np.flatnonzero(rows))[:_MOST_POINTS]
            panel.scatter(
                _plottable(times.column(observed[shown])), y[shown], 8, ink(), alpha=0.5, linewidths=0
            )
        panel.set_ylabel(literal(mean_label(model), 32, 2))
        title = ", ".join(f"{name}={words(value)}" for name, value in own.items())
        panel.set_title(literal(f"at {title}" * bool(own), 42, 2), fontsize="small")
        _label_x(panel, x, time)
    if len(split) > len(settings):
        axes[0].figure.suptitle(f"The first {len(settings)} of {len(split):,} groups; `at` chooses another")
    return returned(axes)


def _one_series(data: pd.DataFrame, rows: Bools, indexes: list[str], given: dict) -> tuple[dict, Bools]:
    """Hold the fields' other groups, areas and sites where most of the `rows` are, and give those."""
    for name in set(indexes) & set(given):
        rows = rows & (data[name] == given[name]).to_numpy()
    if not (free := [name for name in indexes if name not in given]):
        return given, rows
    places = data.groupby(free, observed=True, sort=False).ngroup().to_numpy()
    chosen = places == np.bincount(places[rows] if rows.any() else places).argmax()
    own = given | {name: data[name].iloc[int(chosen.argmax())] for name in free}
    return own, rows & chosen if (rows & chosen).sum() > 2 else rows


def _times(term: FieldTerm) -> Times:
    field = _layers(term)[-1]
    return getattr(field, "sites", field).times


def _series(ax: Axes, fit: FitData, table: pd.DataFrame, n_past: int, level: float, key: bool) -> None:
    model, x = regression_of(fit, "plot"), _plottable(table.iloc[:, 0])
    mean = predict(fit, table, "response", True, level, "NA")
    handles = [
        *ax.plot(x, mean["fit"], color="C0", linewidth=1.2),
        ax.fill_between(x, mean["lower"], mean["upper"], color="C0", alpha=0.3, linewidth=0),
    ]
    names = ["mean", f"its {percent(level)} interval"]
    if len(table) > n_past:
        ax.axvline(x[n_past - 1], color=FAINT, linewidth=0.8, linestyle=":")
        if not model.family.takes_trials:
            new = predict(fit, table.iloc[n_past:], level=level, re_form="NA", interval="prediction")
            handles.append(
                ax.fill_between(x[n_past:], new["lower"], new["upper"], color="C0", alpha=0.13, linewidth=0)
            )
            names.append("a new value's")
    if key:
        legend(ax, handles, names)


def _components(fit: FitData, terms: list[FieldTerm], term: Any, ax: Any, level: float) -> Any:
    known = by_component(terms) | {own.label: own for own in terms}
    if term is not None and not (isinstance(term, str) and term == "all"):
        terms = [known[check_choice("term", name, known)] for name in as_names(term)]
    axes = panels(ax, len(terms), (7.0, 3.4 if len(terms) == 1 else 2.2), across=1)
    for panel, own in zip(axes, terms, strict=True):
        table, draws = unit_draws(fit, own)
        _bands(panel, pd.concat([table, summarised(draws, level)], axis=1), "time")
        panel.set_ylabel(literal(own.label))
        _label_x(panel, table["time"], _times(own).variable.label)
    return returned(axes)
