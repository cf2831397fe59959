"""Newton's method, from a batch of starts at once. Every search in the package is a call of `climb`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.imports import scipy
from pytulpa.linalg import stacks
from pytulpa.samplers.shape import Shape

T = TypeVar("T")

# Multiples of Newton's step, each row tried in one batch. Those above one cross the long, nearly linear
# slopes of exponential terms.
STEPS = (2.0 ** np.array([0, 1, 3, -1, -2, -4, -6]), 2.0 ** -np.arange(8, 80, 3))
_NEARLY_THERE = 0.3  # nats, within which the plain step is tried by itself first
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Climb(Generic[T]):
    points: Floats
    heights: Floats
    converged: Bools
    steps: int
    expansion: T  # at `points`


def climb(
    height: Callable[[Floats], Floats],
    expand: Callable[[Floats], tuple[Floats, Floats, T]],
    points: Floats,
    tol: float,
    max_iter: int,
    steps: tuple[Floats, ...] = STEPS,
    heights: Floats | None = None,
) -> Climb[T]:
    """Climb until under `tol` nats remain. `expand` gives each step, its promised nats, and any extras."""
    points, reached = points.copy(), height(points) if heights is None else heights
    stalled = reached == -np.inf
    for iteration in range(max_iter + 1):
        direction, remaining, expansion = expand(points)
        waiting = np.flatnonzero(~stalled & (remaining >= tol))
        if iteration == max_iter or not len(waiting):
            break
        moved = False
        for multiples in (np.ones(1), *steps) if remaining[waiting].max() < _NEARLY_THERE else steps:
            candidates = points[waiting] + multiples[:, None, None] * direction[waiting]
            found = height(candidates.reshape(-1, points.shape[1])).reshape(len(multiples), -1)
            best, higher = found.argmax(axis=0), found.max(axis=0) > reached[waiting]
            points[waiting[higher]] = candidates[best[higher], higher]
            reached[waiting[higher]], moved = found.max(axis=0)[higher], moved or bool(higher.any())
            if not len(waiting := waiting[~higher]):
                break
        stalled[waiting] = True
        if not moved:
            break
    # Rounding in a large log-likelihood can stop the climb a hair short of `tol`.
    converged = (remaining < np.maximum(tol, 1e-13 * np.abs(reached))) & (reached > -np.inf)
    return Climb(points, reached, converged, iteration, expansion)


class Curved(Protocol):
    """A density whose whole Hessian is small enough to hold."""

    def log_density(self, theta: Floats, temperature: float) -> Floats: ...

    def gradient(self, theta: Floats, temperature: float) -> Floats: ...

    def precision(self, theta: Floats, temperature: float) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Mode:
    point: Floats
    height: float  # log prior + temperature * log likelihood
    factor: Floats  # lower Cholesky factor of the precision of the moving coordinates, made positive
    converged: bool
    steps: int = 0  # of Newton's method

    @property
    def shape(self) -> Shape:
        """The normal approximation."""
        identity = np.eye(len(self.factor))
        return Shape(
            self.point, scipy.linalg.solve_triangular(self.factor, identity, lower=True, check_finite=False)
        )

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the log of the integral."""
        volume = len(self.factor) / 2 * np.log(2 * np.pi) - np.log(self.factor.diagonal()).sum()
        return self.height + float(volume)


def find_modes(
    density: Curved,
    starts: Floats,
    temperature: float,
    *,
    moving: slice = _ALL,
    tol: float = 1e-4,
    max_iter: int = 200,
) -> list[Mode]:
    """Climb from each of `starts` with dense algebra. Only the `moving` coordinates change."""
    # A point without derivatives, as on a link's boundary, cannot be left, but is no mode.
    smooth = np.ones(len(starts), bool)

    def expand(points: Floats) -> tuple[Floats, Floats, Floats]:
        gradient = density.gradient(points, temperature)[:, moving]
        precision = density.precision(points, temperature)[:, moving, moving]
        smooth[:] = np.isfinite(gradient).all(axis=1) & np.isfinite(precision).all(axis=(1, 2))
        gradient[~np.isfinite(gradient)] = 0
        factors = stacks.cholesky(precision.T)[0]
        whitened, direction = stacks.solve(factors, gradient.T[:, None]), np.zeros_like(points)
        direction[:, moving] = stacks.solve(factors, whitened, transposed=True)[:, 0].T
        return direction, (whitened[:, 0] ** 2).sum(axis=0) / 2, factors

    found = climb(lambda points: density.log_density(points, temperature), expand, starts, tol, max_iter)
    factors = found.expansion.transpose(2, 0, 1)
    rows = zip(
        found.points, found.heights.tolist(), factors, (found.converged & smooth).tolist(), strict=True
    )
    return [Mode(*row, found.steps) for row in rows]
