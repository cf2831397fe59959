"""What a left-hand side says besides the response: survival's ``Surv()``, and the terms after a bar."""

from dataclasses import dataclass, field, replace

from pytulpa.errors import listing, suggestion
from pytulpa.formula.functions.table import Function
from pytulpa.formula.syntax import Node

COUNTS = {"weights": "weights", "trials": "n_trials"}  # each term, and the argument that it stands for
_TERMS = ("cens", "trunc", "se", *COUNTS)
_SURV_TYPES = ("right", "left", "counting", "interval", "interval2")
_FLAGS = dict.fromkeys(("TRUE", "T", "True"), True) | dict.fromkeys(("FALSE", "F", "False"), False)


@dataclass(frozen=True, eq=False)
class LeftSide:
    """`nodes` are by role: "y", "status", "lower", "upper", "lb", "ub", "se", "weights" and "n_trials"."""

    label: str = ""
    nodes: dict[str, Node] = field(default_factory=dict)
    censoring: str | None = None  # "bounds", "codes", or one of Surv's types
    bounds_are_named: bool = False
    sigma: bool = False

    @property
    def additions(self) -> set[str]:
        """What the family must allow for."""
        truncated, errors = "lb" in self.nodes or "ub" in self.nodes, "se" in self.nodes
        present = {"cens": self.censoring, "trunc": truncated, "se": errors, "sigma": self.sigma}
        return {name for name, there in present.items() if there}

    @property
    def counts(self) -> dict[str, Node]:
        return {name: self.nodes[name] for name in COUNTS.values() if name in self.nodes}

    def adding(self, **nodes: Node | None) -> "LeftSide":
        return replace(self, nodes=self.nodes | {role: node for role, node in nodes.items() if node})


def read_left(left: Node | None) -> LeftSide:
    if left is None:
        return LeftSide()
    response, terms = _split(left)
    inner = response.without_parentheses()
    side = (
        _surv(inner) if inner.is_call("Surv", "survival::Surv") else LeftSide(response.text, {"y": response})
    )
    for place, term in enumerate(terms):
        if any(other.value == term.value for other in terms[:place]):
            raise term.error(f"The response has {term.value}() twice.")
        side = _READERS.get(term.value, _count)(side, term)
    return side


def _split(left: Node) -> tuple[Node, list[Node]]:
    """A bar with none of the known terms after it is a logical 'or'."""
    bar = left.without_parentheses()
    if not (bar.is_chain("|") and any(node.is_call(*_TERMS) for arg in bar.args[1:] for node in arg.walk())):
        return left, []
    response, terms = _split(bar.args[0])
    for arg in (each.without_parentheses() for each in bar.args[1:]):
        terms += arg.args if arg.kind == "chain" and set(arg.tags) == {"+"} else [arg]
    for term in terms:
        if not term.is_call(*_TERMS):
            hint = suggestion(term.value, _TERMS) if term.kind == "call" else ""
            raise term.error(
                f"After the response's bar come {', '.join(t + '()' for t in _TERMS)}, joined by +.{hint}"
            )
    return response, terms


def _arguments(
    call: Node, *positional: str, required: int = 1, named: tuple[str, ...] = ()
) -> dict[str, Node]:
    signature = Function(
        NotImplemented, False, positional, named, positional[:required], False, (), (), False, False
    )
    return signature.match(call)[0]


def _surv(call: Node) -> LeftSide:
    given = _arguments(call, "time", "time2", "event", "type")
    time, second, event = given["time"], given.get("time2"), given.get("event")
    kind = given["type"].value if "type" in given else "counting" if second and event else "right"
    if kind not in _SURV_TYPES:
        raise given["type"].error(f"Surv()'s `type` must be one of {listing(_SURV_TYPES)}, in quotes.")
    wanted = {"counting": "start, stop, event", "interval": "time, time2, event", "interval2": "time, time2"}
    needed, count = wanted.get(kind, "time, event"), 1 + bool(second) + bool(event)
    if count != len(needed.split()) and (count, kind) != (1, "right"):
        raise call.error(f"With type = {kind!r}, write Surv({needed}).")
    side = LeftSide(time.text, censoring=kind)
    if kind == "counting":
        assert second is not None
        return replace(side, label=second.text).adding(lb=time, y=second, status=event)
    if kind == "interval2":
        return replace(side, label="time").adding(lower=time, upper=second or event)
    return side.adding(y=time, status=event or second, upper=second if kind == "interval" else None)


def _cens(side: LeftSide, call: Node) -> LeftSide:
    if side.censoring:
        raise call.error("Surv() already says how the response is censored, so leave cens() out.")
    if "y2" in call.tags or call.tags in (("",), ("x",)):
        given = _arguments(call, "x", named=("y2",))
        return replace(side, censoring="codes").adding(status=given["x"], upper=given.get("y2"))
    if not (given := _arguments(call, "lower", "upper", required=0)):
        raise call.error("Write cens(lower, upper) with the bounds, or cens(c) with 0, 1 or -1 in c.")
    others = {role: node for role, node in side.nodes.items() if role != "y"}
    return replace(side, nodes=others | given, censoring="bounds", bounds_are_named=all(call.tags))


def _trunc(side: LeftSide, call: Node) -> LeftSide:
    if not (given := _arguments(call, "lb", "ub", required=0)):
        raise call.error("trunc() needs a bound, as in trunc(lb = 0).")
    if "lb" in given and "lb" in side.nodes:
        raise call.error("Surv()'s start time is already the lower bound, so leave `lb` out.")
    return side.adding(**given)


def _se(side: LeftSide, call: Node) -> LeftSide:
    given = _arguments(call, "x", "sigma")
    if "sigma" in given and given["sigma"].text not in _FLAGS:
        raise given["sigma"].error("se()'s `sigma` must be TRUE or FALSE.")
    return replace(side, sigma="sigma" in given and _FLAGS[given["sigma"].text]).adding(se=given["x"])


def _count(side: LeftSide, call: Node) -> LeftSide:
    return side.adding(**{COUNTS[call.value]: _arguments(call, "x")["x"]})


_READERS = {"cens": _cens, "trunc": _trunc, "se": _se}
