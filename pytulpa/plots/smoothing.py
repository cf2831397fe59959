"""Density estimates that stay readable under heavy tails, bounds and several modes."""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import importing

_BINS = 512


def window(values: Floats) -> tuple[float, float]:
    """The range to show: the middle 95% of the values, and up to a third of its width on each side."""
    finite = values[np.isfinite(values)]
    least, low, high, most = np.quantile(finite, [0, 0.025, 0.975, 1])
    margin = (high - low) / 3 or most - least
    if margin == 0:
        return least - max(abs(least) * 1e-3, 0.5), least + max(abs(least) * 1e-3, 0.5)
    return max(least, low - margin), min(most, high + margin)


def wants_log(values: Floats) -> bool:
    """Whether the values are positive, with a tail that would squeeze the bulk against zero."""
    if not np.nanmin(values) > 0:
        return False
    middle, high = np.nanquantile(values, [0.5, 0.975], method="inverted_cdf")
    return bool(high > 10 * middle)


def heavy_tailed(values: Floats) -> bool:
    """Whether the extremes would flatten the middle 90% of the values."""
    least, low, high, most = np.quantile(values[np.isfinite(values)], [0, 0.05, 0.95, 1])
    return bool(most - least > 8 * (high - low) > 0)


def bandwidth(values: Floats) -> float:
    """Silverman's rule. The spread is that of the densest quarter, if less, which keeps modes apart."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < 2:
        return 0.0
    quarter = min(max(len(ordered) // 4, 15), len(ordered) - 1)
    spread = float(np.clip(ordered, *window(ordered)).std())
    densest = float((ordered[quarter:] - ordered[:-quarter]).min()) / 0.55
    return (min(spread, densest) or spread) * len(ordered) ** -0.2


@dataclass(frozen=True)
class Smoother:
    """A Gaussian kernel on a grid. It reflects at the ends, so that mass piled at a bound stays there."""

    low: float
    high: float
    width: float
    log: bool  # whether the three numbers above, and the density, are of log10 of the values

    @classmethod
    def of(cls, values: Floats, log: bool, like: Floats | None = None) -> "Smoother":
        """Cover `values`, with the bandwidth that suits `like`, by default the same."""
        own, other = (_scaled(each, log) for each in (values, values if like is None else like))
        return cls(*window(own), bandwidth(other), log)

    @property
    def grid(self) -> Floats:
        centres = self.low + (np.arange(_BINS) + 0.5) * (self.high - self.low) / _BINS
        return 10**centres if self.log else centres

    def count_beyond(self, values: Floats) -> int:
        scaled = _scaled(values, self.log)
        return int(np.count_nonzero((scaled < self.low) | (scaled > self.high)))

    def density(self, values: Floats) -> Floats:
        """Values beyond the grid count in the total, so the curve's area is the share that is shown."""
        with importing:
            from scipy.ndimage import gaussian_filter1d

        step = (self.high - self.low) / _BINS
        counts = np.histogram((_scaled(values, self.log) - self.low) / step, _BINS, (0, _BINS + 1e-9))[0]
        return gaussian_filter1d(counts / (max(len(values), 1) * step), max(self.width / step, 1))


def _scaled(values: Floats, log: bool) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log10(values) if log else values
