"""Where the fixed effects lie under a prior: all that the default priors need to know of a target."""

import dataclasses
import functools
from typing import Protocol

import numpy as np
import scipy

from pytulpa.arrays import Floats
from pytulpa.families.base import Auxiliary
from pytulpa.families.cutpoints import Cutpoints
from pytulpa.model.base import ModelTarget
from pytulpa.model.frames.modes import climb, first_search
from pytulpa.model.glm_target import GlmTarget
from pytulpa.model.mixed.anchor import Anchor, _derivatives, _line_search, find_anchors
from pytulpa.model.mixed.mode import conditional_mode
from pytulpa.model.mixed.surrogate import local_surrogate
from pytulpa.model.mixed.target import MixedTarget
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.samplers.newton import Mode, find_mode
from pytulpa.samplers.shape import Shape

# In nats. Until far rows are deep in a link's tail, their curvature hides what the other rows would gain.
_TOLERANCE = 1e-10
_MOST_STEPS = 60
_STEPS = np.append(0, 2.0 ** np.array([0, 1, 3, -1, -2, -4, -8]))


class Search(Protocol):
    def __call__(
        self, prior: CoefficientPrior | None = None, auxiliary: Auxiliary | None = None, afresh: bool = False
    ) -> list[Shape]:
        """The reported fixed effects at each mode, the best first, with a root of their covariance.

        Any cutpoints follow them, where the columns are at their means. Without arguments these are the
        modes of the target's own search, which its frames reuse. Under another `prior` and `auxiliary`, the
        search starts from those modes, and if `afresh` also from scratch.
        """


def mode_search(target: ModelTarget) -> Search:
    assert isinstance(target, GlmTarget | MixedTarget)
    own = target if isinstance(target, GlmTarget) else target.fixed
    modes = functools.cache(lambda: _kept_modes(own))

    def search(
        prior: CoefficientPrior | None = None, auxiliary: Auxiliary | None = None, afresh: bool = False
    ) -> list[Shape]:
        fixed = own
        if prior is not None and auxiliary is not None:
            prior = prior.in_basis(own.basis.root, own.basis.log_det)
            fixed = dataclasses.replace(own, prior=prior, auxiliary=auxiliary)
        if isinstance(target, MixedTarget):
            found = _of_mixed(target, fixed, afresh)
        elif fixed is own:
            found = [mode.shape for mode in modes()]
        else:
            best = _best(fixed, modes(), afresh)
            # Rounding may stop a search short of its tolerance. One that is still climbing has found nothing.
            arrived = best.converged or not fixed.smooth
            arrived = (
                arrived or find_mode(fixed, best.point, 1.0, tol=0, max_iter=3).height < best.height + 1e-6
            )
            found = [best.shape] if arrived else []
        shapes = (_reported(fixed, shape) for shape in found)
        return [shape for shape in shapes if np.isfinite(shape.mean).all() and np.isfinite(shape.root).all()]

    return search


def _kept_modes(target: GlmTarget) -> list[Mode]:
    """The frames take these as found. Other temperatures may have other modes, so they start from scratch."""
    frames = target.frames
    frames.modes = functools.cache(frames.modes)  # type: ignore[method-assign]
    found = frames.modes(1.0)
    frames._starts = []
    return found


def _reported(fixed: GlmTarget, theta: Shape) -> Shape:
    mean, root = (
        fixed.basis.stretch(theta.mean[: fixed.size]),
        fixed.basis.stretch(theta.root[:, : fixed.size]),
    )
    if not isinstance(fixed.auxiliary, Cutpoints):
        return Shape(mean, root)
    u = theta.mean[None, fixed.size :]
    jacobian = fixed.auxiliary.pull_back(u, np.eye(u.size))
    of_cutpoints = theta.root[:, fixed.size :] @ jacobian.T
    return Shape(np.append(mean, fixed.auxiliary.values(u)), np.hstack([root, of_cutpoints]))


def _best(target: GlmTarget, near: list[Mode], afresh: bool) -> Mode:
    starts = [mode.point for mode in near]
    if afresh:
        first, others, _ = first_search(target, 1.0)
        starts += [first.point, *others]
    if len(starts) > 1 or not target.smooth:
        best = max((climb(target, start, 1.0) for start in starts), key=lambda mode: mode.height)
        if not target.smooth:
            return best
        starts = [best.point]
    return find_mode(target, starts[0], 1.0, tol=_TOLERANCE)


def _of_mixed(target: MixedTarget, fixed: GlmTarget, afresh: bool) -> list[Shape]:
    anchors = target.frames._anchors_at(1.0)
    if fixed is not target.fixed and anchors:
        other, start = dataclasses.replace(target, fixed=fixed), anchors[0].theta.copy()
        if fixed.least_squares:
            return list(map(_around, find_anchors(other, start, 1.0, 0.01, _MOST_STEPS)))
        found = [_joint_mode(other, start)]
        if afresh:
            start = target.start[None].copy()
            start[0, : fixed.dim] = _best(fixed, [], afresh).point
            found.append(_joint_mode(other, start))
        anchors = [max(found, key=lambda anchor: anchor.height)]
    return list(map(_around, anchors))


def _joint_mode(target: MixedTarget, theta: Floats) -> Anchor:
    """Penalised quasi-likelihood. A variational fit would take separated data to be well determined."""
    for _ in range(_MOST_STEPS):
        if target.smooth:
            surrogate = local_surrogate(target, theta, 1.0, None)
            candidates = theta + _STEPS[:, None] * (surrogate.centre(theta[:, target.scales]) - theta)
            heights = np.fmax(target.log_prior(candidates) + target.log_lik(candidates), -np.inf)
            if heights.max() > heights[0] + _TOLERANCE:
                theta = candidates[None, np.argmax(heights)]
                continue
        else:
            theta, surrogate = conditional_mode(target, theta, 1.0)
        scales = theta[:, target.scales]
        height, gradient, precision = _derivatives(surrogate.log_marginal, scales)
        moved, higher = _line_search(
            surrogate.log_marginal, scales, np.linalg.solve(precision, gradient), height
        )
        if not higher > height + 0.1:
            return Anchor(surrogate, scales, precision, height, True)
        theta = surrogate.centre(moved)
    scales = theta[:, target.scales]
    height, _, precision = _derivatives(surrogate.log_marginal, scales)
    return Anchor(surrogate, scales, precision, height, False)


def _around(anchor: Anchor) -> Shape:
    surrogate, size = anchor.surrogate, anchor.surrogate.target.size
    step = 0.1  # of the scales' SDs, to follow the fixed effects as those vary
    nudges = step * np.linalg.inv(np.linalg.cholesky(anchor.precision))
    normal = surrogate.given(np.vstack([anchor.scales, anchor.scales + nudges]))
    means, factor = normal.mean()[0][:size].T + surrogate.quadratic.origin, normal.border_factor[..., 0]
    root = scipy.linalg.solve_triangular(factor, np.eye(len(factor), size), lower=True, check_finite=False)
    return Shape(means[0], np.vstack([root, (means[1:] - means[0]) / step]))
