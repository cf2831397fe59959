"""How far a default prior on coefficients must widen so as not to overrule the data.

Everything is measured in the default's own scores, where it is standard normal, so units, origins and coding
never enter. Along each principal axis of its covariance, the maximum likelihood estimate lies a `distance` d
from the prior's centre, with a standard `error` s. The prior pulls it in by d s / (1 + s^2) standard errors.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, qr_root
from pytulpa.imports import scipy
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.samplers.shape import Shape

# The mode under a prior, and a root of the covariance there. None if nothing finite was found.
Fit = Callable[[CoefficientPrior], Shape | None]

_ALL_BUT_FLAT = 1e8  # times the default's SD. Rounding hides any curvature that is smaller still
_FAR, _ALLOWANCE = 3.0, 2.0  # an estimate is far out beyond three prior SDs and two standard errors
_DETERMINED = 3.0  # standard errors from the centre. Nearly separated data reach about two
_TOLERATED, _LEFT = 0.9, 0.25  # standard errors of pull that start the widening, and that remain after it
_RAMP = 1 / 3  # the widening is complete this much beyond the distance at which it starts
_ALIKE = 3.0  # axes whose errors are within this factor cannot be told apart
_AGREED = 0.15  # searches agree within this share of the distance, or a factor of 1.6 in the error
_NOTICED = 1.01  # a margin that grows by less, beside one that grows by more, is not marked
# A prior that has crushed a slope leaves the far rows in a link's tail. There the curvature, in scores, is
# about log(n) for the logit, twice that for the probit and 3 log(n) for the cloglog: below 100 for any n.
_SHARP = 100.0
# The inner three quarters of a normal column have 0.6 of its SD. Where they have over 0.3, a slope is far out
# only if it moves their predictor by over two natural scales an SD, which no fit can overlook.
_BULK, _SQUEEZED = 0.75, 0.3
_ROUNDING = 1e-11


def looks_ordinary(prior: CoefficientPrior, posterior: Shape) -> bool:
    """Whether a mode under the default shows that the likelihood's own mode beside it calls for no widening.

    It does if the data far outweigh the prior in every direction, and the mode is not far out.
    """
    scores = _in_scores(prior, posterior)
    near = np.linalg.norm(scores.mean) < 0.9 * _FAR  # the estimate is about 1 / _SHARP further out
    return bool(near and np.linalg.eigvalsh(scores.root.T @ scores.root)[-1] < 1 / _SHARP)


def has_far_rows(matrix: Floats, weights: Floats) -> bool:
    """Whether, in some direction, the columns' spread comes from the outermost rows, yet the rest vary."""
    matrix, share = matrix[weights > 0], weights[weights > 0] / weights.sum()
    matrix = matrix[:, np.ptp(matrix, axis=0) > 0]
    centred = (matrix - share @ matrix) * np.sqrt(share)[:, None]
    left, sizes, _ = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), full_matrices=False)
    white = left[:, sizes > _ROUNDING] / np.sqrt(share)[:, None]
    leverage = np.vecdot(white, white)
    inner = leverage <= np.quantile(leverage, _BULK, weights=share, method="inverted_cdf") * (1 + 1e-6)
    bulk, share = white[inner], share[inner] / share[inner].sum()
    spreads = np.linalg.svd((bulk - share @ bulk) * np.sqrt(share)[:, None], compute_uv=False)
    return bool(((spreads > _ROUNDING) & (spreads < _SQUEEZED)).any())


def widened_to_fit(
    prior: CoefficientPrior,
    parts: Sequence[slice],
    fit: Fit,
    far_rows: Callable[[], bool],
    tied: slice | None = None,
) -> CoefficientPrior:
    """Give `prior` itself, or one whose defaults are wider.

    The `parts` stay independent of each other. The one that is `tied` widens alike in all directions.
    Where `far_rows` set a column's scale, the default is too tight for the rest, and yields to weaker data.
    """
    own = np.flatnonzero(prior.from_data)

    @functools.cache
    def fit_under(sd: float) -> Shape | None:
        found = fit(stretched(prior, sd * np.eye(len(own))))
        return None if found is None else _in_scores(prior, found)

    if (flat := fit_under(_ALL_BUT_FLAT)) is None:
        return prior
    axes = _Axes.of(flat)
    if (lenient := dataclasses.replace(axes, determined=0.0)).pulled > axes.pulled and far_rows():
        axes = lenient
    # Coefficients are as far out as their predictor is, but tied values only as far as a typical one.
    members = [
        (where, math.sqrt(where.sum()) if part == tied else 1.0)
        for part in parts
        if (where := (part.start <= own) & (own < part.stop)).any()
    ]
    if not any(axes.progress(*member) for member in members) or (wide := fit_under(axes.ample)) is None:
        return prior
    axes = axes.confirmed_by(wide)
    if not any(axes.progress(*member) for member in members):
        return prior
    # A steep slope can carry separated rows far out too. Under an ample prior they go as far as they must.
    estimate, blocks = (fit_under(axes.ample) or wide).mean, []
    for where, size in members:
        # Widening along the estimate alone spares the other columns a loss of evidence.
        reach = axes.progress(where, size) * math.sqrt(1 - max(axes.distance(where) / size, 1) ** -2)
        sds = 1 + axes.pulled * (axes.harmless_sds - 1)
        root = qr_root(np.vstack([sds[:, None] * axes.vectors[:, where], reach * estimate[where]]))
        blocks.append(root if size == 1 else np.linalg.norm(root) / size * np.eye(len(root)))
    wider = stretched(prior, scipy.linalg.block_diag(*blocks))
    growth = np.where(prior.from_data, wider.marginals()[1] / prior.marginals()[1], 1)
    grown = growth > min(_NOTICED, np.sqrt(growth.max()))
    return dataclasses.replace(wider, yielded=tuple(np.flatnonzero(grown).tolist()))


@dataclass(frozen=True, eq=False)
class _Axes:
    """The maximum likelihood estimate, along the principal axes of its covariance.

    Axes with like errors turn freely as the data change, so each is judged together with its `kin`. That
    keeps every result continuous. A separated axis has a vast error and no distance to speak of.
    """

    vectors: Floats  # a row an axis
    distances: Floats
    errors: Floats
    kin: Floats  # (axes, axes), from 0 to 1
    determined: float = _DETERMINED

    @classmethod
    def of(cls, scores: Shape) -> "_Axes":
        _, errors, vectors = np.linalg.svd(scores.root, full_matrices=False)
        errors = np.maximum(errors, 1e-100)
        apart = np.log(errors[:, None] / errors) / math.log(_ALIKE)
        return cls(vectors, vectors @ scores.mean, errors, np.maximum(1 - apart**2, 0))

    def confirmed_by(self, other: Shape) -> "_Axes":
        """Discount the axes on which another wide prior gives another estimate or error.

        The data do not determine those, whatever curvature rounding, a barrier or a stalled search has left.
        """
        moved = self.kin @ (self.vectors @ other.mean - self.distances) ** 2
        growth = np.linalg.norm(other.root @ self.vectors.T, axis=0) / self.errors
        changed = self.kin @ (np.log(growth) / _ALIKE) ** 2 / self.kin.sum(axis=1)
        discrepancy = np.sqrt(moved / (self._together**2 + self.errors**2) + changed)
        return dataclasses.replace(self, distances=self.distances * np.clip(2 - discrepancy / _AGREED, 0, 1))

    @functools.cached_property
    def _together(self) -> Floats:
        """The distance of each axis and its kin, less the kin's noise."""
        return np.sqrt(np.maximum(self.kin @ (self.distances**2 - self.errors**2) + self.errors**2, 0))

    @functools.cached_property
    def pulled(self) -> float:
        """From 0 to 1, as the default's pull on a well determined estimate passes what is tolerated."""
        determined = np.minimum(self.determined * self.errors, _FAR + _ALLOWANCE * self.errors)
        onset = np.maximum(_TOLERATED * (self.errors + 1 / self.errors), determined)
        return _ramp(float((self._together / onset).max()))

    @property
    def harmless_sds(self) -> Floats:
        """Those of a prior that hardly moves the estimate or narrows its error, once it is within reach."""
        ratios = np.minimum(self._together / self.errors / _LEFT - 1, _LEFT**-2)
        return np.sqrt(np.maximum(ratios * self.errors**2, 1))

    def distance(self, where: Bools | slice = slice(None)) -> float:
        """How far out some of the scores are, after allowing for their errors."""
        doubt = _ALLOWANCE * self.errors
        sure = self.distances * (1 - doubt / np.maximum(self._together, doubt))
        return float(np.linalg.norm(sure @ self.vectors[:, where]))

    def progress(self, where: Bools, size: float) -> float:
        """From 0 to 1: how fully to widen along some of the scores."""
        return max(self.pulled, _ramp(self.distance(where) / size / _FAR))

    @property
    def ample(self) -> float:
        """The SD of a prior under which whatever the data determine stays where it is."""
        return min(_FAR * (self.distance() + float(self.harmless_sds.max())), _ALL_BUT_FLAT / 10)


def _ramp(ratio: float) -> float:
    return min(max((ratio - 1) / _RAMP, 0.0), 1.0)


def _in_scores(prior: CoefficientPrior, shape: Shape) -> Shape:
    own = prior.from_data
    return Shape(prior.scores(shape.mean)[own], shape.root @ prior.root[own].T)


def stretched(prior: CoefficientPrior, stretch: Floats) -> CoefficientPrior:
    """Give the defaults' scores the covariance ``stretch.T @ stretch``, where `stretch` is triangular."""
    own, root, shift = prior.from_data, prior.root.copy(), prior.shift.copy()
    solved = scipy.linalg.solve_triangular(stretch, np.column_stack([root[own], shift[own]]), trans="T")
    root[own], shift[own] = solved[:, :-1], solved[:, -1]
    log_det = prior.log_det - float(np.log(np.abs(stretch.diagonal())).sum())
    return dataclasses.replace(prior, root=root, shift=shift, log_det=log_det)
