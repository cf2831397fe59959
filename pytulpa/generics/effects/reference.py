"""R's emmeans' reference grid: the cells to report, and the weights of the rows averaged in each."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.errors import InputTypeError, check_choice
from pytulpa.formula.parser import parse
from pytulpa.generics.effects.averaging import Averager, Cells, distinct_rows
from pytulpa.generics.effects.grid import combinations
from pytulpa.generics.effects.table import INESTIMABLE, label_names
from pytulpa.generics.effects.variables import (
    Variable,
    field_indexes,
    fitted_table,
    label_of,
    names_in,
    predictor_columns,
)
from pytulpa.model.estimability import null_spaces

_WEIGHTS = ("equal", "proportional", "outer", "cells", "flat")
FIXED = "a column of the fixed terms, smooths or fields"


@dataclasses.dataclass(frozen=True, eq=False)
class ReferenceGrid:
    averager: Averager  # with the fields only if the grid names one of their times, sites or groups
    cells: Cells
    notes: list[str]
    within: tuple[str, ...]  # the labels that contrasts hold fixed
    why_inestimable: str

    @classmethod
    def of(cls, averager: Averager, specs: Any, by: Any, at: Any, weights: str) -> "ReferenceGrid":
        specs, by = _read_specs(specs, by, averager.needed)
        if not isinstance(at, Mapping | None):
            raise InputTypeError(f"`at` must be a dict from columns to values; got {at.__class__.__name__}.")
        names = names_in("at", list(at or {}), averager.needed, FIXED)
        at = dict(zip(names, (at or {}).values(), strict=True))
        fields = not {*specs, *by, *at}.isdisjoint(field_indexes(averager.model))
        averager = dataclasses.replace(averager, fields=fields)
        cells, notes = _cells(averager, specs, by, at, check_choice("weights", weights, _WEIGHTS))
        within = label_names(averager.quantity.labelled(cells.labels).columns)[len(specs) :]
        advice = ' For only the combinations that occur, use weights="flat" or "cells".'
        return cls(averager, cells, notes, tuple(within), INESTIMABLE + advice * (weights in _WEIGHTS[:3]))


def _read_specs(specs: Any, by: Any, columns: list[str]) -> tuple[list[str], list[str]]:
    by = names_in("by", by, columns, FIXED)
    if isinstance(specs, str) and specs not in columns and (specs == "1" or set(specs) & set("~|*:+(")):
        sides = parse(specs if "~" in specs else f"~ {specs}", "specs")
        if sides.left is not None:
            raise sides.left.error("`specs` has no left side. For contrasts, use pairs(emmeans(fit, ...)).")
        first, *others = sides.right.args if sides.right.is_chain("|") else [sides.right]
        specs, by = first.names(), [*(name for node in others for name in node.names()), *by]
    by = names_in("specs", by, columns, FIXED)
    return [name for name in names_in("specs", specs, columns, FIXED) if name not in by], by


def _cells(
    averager: Averager, specs: list[str], by: list[str], at: dict[str, Any], weights: str
) -> tuple[Cells, list[str]]:
    """The grid, in which the first of `specs` changes fastest from cell to cell, and notes on the rest."""
    model, shown = averager.model, [*specs, *by]
    sites = [name for name in field_indexes(model) if averager.fields and name not in (*shown, *at)]
    unbounded = [name for name in averager.needed if name not in (*averager.of_predictors, *shown, *at)]
    hidden = [name for name in averager.needed if name not in (*shown, *sites, *unbounded)]
    with_effects, relevant = (
        predictor_columns(model, False, parts) for parts in (None, averager.quantity.parts)
    )
    values, counted = {}, {}
    for name in [*shown[::-1], *hidden]:
        variable = Variable.of(model, name)
        if variable.is_factor or (name in with_effects and name not in at and variable.has_two_values):
            chosen = np.arange(len(variable.levels))
            if name in at:
                chosen = pd.unique(variable.places(variable.given(at[name], "at"), "at"))
            values[name] = variable.levels.iloc[chosen]
            counted[name] = variable, chosen
        else:
            values[name] = (
                variable.given(at[name], "at")
                if name in at
                else variable.from_numbers(np.array([variable.mean]))
            )
    if sites:  # only the combinations that were fitted: a grid of coordinates would be mostly new sites
        fitted = fitted_table(model, sites)[0]
        values[sites[0]] = pd.Series(distinct_rows(fitted)[0])
    grid, positions = combinations(values)
    if sites:
        grid = pd.concat(
            [grid.drop(columns=sites[0]), fitted.iloc[grid[sites[0]]].set_axis(grid.index)], axis=1
        )
    labels = combinations({name: values[name] for name in shown[::-1]})[0][shown]

    def counts(names: list[str]) -> Floats:
        return _counts(len(grid), [(*counted[name], positions[name]) for name in names if name in counted])

    if weights == "outer":
        shares = np.prod([counts([]), *(counts([name]) for name in hidden)], axis=0)
    else:
        shares = counts({"equal": [], "proportional": hidden}.get(weights, [*shown, *hidden]))
    if null_spaces(model):  # a nested factor leaves columns aliased
        shares = shares * _nesting(counted, positions, hidden if weights == "equal" else [])
    codes = np.arange(len(grid)) // (len(grid) // len(labels))
    cells = Cells.averaging(grid, codes, np.sign(shares) if weights == "flat" else shares, labels)
    over = [name for name in hidden if len(values[name]) > 1 and name in relevant]
    held = [f"{name} = {label_of(values[name].iloc[0])}" for name in hidden if len(values[name]) == 1]
    notes = [f"Averaged over {', '.join(over)}, with {weights} weights."] * bool(over)
    notes += [f"Averaged over the fitted values of {', '.join(sites)}."] * bool(sites)
    notes += [f"At {', '.join(held)}."] * bool(held)
    notes += [f"Not truncated by {', '.join(unbounded)}."] * bool(unbounded)
    notes += ["Fields are left out."] * (bool(field_indexes(model)) and not averager.fields)
    return cells, notes + ["Random effects are zero."] * bool(model.design.groups)


def _nesting(
    factors: dict[str, tuple[Variable, Ints]], positions: dict[str, Ints], balanced: list[str]
) -> Floats | float:
    """Weights for the grid that keep each level of a nested factor within the levels that it lies in.

    Those that are to be `balanced` share their outer level's weight, however many of them there are.
    """
    shares: Floats | float = 1.0
    for name, (inner, chosen) in factors.items():
        first, outer_levels = np.unique(inner.codes, return_index=True)[1][-len(inner.levels) :], []
        for other, (outer, tried) in factors.items():
            lies_in = outer.codes[first]
            if len(outer.levels) < len(inner.levels) and (lies_in[inner.codes] == outer.codes).all():
                shares = shares * (lies_in[chosen][positions[name]] == tried[positions[other]])
                outer_levels.append(lies_in[chosen])
        if outer_levels and name in balanced:
            _, nest, sizes = np.unique(outer_levels, axis=1, return_inverse=True, return_counts=True)
            shares = shares / sizes[nest.ravel()][positions[name]]
    return shares


def _counts(size: int, factors: list[tuple[Variable, Ints, Ints]]) -> Floats:
    """For each row of the grid, the fitted rows that share its levels of these factors."""
    if not factors:
        return np.ones(size)
    fitted, wanted = np.zeros(len(factors[0][0].column), np.intp), np.zeros(size, np.intp)
    inside = np.ones(len(fitted), bool)
    for variable, chosen, positions in factors:
        codes = pd.Index(chosen).get_indexer(variable.codes)
        fitted, wanted, inside = (
            fitted * len(chosen) + codes,
            wanted * len(chosen) + positions,
            inside & (codes >= 0),
        )
    return np.bincount(fitted[inside], factors[0][0].weights[inside], size)[wanted]
