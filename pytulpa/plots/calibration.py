"""The ranks of simulation-based calibration."""

from typing import Any

import numpy as np

from pytulpa.generics.checks import Sbc
from pytulpa.generics.checks.bands import uniform_band
from pytulpa.plots.canvas import (
    ALERT,
    FAINT,
    MAIN,
    MOST_PANELS,
    few_ticks,
    heading,
    panels,
    percent,
    returned,
)


def ranks(x: Sbc, *, ax: Any = None, folded: bool = False) -> Any:
    """Each quantity's empirical distribution function less the uniform's, in its simultaneous band."""
    count, inside = len(x.pit), x.report["inside_folded" if folded else "inside"].to_numpy()
    # Where there is no room for all, those that leave the band come first.
    shown = np.sort(np.argsort(inside, kind="stable")[:MOST_PANELS])
    axes, grid = panels(ax, len(shown), (2.9, 2.2)), np.linspace(0, 1, 1001)

    def excess(values: Any) -> Any:
        return np.searchsorted(np.sort(values), grid, "right") / count - grid

    for own, k in zip(axes, shown, strict=True):
        values = x.pit.iloc[:, k]
        own.fill_between(
            grid, *map(excess, uniform_band(count, x.level)), color=FAINT, alpha=0.3, linewidth=0
        )
        own.plot(grid, excess(abs(2 * values - 1) if folded else values), color=MAIN if inside[k] else ALERT)
        own.set_xlabel(f"{'folded ' * folded}rank; {percent(x.level)} band", fontsize="small")
        heading(own, x.pit.columns[k], 26)
        few_ticks(own.yaxis)
    axes[0].set_ylabel("ECDF less uniform", fontsize="small")
    return returned(axes)
