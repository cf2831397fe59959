"""Mass that lies along a ridge or on a plateau, far outside the normal fit at the mode.

Zero inflation that can vanish makes such a plateau. No draw from the fit would reach it, so nothing in
the weights would show that it was missed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.joint import Joint
from pytulpa.approximation.newton import Mode, find_modes
from pytulpa.approximation.refinements.components import Component
from pytulpa.arrays import Floats
from pytulpa.samplers.shape import Shape

_PROBE = 5.0  # SDs from the mode
_STATIONS = 2.0 * 1.4 ** np.arange(16)
_MOST_WALKS = 4
_WORTH_COVERING, _NEGLIGIBLE = 1e-5, 1e-9  # masses, relative to the mode's


@dataclass(frozen=True, eq=False)
class _Turned:
    """The density in coordinates that `axes` colours."""

    joint: Joint
    axes: Shape

    def log_density(self, v: Floats, temperature: float) -> Floats:
        return self.joint.log_density(self.axes.colour(v), temperature) + self.axes.log_det

    def gradient(self, v: Floats, temperature: float) -> Floats:
        return self.axes.pull_back(self.joint.gradient(self.axes.colour(v), temperature))

    def precision(self, v: Floats, temperature: float) -> Floats:
        root = self.axes.root
        return root @ self.joint.precision(self.axes.colour(v), temperature) @ root.T


def along_ridges(joint: Joint, mode: Mode, temperature: float) -> list[Component]:
    directions = _suspect_directions(joint, mode, temperature)[:_MOST_WALKS]
    return [component for direction in directions for component in _walk(joint, mode, direction, temperature)]


def _suspect_directions(joint: Joint, mode: Mode, temperature: float) -> Floats:
    """Unit vectors, standardised at the mode, along which the density falls much more slowly than a normal.

    Those tried raise or lower a coefficient, a predictor's level or one of the family's own parameters.
    """
    shape, size = mode.shape, joint.size
    levels = [span.start for span in joint.likelihood.predictor.spans if span.stop > span.start]
    tried = np.hstack(
        [shape.root[:, [*levels, *range(size, joint.dim)]], joint.basis.stretch(shape.root[:, :size])]
    ).T
    tried = np.vstack([tried, -tried]) / np.tile(np.linalg.norm(tried, axis=1), 2)[:, None]
    points = shape.colour(_PROBE * tried)
    fall = mode.height - joint.log_density(points, temperature)
    gradient = shape.pull_back(joint.gradient(points, temperature))
    slope = -np.vecdot(gradient, tried)
    # A ridge may bend, so allow for what a Newton step to the side would regain.
    fall -= (np.vecdot(gradient, gradient) - slope**2) / 2
    steepness = np.fmin(fall / (_PROBE**2 / 2), slope / _PROBE)
    suspects: list[Floats] = []
    for number in np.argsort(slope):
        if steepness[number] < 0.6 and all(tried[number] @ other < 0.9 for other in suspects):
            suspects.append(tried[number])
    return np.array(suspects)


def _walk(joint: Joint, mode: Mode, direction: Floats, temperature: float) -> Iterator[Component]:
    """Follow the crest outwards, a stretch at a time, until its mass dies away."""
    rotation = np.linalg.qr(direction[:, None], mode="complete")[0].T
    rotation[0] = direction
    turned = _Turned(joint, mode.shape.after(Shape(np.zeros(joint.dim), rotation)))
    last, tangent, last_mass = np.zeros(joint.dim), np.eye(joint.dim)[0], 1.0
    for distance in _STATIONS:
        # Go straight on, or else hold the other coordinates, whichever starts higher.
        starts = last + (distance - last[0]) * np.stack([tangent, np.eye(joint.dim)[0]])
        heights = turned.log_density(starts, temperature)
        start = starts[heights.argmax()]
        if joint.dim > 1:
            crest = find_modes(turned, start[None], temperature, moving=slice(1, None), tol=0.05, max_iter=8)[
                0
            ]
        else:
            crest = Mode(start, float(heights.max()), np.empty((0, 0)), converged=True)
        length = distance / 3
        mass = length * float(np.exp(min(crest.log_mass - mode.log_mass, 100)))
        if not mass > _NEGLIGIBLE * (mass < last_mass):
            return
        tangent = (crest.point - last) / (distance - last[0])
        if mass > _WORTH_COVERING:
            root = np.pad(np.linalg.inv(crest.factor), (1, 0))
            root[0] = 0.6 * length * tangent
            yield Component.beside(mode, mass, turned.axes.after(Shape(crest.point, root)), joint)
        last, last_mass = crest.point, mass
