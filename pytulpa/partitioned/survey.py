"""The first pass: a few rows from which the formula learns what it would from them all.

They are a random sample, and witnesses: a row for each level of every expression, for the ends of its range,
and for each kind of value that might be refused. The checks of the formula and the family then run on them.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Ints
from pytulpa.errors import InputError
from pytulpa.formula import hygiene
from pytulpa.formula.evaluate import Memory
from pytulpa.formula.structure import Structure
from pytulpa.formula.syntax import Node
from pytulpa.formula.terms import MAX_COLUMNS
from pytulpa.formula.values import Unusable, Value, as_factor
from pytulpa.partitioned.table import BLOCK_ROWS, Partitions, stacked
from pytulpa.partitioned.transforms import (
    Rules,
    Trial,
    calls_for_moments,
    learn,
    refuse_unlearnt,
    rounds_needed,
    rules_of,
)

_SAMPLED = 4000  # rows, for the checks that go by what most of a column is like
_MOST_WITNESSES = 20 * MAX_COLUMNS  # a model that needs more has too many columns to be fitted
_FEW_OUTCOMES = 4  # a response with no more has witnesses for each, which show that it is not separated
_BOUNDS = ("lower", "upper", "lb", "ub")  # a missing one is open, and its row complete

Claim = tuple[float, int]  # a score and a row's number. The least one wins


@dataclass(frozen=True, eq=False)
class Survey:
    n_rows: int
    rows: pd.DataFrame
    numbers: Ints  # of those rows: unique, and rising through the table
    claims: dict[Hashable, Claim]  # by what the row is a witness of
    rules: Rules  # less any that some block could not give
    sums: dict[str, float]  # of the numeric columns

    def __add__(self, other: "Survey") -> "Survey":
        claims = dict(self.claims)
        for tag, claim in other.claims.items():
            if tag in claims or len(claims) < _MOST_WITNESSES:
                claims[tag] = min(claim, claims.get(tag, claim))
        numbers = np.append(self.numbers, other.numbers)
        kept = np.isin(numbers, [number for _, number in claims.values()])
        rules = {
            text: [ours + theirs for ours, theirs in zip(own, other.rules[text], strict=True)]
            for text, own in self.rules.items()
            if text in other.rules
        }
        sums = {name: total + other.sums[name] for name, total in self.sums.items() if name in other.sums}
        rows = stacked([self.rows, other.rows])[kept]
        return Survey(self.n_rows + other.n_rows, rows, numbers[kept], claims, rules, sums)


@dataclass(frozen=True, eq=False)
class _Surveyor:
    structure: Structure
    categorical: bool  # the family reads a numeric response as levels
    quota: int  # of sampled rows from each block
    memory: Memory | None = None  # from an earlier round

    def __call__(self, frame: pd.DataFrame, key: int) -> Survey:
        trial, structure = Trial(frame, self.memory), self.structure
        for node in structure.expressions():
            trial.attempt(node)
        values = {text: value for text, (_, value) in trial.values.items() if value.per_row}
        # Such as weights, and the columns of expressions that an earlier round has settled.
        values |= {name: trial.read(name) for name in self._columns(frame) if name not in values}
        response = next(iter(trial.attempt(structure.response)), None) if structure.response else None
        if response and self.categorical and response.data.ndim == 1:
            values["~"] = response = as_factor(response)
        claims: dict[Hashable, Claim] = {"last": (-key, len(frame) - 1)}
        for group, rows in self._groups(trial, response):
            for text, value in values.items():
                for tag, score, place in _witnesses(value.take(rows)):
                    claims[text, group, tag] = score, rows[place]
        rng = np.random.default_rng(key)
        drawn = rng.choice(len(frame), min(self.quota, len(frame)), replace=False)
        for slot, place in zip(rng.choice(_SAMPLED, len(drawn), replace=False).tolist(), drawn, strict=True):
            claims[slot] = rng.exponential() / len(frame), place
        places, first = np.unique([place for _, place in claims.values()]), key * BLOCK_ROWS
        claims = {tag: (float(score), first + int(place)) for tag, (score, place) in claims.items()}
        sums = {n: float(np.nansum(v.data)) for n, v in values.items() if n in frame and v.kind == "number"}
        return Survey(len(frame), frame.iloc[places], first + places, claims, self._rules(trial), sums)

    def _columns(self, frame: pd.DataFrame) -> list[str]:
        read = {name for node in self.structure.expressions() for name in node.names()}
        removed = {node.value for node in self.structure.removed_variables() if node.kind == "name"}
        return [name for name in frame.columns if name in read or name not in removed]

    def _rules(self, trial: Trial) -> Rules:
        rules = {}
        for node in calls_for_moments(self.structure.expressions()):
            try:
                rules[node.text] = rules_of(node, trial)
            except (InputError, Unusable):
                continue
        return rules

    def _groups(self, trial: Trial, response: Value | None) -> Iterator[tuple[Hashable, Ints]]:
        """A level counts only if a complete row has it, so those have their own witnesses."""
        structure, frame = self.structure, trial.frame
        nodes = [*structure.variables().values()]
        nodes += [node for role, node in structure.left.nodes.items() if role not in _BOUNDS]
        nodes += [node for node in structure.removed_variables() if node.kind != "name"]
        named = {name for node in structure.expressions() for name in node.names()}
        incomplete = (
            frame[[name for name in frame.columns if name not in named]].isna().any(axis=1).to_numpy()
        )
        for value in (value for node in nodes for value in trial.attempt(node) if value.per_row):
            incomplete = incomplete | value.missing()
        groups: dict[Hashable, Bools] = {"complete": ~incomplete}
        if response and response.per_row and not response.has_levels:
            zero = (response.data.reshape(len(frame), -1) == 0) @ 2 ** np.arange(response.data[:1].size)
            groups = {
                code: ~incomplete & (zero == code) for code in range(min(zero.max() + 1, _FEW_OUTCOMES))
            }
        elif response and response.per_row and len(response.levels) <= _FEW_OUTCOMES:
            groups = {(label,): ~incomplete & (response.data == k) for k, label in enumerate(response.levels)}
        for group, chosen in (groups | {"incomplete": incomplete}).items():
            if chosen.any():
                yield group, np.flatnonzero(chosen)


def _witnesses(value: Value) -> Iterator[tuple[Hashable, float, Any]]:
    """Give what each shows, its score, and its row."""
    if value.has_levels:
        codes, places = np.unique(value.data, return_index=True)
        for code, place in zip(codes[: MAX_COLUMNS + 2].tolist(), places, strict=False):
            yield (value.levels[code],) if code >= 0 else "missing", 0, place
        return
    for j, data in enumerate(np.atleast_2d(value.data.T)):
        kinds = {"fraction": (data != np.rint(data)) & (finite := np.isfinite(data))}
        if not finite.all():
            kinds |= {"missing": np.isnan(data), "above": data == np.inf, "below": data == -np.inf}
        yield from (((j, kind), 0, chosen.argmax()) for kind, chosen in kinds.items() if chosen.any())
        for sign in (1, -1) if finite.any() else ():
            scores = np.where(finite, sign * data, np.inf)
            yield (j, sign), scores[place := scores.argmin()], place


def take_survey(table: Partitions, structure: Structure, categorical: bool) -> tuple[Survey, int]:
    """Give the survey, and the passes that it took."""
    expressions = structure.expressions()
    surveyor = _Surveyor(structure, categorical, math.ceil(_SAMPLED / table.needed.npartitions))
    if (survey := table.total(surveyor)) is None:
        raise InputError("`data` has no rows.")
    _check_rows(survey, expressions)
    trial, passes = learn(expressions, survey.rules, survey.rows), 1
    if rounds_needed(expressions, trial) > 1 or _lacking(expressions, survey):
        survey, passes = table.total(replace(surveyor, memory=trial.memory)) or survey, 2
        trial = learn(expressions, survey.rules, survey.rows)
    for node in _lacking(expressions, survey):
        raise node.error(f"{node.text} could not be evaluated in every partition. Compute it as a column.")
    refuse_unlearnt(trial)
    return survey, passes


def _lacking(expressions: list[Node], survey: Survey) -> list[Node]:
    return [node for node in calls_for_moments(expressions) if node.text not in survey.rules]


def _check_rows(survey: Survey, expressions: list[Node]) -> None:
    """To show a last row of totals, those before it are scaled to the sum of all that they stand for."""
    trial, names = Trial(survey.rows), (name for node in expressions for name in node.names())
    columns = {name: trial.read(name) for name in names if name in trial.names}
    for name, value in columns.items():
        if value.kind == "number" and (rest := np.nansum(value.data[:-1])):
            with np.errstate(all="ignore"):
                factor = (survey.sums.get(name, np.nan) - value.data[-1]) / rest
                columns[name] = replace(value, data=np.append(value.data[:-1] * factor, value.data[-1]))
    hygiene.check_rows(survey.rows, columns)
