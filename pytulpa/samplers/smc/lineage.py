"""Who descends from whom: the replicates within one run."""

import numpy as np

from pytulpa.arrays import Floats, Ints

# Effective families at which a record of descent starts afresh. The first keeps enough for a mean's error.
# The second reaches about five times as far back, and so sees what mixes slowly.
_FEWEST_FAMILIES = (40, 8)


class Lineage:
    """Groups particles by a common ancestor. Families are nearly independent, so they give the errors.

    Resampling leaves ever fewer families. When too few remain, their share of the evidence's variance
    is banked and each living particle founds a new one (a fixed-lag form of Chan and Lai's estimator).
    Too short a lag can only understate the variance, so the larger of two is taken.
    """

    def __init__(self, size: int) -> None:
        self._lags = [_Descent(size, fewest) for fewest in _FEWEST_FAMILIES]

    @property
    def family(self) -> Ints:
        return self._lags[0].family

    @property
    def evidence_variance(self) -> float:
        """The variance of the log of the product of all the stages' mean weights."""
        return max(lag.variance for lag in self._lags)

    def descend(self, weights: Floats, parents: Ints, terms: Floats | None = None) -> Ints:
        """Note a stage's normalised weights and its resampling. Give the families of the weighted points.

        `terms` are the particles' shares of the stage's factor in the evidence, if not the weights.
        """
        short, _ = (lag.descend(weights, parents, weights if terms is None else terms) for lag in self._lags)
        return short


class _Descent:
    def __init__(self, size: int, fewest: int) -> None:
        self.family, self._fewest = np.arange(size), fewest
        self._influence = np.zeros(size)
        self._banked = 0.0

    @property
    def variance(self) -> float:
        return self._banked + float(self._influence @ self._influence)

    def descend(self, weights: Floats, parents: Ints, terms: Floats) -> Ints:
        size = len(self.family)
        shares = np.bincount(self.family, weights, size)
        if shares @ shares > 1 / self._fewest:
            self._banked = self.variance
            self.family, self._influence = np.arange(size), np.zeros(size)
        self._influence += np.bincount(self.family, terms - 1 / size, size)
        weighted, self.family = self.family, self.family[parents]
        return weighted
