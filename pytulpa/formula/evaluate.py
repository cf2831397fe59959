"""Evaluate expressions on a table, with a fixed table of functions and a memory of the training data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pytulpa.errors import InputError
from pytulpa.formula import hygiene
from pytulpa.formula.clocks import on_one_clock
from pytulpa.formula.functions import Call, binary, find_function, unary
from pytulpa.formula.matching import like_training
from pytulpa.formula.reading import read_column
from pytulpa.formula.syntax import Node
from pytulpa.formula.terms import MAX_COLUMNS
from pytulpa.formula.values import Unusable, Value, as_factor, constant, extend_levels

Memory = dict[tuple[str, str], Any]  # by what is remembered, and the column or call that it is for

_TRUE, _FALSE = constant(1, "logical"), constant(0, "logical")
_CONSTANTS = {"TRUE": _TRUE, "FALSE": _FALSE, "Inf": constant(math.inf), "NaN": constant(math.nan)}
_NA = constant(math.nan, "logical")
# Unlike the constants above, these give way to a column of the same name.
_NAMED = {
    **dict.fromkeys(("T", "True"), _TRUE),
    **dict.fromkeys(("F", "False"), _FALSE),
    **dict.fromkeys(("pi", "np.pi", "math.pi"), constant(math.pi)),
    **dict.fromkeys(("np.inf", "math.inf"), constant(math.inf)),
    **dict.fromkeys(("np.nan", "math.nan"), _NA),
    **dict.fromkeys(("np.e", "math.e"), constant(math.e)),
}


class Evaluator:
    """Evaluates on training data, and fills `memory`; or, given that memory, on new data.

    Where the training data are only some of a table's rows, `known` has what all of them would have taught.
    """

    def __init__(
        self, frame: pd.DataFrame, memory: Memory | None = None, known: Memory | None = None
    ) -> None:
        self.frame, self.known = frame, known or {}
        self.training = memory is None
        self.memory: Memory = {} if memory is None else memory
        self.argument = "data" if self.training else "newdata"
        self.names = set(frame.columns.tolist())
        self.used: set[str] = set()
        self._read: dict[tuple[str, bool], Value] = {}
        self._checked: dict[tuple[str, bool], Value] = {}
        self._made: dict[Node, int] = {}  # the columns of matrices that each call has added

    def variable(self, node: Node, as_levels: bool = False) -> Value:
        """Evaluate one variable of a model, which must have a value for each row."""
        value = self.evaluate(node, as_levels)
        if not value.per_row:
            if node.kind == "name":
                raise node.error(hygiene.absent_column(node.value, self.frame, self.argument))
            raise node.error(f"{node.text} does not have one value for each row. Use a column of the data.")
        if self.training and value.kind == "text" and not as_levels:
            for name in dict.fromkeys(node.names()):
                source = self._checked.get((name, False))
                if source and source.kind == "text" and set(source.levels) <= set(value.levels):
                    hygiene.check_text_is_levels(name, source)
        declared = (self._checked.get((name, True)) for name in node.names())
        if self.training and value.has_levels and any(each and each.kind == "text" for each in declared):
            hygiene.query_levels(node.text, value)
        return value

    def evaluate(self, node: Node, as_levels: bool = False) -> Value:
        try:
            match node.kind:
                case "number" | "string":
                    return constant(node.value)
                case "constant":
                    if node.value == "NULL":
                        raise Unusable("NULL can only stand for an argument that is left out")
                    return _CONSTANTS.get(node.value, _NA)
                case "name":
                    return self._name(node, as_levels)
                case "paren":
                    return self.evaluate(node.args[0], as_levels)
                case "unary":
                    operand = self.evaluate(node.args[0])
                    return _trace_undefined(unary(node.value, operand), [operand], can_fail=False)
                case "chain":
                    return self._chain(node)
            return self._call(node)
        except Unusable as problem:
            stop = "" if str(problem).endswith((".", "?")) else "."
            raise node.error(f"Cannot evaluate {node.text[:200]}: {problem}{stop}") from None

    def series(self, name: str) -> pd.Series:
        column = self.frame[name]
        if isinstance(column, pd.DataFrame):
            raise InputError(f"`{self.argument}` has {column.shape[1]} columns named {name!r}. Rename them.")
        return column

    def read(self, name: str, as_levels: bool = False) -> Value:
        """Read a column as it is, without judging it."""
        if (name, as_levels) not in self._read:
            plain = self._read.get((name, False))
            reusable = plain is not None and plain.kind != "number"
            self._read[name, as_levels] = (
                plain if plain and reusable else read_column(self.series(name), as_levels)
            )
        return self._read[name, as_levels]

    def column(self, name: str, as_levels: bool = False) -> Value:
        """Read a column, checked if it is training data, and matched to the training data if not."""
        if (name, as_levels) not in self._checked:
            self.used.add(name)
            key = ("levels" if as_levels else "column", name)
            if self.training:
                value = self.read(name, as_levels)
                if value.kind == "text":
                    hygiene.check_spellings(name, value, levels_meant=as_levels)
                elif as_levels and not value.has_levels:
                    value = as_factor(value)
                    hygiene.query_codes(name, value)
                self.memory[key] = replace(value, data=value.data[:0].copy())
            else:
                trained = self.memory[key]
                value = like_training(name, self.series(name), trained)
                if trained.kind == "factor":
                    value = extend_levels(value, trained.levels)
            self._checked[name, as_levels] = value
        return self._checked[name, as_levels]

    def _name(self, node: Node, as_levels: bool) -> Value:
        name = node.value
        was_column = self.training or ("levels" if as_levels else "column", name) in self.memory
        if name in self.names and was_column:
            return self.column(name, as_levels)
        if name in _NAMED and (self.training or not was_column):
            return _NAMED[name]
        if name == ".":
            raise node.error("A . stands for the other columns only as a term, not inside a call.")
        raise node.error(hygiene.absent_column(name, self.frame, self.argument))

    def _chain(self, node: Node) -> Value:
        left = self.evaluate(node.args[0])
        for symbol, operand in zip(node.tags, node.args[1:], strict=True):
            right = self.evaluate(operand)
            result = binary(self._context(node), symbol, left, right)
            left = _trace_undefined(result, [left, right], can_fail=not result.has_levels)
        return left

    def _call(self, node: Node) -> Value:
        if not self.training and ("summary", node.text) in self.memory:
            return self.memory["summary", node.text]
        function = find_function(node)
        named, extra, nulls = function.match(node)
        arguments = {
            name: constant(arg.value)
            if name in function.symbols and arg.kind == "name"
            else self.evaluate(arg, name in function.as_levels)
            for name, arg in named.items()
        }
        others = [self.evaluate(arg, "..." in function.as_levels) for _, arg in extra]
        inputs = on_one_clock([*arguments.values(), *others])
        arguments, others = dict(zip(arguments, inputs, strict=False)), inputs[len(arguments) :]
        result = function.run(self._context(node, extra, nulls), arguments, others)
        if result.per_row and (added := _width(result) - sum(map(_width, inputs))) > 0:
            self._made[node] = added
            if sum(self._made.values()) > MAX_COLUMNS:
                raise node.error(f"The formula has more than {MAX_COLUMNS:,} columns, which is the limit.")
        if self.training and not result.per_row and any(value.per_row for value in inputs):
            result = self.memory["summary", node.text] = self.known.get(("summary", node.text), result)
        return _trace_undefined(result, inputs, function.can_be_undefined)

    def _context(self, node: Node, extra: Any = (), nulls: Any = ()) -> Call:
        def remember(what: str, learn: Callable[[], Any]) -> Any:
            if self.training:
                self.memory[what, node.text] = self.known.get((what, node.text)) or learn()
            return self.memory[what, node.text]

        return Call(remember, self.frame.index, tuple(extra), tuple(nulls))


def column_names(node: Node) -> Iterator[str]:
    """Give the names in an expression that can only be columns, unlike ``pi`` or the sum in ``C(f, sum)``."""
    if node.kind == "name" and node.value not in _NAMED:
        yield node.value
    words: list[Node] = []
    if node.kind == "call":
        function = find_function(node)
        words = [arg for name, arg in function.match(node)[0].items() if name in function.symbols]
    for arg in node.args:
        if not (arg.kind == "name" and (arg in words or arg.text == "None")):
            yield from column_names(arg)


def _width(value: Value) -> int:
    return value.data.shape[1] if value.per_row and value.data.ndim == 2 else 0


def _trace_undefined(result: Value, inputs: Sequence[Value], can_fail: bool) -> Value:
    """Mark the rows of `result` that are NaN through a fault here or earlier, not through missing data."""
    inherited = [value.undefined for value in inputs if value.undefined is not None]
    if not result.per_row or result.undefined is not None or not (can_fail or inherited):
        return result
    if not (missing := result.missing()).any():
        return result
    undefined = missing & can_fail
    for value in inputs:
        undefined &= ~value.missing() if value.per_row else not value.missing().any()
    for rows in inherited:
        undefined |= rows & missing
    return replace(result, undefined=undefined)
