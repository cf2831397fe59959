"""P-splines: cubic B-splines on equally spaced knots, whose coefficients are a random walk.

See Lang and Brezger, Bayesian P-splines, Journal of Computational and Graphical Statistics, 2004.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pytulpa.approximation.latent_prior import Structure
from pytulpa.arrays import Floats, Ints
from pytulpa.formula.values import Value
from pytulpa.formula.variables import Variable, Variables
from pytulpa.imports import scipy
from pytulpa.model.fields.base import Field, Hyper, Placement, structure_of
from pytulpa.model.fields.combined import escaped
from pytulpa.model.fields.times import as_column
from pytulpa.model.fields.walks import differences
from pytulpa.priors import Prior

# The four splines that are not zero in an interval, as polynomials in the place within it.
_CUBICS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
_PROFILE_ROWS = 500  # at which marginal SDs are averaged
_GRID = {1: 100, 2: 40}  # points along each covariate, in a table or a plot


@dataclass(frozen=True, eq=False)
class Margin:
    """The splines of one covariate, from `lower` to `upper`. They go on straight beyond, or else repeat."""

    variable: Variable
    kind: Value  # with no rows: whether it is a date
    lower: float
    upper: float
    size: int
    cyclic: bool
    order: int
    line: tuple[float, float]  # the fitted rows' mean and SD
    spacing: float

    def basis(self, x: Floats) -> tuple[Ints, Floats]:
        """Each row's four splines and their values, (4, rows)."""
        place, intervals = (x - self.lower) / self.spacing, self.size - 3 * (not self.cyclic)
        place = place % intervals if self.cyclic else place
        inside = np.clip(place, 0, intervals if self.cyclic else (self.upper - self.lower) / self.spacing)
        first = np.minimum(inside.astype(np.intp), intervals - 1)
        t, beyond = inside - first, place - inside
        powers = np.array([np.ones(len(t)), t + beyond, t * (t + 2 * beyond), t * t * (t + 3 * beyond)])
        return (first + np.arange(4)[:, None]) % self.size, _CUBICS @ powers

    def penalty(self, order: int) -> Floats:
        steps = np.eye(self.size)
        for _ in range(order):
            steps = differences(len(steps), self.cyclic) @ steps
        return steps.T @ steps

    @property
    def has_line(self) -> bool:
        return self.order == 2 and not self.cyclic


@dataclass(frozen=True, eq=False)
class Penalties:
    """Matrices that share their eigenvectors. The precision is their sum, each over an SD squared."""

    matrices: tuple[Floats, ...]
    eigenvalues: Floats  # (matrices, rank)
    axes: Floats  # (size, rank)
    null_space: Floats  # (size, size - rank)
    lines: tuple[tuple[int, ...], ...]  # the margins whose product is in the null space, but for the constant

    @classmethod
    def of_product(cls, margins: tuple[Margin, ...]) -> "Penalties":
        """A walk along each margin."""
        own = [margin.penalty(margin.order) for margin in margins]
        sizes, axes = zip(*map(np.linalg.eigh, own), strict=True)
        for values, margin in zip(sizes, margins, strict=True):
            values[: 1 + margin.has_line] = 0
        matrices = tuple(
            functools.reduce(np.kron, [m if i == j else np.eye(len(m)) for i, m in enumerate(own)])
            for j in range(len(own))
        )
        eigenvalues = np.reshape(np.meshgrid(*sizes, indexing="ij"), (len(own), -1))
        vectors, rough = functools.reduce(np.kron, axes), eigenvalues.any(axis=0)
        straight = [j for j, margin in enumerate(margins) if margin.has_line]
        lines = (line for n in (1, 2) for line in itertools.combinations(straight, n))
        return cls(matrices, eigenvalues[:, rough], vectors[:, rough], vectors[:, ~rough], tuple(lines))

    @classmethod
    def of_plate(cls, margins: tuple[Margin, ...]) -> "Penalties":
        """The squares of all derivatives of one order, which no rotation changes: a thin plate's, for two."""
        (across, up), order = margins, margins[0].order
        parts = (np.kron(across.penalty(j), up.penalty(order - j)) for j in range(order + 1))
        matrix = sum(math.comb(order, j) * part for j, part in enumerate(parts))
        sizes, axes = np.linalg.eigh(matrix)
        lines = tuple((j,) for j, margin in enumerate(margins) if margin.has_line)
        flat = 1 + len(lines)
        return cls((np.asarray(matrix),), sizes[None, flat:], axes[:, flat:], axes[:, :flat], lines)


@dataclass(frozen=True, eq=False)
class Spline(Field):
    """A curve or a surface that, over the fitted rows, is orthogonal to all that its penalties leave free."""

    margins: tuple[Margin, ...]
    penalties: Penalties
    prior: Prior | None
    normals: Floats  # orthonormal constraints
    profile: Floats  # the design at some of the fitted rows

    centred = True

    @classmethod
    def of(
        cls,
        margins: tuple[Margin, ...],
        penalties: Penalties,
        prior: Prior | None,
        x: Floats,
        weights: Floats,
    ) -> "Spline":
        """`x` is the covariates, (margins, rows)."""
        index, values = _tensor(margins, x)
        starts = len(index) * np.arange(len(weights) + 1)
        shape = len(weights), len(penalties.axes)
        design = scipy.sparse.csr_array((values.T.ravel(), index.T.ravel(), starts), shape)
        normals = np.linalg.qr(design.T @ (weights[:, None] * (design @ penalties.null_space))).Q.T
        order = np.lexsort(x)
        shares = (np.arange(_PROFILE_ROWS) + 0.5) / _PROFILE_ROWS * weights.sum()
        return cls(
            margins,
            penalties,
            prior,
            normals,
            design[order[np.searchsorted(weights[order].cumsum(), shares)]],
        )

    @property
    def hypers(self) -> tuple[Hyper, ...]:
        if len(self.penalties.matrices) == 1:
            return (Hyper("sigma", self.prior),)
        return tuple(Hyper("sigma", self.prior, f".{margin.variable.label}") for margin in self.margins)

    @property
    def size(self) -> int:
        return len(self.penalties.axes)

    def structure(self) -> Structure:
        return structure_of(*self.penalties.matrices)

    def constraints(self) -> Floats:
        return self.normals

    @functools.cached_property
    def _slant(self) -> Floats:
        return self.normals @ self.penalties.null_space

    @functools.cached_property
    def _axes(self) -> Floats:
        """The penalties' eigenvectors, moved along the null space until they meet the constraints."""
        own = self.penalties
        return own.axes - own.null_space @ np.linalg.solve(self._slant, self.normals @ own.axes)

    @functools.cached_property
    def _log_slant(self) -> float:
        return 2 * float(np.linalg.slogdet(self._slant)[1])

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        coefficients = values.T**-2.0
        return coefficients, np.log(self.penalties.eigenvalues.T @ coefficients).sum(axis=0) + self._log_slant

    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        precisions = values**-2.0 @ self.penalties.eigenvalues
        return rng.standard_normal(precisions.shape) / np.sqrt(precisions) @ self._axes.T

    @functools.cached_property
    def _typical(self) -> Floats:
        """The geometric mean over the rows, for each SD when any other is zero."""
        squares, sizes = np.square(self.profile @ self._axes), self.penalties.eigenvalues
        alone = np.where(sizes == sizes.sum(axis=0), 1 / sizes.sum(axis=0), 0.0)
        return np.exp(np.log(squares @ alone.T).mean(axis=0) / 2)

    def typical_sds(self, values: Floats) -> Floats:
        return self._typical

    def _covariates(self, variables: Variables) -> Floats:
        return np.array([variables[margin.variable].data.reshape(-1) for margin in self.margins])

    def _at(self, x: Floats) -> Placement:
        return Placement(tuple(zip(*_tensor(self.margins, x), strict=True)))

    def _lines(self, x: Floats) -> dict[str, Floats]:
        scaled = [
            (row - margin.line[0]) / margin.line[1] for row, margin in zip(x, self.margins, strict=True)
        ]
        labels = ["linear"] if len(x) == 1 else [escaped(margin.variable.label) for margin in self.margins]
        return {
            "{}." + ":".join(labels[j] for j in line): np.prod([scaled[j] for j in line], axis=0)
            for line in self.penalties.lines
        }

    def place(self, variables: Variables) -> Placement:
        return self._at(self._covariates(variables))

    def flat_columns(self, variables: Variables) -> dict[str, Floats]:
        return self._lines(self._covariates(variables))

    @property
    def _grid(self) -> Floats:
        axes = [np.linspace(margin.lower, margin.upper, _GRID[len(self.margins)]) for margin in self.margins]
        return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))

    def units(self) -> tuple[pd.DataFrame, Placement]:
        columns = zip("xz", self._grid, self.margins, strict=False)
        return pd.DataFrame({name: as_column(x, margin.kind) for name, x, margin in columns}), self._at(
            self._grid
        )

    def unit_lines(self) -> dict[str, Floats]:
        return self._lines(self._grid)


def _tensor(margins: tuple[Margin, ...], x: Floats) -> tuple[Ints, Floats]:
    index, values = margins[0].basis(x[0])
    for margin, row in zip(margins[1:], x[1:], strict=True):
        own, weights = margin.basis(row)
        index = (index[:, None] * margin.size + own).reshape(4 * len(index), -1)
        values = (values[:, None] * weights).reshape(4 * len(values), -1)
    return index, values
