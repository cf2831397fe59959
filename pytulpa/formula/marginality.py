"""Which columns of a linear predictor are marginal to which, in Nelder's sense."""

import itertools
from collections import Counter

from pytulpa.formula.layout import Layout, Part
from pytulpa.formula.syntax import Node
from pytulpa.formula.terms import Terms

Powers = Counter[str]  # a column's degree in each variable

_AFFINE = ("I", "scale", "center", "as.numeric", "as.double")
_SUMMARIES = ("mean", "median", "weighted.mean", "sd", "var", "IQR", "mad", "quantile", "min", "max")
_POLYNOMIALS = ("poly", "polym", "stats::poly", "stats::polym")


def marginal_columns(terms: Terms, layout: Layout) -> tuple[tuple[int, ...], ...]:
    """For each column, give the others whose degree is no higher in any variable, and lower in one.

    A factor has degree one in all its columns, so that they are marginal together, whatever the contrasts.
    """
    columns = [Powers()] * layout.intercept
    for nodes, parts in zip(terms.terms, layout.terms, strict=True):
        each = list(map(_powers_by_column, nodes, parts))
        columns += (sum(product, Powers()) for product in itertools.product(*reversed(each)))
    keys = [frozenset(powers.items()) for powers in columns]
    distinct = dict(zip(keys, columns, strict=True))
    below = {
        key: tuple(place for place, other in enumerate(columns) if other < powers)
        for key, powers in distinct.items()
    }
    return tuple(below[key] for key in keys)


def _powers_by_column(node: Node, part: Part) -> list[Powers]:
    if part.coding is not None:
        return [Powers([node.text])] * len(part.suffixes)
    if node.is_call(*_POLYNOMIALS):
        # The columns are named by their degrees: "2" in one variable, "1.2" in two.
        given = (arg for tag, arg in zip(node.tags, node.args, strict=True) if tag in ("", "x"))
        variables = [_powers(arg) for arg in given if not _is_constant(arg)]
        degrees = [(suffix or "1").split(".") for suffix in part.suffixes]
        if all(len(each) == len(variables) for each in degrees):
            return [sum(map(_raised, variables, map(int, each)), Powers()) for each in degrees]
    return [_powers(node)] * len(part.suffixes)


def _powers(node: Node) -> Powers:
    """Read an expression as a product of powers, ignoring origins and units. Anything else is a variable."""
    if _is_constant(node):
        return Powers()
    if node.is_call(*_AFFINE) and node.tags[0] in ("", "x"):
        return _powers(node.args[0])
    varying = [arg for arg in node.args if not _is_constant(arg)]
    keeps_degree = node.kind == "paren" or node.is_chain("+", "-")
    if len(varying) == 1 and (keeps_degree or (node.kind == "unary" and node.value != "!")):
        return _powers(varying[0])
    if node.is_chain("*", "/"):
        if all(tag == "*" or _is_constant(arg) for tag, arg in zip(node.tags, node.args[1:], strict=True)):
            return sum(map(_powers, varying), Powers())
    elif node.is_chain("^"):
        base, exponent = node.args[0], node.args[1].without_parentheses()
        if exponent.kind == "number" and exponent.value >= 1 and exponent.value % 1 == 0:
            return _raised(_powers(base), int(exponent.value))
    return Powers([node.text])


def _raised(powers: Powers, exponent: int) -> Powers:
    return Powers({variable: degree * exponent for variable, degree in powers.items()})


def _is_constant(node: Node) -> bool:
    return node.kind != "name" and (node.is_call(*_SUMMARIES) or all(map(_is_constant, node.args)))
