"""Linear combinations of the rows of a table of effects, draw by draw."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.errors import InputError, InputTypeError, check_choice, check_flag, listing
from pytulpa.generics.effects.averaging import check_size, distinct_rows
from pytulpa.generics.effects.table import (
    INESTIMABLE,
    Effects,
    Source,
    interval_note,
    label_names,
    labels_of,
    row_names,
    source_of,
)
from pytulpa.generics.effects.variables import label_of, names_in
from pytulpa.imports import scipy

Contrast = tuple[str, dict[int, float]]  # a name, and the coefficient of each row that has one

_PAIRED = ("pairwise", "revpairwise", "trt.vs.ctrl", "trt.vs.ctrl1", "trt.vs.ctrlk", "consec")
_METHODS = (*_PAIRED, "eff", "del.eff", "poly")
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")  # as many as emmeans gives


def pairs(result: pd.DataFrame, reverse: bool = False, by: Any = None) -> Effects:
    """Compare each row of a table of effects with each later one, as emmeans' function of this name.

    It is ``contrast(result, "pairwise", by)``, or with `reverse`, ``"revpairwise"``.

    Examples
    --------
    >>> from pytulpa import emmeans, load_data, pairs, tulpa
    >>> fit = tulpa("breaks ~ wool + tension", load_data("warpbreaks"), "poisson")
    >>> pairs(emmeans(fit, "wool", type="response"))[["contrast", "estimate"]].round(1).values.tolist()
    [['A / B', 1.2]]
    """
    source_of(result, "pairs")
    return contrast(result, "revpairwise" if check_flag("reverse", reverse) else "pairwise", by)


def contrast(result: pd.DataFrame, method: Any = "eff", by: Any = None, ref: Any = None) -> Effects:
    """Contrasts among the rows of a table of effects, as emmeans' function of this name.

    Marginal means on the response scale of a log or logit link give ratios or odds ratios. Marginal hazards
    and ratios give ratios too. All else gives differences.

    Parameters
    ----------
    result : Effects
        From `emmeans`, an ``avg_`` function or `contrast` itself, or some of its rows.
    method : str or dict
        "pairwise" or "revpairwise"; "trt.vs.ctrl", against the first row or `ref`; "trt.vs.ctrlk", against
        the last; "consec", against the row before; "eff" or "del.eff", against the mean of all rows or of
        the others; "poly", for equally spaced levels. A dict maps each name to its coefficients: a list,
        or a dict by level.
    by : str or sequence of str, optional
        The labels to compare within, in place of the table's own. ``[]`` compares across all of them.
    ref : optional
        The control's level, for "trt.vs.ctrl".

    Returns
    -------
    Effects
        With the column `contrast`, and those of `by`.

    Examples
    --------
    >>> from pytulpa import contrast, emmeans, load_data, tulpa
    >>> means = emmeans(tulpa("breaks ~ tension", load_data("warpbreaks")), "tension")
    >>> list(contrast(means, "trt.vs.ctrl", ref="L")["contrast"])
    ['M - L', 'H - L']
    >>> list(contrast(means, {"low against the rest": {"L": 1, "M": -0.5, "H": -0.5}})["pd"].round(1))
    [1.0]
    """
    source, rows = source_of(result, "contrast")
    labels = labels_of(result).reset_index(drop=True)
    own = [name for name in source.within if name in labels]
    by = own if by is None else names_in("by", by, list(labels), "one of the table's labels")
    if not (isinstance(method, str) or (isinstance(method, Mapping) and method)):
        raise InputTypeError(
            '`method` must be a name such as "pairwise", or a dict of names and coefficients.'
        )
    if ref is not None and method != "trt.vs.ctrl":
        raise InputError('`ref` is the control of method="trt.vs.ctrl", and no other method has one.')
    compared, (firsts, codes) = labels.drop(columns=by), distinct_rows(labels[by])
    names, found = np.array(row_names(compared), object), list[tuple[int, Contrast]]()
    for code, first in enumerate(firsts):
        members = np.flatnonzero(codes == code)
        if len(members) < 2 and isinstance(method, str):
            raise InputError(
                f"A contrast needs two or more rows{f' with the same {listing(by)}' if by else ''}. Give a "
                "numeric column its values with `at`, or choose other labels to compare within, with `by`."
            )
        check_size(source.draws.shape[1], len(members) * (len(members) - 1) // 2 * (method in _PAIRED[:2]))
        levels = _Levels(names[members].tolist(), compared.iloc[members])
        for name, weights in levels.contrasts(method, ref, " / " if source.ratio else " - "):
            found.append((first, (name, {rows[members[k]]: value for k, value in weights.items() if value})))
    entries = [(k, row, value) for k, (_, (_, weights)) in enumerate(found) for row, value in weights.items()]
    new, old, values = zip(*entries, strict=True)
    # Sparse, so that a row which is NaN spoils only the contrasts that use it.
    matrix = scipy.sparse.csr_array((values, (new, old)), (len(found), len(source.draws)))
    table = labels[by].iloc[[first for first, _ in found]].reset_index(drop=True)
    table.insert(0, "contrast", [name for _, (name, _) in found], allow_duplicates=True)
    combined = _combined(source, matrix, tuple(label_names(table.columns)[1:]))
    unknown = ~combined.estimable() | (abs(matrix) @ np.isnan(source.draws).all(axis=1) > 0)
    return Effects.of(table, combined, [(unknown, INESTIMABLE)])


def _combined(source: Source, matrix: Any, within: tuple[str, ...]) -> Source:
    linear = matrix @ (source.draws if source.linear is None else source.linear)
    what = f"{source.ratio or 'difference'} in {source.quantity}"
    aliasing = tuple(
        (space, matrix @ columns, matrix @ constant) for space, columns, constant in source.aliasing
    )
    notes = (interval_note(what, source.tails, bool(source.ratio)), *source.notes[1:])
    ratio = source.ratio and "ratio"
    null = float(bool(ratio))
    combined = Source(linear, source.tails, what, notes, null, within, linear, ratio, aliasing, source.groups)
    with np.errstate(over="ignore"):
        shown = np.exp(linear) if ratio else linear
    return dataclasses.replace(combined, draws=np.where(combined.estimable()[:, None], shown, np.nan))


@dataclasses.dataclass(frozen=True, eq=False)
class _Levels:
    """The rows that one family of contrasts compares."""

    names: list[str]
    labels: pd.DataFrame

    def contrasts(self, method: Any, ref: Any, joint: str) -> list[Contrast]:
        if isinstance(method, Mapping):
            return [(str(name), self._coefficients(name, given)) for name, given in method.items()]
        count, rows = len(self.names), range(len(self.names))
        if check_choice("method", method, _METHODS) == "poly":
            return [
                (name, dict(enumerate(row))) for name, row in zip(_DEGREES, _polynomials(count), strict=False)
            ]
        if method not in _PAIRED:
            own, other = (1 - 1 / count, -1 / count) if method == "eff" else (1, -1 / (count - 1))
            return [(f"{self.names[k]} effect", dict.fromkeys(rows, other) | {k: own}) for k in rows]
        control = count - 1 if method == "trt.vs.ctrlk" else 0 if ref is None else self._place("ref", ref)
        names = [f"({name})" if re.search(r"[-+*/]", name) else name for name in self.names]
        return [(names[j] + joint + names[k], {j: 1, k: -1}) for j, k in paired(method, count, control)]

    def _place(self, argument: str, level: Any) -> int:
        bare = [" ".join(map(label_of, row)) for row in self.labels.itertuples(index=False)]
        text = " ".join(map(label_of, level if isinstance(level, tuple) else [level]))
        for names in (self.names, bare):
            if text in names:
                return names.index(text)
        raise InputError(f"`{argument}`: there is no row {level!r}. The rows are {listing(self.names, 20)}.")

    def _coefficients(self, name: Any, given: Any) -> dict[int, float]:
        by_level = isinstance(given, Mapping)
        try:
            values = np.array(list(given.values()) if by_level else given, float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.shape != (len(given if by_level else self.names),) or not (
            np.isfinite(values).all() and values.any()
        ):
            raise InputError(
                f"`method`: {name!r} needs a number for each of the {len(self.names)} rows "
                f"({listing(self.names)}), or a dict of numbers by level, and not all zero."
            )
        rows = [self._place("method", level) for level in given] if by_level else range(len(values))
        return dict(zip(rows, values.tolist(), strict=True))


def paired(method: str, count: int, control: int = 0) -> list[tuple[int, int]]:
    """The rows of each comparison, the one that is subtracted second, in emmeans' order."""
    if method == "pairwise":
        return list(itertools.combinations(range(count), 2))
    if method == "revpairwise":
        return [(j, k) for j in range(count) for k in range(j)]
    if method == "consec":
        return [(j, j - 1) for j in range(1, count)]
    return [(j, control) for j in range(count) if j != control]


def _polynomials(count: int) -> list[list[float]]:
    """Orthogonal polynomials on equally spaced points, in the smallest whole numbers, as tables give them."""
    points = np.array([Fraction(2 * k - count + 1, 2) for k in range(count)])
    before, current, found = points * 0, points * 0 + 1, []
    for degree in range(min(count - 1, len(_DEGREES))):
        # The three-term recurrence of the discrete Chebyshev polynomials.
        step = Fraction(degree**2 * (count**2 - degree**2), 4 * (4 * degree**2 - 1))
        before, current = current, points * current - step * before
        whole = [int(value) for value in current * math.lcm(*(value.denominator for value in current))]
        found.append([value / math.gcd(*whole) for value in whole])
    return found
