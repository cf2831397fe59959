"""Observed responses beside simulated ones. `y` is (rows,), and `simulated` is (draws, rows)."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.plots.canvas import ALERT, FAINT, MAIN, Axes, few_ticks, ink, legend, name_ticks, percent, tame_y
from pytulpa.plots.smoothing import Smoother, heavy_tailed, wants_log, window

_MOST_BARS = 25

Bins = tuple[Floats, list[str]]  # each one's least value, and its name


def draw_overlay(ax: Axes, y: Floats, simulated: Floats) -> None:
    """Densities. A point mass at zero has none, so it is counted in the legend."""
    pooled, labels = np.append(simulated, np.resize(y, simulated.size // 4)), ["observed", "simulated"]
    if massed := np.nanmin(pooled) == 0 and (simulated == 0).any():
        labels = [
            f"{label} ({np.mean(part == 0):.0%} zeros)"
            for label, part in zip(labels, (y, simulated), strict=True)
        ]

    def spread(values: Floats) -> Floats:
        return values[values > 0] if massed else values

    log = wants_log(spread(pooled))
    smoother = Smoother.of(spread(pooled), log, like=spread(y))
    curves = np.transpose([smoother.density(spread(row)) for row in simulated])
    faint = ax.plot(smoother.grid, curves, color=MAIN, linewidth=0.6, alpha=0.3)
    (bold,) = ax.plot(smoother.grid, smoother.density(spread(y)), color=ink(), linewidth=2)
    if beyond := smoother.count_beyond(spread(y)):
        labels[0] += f", {beyond} off the axis"
    ax.set(xscale="log" if log else "linear", ylabel="density", yticks=[])
    ax.set_ylim(bottom=0)
    legend(ax, [bold, faint[0]], labels)


def draw_bars(ax: Axes, y: Floats, simulated: Floats, bins: Bins, tails: Sequence[float]) -> None:
    """How often each level or count occurs."""
    (observed,), places = _tallies(y[None], bins), np.arange(len(bins[0]))
    low, middle, high = np.quantile(_tallies(simulated, bins), [tails[0], 0.5, tails[1]], axis=0)
    bars = ax.bar(places, observed, color=FAINT, alpha=0.55)
    ax.vlines(places, low, high, MAIN, linewidth=1.5)
    (dots,) = ax.plot(places, middle, "o", color=MAIN, markersize=4)
    name_ticks(ax, bins[1])
    ax.set_ylabel("observations")
    ax.set_ylim(0, 1.25 * max(high.max(), observed.max()))
    legend(ax, [bars, dots], ["observed", f"simulated, {percent(tails[1] - tails[0])} interval"])


def draw_rootogram(ax: Axes, y: Floats, simulated: Floats, bins: Bins, tails: Sequence[float]) -> None:
    """Bars hang from the expected frequencies, so a misfit is a distance from zero."""
    observed, tallies = np.sqrt(_tallies(y[None], bins)[0]), _tallies(simulated, bins)
    expected, places = np.sqrt(tallies.mean(axis=0)), np.arange(len(observed))
    ends = expected - np.sqrt(np.quantile(tallies, tails, axis=0))
    bars = ax.bar(places, observed, bottom=expected - observed, color=FAINT, alpha=0.55)
    edges = np.append(places, len(places)) - 0.5
    band = ax.stairs(ends[0], edges, baseline=ends[1], fill=True, color=MAIN, alpha=0.2, linewidth=0)
    (line,) = ax.plot(places, expected, "o-", color=MAIN, markersize=3, linewidth=1)
    ax.axhline(0, color=ink(), linewidth=0.8)
    ax.use_sticky_edges = False
    ax.set_ylim(top=1.4 * expected.max())
    ax.set_ylabel("square root of the frequency")
    name_ticks(ax, bins[1])
    labels = ["expected", "observed", f"where {percent(tails[1] - tails[0])} of bars should end"]
    legend(ax, [line, bars, band], labels, loc="upper right")


def _tallies(data_sets: Floats, bins: Bins) -> Floats:
    starts = bins[0]
    found = (np.searchsorted(starts[1:], row[~np.isnan(row)], "right") for row in data_sets)
    return np.array([np.bincount(places, minlength=len(starts)) for places in found])


def bins_of(y: Floats, simulated: Floats, levels: Sequence[str] | None, fewer: bool = False) -> Bins:
    """A bin a level. Of counts, zero is alone, and the outer bins take in the tails."""
    if levels:
        return np.arange(len(levels), dtype=float), list(levels)
    # They depend on the data alone, so that rival models get the same bins.
    low, high = (math.floor(end) for end in np.clip(window(y), y.min(), y.max()))
    step = math.ceil((high - low + 2) / (_MOST_BARS // (1 + fewer)))
    starts = [0, *range(1, high + step + 1, step)] if low == 0 else [*range(low, high + step + 1, step)]
    names = [f"{a}" if b == a + 1 else f"{a}\N{EN DASH}{b - 1}" for a, b in itertools.pairwise(starts)]
    more = max(y.max(), np.nanmax(simulated)) > starts[-1]
    names.append(f"{starts[-1]}+" if more else f"{starts[-1]}")
    if len(starts) > 1 and min(y.min(), np.nanmin(simulated)) < starts[0]:
        names[0] = f"\N{LESS-THAN OR EQUAL TO}{starts[1] - 1}"
    return np.array(starts, float), names


def draw_statistic(ax: Axes, observed: float, simulated: Floats) -> None:
    finite = simulated[np.isfinite(simulated)]
    log = observed > 0 and wants_log(finite)
    low, high = window(np.log10(finite) if log else finite)
    edges = np.linspace(low, high, 26)
    distinct = np.unique(finite)
    if not log and len(distinct) > 1 and (gap := np.diff(distinct).min()) > (high - low) / 200:
        # A statistic on a lattice needs bins that each hold equally many of its values.
        step, low = gap * math.ceil((high - low) / gap / 25), distinct[distinct >= low][0]
        edges = low - gap / 2 + step * np.arange((high - low + gap / 2) // step + 2)
    bars = ax.hist(finite, 10**edges if log else edges, color=MAIN, alpha=0.5)[2]
    line = ax.axvline(observed, ymax=0.75, color=ink(), linewidth=2)
    ax.set(xscale="log" if log else "linear", ylabel="simulated data sets")
    ax.margins(y=0.35)
    few_ticks(ax.xaxis, 6)
    legend(
        ax,
        [line, bars[0]],
        [f"observed: {observed:.4g}", f"simulated: {np.mean(simulated >= observed):.0%} at least that"],
        loc="upper right",
    )


def draw_scatter(ax: Axes, y: Floats, simulated: Floats) -> None:
    # Under heavy tails an average of simulations is noisy, and far from most of them.
    wild = wants_log(y) or (y.min() < 0 and heavy_tailed(y))
    centre = (np.nanmedian if wild else np.nanmean)(simulated, axis=0)
    ax.plot(centre, y, ".", color=MAIN, alpha=0.6 if len(y) < 500 else 0.25)
    ax.plot(np.sort(centre), np.sort(centre), color=FAINT, linewidth=1)
    tame_y(ax, y)
    if ax.get_yscale() == "log" and centre.min() > 0:
        ax.set_xscale("log")
    few_ticks(ax.xaxis, 6)
    ax.set_xlabel(f"{'median' if wild else 'average'} of the simulated values")


def draw_intervals(ax: Axes, y: Floats, simulated: Floats, tails: Sequence[float]) -> None:
    probabilities = [tails[0], 0.25, 0.5, 0.75, tails[1]]
    limits = np.nanquantile(simulated, probabilities, axis=0, method="inverted_cdf")
    order = np.lexsort((limits[1] + limits[3], limits[2]))
    (low, lower, _, upper, high), y, places = limits[:, order], y[order], np.arange(1, len(y) + 1)
    width, outside = float(np.clip(200 / len(y), 0.8, 4)), (y < low) | (y > high)
    thin = ax.vlines(places, low, high, MAIN, linewidth=width, alpha=0.25)
    ax.vlines(places, lower, upper, MAIN, linewidth=width, alpha=0.5)
    (dots,) = ax.plot(places[~outside], y[~outside], ".", color=ink(), markersize=4)
    (missed,) = ax.plot(places[outside], y[outside], "x", color=ALERT, markersize=4)
    ax.margins(y=0.12)
    tame_y(ax, np.concatenate([y, low, high]))
    ax.set_xlabel("rows, in the order of their predictions")
    labels = [
        f"simulated, 50% and {percent(tails[1] - tails[0])}",
        "observed",
        f"outside: {outside.mean():.0%}",
    ]
    legend(ax, [thin, dots, missed], labels, loc="upper left", ncols=3, columnspacing=1, handletextpad=0.2)


def draw_calibration(
    ax: Axes, y: Floats, simulated: Floats, chances: Floats, levels: Sequence[str], tails: Sequence[float]
) -> None:
    """Shares of each level in bins of its predicted probability, `chances` (rows, levels)."""
    handles, codes = [], range(1 if len(levels) == 2 else 0, len(levels))
    for k, code in enumerate(codes):
        cuts = np.quantile(chances[:, code], np.linspace(0, 1, int(np.clip(len(y) // 10, 3, 10)) + 1)[1:-1])
        bins = np.searchsorted(cuts, chances[:, code])
        members = np.equal.outer(bins, np.unique(bins))
        shares = members / members.sum(axis=0)
        places = chances[:, code] @ shares
        ax.vlines(
            places, *np.quantile((simulated == code) @ shares, tails, axis=0), f"C{k}", linewidth=4, alpha=0.3
        )
        handles += ax.plot(places, (y == code) @ shares, "o", color=f"C{k}", markersize=4)
    ends = ax.get_xlim()
    ax.plot(ends, ends, color=FAINT, linewidth=0.8, zorder=0)
    ax.set(
        xlabel="predicted probability, in bins",
        ylabel=f"observed share, and simulated {percent(tails[1] - tails[0])}",
    )
    legend(ax, handles, [levels[code] for code in codes], loc="upper left")
