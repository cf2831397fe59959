"""The survival curve that the data give without a model."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.rows import Rows

_MOST_ITERATIONS, _TOLERANCE = 2000, 1e-6  # far below a pixel


def kaplan_meier(rows: Rows) -> tuple[Floats, Floats]:
    """Times, and the probability of surviving each. Rows are at risk from their lower truncation bound.

    Left- and interval-censored events are shared among the times that they may have had, until that
    agrees with the curve, which is then Turnbull's (1976).
    """
    (lower, upper), weights = rows.interval, rows.weights
    times = np.unique([lower, upper])
    times, lost, vague = times[np.isfinite(times)], upper == np.inf, rows.censored & (upper < np.inf)
    count = len(times)
    # An event is at one of the times from `first` up to but not `end`. A lost row leaves before `first`.
    end = np.searchsorted(times, upper, "right")
    first = np.where(rows.censored, np.searchsorted(times, lower, "right"), end - 1)
    entry = 0 * first if rows.lb is None else np.minimum(np.searchsorted(times, rows.lb, "right"), first)

    def tally(places: Floats, amounts: Floats) -> Floats:
        return np.bincount(places, amounts, count + 1)[:count]

    present = np.cumsum(tally(entry, weights) - tally(first, weights * lost))
    known, first, end, weights = (
        tally(first, weights * ~rows.censored),
        first[vague],
        end[vague],
        weights[vague],
    )
    survival = np.linspace(1, 0, count + 2)[:-1]
    for _ in range(_MOST_ITERATIONS):
        shares = weights / np.maximum(survival[first] - survival[end], 1e-12)
        events = known - np.diff(survival) * np.cumsum(tally(first, shares) - tally(end, shares))
        at_risk = present - np.cumsum(events) + events
        hazard = np.clip(events / np.maximum(at_risk, 1e-9), 0, 1)
        before, survival = survival, np.append(1, np.cumprod(1 - hazard))
        if np.abs(survival - before).max() < _TOLERANCE:
            break
    return times, survival[1:]


def estimator_name(rows: Rows) -> str:
    return "Turnbull" if (rows.censored & (rows.interval[1] < np.inf)).any() else "Kaplan-Meier"
