"""How far a default prior on coefficients must widen so as not to overrule the data.

Everything is measured in the default's own scores, where it is standard normal, so units, origins and coding
never enter. Along each principal axis of its covariance, the maximum likelihood estimate lies a `distance` d
from the prior's centre, with a standard `error` s. The prior pulls it in by d s / (1 + s^2) standard errors.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from pytulpa.arrays import Floats, qr_root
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
    prior: CoefficientPrior, parts: Sequence[slice], fit: Fit, tied: slice | None = None
) -> CoefficientPrior:
    """Give `prior` itself, or one whose defaults are wider.

    The `parts` stay independent of each other. The one that is `tied` widens alike in all directions.
    """
    own = np.flatnonzero(prior.from_data)

    def fit_under(sd: float) -> Shape | None:
        found = fit(_stretched(prior, sd * np.eye(len(own))))
        return None if found is None else _in_scores(prior, found)

    if (likelihood := fit_under(_ALL_BUT_FLAT)) is None:
        return prior
    _, errors, axes = np.linalg.svd(likelihood.root, full_matrices=False)
    pulled, sds, sure = _by_axis(axes @ likelihood.mean, np.maximum(errors, np.finfo(float).tiny))
    members = [(part, where) for part in parts if (where := (part.start <= own) & (own < part.stop)).any()]
    counts = [int(where.sum()) if part == tied else 1 for part, where in members]
    distances = [
        max(float(np.linalg.norm(sure @ axes[:, where])) / math.sqrt(count), 1)
        for (_, where), count in zip(members, counts, strict=True)
    ]
    if not (pulled > 0 or max(distances) > _FAR):
        return prior
    # A steep slope can carry separated rows far out too. Under a prior as wide as the slope needs, they go
    # as far as they must, and little further.
    estimate, blocks = (fit_under(1 + _FAR * float(np.linalg.norm(sure))) or likelihood).mean, []
    for (part, where), count, distance in zip(members, counts, distances, strict=True):
        # Widening along the estimate alone spares the other columns a loss of evidence.
        reach = max(pulled, _ramp(distance / _FAR)) * math.sqrt(1 - distance**-2)
        root = qr_root(np.vstack([sds[:, None] * axes[:, where], reach * estimate[where]]))
        blocks.append(np.linalg.norm(root) / math.sqrt(count) * np.eye(count) if part == tied else root)
    wider = _stretched(prior, scipy.linalg.block_diag(*blocks))
    growth = np.where(prior.from_data, wider.marginals()[1] / prior.marginals()[1], 1)
    grown = growth > min(_NOTICED, np.sqrt(growth.max()))
    return dataclasses.replace(wider, yielded=tuple(np.flatnonzero(grown).tolist()))


def _in_scores(prior: CoefficientPrior, shape: Shape) -> Shape:
    own = prior.from_data
    return Shape(prior.scores(shape.mean)[own], shape.root @ prior.root[own].T)


def _by_axis(distances: Floats, errors: Floats) -> tuple[float, Floats, Floats]:
    """How badly the prior pulls, from 0 to 1; its SD on each axis; and the distances that are beyond doubt.

    Axes with like errors turn freely as the data change, so each goes by the distance of all of them
    together, less the others' noise. That keeps the result continuous. A separated axis has a vast error and
    no distance to speak of, so it keeps SD 1.
    """
    kinship = np.maximum(1 - (np.subtract.outer(np.log(errors), np.log(errors)) / np.log(_ALIKE)) ** 2, 0)
    together = np.sqrt(np.maximum(kinship @ (distances**2 - errors**2) + errors**2, 0))
    determined = np.minimum(_DETERMINED * errors, _FAR + _ALLOWANCE * errors)
    pulled = _ramp((together / np.maximum(_TOLERATED * (errors + 1 / errors), determined)).max())
    # Once the default's scale is discredited, it should neither move nor narrow what the data determine.
    wanted = np.sqrt(np.maximum(errors * np.minimum(together / _LEFT - errors, errors / _LEFT**2), 1))
    sure = distances * (1 - _ALLOWANCE * errors / np.maximum(together, _ALLOWANCE * errors))
    return pulled, 1 + pulled * (wanted - 1), sure


def _ramp(ratio: float | np.floating) -> float:
    return float(np.clip((ratio - 1) / _RAMP, 0, 1))


def _stretched(prior: CoefficientPrior, stretch: Floats) -> CoefficientPrior:
    """Give the defaults' scores the covariance ``stretch.T @ stretch``, where `stretch` is triangular."""
    own, root, shift = prior.from_data, prior.root.copy(), prior.shift.copy()
    solved = scipy.linalg.solve_triangular(stretch, np.column_stack([root[own], shift[own]]), trans="T")
    root[own], shift[own] = solved[:, :-1], solved[:, -1]
    log_det = prior.log_det - float(np.log(np.abs(stretch.diagonal())).sum())
    return dataclasses.replace(prior, root=root, shift=shift, log_det=log_det)
