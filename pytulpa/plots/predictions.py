"""The predicted mean and its band over one predictor, with the others held at typical values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.errors import InputError, InputTypeError, check_choice
from pytulpa.fit_data import FitData, regression_of
from pytulpa.formula.reading import read_column
from pytulpa.formula.syntax import Node
from pytulpa.formula.values import as_factor
from pytulpa.generics.prediction import predict
from pytulpa.model.regression import RegressionModel
from pytulpa.plots.canvas import (
    FAINT,
    MOST_PANELS,
    Axes,
    few_ticks,
    legend,
    literal,
    name_ticks,
    panels,
    returned,
)
from pytulpa.plots.parameters import as_names
from pytulpa.plots.smoothing import window

_GRID, _MOST_POINTS, _MOST_CURVES, _FEW_VALUES = 100, 2000, 10, 12


@dataclass(frozen=True, eq=False)
class Sweep:
    """The values at which one column is tried."""

    values: pd.Series  # as `newdata` takes them
    places: Floats  # on the axis
    observed: Floats  # each fitted row's place
    names: list[str] | None = None  # of the levels, if it is drawn as a factor

    @classmethod
    def of(cls, column: pd.Series, coded: bool, few: bool = False) -> "Sweep":
        """A `coded` column feeds a factor, so only values that it had are safe. `few` gives three numbers."""
        value = read_column(column)
        distinct, first, codes = np.unique(value.data, return_index=True, return_inverse=True)
        if value.has_levels or len(distinct) <= (_FEW_VALUES if coded else 4 if few else 2):
            factor = as_factor(value)
            distinct, first, codes = np.unique(factor.data, return_index=True, return_inverse=True)
            return cls(column.iloc[first], np.arange(len(first)), codes, [factor.levels[k] for k in distinct])
        if few:
            chosen: Ints = np.unique(np.quantile(codes, [0.1, 0.5, 0.9], method="inverted_cdf"))
            values = column.iloc[first[chosen]]
            return cls(values, np.arange(len(chosen)), np.full(len(column), -1), [_words(v) for v in values])
        if coded:
            chosen = np.unique(np.linspace(0, len(first) - 1, _GRID).astype(int))
            grid, values = distinct[chosen], column.iloc[first[chosen]]
        else:
            grid = np.linspace(distinct[0], distinct[-1], _GRID)
            values = pd.Series(_dates(grid) if value.kind == "date" else grid)
            if value.zone is not None:  # plain dates would be read on the column's own clock
                values = values.dt.tz_localize("UTC")
        return cls(
            values, *((_dates(grid), _dates(value.data)) if value.kind == "date" else (grid, value.data))
        )


def _dates(days: Floats) -> Floats:
    return np.round(days * 86_400e6).astype(np.int64).astype("datetime64[us]")


def _words(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value).removesuffix(" 00:00:00")


def _columns(model: RegressionModel, nodes: Iterable[Node]) -> list[str]:
    return list(
        dict.fromkeys(name for node in nodes for name in node.names() if name in model.recipe.variables)
    )


def _typical(column: pd.Series) -> Any:
    """The commonest level, or the median among the values that occur."""
    value = read_column(column)
    if value.has_levels:
        return column.iloc[int(np.argmax(value.data == np.bincount(value.data).argmax()))]
    return column.iloc[int(np.argsort(value.data)[(len(column) - 1) // 2])]


def predictions(
    fit: FitData,
    term: Any,
    ax: Any,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    points: bool | None = None,
) -> Any:
    model = regression_of(fit, "plot")
    structure = model.recipe.structure
    fixed = _columns(
        model, (node for part in structure.predictors(False) for each in part.terms for node in each)
    )
    every = _columns(model, [*structure.variables().values(), *structure.grouping_variables().values()])
    if not (every if term is not None else fixed):
        raise InputError('type="predictions" needs a predictor, and this model has no fixed one.')
    if not isinstance(at, Mapping | None):
        raise InputTypeError(f"`at` must be a dict from columns to values; got {type(at).__name__}.")
    at = {check_choice("at", name, every): value for name, value in (at or {}).items()}
    if not all(map(pd.api.types.is_scalar, at.values())):
        raise InputError("`at` takes one value for each column. For a curve at each of several, use `by`.")
    if by is not None and model.family.categorical:
        raise InputError(
            "A categorical response already has a curve for each level. Use `at` in place of `by`."
        )
    taken = [*at, *([] if by is None else [check_choice("by", by, every)])]
    terms = [name for name in fixed if name not in taken][:MOST_PANELS] or fixed
    terms = terms if term is None else [check_choice("term", name, every) for name in as_names(term)]
    if by in at or set(terms) & set(taken):
        raise InputError("`term`, `by` and `at` must name different columns.")
    if points is None:
        # With an offset the rows have other exposures than the curve.
        points = model.design.fixed.offset is None and not model.family.categorical
    curves = [_Curves.of(fit, model, name, by, at, level) for name in terms]
    widest = max(len(each.sweep.names or ()) for each in curves)
    size = (max(6.0, min(0.2 * widest, 10)), 3.8) if len(terms) == 1 else (3.6, 2.9)
    axes = panels(ax, len(terms), size)
    for own, each in zip(axes, curves, strict=True):
        each.draw(
            own, model, points and not model.family.categorical, key=own is axes[0], alone=len(axes) == 1
        )
    return returned(axes)


@dataclass(frozen=True, eq=False)
class _Curves:
    term: str
    by: str | None
    sweep: Sweep
    split: Sweep | None
    names: list[str]  # of the curves, if there are several
    bands: Floats  # (3, curves, places): the prediction and its limits
    held: dict[str, Any]
    rows: Ints  # the fitted rows that count

    @classmethod
    def of(
        cls, fit: FitData, model: RegressionModel, term: str, by: str | None, at: dict[str, Any], level: float
    ) -> "_Curves":
        recipe, rows = model.recipe, np.flatnonzero(model.rows.weights)
        variables, grouping = recipe.structure.variables(), recipe.structure.grouping_variables().values()
        coded = _columns(
            model, [*(variables[text] for text in recipe.levels if text in variables), *grouping]
        )
        population = _columns(model, recipe.structure.variables(False).values())
        groups = bool({term, by, *at} - {None, *population})
        needed = _columns(model, [*variables.values(), *grouping]) if groups else population
        data = model.data[needed].iloc[recipe.kept[rows]]
        sweep = Sweep.of(data[term], term in coded)
        split = None if by is None else Sweep.of(data[by], by in coded, few=True)
        if (count := 1 if split is None else len(split.values)) > _MOST_CURVES:
            raise InputError(
                f"`by` draws at most {_MOST_CURVES} curves, and {by!r} has {count} levels. Use `at`."
            )
        held = {
            name: at[name] if name in at else _typical(data[name])
            for name in needed
            if name not in (term, by)
        }
        curve, place = np.divmod(np.arange(count * len(sweep.values)), len(sweep.values))
        table = pd.DataFrame({term: sweep.values.array[place], **held})
        if split is not None:
            table[by] = split.values.array[curve]
        result = predict(fit, table, "response", True, level, None if groups else "NA")
        bands = np.stack([result[part].to_numpy() for part in ("fit", "lower", "upper")])
        if model.family.categorical:
            return cls(term, by, sweep, None, list(result["fit"]), bands.swapaxes(1, 2), held, rows)
        names = [] if split is None else split.names or []
        return cls(term, by, sweep, split, names, bands.reshape(3, count, -1), held, rows)

    def draw(self, ax: Axes, model: RegressionModel, points: bool, key: bool, alone: bool) -> None:
        sweep, handles, count = self.sweep, [], self.bands.shape[1]
        shifts = (np.arange(count) - (count - 1) / 2) * 0.6 / count
        for k, (centre, low, high) in enumerate(self.bands.swapaxes(0, 1)):
            if sweep.names is None:
                ax.fill_between(sweep.places, low, high, color=f"C{k}", alpha=0.22, linewidth=0)
                handles += ax.plot(sweep.places, centre, color=f"C{k}")
            else:
                ax.vlines(sweep.places + shifts[k], low, high, f"C{k}", linewidth=2)
                handles += ax.plot(sweep.places + shifts[k], centre, "o", color=f"C{k}")
        if points:
            self._draw_points(ax, model, shifts)
        if sweep.names is not None:
            name_ticks(ax, sweep.names)
        elif sweep.places.dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        else:
            few_ticks(ax.xaxis, 6)
        if self.names and key:
            legend(ax, handles, self.names, title=self.by and literal(self.by))
        ax.set(xlabel=literal(self.term, 40, 2), ylabel=literal(_mean_label(model), 32, 2))
        if self.held:
            held = ", ".join(f"{name}={_words(value)}" for name, value in self.held.items())
            ax.set_title(literal(f"at {held}", 70 if alone else 42, 2), fontsize="small")

    def _draw_points(self, ax: Axes, model: RegressionModel, shifts: Floats) -> None:
        rng, trials = np.random.default_rng(0), model.rows.trials
        shown = rng.permutation(len(self.rows))[:_MOST_POINTS]
        if trials is not None:
            shown = shown[trials[self.rows[shown]] > 0]
        y = model.rows.y[self.rows[shown]] / (1 if trials is None else trials[self.rows[shown]])
        x = self.sweep.observed[shown]
        curve = np.full(len(y), -1) if self.split is None else self.split.observed[shown]
        if self.sweep.names is not None:
            x = x + np.where(curve < 0, 0, shifts[curve]) + rng.uniform(-0.15, 0.15, len(x)) / len(shifts)
        colours = [FAINT if k < 0 else f"C{k}" for k in curve]
        ax.scatter(x, y, 12, colours, alpha=0.6 if len(y) < 500 else 0.25, linewidths=0, zorder=0)
        # A few wild responses must not flatten the curve.
        low, high = window(y)
        low, high = min(low, np.nanmin(self.bands)), max(high, np.nanmax(self.bands))
        if np.ptp(y) > 3 * (high - low):
            ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
            beyond = np.count_nonzero((y < low) | (y > high))
            ax.text(
                0.99,
                0.99,
                f"{beyond} beyond the axis",
                transform=ax.transAxes,
                ha="right",
                va="top",
                size="small",
            )


def _mean_label(model: RegressionModel) -> str:
    assert model.design.response is not None
    label, family = model.design.response.label, model.family
    if family.categorical or family.takes_trials:
        success = f" = {family.levels[-1]}" if family.levels and not family.categorical else ""
        return "probability of success" if label.startswith("cbind(") else f"probability of {label}{success}"
    return label
