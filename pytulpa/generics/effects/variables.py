"""The columns of the data that a model reads, whatever terms they go on to make."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints, listed, variance_divisor
from pytulpa.errors import InputError, InputTypeError, listing, suggestion
from pytulpa.formula.evaluate import Evaluator
from pytulpa.formula.frames import view_as_frame
from pytulpa.formula.reading import read_column
from pytulpa.formula.syntax import Node, composed
from pytulpa.formula.values import Value, as_factor, number_label
from pytulpa.model.fields.combined import Scaled
from pytulpa.model.regression import RegressionModel

_MICROSECONDS = 86_400e6  # in a day, the unit in which formulas read dates and durations


def columns_in(model: RegressionModel, nodes: Iterable[Node]) -> list[str]:
    known = set(model.recipe.variables)
    return list(dict.fromkeys(name for node in nodes for name in node.names() if name in known))


def needed_columns(model: RegressionModel, groups: bool, fields: bool = True) -> list[str]:
    """All that a prediction reads, offsets included."""
    structure = model.recipe.structure
    factors = structure.grouping_variables().values() if groups else ()
    latent = (each.node for each in structure.field_variables(fields))
    return columns_in(model, [*structure.variables(groups).values(), *latent, *factors])


def field_indexes(model: RegressionModel) -> list[str]:
    """The times, sites and groups of the fields. A varying coefficient's own column only multiplies one."""
    structure = model.recipe.structure
    areas = (own for each in structure.specials() if each.node.is_call("spatial") for own in each.variables)
    read = [*structure.of_fields, *areas]
    for term in model.fields.terms:
        if term.source != "smooth" and isinstance(term.field, Scaled) and term.field.by in read:
            read.remove(term.field.by)
    return columns_in(model, (each.node for each in read))


def predictor_columns(
    model: RegressionModel, groups: bool, parts: Collection[str] | None = None
) -> list[str]:
    """Those with an effect in the `parts`: not an offset's, nor an index of groups or fields."""
    structure = model.recipe.structure
    sides = [*structure.parts.items(), *((each.part, each.columns) for each in structure.groupings if groups)]
    wanted = (side for part, side in sides if parts is None or part in parts)
    smooths = (each for each in structure.specials() if not each.node.is_call("spatial"))
    nodes = [node for side in wanted for term in side.terms for node in term]
    nodes += [own.node for each in smooths if parts is None or each.part in parts for own in each.variables]
    return columns_in(model, nodes)


def latent_columns(model: RegressionModel, groups: bool, fields: bool) -> list[list[str]]:
    """For each term that draws an effect afresh at values that were not fitted, the columns that index it."""
    structure = model.recipe.structure
    of_groups = [columns_in(model, each.factors) for each in structure.groupings if groups]
    return [*of_groups, field_indexes(model)] if fields else of_groups


def group_columns(model: RegressionModel) -> tuple[str, ...]:
    """Those that only name the groups of random effects."""
    names = (name for own in latent_columns(model, True, False) for name in own)
    others = needed_columns(model, groups=False)
    return tuple(name for name in names if name not in others)


def fitted_table(model: RegressionModel, names: Iterable[str]) -> tuple[pd.DataFrame, Floats]:
    """These columns of the fitted rows that count, and each row's weight."""
    counted = model.rows.weights > 0
    table, rows = model.data[list(dict.fromkeys(names))], model.recipe.kept[counted]
    return table if len(rows) == len(table) else table.iloc[rows], model.rows.weights[counted]


def names_in(argument: str, given: Any, choices: Collection[str], what: str) -> list[str]:
    """Read one name or several, each of which must be among `choices`."""
    given = [] if given is None else listed(given)
    for name in given:
        if not isinstance(name, str):
            raise InputTypeError(f"`{argument}` takes columns by name; got {name!r}.")
        if composed(name) not in choices:
            known = f"Those are {listing(choices, 20)}." if len(choices) else "There are none."
            raise InputError(f"`{argument}`: {name!r} is not {what}.{suggestion(name, choices)} {known}")
    return list(dict.fromkeys(map(composed, given)))


def level_codes(column: pd.Series) -> Ints:
    """Number a column's values in the order of a factor's levels. A missing one is -1."""
    return as_factor(read_column(column, as_levels=True)).data


def label_of(value: Any) -> str:
    """One value of a column, in a label."""
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).upper()
    if isinstance(value, float | np.floating):
        return number_label(float(value)) if float(value).is_integer() else f"{value:.7g}"
    return str(value).removesuffix(" 00:00:00")


@dataclass(frozen=True, eq=False)
class Variable:
    """One column, as the fitted rows had it."""

    model: RegressionModel
    name: str
    column: pd.Series
    weights: Floats

    @classmethod
    def of(cls, model: RegressionModel, name: str) -> "Variable":
        table, weights = fitted_table(model, [name])
        return cls(model, name, table[name], weights)

    @functools.cached_property
    def _as_levels(self) -> bool:
        """In ``year + (1 | year)`` a column is read both ways, and its own effect is a number's."""
        recipe = self.model.recipe
        if ("levels", self.name) not in recipe.memory:
            return False
        factors = (node for text, node in recipe.structure.variables().items() if text in recipe.levels)
        return ("column", self.name) not in recipe.memory or self.name in columns_in(self.model, factors)

    @functools.cached_property
    def value(self) -> Value:
        return read_column(self.column, self._as_levels)

    @property
    def is_factor(self) -> bool:
        """Whether it has no values between its levels."""
        return self._as_levels or self.value.has_levels or self.value.kind == "logical"

    @property
    def is_binary(self) -> bool:
        return not self.is_factor and self.limits == (0, 1) and len(self.levels) == 2

    @functools.cached_property
    def _factor(self) -> tuple[Ints, Ints, list[str]]:
        factor = as_factor(self.value)
        used, first = np.unique(factor.data, return_index=True)
        used, first = used[used >= 0], first[used >= 0]
        codes = np.where(factor.data < 0, -1, np.searchsorted(used, factor.data))
        return codes, first, [factor.levels[code] for code in used]

    @property
    def codes(self) -> Ints:
        """Each row's place among `levels`."""
        return self._factor[0]

    @property
    def levels(self) -> pd.Series:
        """The distinct values in order, in the column's own type."""
        return self.column.iloc[self._factor[1]].reset_index(drop=True)

    @property
    def labels(self) -> list[str]:
        return self._factor[2]

    @functools.cached_property
    def _observed(self) -> tuple[Floats, Floats]:
        present = ~np.isnan(self.value.data)
        return self.value.data[present], self.weights[present]

    @property
    def limits(self) -> tuple[float, float]:
        return float(self._observed[0].min()), float(self._observed[0].max())

    @property
    def has_two_values(self) -> bool:
        return bool(np.isin(self._observed[0], self.limits).all())

    @property
    def mean(self) -> float:
        return float(np.average(self._observed[0], weights=self._observed[1]))

    @property
    def sd(self) -> float:
        values, weights = self._observed
        return float(np.sqrt(weights @ (values - self.mean) ** 2 / variance_divisor(weights.sum())))

    def quantiles(self, probabilities: list[float]) -> Floats:
        """R's type 7, of the rows as their weights repeat them."""
        order = np.argsort(self._observed[0])
        values, ends = self._observed[0][order], np.cumsum(self._observed[1][order])
        places = np.multiply(probabilities, max(ends[-1] - 1, 0))
        below, above = (
            values.take(np.searchsorted(ends, places // 1 + k, "right"), mode="clip") for k in (0, 1)
        )
        return below + places % 1 * (above - below)

    def typical(self) -> pd.Series:
        """The commonest level, or the mean, which for whole numbers is rounded, as in marginaleffects."""
        if self.is_factor or self.is_binary:
            return self.levels.iloc[[np.bincount(self.codes + 1, self.weights)[1:].argmax()]]
        whole = self.value.source == "number" and not (self._observed[0] % 1).any()
        return self.from_numbers(np.array([round(self.mean) if whole else self.mean], float))

    def given(self, values: Any, argument: str) -> pd.Series:
        """Read the values that a user asks for: one, several, or a function of the column."""
        values = values(self.column) if callable(values) else values
        values = list(values) if isinstance(values, set | frozenset) else values
        column = view_as_frame({self.name: values}, argument)[self.name].reset_index(drop=True)
        if column.empty or column.isna().any():
            raise InputError(
                f"`{argument}` needs one or more values for {self.name!r}, none of them missing."
            )
        return column

    def _read(self, table: pd.DataFrame) -> Value:
        if self.name not in table:
            raise InputError(f"`newdata` has no column {self.name!r}.")
        return Evaluator(table, self.model.recipe.memory).column(self.name, self._as_levels)

    def places(self, values: pd.Series, argument: str) -> Ints:
        """Find values among `levels`."""
        factor = as_factor(self._read(values.to_frame(self.name)))
        places = pd.Index(self.labels).get_indexer(factor.levels)[factor.data]
        if (places < 0).any():
            raise InputError(
                f"`{argument}`: {self.name!r} has no level {listing(values[places < 0].tolist())}. "
                f"Its levels are {listing(self.labels)}."
            )
        return places

    def numbers(self, table: pd.DataFrame) -> Floats:
        """Its values in any table, as a formula reads them: dates and durations are in days."""
        return self._read(table).data

    def from_numbers(self, numbers: Floats) -> pd.Series:
        """Undo `numbers`."""
        if self.value.source not in ("date", "duration"):
            return pd.Series(numbers, copy=False)
        with np.errstate(invalid="ignore"):
            elapsed = pd.Series(np.rint(numbers * _MICROSECONDS).astype("timedelta64[us]"))
        if self.value.source == "duration":
            return elapsed
        moments = elapsed + np.datetime64(0, "us")
        zone = self.value.zone
        return moments if zone is None else moments.dt.tz_localize("UTC").dt.tz_convert(zone)
