"""A few weighted rows with the same sums as very many.

By Caratheodory's theorem, the sums of k features over any rows are those of at most k of them, reweighted.
Groups of rows are dropped before single ones, so the time is linear (Litterer and Lyons 2012).
"""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.families.rows import Rows
from pytulpa.imports import scipy

_GROUPS_A_FEATURE = 16  # each round keeps about one row in this many


def recombined(features: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Give the rows kept and their weights. `features` is (k, rows), and includes the constant."""
    kept, terms = np.arange(len(weights)), features * weights
    sizes = np.abs(terms).sum(axis=1, keepdims=True)
    terms /= np.where(sizes > 0, sizes, 1)
    while len(kept) > len(terms):
        step = -(-len(kept) // (_GROUPS_A_FEATURE * len(terms)))
        _, values, basis = np.linalg.svd(np.add.reduceat(terms, np.arange(0, len(kept), step), axis=1), False)
        basis = basis[values > 1e-12 * values[0]]  # features that repeat others would stall the solver
        factors = scipy.optimize.nnls(basis, basis.sum(axis=1), maxiter=100 * basis.shape[1])[0]
        factors = np.repeat(factors, step)[: len(kept)]
        used = np.flatnonzero(factors)
        kept, weights, terms = kept[used], weights[used] * factors[used], terms[:, used] * factors[used]
    return kept, weights


@dataclass(frozen=True, eq=False)
class Responses:
    """Rows and their offsets, with every average that a family's default priors are made from."""

    rows: Rows
    offsets: dict[str, Floats]  # by part
    categorical: bool

    def __add__(self, other: "Responses") -> "Responses":
        offsets = {part: np.append(own, other.offsets[part]) for part, own in self.offsets.items()}
        return Responses(self.rows.joined(other.rows), offsets, self.categorical).reduced()

    def take(self, which: Ints) -> "Responses":
        offsets = {part: offset[which] for part, offset in self.offsets.items()}
        return Responses(self.rows.take(which), offsets, self.categorical)

    def reduced(self) -> "Responses":
        """Families treat each level apart, and exact zeros and ones. An offset's ends stay, weightless."""
        y, weights = self.rows.y, self.rows.weights
        strata = np.where(weights > 0, y if self.categorical else (y == 0) + 2 * (y == 1), -1).astype(np.intp)
        kept = [
            np.array([end(each) for each in self.offsets.values() for end in (np.argmin, np.argmax)], int)
        ]
        shares = [np.zeros(len(kept[0]))]
        for stratum in np.flatnonzero(np.bincount(strata + 1)[1:]):
            members = np.flatnonzero(strata == stratum)
            chosen, share = recombined(self.take(members)._features(), weights[members])
            kept.append(members[chosen])
            shares.append(share)
        few = self.take(np.concatenate(kept))
        return Responses(few.rows.with_columns(weights=np.concatenate(shares)), few.offsets, self.categorical)

    def _features(self) -> Floats:
        rows, offset = self.rows, self.offsets.get("mu")

        def centred(values: Floats) -> Floats:
            return values - np.average(values, weights=rows.weights)

        scales = [rows.y, np.log(rows.y)] if rows.y.min() > 0 else [rows.y]
        scales = [centred(each) for each in scales if np.ptp(each)]
        features = [np.ones(len(rows.y)), *scales, *map(np.square, scales)]
        if rows.precision is not None:
            features += [1 / rows.precision, *(each * rows.precision for each in features)]
        if offset is not None:
            features += [np.exp(offset - offset.max()), centred(offset) ** 2]
            features += [centred(offset) * each for each in scales]
        features += [centred(each) for each in (*self.offsets.values(), rows.trials) if each is not None]
        return np.array(features)
