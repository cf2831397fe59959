"""What transforms such as ``scale()`` and ``poly()`` would learn from all the rows.

Those that need moments get them from a Gauss quadrature rule of the column: m points with weights, which
share its first 2m - 1 moments (Golub and Welsch 1969). Those that need only the ends of a column find them
among the survey's rows. The rest, which need quantiles, are refused.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.errors import InputError
from pytulpa.formula.evaluate import Evaluator, Memory
from pytulpa.formula.functions import FUNCTIONS, Call, find_function
from pytulpa.formula.functions.bases import MAX_DEGREE, recurrence
from pytulpa.formula.syntax import Node
from pytulpa.formula.values import Unusable, Value, as_factor, flag, numbers, whole
from pytulpa.imports import scipy

# What the evaluator remembers that one row of each level is enough to teach.
_OF_LEVELS = ("column", "levels", "factor", "left out", "count", "known levels", "checked", "first code")
_MOST_ROUNDS = 2  # of the survey, which leaves the fit enough of its six passes


@dataclass(frozen=True, eq=False)
class Rule:
    """Stands for the finite values of one column."""

    size: int  # the most points
    points: Floats
    weights: Floats

    @classmethod
    def of(cls, size: int, values: Floats, weights: Floats) -> "Rule":
        if len(np.unique(values[:1000])) <= size and len(pd.unique(values)) <= size:
            points, codes = np.unique(values, return_inverse=True)
            return cls(size, points, np.bincount(codes, weights, len(points)).astype(float))
        middle, shifts, norms = recurrence(values, size, weights)
        points, vectors = scipy.linalg.eigh_tridiagonal(shifts, norms[1:-1])
        return cls(size, middle + points, weights.sum() * vectors[0] ** 2)

    def __add__(self, other: "Rule") -> "Rule":
        return Rule.of(
            self.size, np.append(self.points, other.points), np.append(self.weights, other.weights)
        )

    @property
    def count(self) -> int:
        return round(self.weights.sum())

    @property
    def mean(self) -> float:
        return float(self.points[0] + np.average(self.points - self.points[0], weights=self.weights))

    def squares(self, about: float, less: int) -> float:
        """The sum of squares about a value, over the count `less` some."""
        return float(self.weights @ (self.points - about) ** 2 / max(self.count - less, 1))


Rules = dict[str, list[Rule]]  # by the call that needs them; one for each column that it is given

_SUMMARIES: dict[str, Callable[[Rule], float]] = {
    "mean": lambda rule: rule.mean,
    "sum": lambda rule: rule.mean * rule.count,
    "var": lambda rule: rule.squares(rule.mean, 1),
    "sd": lambda rule: rule.squares(rule.mean, 1) ** 0.5,
    "np.var": lambda rule: rule.squares(rule.mean, 0),
    "np.std": lambda rule: rule.squares(rule.mean, 0) ** 0.5,
}
_OF_MOMENTS = (*_SUMMARIES, "scale", "center", "poly")
_OF_ENDS = ("min", "max", "range", "cut", "bs", "ns")


def _kind(node: Node) -> str | None:
    """The function that a call is to, under whichever of its names."""
    if node.kind != "call":
        return None
    found = find_function(node).implementation
    return next((name for name in (*_OF_MOMENTS, *_OF_ENDS) if FUNCTIONS[name].implementation is found), None)


class Trial(Evaluator):
    """Keeps the value of every expression, and judges nothing, since it has only some of the rows."""

    def __init__(
        self, frame: pd.DataFrame, memory: Memory | None = None, known: Memory | None = None
    ) -> None:
        super().__init__(frame, memory, known)
        self.values: dict[str, tuple[Node, Value]] = {}
        self._cache: dict[tuple[str, bool], Value] = {}

    def evaluate(self, node: Node, as_levels: bool = False) -> Value:
        if (key := (node.text, as_levels)) not in self._cache:
            value = self._cache[key] = super().evaluate(node, as_levels)
            self.values[node.text + " as levels" * as_levels] = node, value
        return self._cache[key]

    def attempt(self, node: Node, as_levels: bool = False) -> list[Value]:
        """Evaluate it, or as many of its parts as these rows allow: ``relevel()`` may lack its level here."""
        try:
            return [self.evaluate(node, as_levels)]
        except InputError:
            return [value for arg in node.args for value in self.attempt(arg)]

    def column(self, name: str, as_levels: bool = False) -> Value:
        if not self.training:
            return super().column(name, as_levels)
        value = self.read(name, as_levels)
        value = as_factor(value) if as_levels and not value.has_levels else value
        self.memory["levels" if as_levels else "column", name] = replace(value, data=value.data[:0].copy())
        return value

    def _context(self, node: Node, extra: Any = (), nulls: Any = ()) -> Call:
        call = super()._context(node, extra, nulls)
        return replace(call, remember=lambda what, learn: what == "checked" or call.remember(what, learn))

    def arguments(self, node: Node) -> tuple[dict[str, Value], list[Value]]:
        function = find_function(node)
        named, extra, _ = function.match(node)
        values = {name: self.evaluate(arg, name in function.as_levels) for name, arg in named.items()}
        return values, [self.evaluate(arg) for _, arg in extra]


def calls_for_moments(expressions: list[Node]) -> Iterator[Node]:
    """Inner calls come before those that hold them."""
    for node in expressions:
        yield from calls_for_moments(list(node.args))
        if _kind(node) in _OF_MOMENTS:
            yield node


def _degree(named: dict[str, Value], others: list[Value]) -> int:
    given = others[0] if len(others) == 1 and not others[0].per_row else named.get("degree")
    return 1 if given is None else whole(given, "degree", 1, MAX_DEGREE)


def rules_of(node: Node, trial: Trial) -> list[Rule]:
    """The rules of one block of rows. There are none if the call learns nothing from them."""
    kind, (named, others) = _kind(node), trial.arguments(node)
    values = [value for value in (named.get("x"), *others) if value and value.per_row]
    if not values or flag(named.get("raw"), "raw"):
        return []
    columns = [column for value in values for column in np.atleast_2d(numbers(value).T)]
    size = _degree(named, others) + 1 if kind == "poly" else 2
    finite = (column[np.isfinite(column)] for column in columns)
    return [Rule.of(size, column, np.ones(len(column))) for column in finite]


def learn(expressions: list[Node], rules: Rules, frame: pd.DataFrame) -> Trial:
    """Evaluate on the survey's rows with what all the rows teach, which is then in the result's `known`."""
    trial = Trial(frame)
    with np.errstate(all="ignore"):
        for node in calls_for_moments(expressions):
            if rules.get(node.text):
                try:
                    trial.known |= _learnt(node, rules[node.text], trial)
                except Unusable as problem:
                    raise node.error(f"Cannot evaluate {node.text}: {problem}.") from None
        for node in expressions:
            trial.evaluate(node)
    return trial


def _learnt(node: Node, rules: list[Rule], trial: Trial) -> Memory:
    kind, (named, others) = _kind(node), trial.arguments(node)
    if kind == "poly" and all(len(rule.points) == rule.size for rule in rules):
        return {("poly", node.text): [recurrence(r.points, r.size - 1, r.weights) for r in rules]}
    # The survey's rows have every fault that the table has, such as a missing or an infinite value.
    own = Trial(trial.frame, known=trial.known)
    value = own.evaluate(node)
    if kind in _SUMMARIES:
        if "trim" in named or not all(each.per_row for each in others):
            return {}
        if np.isfinite(value.data).all():
            value = replace(value, data=np.array([_SUMMARIES[kind](functools.reduce(operator.add, rules))]))
        return {("summary", node.text): value}
    if kind == "poly":
        raise Unusable("its degree must be less than the number of distinct values")
    middle, spread = own.memory["scale", node.text]
    if _is_estimated(named.get("center")):
        middle = np.array([rule.mean for rule in rules])
    if kind == "scale" and _is_estimated(named.get("scale")):
        centres = np.broadcast_to(middle, len(rules))
        spread = np.sqrt([rule.squares(centre, 1) for rule, centre in zip(rules, centres, strict=True)])
    return {("scale", node.text): (middle, spread)}


def _is_estimated(setting: Value | None) -> bool:
    return setting is None or (setting.kind == "logical" and flag(setting, ""))


def rounds_needed(expressions: list[Node], trial: Trial) -> int:
    """Count the survey's passes. What a transform has made is right only in the pass after it has learnt."""
    whats: dict[str, set[str]] = {}
    for what, text in trial.memory:
        whats.setdefault(text, set()).add(what)
    values = {node.text: value for node, value in trial.values.values()}
    most = 1

    def depth(node: Node) -> int:
        nonlocal most
        own, value = whats.get(node.text, set()), values.get(node.text)
        learns = bool(own.difference(_OF_LEVELS)) and not _has_given_breaks(node, trial)
        learns |= "known levels" in own and value is not None and not value.has_levels  # their positions
        count = max(map(depth, node.args), default=0) + learns
        most = max(most, count + (value is not None and value.per_row and value.has_levels))
        if most > _MOST_ROUNDS:
            raise node.error(
                f"{node.text} nests too many transforms that learn from the rows: on a Dask table, each "
                "would take a pass of its own. Compute the innermost as a column first."
            )
        return count

    for node in expressions:
        depth(node)
    return most


def _has_given_breaks(node: Node, trial: Trial) -> bool:
    return _kind(node) == "cut" and trial.arguments(node)[0]["breaks"].data.size > 1


def refuse_unlearnt(trial: Trial) -> None:
    """Refuse whatever took from the survey's rows something that all the rows would give otherwise."""
    nodes = {node.text: node for node, _ in trial.values.values()}
    for key, state in trial.memory.items():
        if key[0] in _OF_LEVELS or key in trial.known:
            continue
        node = nodes[key[1]]
        if key[0] == "knots" and len(state) > 2 and "knots" not in trial.arguments(node)[0]:
            knots = ", ".join(f"{knot:.4g}" for knot in state[1:-1])
            raise node.error(
                f"{node.text} puts its knots at quantiles, which need all the rows of a Dask table in one "
                f"place. Give them instead of `df`. A sample of the rows suggests knots = c({knots})."
            )
        if _kind(node) not in _OF_ENDS:
            raise node.error(
                f"{node.text} needs all the rows of a Dask table in one place. Compute it with Dask, and "
                "write the number in the formula."
            )
