"""Pictures of results: Pareto k, a table of rival models, and information over prior scales."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria import Criteria
from pytulpa.criteria.pareto import HIGH_K
from pytulpa.errors import InputError
from pytulpa.generics.information.path import PriorInfoPath
from pytulpa.plots.canvas import (
    ALERT,
    FAINT,
    MAIN,
    Axes,
    few_ticks,
    legend,
    literal,
    number,
    one_panel,
    panels,
    returned,
)
from pytulpa.plots.forest import annotate_rows, draw_forest, forest_size

_MOST_NAMED = 8
_SCALES = {
    "waic": "elpd by WAIC",
    "loo": "elpd by leave-one-out",
    "kfold": "elpd by K-fold cross-validation",
    "wbic": "WBIC",
    "evidence": "log evidence",
    "loglik": "logLik",
}


def pareto_k(criteria: Criteria, *, ax: Any = None) -> Axes:
    if criteria.pareto_k is None:
        raise InputError("These criteria have no Pareto k to draw. Use plot(loo(fit)).")
    k, ax = criteria.pareto_k.to_numpy(), one_panel(ax)
    finite, high, places = k[np.isfinite(k)], k >= HIGH_K, np.arange(len(k))
    top = finite.max(initial=1.0) * 1.1
    shown = np.where(np.isposinf(k), top, np.where(np.isneginf(k), np.nan, k))
    ax.plot(
        places[~high], shown[~high], ".", color=MAIN, markersize=5 if len(k) < 1000 else 1.5, rasterized=True
    )
    for which, marker in ((high & np.isfinite(k), "o"), (np.isposinf(k), "^")):
        ax.plot(places[which], shown[which], marker, color=ALERT, markersize=4)
    ax.axhline(HIGH_K, color=ALERT, linestyle="--", linewidth=0.8)
    named: list[Floats] = []
    for place in places[high][np.argsort(-k[high], kind="stable")][:_MOST_NAMED]:
        spot = np.array([place / len(k), shown[place] / top])
        if any((np.abs(spot - other) < (0.15, 0.05)).all() for other in named):
            continue
        named.append(spot)
        side = -1 if place > 0.7 * len(k) else 1
        ax.annotate(
            literal(criteria.pareto_k.index[place], 24, 1),
            (place, shown[place]),
            (5 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
        )
    infinite = f", {np.isposinf(k).sum()} of them infinite (triangles)" if np.isposinf(k).any() else ""
    ax.set_title(
        f"{high.sum():,} of {criteria.pareto_k.count():,} at or above {HIGH_K}{infinite}", fontsize="medium"
    )
    ax.set(
        xlabel=f"position of the {'observation' if criteria.n_groups is None else 'group'}", ylabel="Pareto k"
    )
    few_ticks(ax.xaxis, 8, integer=True)
    return ax


def comparison(table: pd.DataFrame, *, ax: Any = None) -> Axes:
    criterion = table.attrs.get("criterion")
    if criterion not in _SCALES or not {"model", "logLik" if criterion == "loglik" else "delta"} <= set(
        table
    ):
        raise InputError(
            "The one kind of table that plot() draws is that of compare_models(), with its columns."
        )
    names = [str(name) for name in table["model"]]
    delta = table["logLik"] - table["logLik"].max() if criterion == "loglik" else table["delta"]
    kind, errors = "standard errors", table.get("se_diff")
    if errors is None:
        best = np.arange(len(table)) == np.argmin(delta.abs())
        own = table["mcse"].to_numpy(float)
        kind, errors = "Monte Carlo errors", np.where(best, 0, np.hypot(own, own[best]))
    width, height = forest_size(names)
    ax, centres = one_panel(ax, (width + 2.4, height + 0.1 * min(len(names), 8))), delta.to_numpy()
    draw_forest(ax, names, centres, centres + np.outer([-2, -1, 1, 2], np.nan_to_num(errors)))
    notes = [
        f"{d:z.1f} \N{PLUS-MINUS SIGN} {number(e, 2)}" if e > 0 else f"{d:z.1f}"
        for d, e in zip(delta, errors, strict=True)
    ]
    rough = table.attrs.get("approximate", ())
    annotate_rows(
        ax, [note + " (Laplace)" * (name in rough) for note, name in zip(notes, names, strict=True)]
    )
    better = "lower" if criterion == "wbic" else "higher"
    ax.set_title(f"{_SCALES[criterion]}: {better} is better", fontsize="medium")
    ax.set_xlabel(f"difference from the best, with 1 and 2 {kind}")
    return ax


def information_path(path: PriorInfoPath, *, ax: Any = None) -> Any:
    table, axes = path.table.sort_values("sd"), panels(ax, 3, (3.4, 3.0))

    def line(own: Axes, column: str, error: str, colour: str = MAIN) -> Any:
        sd, value, spread = (table[name].to_numpy(float) for name in ("sd", column, error))
        own.fill_between(sd, value - spread, value + spread, color=colour, alpha=0.2, linewidth=0)
        return own.plot(sd, value, "o-", color=colour, markersize=3)[0]

    kinds = {"prior_information": "C1", "likelihood_information": MAIN}
    lines = [line(axes[0], name, f"{name}_mcse", colour) for name, colour in kinds.items()]
    legend(axes[0], lines, ["prior", "likelihood"])
    if (table[list(kinds)] > 50).any(axis=None):
        axes[0].set_yscale("symlog", linthresh=1)
    axes[0].set_ylim(bottom=0)
    line(axes[1], "log_evidence", "log_evidence_mcse")
    line(axes[2], "error", "se_error")
    titles = (
        "information, in nats",
        "log evidence",
        f"{path.loss}, {'held out' if path.held_out else 'fitted rows'}",
    )
    for own, title in zip(axes, titles, strict=True):
        own.set(xscale="log", xlabel="prior SD")
        own.tick_params(axis="x", which="minor", labelbottom=False)
        own.set_title(title, fontsize="medium")
    for own, merit in ((axes[1], table["log_evidence"]), (axes[2], -table["error"])):
        if merit.notna().any():
            own.axvline(table["sd"].iloc[np.nanargmax(merit)], color=FAINT, linestyle=":", zorder=0)
    return returned(axes)
