"""The coding matrices of factors, with R's column names."""

import itertools
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.errors import listing
from pytulpa.formula.values import Contrast, Unusable
from pytulpa.imports import importing

_MAX_POLYNOMIAL_LEVELS = 95  # R's limit
_MAX_DENSE_LEVELS = 2000


@dataclass(frozen=True, eq=False)
class Coding:
    """How the levels of a factor become columns: indicators of some levels, or else a matrix."""

    suffixes: tuple[str, ...]
    indicated: Ints | None = None
    matrix: Floats | None = None  # (levels, columns)

    def columns(self, codes: Ints) -> Floats:
        """Give the columns as the rows of an array."""
        if self.matrix is not None:
            return self.matrix.T[:, codes]
        assert self.indicated is not None
        # Bytes stay bytes through formulaic's products, where booleans would become 64-bit integers.
        return (self.indicated[:, None] == codes).view(np.int8)


def dummies(levels: tuple[str, ...]) -> Coding:
    return Coding(levels, np.arange(len(levels)))


def contrasts(levels: tuple[str, ...], contrast: Contrast) -> Coding:
    count = len(levels)
    numbers = tuple(str(place + 1) for place in range(count))
    kept = slice(contrast.how_many or count - 1)
    if contrast.name in ("treatment", "SAS"):
        if isinstance(contrast.base, str) and contrast.base not in levels:
            raise Unusable(f"the reference {contrast.base!r} is not one of the levels {listing(levels)}")
        base = levels.index(contrast.base) if isinstance(contrast.base, str) else 0
        others = np.delete(np.arange(count), -1 if contrast.name == "SAS" else base)[kept]
        return Coding(tuple((numbers if contrast.numbered else levels)[place] for place in others), others)
    if count > _MAX_DENSE_LEVELS and contrast.name != "poly":
        raise Unusable(f"these contrasts take at most {_MAX_DENSE_LEVELS:,} levels, and it has {count:,}")
    suffixes = numbers
    if contrast.matrix is not None:
        matrix, suffixes = (
            _completed(contrast.matrix, count),
            (*contrast.labels, *[""] * count) if contrast.labels else numbers,
        )
    elif contrast.name == "poly":
        matrix, suffixes = _polynomial(count), (".L", ".Q", ".C", *(f"^{power}" for power in numbers[3:]))
    elif contrast.name == "sdif":  # MASS's: each coefficient is the step from one level to the next
        steps, names = np.tri(count, count - 1, -1), numbers if contrast.numbered else levels
        matrix = steps - steps.mean(axis=0)
        suffixes = tuple(f"{later}-{earlier}" for earlier, later in itertools.pairwise(names))
    else:
        with importing:
            from formulaic.transforms.contrasts import HelmertContrasts, SumContrasts

        maker = SumContrasts() if contrast.name == "sum" else HelmertContrasts()
        matrix = np.asarray(maker.get_coding_matrix(range(count)), dtype=float)
    matrix = matrix[:, kept]
    return Coding(suffixes[: matrix.shape[1]], matrix=matrix)


def _polynomial(count: int) -> Floats:
    if count > _MAX_POLYNOMIAL_LEVELS:
        raise Unusable(
            f"polynomial contrasts take at most {_MAX_POLYNOMIAL_LEVELS} levels, and it has {count}. "
            "Use factor(x, ordered = FALSE), or as.numeric(x)"
        )
    # Each column is the last times the scores, made orthogonal to all before: stable at any degree.
    scores = np.linspace(-1, 1, count)
    basis = np.full((count, count), count**-0.5)
    for degree in range(1, count):
        column, earlier = scores * basis[:, degree - 1], basis[:, :degree]
        for _ in range(2):
            column -= earlier @ (earlier.T @ column)
        basis[:, degree] = column / np.linalg.norm(column)
    return basis[:, 1:]


def _completed(matrix: Floats, count: int) -> Floats:
    """Add columns orthogonal to a user's contrasts until there is one fewer than levels, as R does."""
    if len(matrix) != count or not np.isfinite(matrix).all():
        raise Unusable(f"the contrast matrix needs one row of finite numbers for each of {count} levels")
    spanned = np.column_stack([np.ones(count), matrix[:, : count - 1]])
    if np.linalg.matrix_rank(spanned) < spanned.shape[1]:
        raise Unusable("the contrast matrix is singular")
    rest = np.linalg.qr(spanned, mode="complete")[0][:, spanned.shape[1] :]
    return np.column_stack([spanned[:, 1:], rest])
