"""R's term algebra: from the right-hand side of a formula to an ordered list of terms."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytulpa.errors import warn
from pytulpa.formula.syntax import Node, make_node

MAX_COLUMNS = 10_000
MAX_CELLS = 1_000_000_000
_MAX_PRODUCTS = 1_000_000  # pairs of terms multiplied, over a whole formula

Term = tuple[Node, ...]
_Sum = dict[int, None]  # an ordered set of terms, each with one bit for each of its variables


@dataclass(frozen=True)
class Terms:
    """An expanded right-hand side."""

    intercept: bool
    terms: tuple[Term, ...]  # by degree, then as written
    offsets: tuple[Node, ...]
    bars: tuple[Node, ...]  # the chains ``columns | group``
    with_bars: tuple[Term, ...]  # `terms`, with each bar and special in its place among them
    variables: tuple[Node, ...]  # all but the bars and specials, those of removed terms too
    specials: tuple[Node, ...] = ()  # the calls that stand for smooths and fields


def expand(right: Node, response: Node | None = None, dot: Sequence[str] | Terms | None = None) -> Terms:
    """Expand the term operators.

    Where ``.`` is allowed, `dot` is what it stands for: columns, or another formula's terms less its offsets.
    """
    algebra = _Algebra(dot)
    response_bit = algebra.bit(response.without_parentheses()) if response else 0
    found = algebra.encode(right)
    if response and response_bit in found:
        del found[response_bit]
        warn(f"The response {response.text} is also a term, and was dropped from the right-hand side.")
    variables = [node for node, _ in algebra.variables.values()]
    terms, bars, with_bars, offsets, specials = [], [], [], list[Node](), list[Node]()
    for bits in sorted(found, key=int.bit_count):
        term = tuple(variables[place] for place in _places(bits))
        special = next((node for node in term if _is_latent(node) or _is_offset(node)), None)
        if special is None or _is_latent(special):
            with_bars.append(term)
        if special is None:
            terms.append(term)
        elif len(term) > 1:
            by = " For a curve that depends on g, write s(x, by = g)." * special.is_call("s", "te")
            raise special.error(f"{special.text} cannot be part of an interaction. Add it with +.{by}")
        elif is_bar(special):
            bars.append(special)
        else:
            (offsets if _is_offset(special) else specials).append(special)
    plain = tuple(node for node in variables if not _is_latent(node))
    return Terms(
        algebra.intercept, tuple(terms), tuple(offsets), tuple(bars), tuple(with_bars), plain, tuple(specials)
    )


def is_bar(node: Node) -> bool:
    return node.is_chain("|", "||")


def _is_latent(node: Node) -> bool:
    return is_bar(node) or node.is_call("s", "te", "spatial")


def _is_offset(node: Node) -> bool:
    return node.is_call("offset", "stats::offset")


def _places(bits: int) -> Iterable[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _union(terms: _Sum) -> _Sum:
    return {functools.reduce(operator.or_, terms): None} if terms else {}


class _Algebra:
    def __init__(self, dot: Sequence[str] | Terms | None) -> None:
        self.dot = dot
        self.dot_terms: _Sum | None = None
        self.variables: dict[str, tuple[Node, int]] = {}
        self.intercept = True
        self.adding = True
        self.work = 0

    def bit(self, node: Node) -> int:
        return self.variables.setdefault(node.text, (node, 1 << len(self.variables)))[1]

    def encode(self, node: Node) -> _Sum:
        if node.kind == "paren":
            inner = node.args[0]
            return {self.bit(inner): None} if is_bar(inner) else self.encode(inner)
        if is_bar(node):
            raise node.error(
                "Put a random-effect term in parentheses, as in y ~ x + (1 | g). For a logical 'or', use I()."
            )
        if node.kind in ("number", "constant", "string"):
            if node.text not in ("0", "1"):
                hint = "backticks around a column name" if node.kind == "string" else "I() around arithmetic"
                raise node.error(f"{node.text} is not a term: only 0 and 1 stand alone. Put {hint}.")
            self.intercept = self.adding == (node.text == "1")
            return {}
        if node.kind == "name" and node.value == ".":
            return self.encode_dot(node)
        if node.kind == "unary" and node.value != "!":
            return self.encode(node.args[0]) if node.value == "+" else self.remove({}, node.args[0])
        if node.is_chain("^"):
            return self.power(node)
        if node.kind == "chain" and set(node.tags) <= {"+", "-", "*", "/", ":", "%in%"}:
            terms = self.encode(node.args[0])
            for symbol, operand in zip(node.tags, node.args[1:], strict=True):
                terms = self.combine(terms, symbol, operand)
                self.check_size(len(terms), operand)
            return terms
        return {self.bit(node): None}

    def encode_dot(self, node: Node) -> _Sum:
        if self.dot is None:
            raise node.error("A . cannot stand here. Name the columns.")
        if isinstance(self.dot, Terms) and self.adding and not self.dot.intercept:
            self.intercept = False
        if self.dot_terms is None:
            if isinstance(self.dot, Terms):
                terms = self.dot.with_bars
            else:
                self.check_size(len(self.dot), node)
                terms = tuple((make_node("name", name, node.source, node.position),) for name in self.dot)
            self.dot_terms = dict.fromkeys(sum(map(self.bit, term)) for term in terms)
        self.check_size(0, node, work=10 * len(self.dot_terms))
        return dict(self.dot_terms)

    def combine(self, left: _Sum, symbol: str, operand: Node) -> _Sum:
        if symbol == "-":
            return self.remove(left, operand)
        right = self.encode(operand)
        if symbol == "+":
            left.update(right)
            return left
        if (right and not left) or (left and not right and symbol == ":"):
            warn(f"As in R, 0 or 1 joined to a term by {symbol} removes the term. For arithmetic, use I().")
            return {}
        if symbol == ":":
            return self.interact(left, right, operand)
        if symbol == "*":
            return left | right | self.interact(left, right, operand)
        if symbol == "/":
            self.check_size(0, operand, work=len(left))
            return left | self.interact(_union(left), right, operand)
        return self.interact(left, _union(right) or {0: None}, operand)

    def remove(self, terms: _Sum, operand: Node) -> _Sum:
        self.adding = not self.adding
        unwanted = self.encode(operand)
        self.adding = not self.adding
        if _is_offset(operand) and self.bit(operand) not in terms:
            raise operand.error("An offset cannot be subtracted. Put the sign inside: + offset(-x).")
        for term in unwanted:
            terms.pop(term, None)
        return terms

    def interact(self, left: _Sum, right: _Sum, node: Node) -> _Sum:
        self.check_size(0, node, work=len(left) * max(1, len(right)))
        products: _Sum = {}
        for first in left:
            products.update({first | second: None for second in right})
            self.check_size(len(products), node)
        return products

    def power(self, node: Node) -> _Sum:
        base, exponent = node.args
        if exponent.kind != "number" or exponent.value < 1 or exponent.value % 1 != 0:
            raise exponent.error(
                f"A power of terms must be a whole number from 1. For arithmetic, write I({node.text})."
            )
        terms = result = self.encode(base)
        if len(terms) == 1 and exponent.value > 1:
            warn(
                f"{node.text} in a formula is just {base.text}, as in R. "
                f"For the power, write I({node.text}) or poly({base.text}, {exponent.text})."
            )
        for _ in range(min(int(exponent.value), len(terms)) - 1):
            result = self.interact(terms, result, node)
        return result

    def check_size(self, terms: int, node: Node, work: int = 0) -> None:
        self.work += work
        if terms > MAX_COLUMNS or self.work > _MAX_PRODUCTS:
            raise node.error(
                f"The formula expands to too many terms: the limit is {MAX_COLUMNS:,} columns. "
                "Use fewer columns, or interactions of a lower order."
            )
