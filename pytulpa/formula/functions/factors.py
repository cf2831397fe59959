"""Functions that make factors, and say how they are coded."""

import itertools
import math
from dataclasses import replace

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import listing, suggestion
from pytulpa.formula.functions.table import Call, function
from pytulpa.formula.terms import MAX_COLUMNS
from pytulpa.formula.values import (
    Contrast,
    Unusable,
    Value,
    as_factor,
    constant,
    constants,
    cross,
    extend_levels,
    flag,
    relabel,
    string,
    strings,
    used_levels,
    vector,
    whole,
    with_levels,
)

_CONTRASTS = {name.lower(): name for name in ("treatment", "sum", "helmert", "poly", "SAS", "sdif")}


def _with_training_levels(call: Call, x: Value, drop: bool = True) -> Value:
    made = as_factor(x)
    return extend_levels(made, call.remember("factor", lambda: used_levels(made) if drop else made.levels))


@function("factor", as_levels=("x",))
def factor(
    call: Call,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
) -> Value:
    made = _missing_as_level(x) if "exclude" in call.nulls else as_factor(x)
    excluded = set(as_factor(exclude).levels) if exclude is not None and exclude.kind != "logical" else set()
    if levels is None:
        made = with_levels(made, [level for level in made.levels if level not in excluded])
        made = _with_training_levels(call, made)
    else:
        wanted = [level for level in strings(levels, "levels") if level not in excluded]
        if len(set(wanted)) < len(wanted):
            raise Unusable(f"`levels` has duplicates: {listing(wanted)}")
        others = [level for level in used_levels(made) if level not in {*wanted, *excluded}]
        left_out = call.remember("left out", lambda: {*others})
        # What training data left out is missing, as in R. What only new data has is an unseen level.
        made = with_levels(made, wanted + [level for level in others if level not in left_out])
    if labels is not None:
        names, known = strings(labels, "labels"), call.remember("count", lambda: len(made.levels))
        if len(names) == 1 and known > 1:
            names = [f"{names[0]}{place + 1}" for place in range(known)]
        if len(names) != known:
            raise Unusable(f"it has {len(names)} labels for the {known} levels {listing(made.levels)}")
        call.require_known_levels(made)
        made = relabel(made, names)
    return replace(made, ordered=flag(ordered, "ordered", x.ordered), contrast=None)


@function("ordered", "as.ordered", as_levels=("x",))
def ordered(call: Call, x: Value, levels: Value | None = None, labels: Value | None = None) -> Value:
    return replace(factor(call, x, levels, labels), ordered=True)


@function("as.factor", as_levels=("x",))
def as_factor_(call: Call, x: Value) -> Value:
    return _with_training_levels(call, x, drop=x.kind != "factor")


@function("droplevels")
def droplevels(call: Call, x: Value) -> Value:
    return _with_training_levels(call, x)


@function("addNA", as_levels=("x",))
def add_na(call: Call, x: Value) -> Value:
    return _with_training_levels(call, _missing_as_level(x))


def _missing_as_level(x: Value) -> Value:
    made = as_factor(x)
    filled = replace(made, data=np.where(made.data < 0, len(made.levels), made.data))
    return relabel(filled, [*made.levels, "NA"])


@function("relevel", as_levels=("x",))
def relevel(call: Call, x: Value, ref: Value) -> Value:
    if x.ordered:
        raise Unusable("an ordered factor has no reference level. Use factor(x, ordered = FALSE) first")
    made = as_factor(x)

    def reordered() -> tuple[str, ...]:
        if ref.has_levels:
            first = string(ref, "ref")
        else:
            first = made.levels[whole(ref, "ref", 1, len(made.levels)) - 1]
        if first not in made.levels:
            raise Unusable(f"{first!r} is not one of the levels {listing(made.levels)}")
        return (first, *(level for level in made.levels if level != first))

    return extend_levels(made, call.remember("factor", reordered))


@function("interaction", as_levels=("...",))
def interaction(
    call: Call,
    *factors: Value,
    drop: Value | None = None,
    sep: Value | None = None,
    lex_order: Value | None = None,
) -> Value:
    parts = [as_factor(each) for each in factors]
    separator, step = string(sep or constant("."), "sep"), 1 if flag(lex_order, "lex.order") else -1
    crossed = cross(parts, separator, first_fastest=step < 0)

    def levels() -> tuple[str, ...]:
        # Combinations that never occur matter only to as.numeric(), and there can be very many.
        if flag(drop, "drop") or math.prod(len(part.levels) for part in parts) > MAX_COLUMNS:
            return used_levels(crossed)
        combinations = itertools.product(*(part.levels for part in parts[::step]))
        return tuple(separator.join(labels[::step]) for labels in combinations)

    return extend_levels(crossed, call.remember("factor", levels))


@function("cut")
def cut(
    call: Call,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | None = None,
    right: Value | None = None,
    dig_lab: Value | None = None,
    ordered_result: Value | None = None,
) -> Value:
    data = vector(x)
    edges = call.remember("edges", lambda: _edges(data, breaks))
    closed_right, closed_end = flag(right, "right", True), flag(include_lowest, "include.lowest")
    count = len(edges) - 1
    codes = np.searchsorted(edges, data, side="left" if closed_right else "right") - 1
    if closed_end:
        codes[data == edges[0 if closed_right else -1]] = 0 if closed_right else count - 1
    codes[codes >= count] = -1
    if labels is None:
        names = _intervals(edges, whole(dig_lab or constant(3), "dig.lab", 1, 22), closed_right, closed_end)
    elif labels.kind == "logical" and not flag(labels, "labels"):
        return Value("number", np.where(codes < 0, np.nan, codes + 1.0), x.per_row)
    elif len(names := strings(labels, "labels")) != count:
        raise Unusable(f"it has {len(names)} labels for {count} intervals")
    return relabel(Value("factor", codes, x.per_row, ordered=flag(ordered_result, "ordered_result")), names)


def _edges(data: Floats, breaks: Value) -> Floats:
    edges = np.sort(constants(breaks, "breaks"))
    if len(edges) == 1:
        count, finite = whole(breaks, "breaks", 2, MAX_COLUMNS), data[np.isfinite(data)]
        if not len(finite) or finite.min() == finite.max():
            raise Unusable("the values do not vary, so their range cannot be divided")
        edges = np.linspace(finite.min(), finite.max(), count + 1)
        edges[[0, -1]] += np.array([-1, 1]) * (edges[-1] - edges[0]) / 1000
    if not (np.diff(edges) > 0).all():
        raise Unusable(f"the breaks are not distinct: {listing(edges.tolist())}")
    return edges


def _intervals(edges: Floats, digits: int, closed_right: bool, closed_end: bool) -> list[str]:
    for precision in range(digits, max(digits, 17) + 1):
        ends = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    names = [f"({a},{b}]" if closed_right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if closed_end and closed_right:
        names[0] = "[" + names[0][1:]
    elif closed_end:
        names[-1] = names[-1][:-1] + "]"
    return names


@function("findInterval")
def find_interval(x: Value, vec: Value) -> Value:
    data, edges = vector(x), constants(vec, "vec")
    if (np.diff(edges) < 0).any():
        raise Unusable("`vec` must be sorted")
    return Value("number", np.where(np.isnan(data), np.nan, np.searchsorted(edges, data, "right")), x.per_row)


@function("C", as_levels=("object",), symbols=("contr",))
def with_contrast(
    call: Call,
    object: Value,
    contr: Value | None = None,
    how_many: Value | None = None,
    *,
    base: Value | None = None,
    levels: Value | None = None,
) -> Value:
    made = as_factor_(call, object) if levels is None else factor(call, object, levels)
    if contr is None:
        contrast = Contrast("poly" if made.ordered else "treatment")
    elif contr.contrast is not None and contr.kind == "contrast":
        contrast = contr.contrast
    elif contr.has_levels:
        word = string(contr, "contr")
        if (name := word.lower().removeprefix("contr.")) not in _CONTRASTS:
            choices = [f"contr.{each}" for each in _CONTRASTS.values()]
            raise Unusable(f"the contrast must be one of {listing(choices)}.{suggestion(word, choices)}")
        contrast = Contrast(_CONTRASTS[name])
    else:
        matrix = constants(contr, "contr").reshape(len(contr.data), -1)
        contrast = Contrast("matrix", matrix=matrix, labels=contr.labels if contr.data.ndim == 2 else ())
    if base is not None:
        if contrast.name != "treatment":
            raise Unusable("only treatment contrasts have a `base`")
        contrast = replace(contrast, base=_base(base))
    if isinstance(contrast.base, int) and contrast.base > 1:
        # By label, since levels that turn out to be unused are dropped later.
        place = whole(constant(contrast.base), "base", 1, len(made.levels))
        contrast = replace(contrast, base=made.levels[place - 1])
    if how_many is not None:
        contrast = replace(contrast, how_many=whole(how_many, "how.many", 1, MAX_COLUMNS))
    return replace(made, contrast=contrast)


def _base(base: Value) -> int | str:
    return string(base, "base") if base.has_levels else whole(base, "base", 1, MAX_COLUMNS)


def _contrast(contrast: Contrast) -> Value:
    return Value("contrast", np.zeros(1), contrast=contrast)


@function("contr.treatment")
def contr_treatment(n: Value | None = None, base: Value | None = None) -> Value:
    # Given a count, R numbers the columns. Given the levels, or in C(f, contr.treatment), it names them.
    numbered = n is not None and n.kind == "number" and len(n.data) == 1
    return _contrast(Contrast("treatment", _base(base or constant(1)), numbered=numbered))


@function("Treatment")
def treatment(reference: Value | None = None) -> Value:
    return _contrast(Contrast("treatment", 1 if reference is None else string(reference, "reference")))


def _register_contrast(name: str, *aliases: str) -> None:
    @function(f"contr.{name}", *aliases)
    def named(n: Value | None = None) -> Value:
        return _contrast(Contrast(name, numbered=n is not None and n.kind == "number"))


_register_contrast("sum", "Sum")
_register_contrast("helmert", "Helmert")
_register_contrast("poly", "Poly")
_register_contrast("SAS")
_register_contrast("sdif")
