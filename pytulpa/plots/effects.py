"""Tables of effects: comparisons as a forest, and means over their labels."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.errors import InputError
from pytulpa.generics.effects.averaging import distinct_rows
from pytulpa.generics.effects.table import Effects, Source, labels_of, source_of
from pytulpa.generics.effects.variables import label_of
from pytulpa.plots.canvas import (
    FAINT,
    MOST_PANELS,
    Axes,
    few_ticks,
    heading,
    legend,
    literal,
    name_ticks,
    number,
    one_panel,
    panels,
    percent,
    returned,
)
from pytulpa.plots.forest import annotate_rows, draw_forest, forest_size

_BAND = ["estimate", "conf.low", "conf.high"]
_OWN_LABELS = ("term", "contrast", "hypothesis")  # whose values speak for themselves
_MOST_COLOURS = 10  # in matplotlib's cycle
_MOST_TICKS = 12  # numbers with more values than this are drawn as a curve
_MOST_ACROSS = 20  # levels with more than this read better down the page
_MOST_ANNOTATED = 60


def effects(x: Effects, *, ax: Any = None) -> Any:
    source, labels = source_of(x, "plot")[0], labels_of(x).reset_index(drop=True)
    bands = x[_BAND].to_numpy(float).T
    if not np.isfinite(bands).any():
        raise InputError("Every row of this table is NaN, so there is nothing to draw.")
    varying = [name for name in labels if labels[name].nunique() > 1]
    if curves := [name for name in varying if _is_curve(labels[name], source)]:
        return _means(
            labels, [curves[0], *(name for name in varying if name != curves[0])], bands, source, ax
        )
    if source.null is not None or not varying or (len(varying) == 1 and varying[0] in source.groups):
        return _forest(labels, varying, bands, source, ax)
    if labels[varying[0]].nunique() > _MOST_ACROSS:
        return _forest(labels, varying, bands, source, ax)
    return _means(labels, varying, bands, source, ax)


def _axis_label(source: Source) -> str:
    return f"{source.quantity}, {percent(round(source.tails[1] - source.tails[0], 12))} interval"


def _names(labels: pd.DataFrame, bare: bool = False) -> list[str]:
    """Each row's labels. Unless they are `bare`, the data's columns are named too."""
    return [
        ", ".join(
            label_of(value) if bare or name in _OWN_LABELS else f"{name} = {label_of(value)}"
            for name, value in zip(labels.columns, row, strict=True)
        )
        for row in labels.to_numpy(object)
    ]


def _forest(labels: pd.DataFrame, varying: list[str], bands: Any, source: Source, ax: Any) -> Axes:
    alone = len(varying) == 1
    names = [name or "overall" for name in _names(labels[varying] if varying else labels, bare=alone)]
    width, height = forest_size(names)
    ax = one_panel(ax, (width + 2.4, height + 0.3))
    draw_forest(ax, names, bands[0], bands[1:])
    ax.lines[0].remove()  # the mark at zero, which is not where every table has no effect
    ax.relim()
    finite = bands[np.isfinite(bands)]
    if source.null is not None:
        ax.axvline(source.null, color=FAINT, linewidth=0.8, zorder=0)
        finite = np.append(finite, source.null)
    if source.null == 1 and finite.min() > 0 and finite.max() > 3 * finite.min():
        ax.set_xscale("log")
    ax.update_datalim([(finite.min(), 0), (finite.max(), 0)])
    ax.autoscale(axis="x")
    few_ticks(ax.xaxis, 5)
    if len(names) <= _MOST_ANNOTATED:
        notes = (f"{number(mid)}  [{number(low)}, {number(high)}]" for mid, low, high in bands.T)
        annotate_rows(ax, ["not estimable" if "nan" in note else note for note in notes])
    if alone and varying[0] not in _OWN_LABELS:
        ax.set_ylabel(literal(varying[0]))
    if varying:
        heading(ax, _names(labels.drop(columns=varying)[:1])[0], 50)
    ax.set_xlabel(literal(_axis_label(source), 50, 2))
    return ax


def _is_curve(column: pd.Series, source: Source) -> bool:
    """Whole numbers may be codes, so they need to be many and evenly spaced."""
    if column.dtype.kind not in "iufM" or column.name in source.groups:
        return False
    if column.dtype.kind in "fM":
        return column.nunique() > 3
    return column.nunique() > _MOST_TICKS and len(set(np.diff(np.unique(column)))) == 1


def _means(labels: pd.DataFrame, varying: list[str], bands: Any, source: Source, ax: Any) -> Any:
    """The first label runs along the axis, the second gives colours if it can, and the rest give panels."""
    across, *others = varying
    coloured = [name for name in others if labels[name].nunique() <= _MOST_COLOURS][:1]
    faceted = [name for name in labels if name not in (across, *coloured)]
    (first_places, places), (first_colours, colours), (first_panels, panel) = (
        distinct_rows(labels[names]) for names in ([across], coloured, faceted)
    )
    if len(first_panels) > MOST_PANELS:
        raise InputError(
            f"The plot would have {len(first_panels)} panels. Pick rows for at most {MOST_PANELS}."
        )
    axes = panels(ax, len(first_panels), (6.0, 3.8) if len(first_panels) == 1 else (3.6, 2.9))
    curve, count = _is_curve(labels[across], source), len(first_colours)
    for number_of_panel, (own, title) in enumerate(
        zip(axes, _names(labels[faceted].iloc[first_panels]), strict=True)
    ):
        handles = []
        for k in range(count):
            rows = np.flatnonzero((panel == number_of_panel) & (colours == k))
            if curve:
                rows = rows[np.argsort(labels[across].array[rows])]
                at = labels[across].iloc[rows]
                own.fill_between(at, *bands[1:, rows], color=f"C{k}", alpha=0.22, linewidth=0)
            else:
                at = places[rows] + (k - (count - 1) / 2) * 0.5 / count
                own.vlines(at, *bands[1:, rows], f"C{k}", linewidth=2)
            handles += own.plot(at, bands[0, rows], "-" if curve else "o", color=f"C{k}")
        if source.null is not None:
            own.axhline(source.null, color=FAINT, linewidth=0.8, zorder=0)
        if not curve:
            name_ticks(own, _names(labels[[across]].iloc[first_places], bare=True))
        elif labels[across].dtype.kind == "M":
            own.tick_params(axis="x", labelrotation=30)
        if coloured and own is axes[0]:
            legend(
                own,
                handles,
                _names(labels[coloured].iloc[first_colours], bare=True),
                title=literal(coloured[0]),
            )
        own.set(
            xlabel=literal(across, 40, 2),
            ylabel=literal(_axis_label(source), 32, 3) if own is axes[0] else "",
        )
        heading(own, title, 40)
    limits = np.array([own.get_ylim() for own in axes])
    for own in axes:
        own.set_ylim(limits[:, 0].min(), limits[:, 1].max())
    return returned(axes)
