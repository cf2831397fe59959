"""Partial non-centring (Papaspiliopoulos, Roberts and Skold 2007), found from the density alone.

Where one coordinate is the log of the others' scale, no step size suits both the mouth of the funnel and
its neck. The others' conditional precision is then A + B exp(rate * scale). Standardising them by it
leaves the scale free to follow its marginal.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy
from pytulpa.samplers.density import Density, Particles
from pytulpa.samplers.frame import Frame, Gradient
from pytulpa.samplers.kernels.accept import Step, metropolis
from pytulpa.samplers.shape import Shape, fit_shape
from pytulpa.threads import BLOCK_SIZE, slices

_MOST_DIMENSIONS, _MOST_SCALES = 600, 40  # a scale takes up to 2 dim^2 evaluations
_PROBES = 3
_SPACING, _STEP = 2.0, 0.002  # in the particles' SDs: between a scale's nodes, and for finite differences
# The log of the curvature's growth from node to node, and its relative change. A parabola that grows
# so fast changes by over 0.25.
_LEAST_GROWTH, _MOST_CHANGE = 0.3, 0.15
_MOST_SUSPECTS, _LEAST_CORRELATION = 3, 0.3
_FINER = 0.04  # differences are exact only for normal effects
_USUAL_RATES = np.array([2.0, 1.0])  # for the log of an SD, and of a variance or a precision
_NECK = 0.85  # the density is expanded among the particles beyond this quantile of the scale
# Rises in the log precision: to the second expansion, and to where a prior that is not normal holds its
# effects near enough to their centre.
_DEEPER, _DEEPER_STILL = 0.5, 2.0
_MOST_FAILURES, _ENTERING_STEPS = 3, 20
_LEAST_INFORMATION = 0.5  # over the scale's marginal precision: with less, the neck is too mild to trap
_LEAST_GAIN = 1.3  # in the scale's mean squared jump: well above the noise of 250 particles


@dataclass(frozen=True, eq=False)
class NoncentredFrame(Frame):
    """Stretches the `group` about its conditional mean, and then applies `inner`.

    In the coordinates of `shape`, the group's conditional precision is diagonal. It is 1 at the `anchor`,
    where this map is the identity, and a `share` of it follows the scale.
    """

    inner: Frame
    scale: int
    group: Ints
    anchor: float
    rate: float
    shape: Shape
    share: Floats
    slopes: Floats  # (2, group): the gradient at the shape's mean, as its constant and its scaled part

    @property
    def information(self) -> float:
        """The Fisher information about the scale in the group's spread, at the anchor."""
        return self.rate**2 * float(self.share @ self.share) / 2

    def _conditional(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        growth = np.exp(self.rate * (z[:, [self.scale]] - self.anchor))
        precision = 1 - self.share + growth * self.share
        return (self.slopes[0] + growth * self.slopes[1]) / precision, precision, growth

    def _stretched(self, z: Floats, mean: Floats, precision: Floats) -> tuple[Floats, Floats]:
        offset = (self.shape.whiten(z[:, self.group]) - self.slopes.sum(axis=0)) / np.sqrt(precision)
        z = z.copy()
        z[:, self.group] = self.shape.colour(mean + offset)
        return z, offset

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        mean, precision, _ = self._conditional(z)
        theta, log_det = self.inner.forward(self._stretched(z, mean, precision)[0])
        return theta, log_det - np.log(precision).sum(axis=1) / 2

    def inverse(self, theta: Floats) -> Floats:
        z = self.inner.inverse(theta).copy()
        mean, precision, _ = self._conditional(z)
        standard = (self.shape.whiten(z[:, self.group]) - mean) * np.sqrt(precision)
        z[:, self.group] = self.shape.colour(standard + self.slopes.sum(axis=0))
        return z

    def force(self, z: Floats, gradient: Gradient) -> Floats:
        mean, precision, growth = self._conditional(z)
        stretched, offset = self._stretched(z, mean, precision)
        force = self.inner.force(stretched, gradient)
        pull = self.shape.pull_back(force[:, self.group])
        along = pull * (self.slopes[1] - (mean + offset / 2) * self.share) - self.share / 2
        force[:, self.scale] += self.rate * (along * growth / precision).sum(axis=1)
        force[:, self.group] = self.shape.push_forward(pull / np.sqrt(precision))
        return force


def noncentred(rng: np.random.Generator, density: Density, particles: Particles) -> Frame:
    """Extend the density's frame by each non-centring that lets its scale move more freely."""
    if not 1 < density.target.dim <= _MOST_DIMENSIONS:
        return density.frame
    spread, current, failures = particles.z.std(axis=0), density, 0
    rates = _rates(rng, density, particles.z, spread)

    def improves(scale: int, own_rates: Floats) -> bool:
        nonlocal current
        free, inner = spread * (rates == 0) * (np.arange(len(rates)) != scale), current.frame
        frames = [
            _fitted_in_neck(density, particles.z, free, scale, rate, rates[scale] != 0) for rate in own_rates
        ]
        trials = [
            dataclasses.replace(density, frame=dataclasses.replace(frame, inner=inner))
            for frame in frames
            if frame is not None and frame.information * spread[scale] ** 2 > _LEAST_INFORMATION
        ]
        if trials:
            shifts = _SPACING * spread[scale] * rng.standard_normal(len(particles))
            jumps = [_squared_jump(rng, tried, particles, scale, shifts) for tried in (current, *trials)]
            current = (current, *trials)[int(np.argmax([_LEAST_GAIN * jumps[0], *jumps[1:]]))]
        return current.frame is not inner

    for scale in np.argsort(-np.abs(rates * spread))[: min(np.count_nonzero(rates), _MOST_SCALES)]:
        failures += not improves(int(scale), rates[[scale]])
        if failures == _MOST_FAILURES:
            break
    for suspect, side in _suspects(particles.z):
        if not rates[suspect]:
            improves(suspect, side * _USUAL_RATES)
    return current.frame


def enter_necks(rng: np.random.Generator, density: Density, particles: Particles) -> Particles:
    """Step in each non-centred scale alone, which takes particles where they could not go before."""
    frame = density.frame
    while isinstance(frame, NoncentredFrame):
        for _ in range(_ENTERING_STEPS):
            shifts = _SPACING * particles.z[:, frame.scale].std() * rng.standard_normal(len(particles))
            particles = _shift(rng, density, particles, frame.scale, shifts).particles
        frame = frame.inner
    return particles


def _fitted_in_neck(
    density: Density, z: Floats, spread: Floats, scale: int, rate: float, normal: bool
) -> NoncentredFrame | None:
    """Only coordinates with a `spread` may join the group, which may be known to be `normal`."""
    depth = rate * z[:, scale]
    origin = z[depth >= np.quantile(depth, _NECK)].mean(axis=0)
    if normal:
        return _fitted(density, origin, spread, scale, rate)
    origin[scale] += _DEEPER_STILL / rate
    return _fitted(density, _conditional_mode(density, origin, spread), _FINER * spread, scale, rate)


def _suspects(z: Floats) -> list[tuple[int, float]]:
    """The coordinates along which the others spread out, each with the side on which they close in.

    Where effects are not normal given their scale, only the curvature at their centre is exponential.
    """
    squares = fit_shape(z).whiten(z) ** 2
    others = np.log(squares.sum(axis=1, keepdims=True) - squares + 1e-300)
    correlation = np.nan_to_num((_standardised(z) * _standardised(others)).mean(axis=0))
    leading = np.argsort(-np.abs(correlation))[:_MOST_SUSPECTS]
    return [(j, -np.sign(correlation[j])) for j in leading if abs(correlation[j]) > _LEAST_CORRELATION]


def _standardised(columns: Floats) -> Floats:
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def _heights(density: Density, z: Floats) -> Floats:
    return density.log_posterior(density.evaluate(z.reshape(-1, z.shape[-1]))).reshape(z.shape[:-1])


def _rates(rng: np.random.Generator, density: Density, z: Floats, spread: Floats) -> Floats:
    """How fast the curvature across the other coordinates grows with each, if exponentially, or else 0."""
    dim, nodes = z.shape[1], _SPACING * np.arange(-3, 4)
    steps = _STEP * spread * rng.standard_normal((_PROBES, dim))
    lines = z[rng.choice(len(z), _PROBES)] + np.multiply.outer([-1, 0, 1], steps)
    values, parts = z.mean(axis=0) + np.outer(nodes, spread), []
    for columns in slices(dim, max(BLOCK_SIZE // (len(nodes) * lines.size), 1)):
        own = np.eye(dim, dtype=bool)[columns, None, None, None]
        below, at, above = np.moveaxis(_heights(density, np.where(own, values[:, None, None], lines)), 2, 0)
        parts.append(2 * at - below - above)
    curvature, rates = np.concatenate(parts), np.zeros(dim)  # (dim, nodes, probes)
    for side in (-1, 1):
        first, second = np.diff(np.log(np.diff(curvature[:, 3::side], axis=1)), axis=1).swapaxes(0, 1)
        steady = ((second > _LEAST_GROWTH) & (np.abs(first - second) < _MOST_CHANGE * second)).all(axis=1)
        rates[steady] = side * second[steady].mean(axis=1) / (_SPACING * spread[steady])
    return rates


def _conditional_mode(density: Density, start: Floats, spread: Floats) -> Floats:
    """Climb in the coordinates that have a `spread`."""
    shifts = np.vstack([0 * spread, np.diag(1e-6 * spread)])

    def descent(u: Floats) -> tuple[float, Floats]:
        heights = np.maximum(_heights(density, start + u * spread + shifts), -1e30)
        return -heights[0], (heights[0] - heights[1:]) / 1e-6

    found = scipy.optimize.minimize(descent, 0 * start, jac=True, method="L-BFGS-B", options=dict(maxfun=100))
    return start + found.x * spread


def _fitted(
    density: Density, origin: Floats, spread: Floats, scale: int, rate: float
) -> NoncentredFrame | None:
    """Expand the density to second order at two values of the scale, in the coordinates that it governs."""
    deeper = origin.copy()
    deeper[scale] += _DEEPER / rate
    origins, gain = np.stack([origin, deeper])[:, None], np.expm1(_DEEPER)
    middle, steps = _heights(density, origins), np.diag(_STEP * spread)

    def differences(shifts: Floats) -> tuple[Floats, Floats]:
        above, below = _heights(density, origins + np.stack([shifts, -shifts])[:, None])
        return (above - below) / 2, 2 * middle - above - below

    slope, bend = differences(steps)
    change = bend[1] - bend[0]
    group = np.flatnonzero(change > max(1e-6 * change.max(), 1e-13 * np.abs(middle).max()))
    if not len(group):
        return None
    slope, bend, steps = slope[:, group], bend[:, group], steps[group]
    precision = np.zeros((2, len(group), len(group)))
    for row in range(len(group)):
        both = differences(steps[row] + steps[: row + 1])[1]
        precision[:, row, : row + 1] = (both - bend[:, [row]] - bend[:, : row + 1]) / 2
    if not np.isfinite(precision).all():
        return None
    scaled, scaled_slope = (precision[1] - precision[0]) / gain, (slope[1] - slope[0]) / gain
    constant, scaled = _positive(precision[0] - scaled), _positive(scaled)
    share, vectors = scipy.linalg.eigh(scaled, constant + scaled + 1e-8 * _STEP**2 * np.eye(len(group)))
    shape = Shape(origin[group], vectors.T * _STEP * spread[group])
    slopes = np.stack([slope[0] - scaled_slope, scaled_slope]) @ vectors
    # Directions that the scale leaves alone must stay so, however deep the neck.
    governed = share > 1e-4
    share, slopes[1] = np.minimum(share, 1) * governed, slopes[1] * governed
    return NoncentredFrame(density.frame, scale, group, origin[scale], rate, shape, share, slopes)


def _positive(lower: Floats) -> Floats:
    """The symmetric matrix with this lower triangle, with its negative eigenvalues turned over."""
    values, vectors = np.linalg.eigh(lower)
    return (vectors * np.maximum(np.abs(values), 1e-13 * np.abs(values).max())) @ vectors.T


def _squared_jump(
    rng: np.random.Generator, density: Density, particles: Particles, column: int, shifts: Floats
) -> float:
    particles = density.adopt(particles)
    if not np.isfinite(particles.log_prior).all():
        return 0.0
    log_ratio = _shift(rng, density, particles, column, shifts).log_ratio
    return float(np.exp(np.minimum(log_ratio, 0)) @ shifts**2)


def _shift(
    rng: np.random.Generator, density: Density, particles: Particles, column: int, shifts: Floats
) -> Step:
    z = particles.z.copy()
    z[:, column] += shifts
    return metropolis(rng, density, particles, density.evaluate(z))
