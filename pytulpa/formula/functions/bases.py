"""Scaling, polynomials and splines. Each learns its constants once, from the training data."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.formula.functions.table import Call, function
from pytulpa.formula.terms import MAX_CELLS, MAX_COLUMNS
from pytulpa.formula.values import Unusable, Value, constant, constants, flag, numbers, vector, whole
from pytulpa.imports import importing

MAX_DEGREE = 50
MAX_SPLINE_COLUMNS = 1000
_TRUE = constant(1, "logical")


def _observed(call: Call, data: Floats) -> Floats:
    """Give the values to learn from: all that are not missing."""
    if (infinite := np.isinf(data)).any():
        raise Unusable(f"its values are infinite in {call.rows(infinite)}")
    if not len(present := data[~np.isnan(data)]):
        raise Unusable("all of its values are missing")
    return present


def _column(x: Value, columns: int) -> Floats:
    if not x.per_row:
        raise Unusable("it needs a column of the data")
    if len(x.data) * columns > MAX_CELLS:
        raise Unusable(f"it would have more than {MAX_CELLS:,} cells, which is the limit")
    return vector(x)


@function("scale", can_be_undefined=True)
def scale(call: Call, x: Value, center: Value | None = None, scale: Value | None = None) -> Value:
    if not x.per_row:
        raise Unusable("it needs a column of the data")
    data = numbers(x) if x.data.ndim == 2 else numbers(x)[:, None]

    def setting(given: Value | None, argument: str, off: float, estimate: Any, of: Floats) -> Any:
        given = given or _TRUE
        if given.kind == "logical":
            return (
                np.array([estimate(_observed(call, each)) for each in of.T]) if flag(given, argument) else off
            )
        if len(values := constants(given, argument)) != data.shape[1]:
            raise Unusable(f"`{argument}` needs one number for each column")
        return values

    def learn() -> tuple[Any, Any]:
        middle = setting(center, "center", 0, lambda each: each[0] + (each - each[0]).mean(), data)
        spread = setting(
            scale, "scale", 1, lambda each: np.sqrt(each @ each / max(1, len(each) - 1)), data - middle
        )
        if not np.all(np.isfinite(spread) & (spread != 0)):
            raise Unusable("its values do not vary, or vary too much to compute with")
        return middle, spread

    middle, spread = call.remember("scale", learn)
    scaled = (data - middle) / spread
    return replace(x, kind="number", data=scaled.reshape(x.data.shape))


@function("center")
def center(call: Call, x: Value) -> Value:
    return scale(call, x, scale=constant(0, "logical"))


@function("poly", "polym", can_be_undefined=True)
def poly(
    call: Call,
    x: Value,
    *others: Value,
    degree: Value | None = None,
    raw: Value | None = None,
    simple: Value | None = None,
) -> Value:
    if len(others) == 1 and not others[0].per_row:
        degree, others = others[0], ()
    highest = whole(degree or constant(1), "degree", 1, MAX_DEGREE)
    if not others and x.data.ndim == 2:
        variables = [replace(x, data=column) for column in x.data.T]
    else:
        variables = [x, *others]
    if len(variables) > MAX_DEGREE:
        raise Unusable(f"it takes at most {MAX_DEGREE} variables")
    powers = list(itertools.islice(_powers(len(variables), highest), 1, MAX_COLUMNS + 2))
    if len(powers) > MAX_COLUMNS:
        raise Unusable(f"it has more than {MAX_COLUMNS:,} columns, which is the limit")
    columns = [_column(variable, len(powers)) for variable in variables]
    if flag(raw, "raw"):
        bases = [np.cumprod(np.broadcast_to(data, (highest, len(data))), axis=0) for data in columns]
    else:
        learnt = call.remember(
            "poly", lambda: [recurrence(_observed(call, data), highest) for data in columns]
        )
        bases = [_orthogonal(data, *state) for data, state in zip(columns, learnt, strict=True)]
    matrix = bases[0]
    if len(bases) > 1:
        parts = ([basis[n - 1] for basis, n in zip(bases, power, strict=True) if n] for power in powers)
        matrix = np.array([np.prod(part, axis=0) for part in parts])
    return Value("number", matrix.T, True, labels=tuple(".".join(map(str, power)) for power in powers))


def _powers(variables: int, total: int) -> Iterator[tuple[int, ...]]:
    """List the exponents that sum to at most `total`, the first varying fastest."""
    if not variables:
        yield ()
        return
    for last in range(total + 1):
        for rest in _powers(variables - 1, total - last):
            yield (*rest, last)


def recurrence(data: Floats, degree: int, repeats: Floats | None = None) -> tuple[float, Floats, Floats]:
    """Find the three-term recurrence of the polynomials that are orthonormal on `data` (Stieltjes)."""
    if len(np.unique(data[:1000])) <= degree and len(np.unique(data)) <= degree:
        raise Unusable(f"the degree must be less than the number of distinct values, {len(np.unique(data))}")
    middle = float(np.average(data, weights=repeats))
    roots = np.ones(len(data)) if repeats is None else np.sqrt(repeats)
    centred = data - middle
    shifts, norms = np.zeros(degree), np.full(degree + 1, np.linalg.norm(roots))
    before, current = np.zeros(len(data)), roots / norms[0]
    for step in range(degree):
        following = centred * current - norms[step] * before
        shifts[step] = following @ current
        following -= shifts[step] * current
        norms[step + 1] = np.linalg.norm(following)
        before, current = current, following / norms[step + 1]
    return middle, shifts, norms


def _orthogonal(data: Floats, middle: float, shifts: Floats, norms: Floats) -> Floats:
    basis = np.zeros((len(shifts) + 2, len(data)))
    basis[1] = 1 / norms[0]
    centred = data - middle
    for step, shift in enumerate(shifts):
        basis[step + 2] = ((centred - shift) * basis[step + 1] - norms[step] * basis[step]) / norms[step + 1]
    return basis[2:]


@function("bs", can_be_undefined=True)
def bs(
    call: Call,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Value:
    power, first = (
        whole(degree or constant(3), "degree", 1, MAX_DEGREE),
        int(not flag(intercept, "intercept")),
    )
    placed = call.remember("knots", lambda: _knots(call, x, df, knots, Boundary_knots, power + 1 - first))
    spline = _b_splines(placed, power)
    return _basis(spline(_column(x, len(placed) + power))[:, first:])


@function("ns", can_be_undefined=True)
def ns(
    call: Call,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Value:
    first = int(not flag(intercept, "intercept"))
    placed = call.remember("knots", lambda: _knots(call, x, df, knots, Boundary_knots, 2 - first))
    spline, data = _b_splines(placed, 3), _column(x, len(placed))
    # The combinations of B-splines that have no curvature at either boundary.
    curvature = spline(placed[[0, -1]], nu=2)[:, first:] + 0.0
    natural = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    inside = data.clip(placed[0], placed[-1])
    basis = spline(inside)
    beyond = np.flatnonzero(data != inside)
    basis[beyond] += (data - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return _basis(basis[:, first:] @ natural)


def _basis(matrix: Floats) -> Value:
    return Value("number", matrix, True, labels=tuple(str(place + 1) for place in range(matrix.shape[1])))


def _b_splines(knots: Floats, degree: int) -> Any:
    with importing:
        from scipy.interpolate import BSpline

    return BSpline(np.pad(knots, degree, mode="edge"), np.eye(len(knots) + degree - 1), degree)


def _knots(
    call: Call, x: Value, df: Value | None, knots: Value | None, boundary: Value | None, fewest_df: int
) -> Floats:
    """Give all knots in order, the two boundary ones included."""
    data = _observed(call, _column(x, 1))
    ends = np.sort(constants(boundary, "Boundary.knots")) if boundary else np.array([data.min(), data.max()])
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < np.inf:
        raise Unusable("it needs two distinct, finite boundary knots, which by default are the values' range")
    if knots is not None:
        inner = np.sort(constants(knots, "knots"))
        if inner[0] <= ends[0] or inner[-1] >= ends[1] or len(inner) > MAX_SPLINE_COLUMNS:
            raise Unusable(
                f"it takes up to {MAX_SPLINE_COLUMNS:,} knots, strictly between the boundary knots "
                f"{ends[0]:g} and {ends[1]:g}"
            )
        return np.r_[ends[0], inner, ends[1]]
    count = whole(df, "df", fewest_df, MAX_SPLINE_COLUMNS) - fewest_df if df else 0
    if not count:
        return ends
    if not len(data := data[(data >= ends[0]) & (data <= ends[1])]):
        raise Unusable("no value lies between the boundary knots")
    inner = np.quantile(data, np.linspace(0, 1, count + 2)[1:-1])
    for end in ends:
        # Tied values can put quantiles on a boundary. R moves them an eighth of the way to the next knot.
        on_end = inner == end
        if on_end.all():
            raise Unusable(f"so many values equal {end:g} that every knot falls there. Give `knots`")
        others = inner[~on_end]
        inner[on_end] += (others[np.argmin(np.abs(others - end))] - end) / 8
    return np.r_[ends[0], inner, ends[1]]
