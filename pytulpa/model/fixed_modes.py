"""Where the fixed effects lie under a prior: all that the default priors need to know of a target."""

from typing import Protocol

import numpy as np

from pytulpa.approximation.conditional import Normals, laplace_fits
from pytulpa.approximation.joint import Joint
from pytulpa.approximation.modes import climb_from, search_modes
from pytulpa.approximation.newton import Mode, find_modes
from pytulpa.approximation.search import rest_from, search_starts, searchable
from pytulpa.families.base import Auxiliary
from pytulpa.families.cutpoints import Cutpoints
from pytulpa.model.target import RegressionTarget
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.samplers.shape import Shape

# In nats. Until far rows are deep in a link's tail, their curvature hides what the other rows would gain.
_TOLERANCE = 1e-10


class Search(Protocol):
    def __call__(
        self, prior: CoefficientPrior | None = None, auxiliary: Auxiliary | None = None, afresh: bool = False
    ) -> list[Shape]:
        """The reported fixed effects at each mode, the best first, with a root of their covariance.

        Any cutpoints follow them, where the columns are at their means. Without arguments these are the
        modes of the target's own search, which its frames reuse. Under another `prior` and `auxiliary`, the
        search starts from those modes, and if `afresh` also from scratch.
        """


def mode_search(target: RegressionTarget) -> Search:
    def search(
        prior: CoefficientPrior | None = None, auxiliary: Auxiliary | None = None, afresh: bool = False
    ) -> list[Shape]:
        joint = own = target.joint
        if prior is not None and auxiliary is not None:
            joint = own.replace(prior=prior.in_basis(own.basis.root, own.basis.log_det), auxiliary=auxiliary)
        if target.frames.nested:
            near = target.frames.scan(1.0)
            found = [_around(joint, fit) for fit in near] if joint is own else _nested(joint, near, afresh)
        else:
            modes = target.frames.modes(1.0)
            found = [mode.shape for mode in (modes if joint is own else _best(joint, modes, afresh))]
        shapes = (_reported(joint, shape) for shape in found)
        return [shape for shape in shapes if np.isfinite(shape.mean).all() and np.isfinite(shape.root).all()]

    return search


def _reported(joint: Joint, theta: Shape) -> Shape:
    """From the fixed effects and then the family's parameters."""
    mean, root = (
        joint.basis.stretch(theta.mean[: joint.size]),
        joint.basis.stretch(theta.root[:, : joint.size]),
    )
    if not isinstance(joint.auxiliary, Cutpoints):
        return Shape(mean, root)
    u = theta.mean[None, joint.size :]
    of_cutpoints = theta.root[:, joint.size :] @ joint.auxiliary.pull_back(u, np.eye(u.size)).T
    return Shape(np.append(mean, joint.auxiliary.values(u)), np.hstack([root, of_cutpoints]))


def _best(joint: Joint, near: list[Mode], afresh: bool) -> list[Mode]:
    starts = np.array([mode.point for mode in near])
    if afresh or len(starts) > 1 or not joint.smooth:
        found = search_modes(joint, 1.0, [*starts, joint.start]) if afresh else climb_from(joint, starts, 1.0)
        best = max(found, key=lambda mode: (mode.converged or joint.smooth, mode.height))
        if not joint.smooth:
            return [best]
        starts = best.point[None]
    (best,) = find_modes(joint, starts, 1.0, tol=_TOLERANCE)
    # Rounding may stop a search short of its tolerance. One that is still climbing has found nothing.
    arrived = (
        best.converged
        or find_modes(joint, best.point[None], 1.0, tol=0, max_iter=3)[0].height < best.height + 1e-6
    )
    return [best] * arrived


def _nested(joint: Joint, near: list[Normals], afresh: bool) -> list[Shape]:
    """By penalised quasi-likelihood. A fit to the moments would take separated data to be well determined."""
    starts = [*(fit.theta for fit in near), *([search_starts(joint, 1.0)] if afresh or not near else [])]
    joint = searchable(joint, 1.0)
    ends = rest_from(joint, laplace_fits(joint, np.vstack(starts), 1.0, _TOLERANCE).theta, 1.0)
    return [_around(joint, laplace_fits(joint, fit.theta, 1.0, _TOLERANCE)) for fit in ends[:1]]


def _around(joint: Joint, fit: Normals) -> Shape:
    """Given the hyperparameters."""
    count, root = joint.n_latent - joint.effects.stop, np.linalg.inv(fit.dense_factor[0])
    return Shape(np.roll(fit.theta[0, joint.dense], -count), np.roll(root, -count, axis=1))
