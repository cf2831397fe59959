"""One variable's effect in each cell: the comparison of two versions of a table, or a slope."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, warn
from pytulpa.generics.effects.averaging import Averager, Cells, check_size
from pytulpa.generics.effects.changes import Change, small_steps
from pytulpa.generics.effects.grid import crossed
from pytulpa.generics.effects.table import INCOMPLETE, INESTIMABLE
from pytulpa.generics.effects.variables import Variable
from pytulpa.imports import scipy
from pytulpa.model.estimability import null_spaces

# Each is a function of the two averages, and has marginaleffects' label.
COMPARISONS: dict[str, tuple[Callable[[Floats, Floats], Floats], str, str]] = {
    "difference": (np.subtract, "{} - {}", "difference"),
    "ratio": (np.divide, "mean({}) / mean({})", "ratio"),
    "lnratio": (lambda to, start: np.log(to / start), "ln(mean({}) / mean({}))", "log ratio"),
    "lnor": (
        lambda to, start: scipy.special.logit(to) - scipy.special.logit(start),
        "ln(odds({}) / odds({}))",
        "log odds ratio",
    ),
}
_ROUNDING = 1e-14  # between two sums of the same numbers in another order
_INFINITE = "a term such as sqrt(x) is infinitely steep at the end of its range. Use avg_comparisons()."


def slope_of(averager: Averager, variable: Variable, cells: Cells) -> "Difference":
    """The derivative in a column of numbers."""
    name, (change, distances, infinite) = variable.name, small_steps(averager, variable, cells.table)
    # Per SD, so that whether it can be estimated is judged in the column's own units.
    per_sd = dataclasses.replace(cells, shares=cells.shares * variable.sd / distances)
    term = Difference.of(averager, name, per_sd, change)
    term.draws[:] /= variable.sd
    steep = np.bincount(cells.codes, infinite, len(cells.labels)) > 0
    term.reasons[_INFINITE] = np.resize(steep, len(term.draws))
    term.draws[term.reasons[_INFINITE]] = np.nan
    if not np.any(term.draws):
        warn(
            f"The slope in {name!r} is 0, since the response changes with it only in steps, if at all. "
            "Use avg_comparisons()."
        )
    return term


@dataclasses.dataclass(frozen=True, eq=False)
class Difference:
    """One variable's rows of the result: by level of the response, then by contrast, then by cell."""

    labels: pd.DataFrame
    draws: Floats
    reasons: dict[str, Bools]

    @classmethod
    def of(
        cls, averager: Averager, name: str, cells: Cells, change: Change, comparison: str = "difference"
    ) -> "Difference":
        compare, label, _ = COMPARISONS[comparison]
        check_size(len(averager.draws), len(change.pairs) * len(cells.labels))
        sums, (to, start) = averager.sums(cells, change.settings), np.transpose(change.pairs)
        if not (linear := averager.quantity.type == "link" and comparison == "difference"):
            sums.values[sums.unknown] = np.nan
        values = sums.values.reshape(change.settings.count, -1, *sums.values.shape[1:])
        if comparison == "lnor" and (np.abs(values - 0.5) > 0.5 + 1e-9).any():
            raise InputError(
                'comparison="lnor" needs probabilities, and this response is not between 0 and 1.'
            )
        with np.errstate(all="ignore"):
            after, before = values[to], values[start]
            unchanged = (np.abs(after - before) <= _ROUNDING * np.abs(before)).all(axis=-1)
            after[unchanged] = before[unchanged]
            draws = np.moveaxis(compare(after, before), 2, 0)
        for part, columns in sums.columns.items() if linear else ():  # what is unknown in both may cancel
            columns = columns.reshape(change.settings.count, len(cells.labels), -1)
            moved = (columns[to] - columns[start]).reshape(-1, columns.shape[-1])
            draws[:, ~null_spaces(averager.model)[part].estimable(moved, 0).reshape(len(to), -1)] = np.nan
        if change.step is not None and comparison == "difference":
            contrasts = [change.step]
        else:
            contrasts = [label.format(change.names[j], change.names[k]) for j, k in change.pairs]
        labels = averager.quantity.labelled(
            crossed(pd.DataFrame({"term": name, "contrast": contrasts}), cells.labels)
        )
        reasons = {}
        for reason, flagged in ((INCOMPLETE, sums.incomplete), (INESTIMABLE, sums.unknown)):
            flagged = flagged.reshape(change.settings.count, -1)
            reasons[reason] = np.resize(flagged[to] | flagged[start], len(labels))
        return cls(labels, draws.reshape(len(labels), -1), reasons | {_INFINITE: np.zeros(len(labels), bool)})
