"""Intervals, one above another."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_choice
from pytulpa.fit_data import FitData, regression_of
from pytulpa.generics.estimates import tail_probabilities
from pytulpa.generics.export.selection import variables_of
from pytulpa.generics.parameters import parameter_names, parameter_quantiles, positions_of
from pytulpa.plots.canvas import (
    FAINT,
    MAIN,
    Axes,
    few_ticks,
    heading,
    literal,
    number,
    one_panel,
    panels,
    percent,
    returned,
)
from pytulpa.plots.parameters import as_names, select

_MOST_NAMED, _MOST_LEVELS_NAMED = 100, 120
_SOME_NAMED = 20  # where there is no room for all
_NAME_WIDTH = 40


def forest_size(names: Sequence[str], most: int = _MOST_NAMED) -> tuple[float, float]:
    """Inches for a panel with these row names."""
    longest = max(map(len, names))
    if len(names) > most:
        return 3.2 + 0.075 * min(longest, _NAME_WIDTH), 5.0
    return 3.2 + 0.075 * min(longest, _NAME_WIDTH), 1.0 + len(names) * (
        0.34 if longest > _NAME_WIDTH else 0.2 if len(names) <= 60 else 0.14
    )


def draw_forest(
    ax: Axes, names: Sequence[str], centres: Floats, limits: Floats, most: int = _MOST_NAMED
) -> None:
    """`limits` is (2, rows) for a thin line, or (4, rows), rising, for a thick one within it."""
    rows, named = np.arange(len(names)), len(names) <= most
    ax.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    ax.hlines(rows, limits[0], limits[-1], MAIN, linewidth=1.2 if named else 0.6, alpha=1 if named else 0.4)
    if named and len(limits) == 4:
        ax.hlines(rows, limits[1], limits[2], MAIN, linewidth=3.5)
    ax.plot(
        centres, rows, "o", color=MAIN, markersize=5 if named else 1.5, markerfacecolor="w" if named else MAIN
    )
    ax.set_yticks(rows if named else [], [literal(name, _NAME_WIDTH, 2) for name in names] if named else [])
    ax.set_ylim(len(names) - 0.4, -0.6)
    few_ticks(ax.xaxis, 5)


def annotate_rows(ax: Axes, notes: Sequence[str]) -> None:
    """Write a note at the right of each row."""
    for row, note in enumerate(notes):
        ax.text(1.03, row, note, transform=ax.get_yaxis_transform(), va="center", fontsize="small")


def _limits(fit: FitData, columns: Any, level: float) -> Floats:
    low, high = tail_probabilities("level", level)
    return parameter_quantiles(fit, columns, [low, 0.25, 0.75, high] if level > 0.5 else [low, high])


def intervals(fit: FitData, term: Any, ax: Any, *, level: float = 0.95) -> Axes:
    columns = (positions_of(fit, "term", None) if term is None else []) or select(fit, term)
    known = parameter_names(fit.model)
    names = [known[j] for j in columns]
    limits, centres = _limits(fit, columns, level), parameter_quantiles(fit, columns, [0.5])[0]
    width, height = forest_size(names)
    ax = one_panel(ax, (width + 2.4, height))
    draw_forest(ax, names, centres, limits)
    if len(names) <= _MOST_NAMED:
        ends = zip(centres, limits[0], limits[-1], strict=True)
        annotate_rows(
            ax, [f"{number(centre)}  [{number(low)}, {number(high)}]" for centre, low, high in ends]
        )
    else:
        ax.set_ylabel(f"{len(names):,} parameters, in order")
    _zoom_past_intercepts(ax, names, centres, limits)
    ax.set_xlabel(f"median, {'50% and ' if len(limits) == 4 else ''}{percent(level)} interval")
    return ax


def _zoom_past_intercepts(ax: Axes, names: list[str], centres: Floats, limits: Floats) -> None:
    """An intercept that would flatten the slopes is left off the scale, with an arrow towards it."""
    slopes = np.array([not name.endswith("(Intercept)") for name in names])
    if not slopes.any():
        return
    low, high = min(limits[0, slopes].min(), 0), max(limits[-1, slopes].max(), 0)
    if np.ptp(np.append(limits, 0)) > 4 * (high - low) > 0:
        low, high = low - 0.08 * (high - low), high + 0.08 * (high - low)
        ax.set_xlim(low, high)
        for row in np.flatnonzero((centres < low) | (centres > high)):
            edge, arrow = (low, "<") if centres[row] < low else (high, ">")
            ax.plot(edge, row, arrow, color=MAIN, clip_on=False)


def random_effects(fit: FitData, term: Any, ax: Any, *, level: float = 0.95) -> Any:
    """A panel for each column of each term, with the levels in the order of their effects."""
    effects = [each for each in variables_of(fit.model) if each.group is not None]
    if effects:
        end = regression_of(fit, "plot").group_columns.stop
        effects = [each for each in effects if each.columns[0] < end]
    if not effects:
        raise InputError('type="ranef" needs random effects, such as (1 | group), and this fit has none.')
    if term is not None:
        known = sorted({name for each in effects for name in (each.name, str(each.group))})
        wanted = [check_choice("term", name, known) for name in as_names(term)]
        effects = [each for each in effects if each.name in wanted or each.group in wanted]
    summaries = [
        (fit.inference.quantiles(each.columns, [0.5])[0], _limits(fit, each.columns, level))
        for each in effects
    ]
    width, height = np.max([forest_size(each.levels, _MOST_LEVELS_NAMED) for each in effects], axis=0)
    axes = panels(ax, len(effects), (width, height))
    for own, each, (centres, limits) in zip(axes, effects, summaries, strict=True):
        order = np.argsort(-centres)
        draw_forest(
            own, [each.levels[k] for k in order], centres[order], limits[:, order], _MOST_LEVELS_NAMED
        )
        label = str(each.group)
        if len(order) > _MOST_LEVELS_NAMED:
            ranks = np.linspace(0, len(order) - 1, _SOME_NAMED).round().astype(int)
            own.set_yticks(ranks, [literal(each.levels[k], _NAME_WIDTH, 1) for k in order[ranks]])
            own.set_ylim(1.02 * len(order), -0.02 * len(order))
            label += f": {_SOME_NAMED} of {len(order):,} levels named"
        own.set_ylabel(literal(label, 60, 1))
        heading(own, each.name)
        own.set_xlabel(f"effect, {percent(level)} interval")
    return returned(axes)
