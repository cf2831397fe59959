"""Predicted means over one predictor, and the fitted rows that belong to each curve."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import InputError
from pytulpa.fit_data import FitData
from pytulpa.formula.matching import like_training
from pytulpa.formula.reading import read_column
from pytulpa.formula.structure import Grouping
from pytulpa.formula.values import as_factor
from pytulpa.generics.effects.variables import columns_in
from pytulpa.generics.prediction import predict
from pytulpa.model.regression import RegressionModel
from pytulpa.plots.canvas import words

_GRID, _FEW_VALUES, _MOST_CELLS = 100, 12, 1000


@dataclass(frozen=True, eq=False)
class Sweep:
    """The values at which one column is tried."""

    values: pd.Series  # as `newdata` takes them
    places: Floats  # on the axis
    observed: Floats  # each fitted row's place
    names: list[str] | None = None  # of the levels, if it is drawn as a factor

    @classmethod
    def of(cls, column: pd.Series, coded: bool, few: bool = False) -> "Sweep":
        """A `coded` column feeds a factor, so only values that it had are safe.

        `few` gives three numbers, and places each row at the nearest.
        """
        value = read_column(column)
        distinct, first, codes = np.unique(value.data, return_index=True, return_inverse=True)
        # Numbers that label groups repeat, and `by` wants every one of them.
        most = max(_FEW_VALUES, few * len(column) // 2) if coded else 4 if few else 2
        if value.has_levels or len(distinct) <= most:
            factor = as_factor(value)
            distinct, first, codes = np.unique(factor.data, return_index=True, return_inverse=True)
            return cls(column.iloc[first], np.arange(len(first)), codes, [factor.levels[k] for k in distinct])
        if few:
            chosen: Ints = np.unique(np.quantile(codes, [0.1, 0.5, 0.9], method="inverted_cdf"))
            values = column.iloc[first[chosen]]
            nearest = np.abs(value.data[:, None] - distinct[chosen]).argmin(axis=1)
            return cls(values, np.arange(len(chosen)), nearest, [words(v) for v in values])
        if coded:
            chosen = np.unique(np.linspace(0, len(first) - 1, _GRID).astype(int))
            grid, values = distinct[chosen], column.iloc[first[chosen]]
        else:
            grid = np.linspace(distinct[0], distinct[-1], _GRID)
            values = pd.Series(_dates(grid) if value.kind == "date" else grid)
            if value.source == "duration":
                values = pd.to_timedelta(values, "D")
            if value.zone is not None:  # plain dates would be read on the column's own clock
                values = values.dt.tz_localize("UTC")
        return cls(
            values, *((_dates(grid), _dates(value.data)) if value.kind == "date" else (grid, value.data))
        )


def _dates(days: Floats) -> Floats:
    return np.round(days * 86_400e6).astype(np.int64).astype("datetime64[us]")


def population_columns(model: RegressionModel, offsets: bool = True) -> list[str]:
    """Those that a prediction without random effects reads."""
    structure = model.recipe.structure
    parts = structure.predictors(groups=False)
    nodes = [node for part in parts for term in (*part.terms, part.offsets * offsets) for node in term]
    return columns_in(model, [*nodes, *(variable.node for variable in structure.field_variables())])


def columns_of(model: RegressionModel, groupings: Iterable[Grouping]) -> list[str]:
    terms = (term for each in groupings for term in (*each.columns.terms, each.factors))
    return columns_in(model, (node for term in terms for node in term))


def _coded_columns(model: RegressionModel) -> list[str]:
    """Those that name levels, or a field's nodes."""
    structure, variables = model.recipe.structure, model.recipe.structure.variables()
    nodes = [variables[text] for text in model.recipe.levels if text in variables]
    nodes += [
        each.node for each in structure.field_variables() if each.as_levels or each in structure.of_fields
    ]
    return columns_in(model, [*nodes, *structure.grouping_variables().values()])


def typical(column: pd.Series) -> Any:
    """The commonest level, or the median among the values that occur."""
    value = read_column(column)
    if value.has_levels:
        return column.iloc[int(np.argmax(value.data == np.bincount(value.data).argmax()))]
    return column.iloc[int(np.argsort(value.data)[(len(column) - 1) // 2])]


def _groups_named(
    model: RegressionModel, data: pd.DataFrame, named: list[str]
) -> tuple[list[Grouping], dict[str, str]]:
    """The random effects that these columns bring in, and each column that one of them decides.

    A subject brings its own treatment, and the effect of the site that it lies in.
    """
    every, population = model.recipe.structure.groupings, population_columns(model)

    def has_factor(grouping: Grouping, columns: Iterable[str]) -> bool:
        return set(columns_in(model, grouping.factors)).issubset(columns)

    own = set(named).difference(population)
    chosen = [
        each for each in every if has_factor(each, named) or own.intersection(columns_of(model, [each]))
    ]
    decided: dict[str, str] = {}
    for key in set(named).intersection(columns_in(model, (node for each in chosen for node in each.factors))):
        counts = data.groupby(key, observed=True).nunique().max()
        decided |= {name: key for name in counts.index[counts == 1] if name not in named}
    return [each for each in every if each in chosen or has_factor(each, [*named, *decided])], decided


def _re_form(groupings: list[Grouping]) -> str:
    bars = []
    for each in groupings:
        *slopes, factor = (
            ":".join(node.text for node in term) for term in (*each.columns.terms, each.factors)
        )
        bars.append(f"({' + '.join([str(int(each.columns.intercept)), *slopes])} | {factor})")
    return f"~ {' + '.join(bars)}" if bars else "NA"


def _rows_at(column: pd.Series, held: Any, coded: bool, asked: bool) -> Bools:
    """A column with a few values picks the rows that have the held one.

    A continuous column picks none out, unless its value was asked for: then it picks the nearest third.
    """
    value = read_column(column)
    same = (column == held).to_numpy(bool) if value.kind != "date" else np.zeros(len(column), bool)
    if value.has_levels:
        return same | (column.astype(str) == str(held)).to_numpy(bool)
    if same.any() and column.nunique() <= (np.inf if coded else min(_FEW_VALUES, len(column) / 3)):
        return same
    if not asked:
        return np.ones(len(column), bool)
    gaps = np.abs(value.data - like_training(str(column.name), pd.Series([held]), value).data)
    return gaps <= np.quantile(gaps, 1 / 3)


@dataclass(frozen=True, eq=False)
class Curves:
    """One curve for each cell, a combination of the values of the columns in `by`."""

    term: str
    sweep: Sweep
    by: dict[str, Sweep]
    cells: Ints  # (cells, len(by)): positions among those values
    levels: list[str]  # of a categorical response, each with its own curve in every cell
    bands: Floats  # (cells, levels or 1, 3, places): the prediction and its limits
    held: dict[str, Any]
    rows: Ints  # the fitted rows that count
    cell_of: Ints  # each of those rows' cell, or -1 if it has other values than the held ones

    @classmethod
    def of(
        cls, fit: FitData, model: RegressionModel, term: str, by: list[str], at: dict[str, Any], level: float
    ) -> Self:
        rows, coded = np.flatnonzero(model.rows.weights), _coded_columns(model)
        population = population_columns(model)
        every = dict.fromkeys([*population, *columns_of(model, model.recipe.structure.groupings)])
        data = model.data[list(every)].iloc[model.recipe.kept[rows]].reset_index(drop=True)
        groupings, decided = _groups_named(model, data, [term, *by, *at])
        needed = dict.fromkeys([*population, *columns_of(model, groupings)])
        held = {
            name: at[name] if name in at else typical(data[name])
            for name in needed
            if name not in (term, *by, *decided)
        }
        sweep = Sweep.of(data[term], term in coded)
        splits = {name: Sweep.of(data[name], name in coded, few=True) for name in by}
        cells, cell_of = _cells(splits, len(rows), only_observed=bool(groupings))
        cell, place = np.divmod(np.arange(len(cells) * len(sweep.values)), len(sweep.values))
        table = pd.DataFrame({term: sweep.values.array[place], **held})
        for (name, split), codes in zip(splits.items(), cells.T, strict=True):
            table[name] = split.values.array[codes[cell]]
        for name, key in decided.items():
            firsts = data.drop_duplicates(key)
            # A new group has the values of the first, and the title says so.
            found = pd.Index(firsts[key]).get_indexer(table[key])
            table[name] = firsts[name].array[np.maximum(found, 0)]
            if key in at and name in population:
                held[name] = table[name].iloc[0]
        result = predict(fit, table, "response", True, level, _re_form(groupings))
        levels = list(result["fit"]) if model.family.categorical else []
        bands = np.stack([result[part].to_numpy() for part in ("fit", "lower", "upper")])
        bands = bands.reshape(3, len(cells), len(sweep.values), -1).transpose(1, 3, 0, 2)
        grouped = columns_in(model, (node for each in groupings for node in each.factors))
        for name, value in held.items():
            cell_of[~_rows_at(data[name], value, name in grouped, name in at)] = -1
        return cls(term, sweep, splits, cells, levels, bands, held, rows, cell_of)


def _cells(splits: dict[str, Sweep], n_rows: int, only_observed: bool) -> tuple[Ints, Ints]:
    """The combinations to draw, and each row's. A group goes only with the values that it had."""
    if not splits:
        return np.zeros((1, 0), int), np.zeros(n_rows, int)
    shape = [len(split.values) for split in splits.values()]
    flat = np.ravel_multi_index([split.observed.astype(int) for split in splits.values()], shape)
    if (count := len(np.unique(flat)) if only_observed else int(np.prod(shape))) > _MOST_CELLS:
        raise InputError(f"`by` asks for {count:,} curves, and at most {_MOST_CELLS:,} are drawn. Use `at`.")
    kept = np.unique(flat) if only_observed else np.arange(count)
    return np.transpose(np.unravel_index(kept, shape)), np.searchsorted(kept, flat)
