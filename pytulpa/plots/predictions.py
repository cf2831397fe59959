"""The predicted mean and its band over one predictor, with the others held at typical values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints, listed
from pytulpa.errors import InputError, InputTypeError, check_choice
from pytulpa.fit_data import FitData, regression_of
from pytulpa.generics.effects.quantity import Quantity
from pytulpa.generics.effects.variables import field_indexes, predictor_columns
from pytulpa.generics.prediction.scales import parts_behind
from pytulpa.model.regression import RegressionModel
from pytulpa.plots.canvas import (
    FAINT,
    MOST_PANELS,
    Axes,
    date_ticks,
    few_ticks,
    legend,
    literal,
    name_ticks,
    panels,
    returned,
    words,
)
from pytulpa.plots.curves import Curves, columns_of, population_columns
from pytulpa.plots.parameters import as_names
from pytulpa.plots.smoothing import window

_MOST_POINTS, _MOST_COLOURS, _MOST_FACETS, _MOST_BY = 2000, 10, 100, 4
_OVERHANG = 0.25  # how far a band may stretch the axis, as a share of the data's range


def predictions(
    fit: FitData,
    term: Any,
    ax: Any,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    points: bool | None = None,
) -> Any:
    model = regression_of(fit, "plot")
    fixed = population_columns(model, offsets=False)
    every = dict.fromkeys([*population_columns(model), *columns_of(model, model.recipe.structure.groupings)])
    if not (every if term is not None else fixed):
        raise InputError('type="predictions" needs a predictor, and this model has no fixed one.')
    if not isinstance(at, Mapping | None):
        raise InputTypeError(f"`at` must be a dict from columns to values; got {type(at).__name__}.")
    at = {check_choice("at", name, every): value for name, value in (at or {}).items()}
    if not all(map(pd.api.types.is_scalar, at.values())):
        raise InputError("`at` takes one value for each column. For a curve at each of several, use `by`.")
    given = [] if by is None else listed(by)
    splits = [check_choice("by", name, every) for name in given]
    if len(splits) > _MOST_BY:
        raise InputError(f"`by` takes at most {_MOST_BY} columns. Hold the others with `at`.")
    taken = [*at, *splits]
    of_mean = predictor_columns(model, False, parts_behind(model, "response"))
    flat = set(predictor_columns(model, False)) - {*of_mean, *field_indexes(model)}
    free = [name for name in fixed if name not in taken]
    terms = ([name for name in free if name not in flat] or free)[:MOST_PANELS] or fixed
    if isinstance(term, str) and term not in every and len(pair := term.split(":")) == 2:
        raise InputError(f"`term` is one column. For an interaction, pass {pair[0]!r}, by={pair[1]!r}.")
    terms = terms if term is None else [check_choice("term", name, every) for name in as_names(term)]
    if len(set(taken)) < len(taken) or set(terms) & set(taken):
        raise InputError("`term`, `by` and `at` must name different columns.")
    if points is None:
        # With an offset the rows have other exposures than the curve.
        points = model.design.fixed.offset is None
    first = _Facets.of(Curves.of(fit, model, terms[0], splits, at, level))
    count = len(first.titles)
    if count * len(terms) > _MOST_FACETS:
        if term is not None or count > _MOST_FACETS:
            raise InputError(
                f"`term` and `by` ask for {count * len(terms):,} panels, and a figure holds {_MOST_FACETS}. "
                "Name fewer, or choose one level with `at`."
            )
        terms = terms[: _MOST_FACETS // count]
    drawn = [first, *(_Facets.of(Curves.of(fit, model, name, splits, at, level)) for name in terms[1:])]
    widest, total = max(len(each.curves.sweep.names or ()) for each in drawn), count * len(terms)
    size = (max(6.0, min(0.2 * widest, 10)), 3.8) if total == 1 else (3.6, 2.9) if count <= 6 else (1.9, 1.6)
    across = None if count == 1 else count if count <= 4 else math.ceil(math.sqrt(1.6 * count))
    axes = panels(ax, total, size, across)
    for k, each in enumerate(drawn):
        own = axes[k * count : (k + 1) * count]
        # Only a figure of ours, with one term, is known to be a grid that can share its labels.
        grid = across if ax is None and len(terms) == 1 else None
        each.draw(own, model, points and not model.family.categorical, k == 0, grid, total == 1)
    return returned(axes)


@dataclass(frozen=True, eq=False)
class _Facets:
    """The first column of `by` has colours, if there are enough. The others have panels."""

    curves: Curves
    key: str | None  # the column that has colours
    names: list[str]  # of the colours, if there are several
    colour_of: Ints  # for each cell
    panel_of: Ints
    titles: list[str]

    @classmethod
    def of(cls, curves: Curves) -> Self:
        splits, key, names = list(curves.by.items()), None, curves.levels
        colours, rest = np.zeros(len(curves.cells), int), curves.cells
        if splits and not names and len(splits[0][1].values) <= _MOST_COLOURS:
            key, split = splits.pop(0)
            names, colours, rest = split.names or [], rest[:, 0], rest[:, 1:]
        distinct, panel_of = np.unique(rest, axis=0, return_inverse=True)
        titles = [
            ", ".join(
                f"{name}={(split.names or [])[k]}" for (name, split), k in zip(splits, codes, strict=True)
            )
            for codes in distinct
        ]
        return cls(curves, key, names, colours, panel_of.ravel(), titles)

    @property
    def _shifts(self) -> Floats:
        """Of each colour from a level's place."""
        count = max(len(self.names), 1)
        return (np.arange(count) - (count - 1) / 2) * 0.6 / count

    def draw(
        self,
        axes: list[Axes],
        model: RegressionModel,
        points: bool,
        key: bool,
        across: int | None,
        alone: bool,
    ) -> None:
        curves, handles = self.curves, {}
        for bands, first, panel in zip(curves.bands, self.colour_of, self.panel_of, strict=True):
            for colour, band in enumerate(bands, first):
                handles[colour] = self._draw_curve(axes[panel], band, colour)
        y, panel_of = self._draw_points(axes, model) if points else (np.empty(0), np.empty(0, int))
        low, high = _limits(curves, y)
        held = ", ".join(f"{name}={words(value)}" for name, value in curves.held.items())
        held, small = f"at {held}" * bool(held), len(axes) > 6
        for k, (ax, title) in enumerate(zip(axes, self.titles, strict=True)):
            ax.set_ylim(low, high)
            if beyond := np.count_nonzero(((y < low) | (y > high)) & (panel_of == k)):
                note = f"{beyond} beyond the axis"
                ax.text(0.99, 0.99, note, transform=ax.transAxes, ha="right", va="top", size="small")
            self._mark_x(ax, 3 if small else 6)
            lowest, leftmost = across is None or k + across >= len(axes), across is None or k % across == 0
            ax.tick_params(labelbottom=lowest, labelleft=leftmost)
            ax.set_xlabel(literal(curves.term, 20 if small else 40, 2) * lowest)
            ax.set_ylabel(literal(mean_label(model), 16 if small else 32, 2) * leftmost)
            title = title if across else " ".join([title, held])
            ax.set_title(literal(title, 70 if alone else 24 if small else 42, 2), fontsize="small")
        if across and held:
            axes[0].figure.suptitle(literal(held, 80, 2), fontsize="medium")
        if self.names and key:
            colours = sorted(handles)
            place = dict(loc="upper left", bbox_to_anchor=(1, 1)) if across else {}
            host, names = axes[across - 1 if across else 0], [self.names[k] for k in colours]
            legend(host, [handles[k] for k in colours], names, title=self.key and literal(self.key), **place)

    def _draw_curve(self, ax: Axes, band: Floats, colour: int) -> Any:
        (centre, low, high), sweep = band, self.curves.sweep
        if sweep.names is None:
            ax.fill_between(sweep.places, low, high, color=f"C{colour}", alpha=0.22, linewidth=0)
            return ax.plot(sweep.places, centre, color=f"C{colour}")[0]
        places = sweep.places + self._shifts[colour]
        ax.vlines(places, low, high, f"C{colour}", linewidth=2)
        return ax.plot(places, centre, "o", color=f"C{colour}")[0]

    def _draw_points(self, axes: list[Axes], model: RegressionModel) -> tuple[Floats, Ints]:
        """Give the responses drawn, and the panel of each."""
        curves, rng, trials = self.curves, np.random.default_rng(0), model.rows.trials
        belongs = (curves.cell_of >= 0) & (True if trials is None else trials[curves.rows] > 0)
        shown = rng.permutation(np.flatnonzero(belongs))[:_MOST_POINTS]
        rows, cells, x = curves.rows[shown], curves.cell_of[shown], curves.sweep.observed[shown]
        y, colours = model.rows.y[rows] / (1 if trials is None else trials[rows]), self.colour_of[cells]
        if curves.sweep.names is not None:
            x = x + self._shifts[colours] + rng.uniform(-0.15, 0.15, len(x)) / len(self._shifts)
        lower, upper = model.rows.take(rows).interval  # a censored row points to where its value lies
        markers = np.select([lower == upper, upper == np.inf, lower == -np.inf], ["o", "^", "v"], "d")
        shades = np.array([f"C{k}" if self.key else FAINT for k in colours], str)
        for k, ax in enumerate(axes):
            own = self.panel_of[cells] == k
            alpha = 0.7 if own.sum() < 500 else 0.25
            for marker in dict.fromkeys(["o", *markers[own]]):
                at = own & (markers == marker)
                ax.scatter(
                    x[at], y[at], 12, list(shades[at]), marker=marker, alpha=alpha, linewidths=0, zorder=0
                )
        return y, self.panel_of[cells]

    def _mark_x(self, ax: Axes, count: int) -> None:
        sweep = self.curves.sweep
        if sweep.names is not None:
            name_ticks(ax, sweep.names)
        elif sweep.places.dtype.kind == "M":
            date_ticks(ax, count)
        else:
            few_ticks(ax.xaxis, count)


def _limits(curves: Curves, y: Floats) -> tuple[float, float]:
    """Follow the responses and the curves. Neither a band's far end nor a few wild rows may flatten them."""
    bands = np.ma.masked_invalid(curves.bands)
    centres = bands[..., 0, :]
    # Beside enough rows, even a curve may run off the top, where it has left its own data behind.
    kept = np.ma.median(centres, axis=-1) if len(y) >= 10 and curves.sweep.names is None else centres
    core = np.append(
        kept.compressed(), [] if len(y) >= 10 else np.ma.median(bands, axis=(0, 1, 3)).compressed()
    )
    if len(y):
        bulk = np.append(core, window(y))
        core = bulk if np.ptp(y) > 3 * np.ptp(bulk) else np.append(core, y)
    if not len(core):
        return 0, 1
    reach = _OVERHANG * np.ptp(core)
    core = np.append(core, np.clip(bands.compressed(), core.min() - reach, core.max() + reach))
    margin = 0.05 * np.ptp(core) or 0.5
    return core.min() - margin, core.max() + margin


def mean_label(model: RegressionModel) -> str:
    return Quantity(model, "response", None).name
