"""Extra components of a frame's reference, for mass that lies far from the main mode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.joint import Joint
from pytulpa.approximation.newton import Mode
from pytulpa.samplers.frame import Frame
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape, fit_shape

_MOST_COMPONENTS = 8
_STARVED = 4.0  # an importance weight
_LEAST_SHARE, _MOST_SHARE = 0.025, 0.4


@dataclass(frozen=True, eq=False)
class Component:
    mass: float  # relative to the main mode's
    shape: Shape  # in theta
    gap: float  # between its log-likelihood and the main mode's

    @classmethod
    def beside(cls, mode: Mode, mass: float, shape: Shape, joint: Joint) -> "Component":
        here, there = joint.log_lik(np.stack([mode.point, shape.mean]))
        return cls(mass, shape, float(there - here))


def covering(frame: Frame, components: Sequence[Component]) -> Frame:
    """Add each of the `components` that the reference would starve. With none, give `frame` itself."""
    if not components:
        return frame
    rng, dim = np.random.default_rng(0), len(components[0].shape.mean)
    total = 1 + sum(component.mass for component in components)
    reference = own = frame.reference(dim)
    for component in sorted(components, key=lambda component: -component.mass):
        z = frame.inverse(component.shape.colour(rng.standard_normal((100 + 10 * dim, dim))))
        if not np.isfinite(z).all() or len(reference.shapes) == len(own.shapes) + _MOST_COMPONENTS:
            continue
        cover, share = Mixture((fit_shape(z),)), component.mass / total
        weight = share * np.exp(np.median(cover.log_density(z) - reference.log_density(z)))
        # A little mass that is seldom drawn still moves WBIC, if its log-likelihood is far from the rest.
        if weight > _STARVED or share * weight * component.gap**2 > 1:
            reference = reference.blend(cover, float(np.clip(share, _LEAST_SHARE, _MOST_SHARE)))
    return frame if reference is own else frame.starting_from(reference)
