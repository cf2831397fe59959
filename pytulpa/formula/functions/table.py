"""The table of functions, and R's rules for matching a call's arguments to one of them."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools
from pytulpa.errors import listing, suggestion
from pytulpa.formula.syntax import Node
from pytulpa.formula.values import MAX_CROSSED, Unusable, Value, used_levels
from pytulpa.spellings import TERMS, answer

_Implementation = TypeVar("_Implementation", bound=Callable[..., Value])
_NAMESPACE = re.compile(r"^(?:(?:base|stats|splines|dplyr):::?|(?:np|numpy|math)\.)")
_NOT_SUPPORTED = {
    "latent": "For independent effects of each unit, use (1 | unit); for a smooth trend, s(x).",
    **dict.fromkeys(
        ("cens", "Surv"),
        "They belong at the top of the left-hand side, as in Surv(time, event) ~ x or y | cens(c) ~ x.",
    ),
    **dict.fromkeys(("frailty", "cluster"), "For a shared frailty, use (1 | group)."),
    "strata": 'For a shape in each stratum, as in survreg, pass dispformula="~ stratum".',
    **dict.fromkeys(
        ("rank", "cumsum", "lag", "diff", "ave", "seq_along"),
        "Its value depends on the other rows, so it has no meaning for new data. Compute it as a column.",
    ),
}


@dataclass(frozen=True)
class Call:
    """What a function may know beyond its arguments."""

    remember: Callable[[str, Callable[[], Any]], Any]  # learns on training data, recalls on new data
    index: pd.Index
    extra: tuple[tuple[str, Node], ...]  # the names and expressions of the arguments in ``...``
    nulls: tuple[str, ...]  # the parameters given as NULL, which arrive as if left out

    def rows(self, mask: Bools) -> str:
        return describe_rows(self.index, mask)

    def require_known_levels(self, factor: Value) -> None:
        """Refuse levels that new data added, where a level's position is about to be used."""
        known = set(self.remember("known levels", lambda: factor.levels))
        if unseen := [level for level in used_levels(factor) if level not in known]:
            raise Unusable(f"`newdata` has the level {listing(unseen)}, which the fit never saw")


@dataclass(frozen=True)
class Function:
    """One entry of the table. Parameters have R's names, with underscores for dots."""

    implementation: Callable[..., Value]
    takes_call: bool
    positional: tuple[str, ...]
    by_name_only: tuple[str, ...]
    required: tuple[str, ...]
    variadic: bool
    as_levels: tuple[str, ...]  # parameters for which a column is meant as levels
    symbols: tuple[str, ...]  # parameters for which a bare name is a word, not a column
    can_be_undefined: bool  # whether a NaN made from numbers is a fault, as with log(-1)
    names_extra: bool  # whether arguments in ``...`` may have names

    def match(self, node: Node) -> tuple[dict[str, Node], list[tuple[str, Node]], list[str]]:
        """Match by exact name, then by the start of a name, then by position. Also list those given NULL."""
        parameters = self.positional + self.by_name_only
        given = [(tag, _spelling(tag), arg) for tag, arg in zip(node.tags, node.args, strict=True)]
        exact = {name for _, name, _ in given if name in parameters}
        named: dict[str, Node] = {}
        rest = []
        for tag, name, arg in given:
            if tag and name not in parameters:
                starts = [each for each in self.positional if each.startswith(name) and each not in exact]
                if len(starts) == 1:
                    name = starts[0]
                elif not self.names_extra:
                    known = listing([each.replace("_", ".") for each in parameters], 12) or "none"
                    raise arg.error(f"{node.value}() has no argument {tag!r}. Its named arguments: {known}.")
            if name in named:
                raise arg.error(f"{node.value}() got its argument {tag!r} twice.")
            if name in parameters:
                named[name] = arg
            else:
                rest.append((tag, arg))
        free = [name for name in self.positional if name not in named]
        named.update(zip(free, (arg for _, arg in rest), strict=False))
        extra = rest[len(free) :]
        if extra and not self.variadic:
            raise extra[0][1].error(f"{node.value}() takes at most {len(self.positional)} unnamed arguments.")
        if "..." in self.as_levels and len(extra) > MAX_CROSSED:
            raise node.error(f"{node.value}() has more than {MAX_CROSSED} arguments, which is the limit.")
        nulls = [name for name, arg in named.items() if arg.text in ("NULL", "None")]
        named = {name: arg for name, arg in named.items() if name not in nulls}
        if absent := [name for name in self.required if name not in named]:
            raise node.error(f"{node.value}() needs its argument {absent[0].replace('_', '.')!r}.")
        if self.variadic and not extra and not self.positional:
            raise node.error(f"{node.value}() needs at least one argument.")
        return named, extra, nulls

    def run(self, call: Call, named: dict[str, Value], extra: list[Value]) -> Value:
        positional = [named.get(name) for name in self.positional]
        keywords = {name: named[name] for name in self.by_name_only if name in named}
        return self.implementation(*([call] if self.takes_call else []), *positional, *extra, **keywords)


FUNCTIONS: dict[str, Function] = {}


def function(
    *names: str,
    as_levels: tuple[str, ...] = (),
    symbols: tuple[str, ...] = (),
    can_be_undefined: bool = False,
    names_extra: bool = False,
) -> Callable[[_Implementation], _Implementation]:
    """Add a function to the table. A first parameter named `call` receives the `Call`."""

    def register(implementation: _Implementation) -> _Implementation:
        signature = inspect.signature(implementation).parameters
        parameters = [each for each in signature.values() if each.name != "call"]
        positional = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        entry = Function(
            implementation,
            takes_call="call" in signature,
            positional=tuple(each.name for each in positional),
            by_name_only=tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY),
            required=tuple(each.name for each in positional if each.default is each.empty),
            variadic=any(each.kind is each.VAR_POSITIONAL for each in parameters),
            as_levels=as_levels,
            symbols=symbols,
            can_be_undefined=can_be_undefined,
            names_extra=names_extra,
        )
        FUNCTIONS.update(dict.fromkeys(names, entry))
        return implementation

    return register


def find_function(node: Node) -> Function:
    name = node.value
    # numpy's functions come first under their own prefix, since a few differ from R's of the same name.
    found = FUNCTIONS.get(name.replace("numpy.", "np.")) or FUNCTIONS.get(_NAMESPACE.sub("", name))
    # glmmTMB's exp(pos + 0 | g) would otherwise be read as the exponential of a logical 'or'.
    structured = name == "exp" and any(arg.is_chain("|") for arg in node.args)
    if found is not None and not structured:
        return found
    if ours := answer(TERMS, "gp" if structured else name):
        raise node.error(f"This {name}() is another package's.{ours}")
    if name in ("s", "te", "spatial"):
        raise node.error(f"{name}() must be a term of its own, added with +.")
    if (bare := name.rpartition(":")[2]) in _NOT_SUPPORTED:
        raise node.error(f"{bare}() terms are not supported. {_NOT_SUPPORTED[bare]}")
    raise node.error(
        f"{name}() is not a function that a formula can use.{suggestion(name, FUNCTIONS)} "
        "A formula is never run as Python: compute anything else as a column of the data."
    )


def describe_rows(index: pd.Index, mask: Bools) -> str:
    """Name the rows of a mask by their labels: "rows 3, 7"."""
    places = np.flatnonzero(mask)
    more = f" and {len(places) - 8:,} more" if len(places) > 8 else ""
    return f"{'row' if len(places) == 1 else 'rows'} {listing(index[places[:8]].tolist())}{more}"


def _spelling(tag: str) -> str:
    return "start" if tag == "from" else tag.replace(".", "_")
