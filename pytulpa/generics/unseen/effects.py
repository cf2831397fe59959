"""The random effects that a row has to itself."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.formula.design import Design
from pytulpa.imports import scipy
from pytulpa.model.regression import RegressionModel

_ROUNDING = 1e-10  # a share of a sum of squares that counts as none


@dataclass(frozen=True, eq=False)
class Factor:
    """The effects of one grouping factor. Each level's are normal, with mean zero and this root."""

    codes: Ints  # (rows,)
    n_fitted: int  # later levels are new
    loadings: Floats  # (rows, predictors, width)
    effects: Floats  # (draws, levels, width)
    root: Floats  # (draws, width, width)


def factors(model: RegressionModel, draws: Floats, design: Design, coefficients: Floats) -> list[Factor]:
    """Read a model's terms, at the `coefficients` that it gives for these draws and this design."""
    terms, start = model.random.by_term(draws[:, model.hyper_columns]), model.n_fixed
    by_label: dict[str, list[Factor]] = {}
    for (term, values), group in zip(terms, design.groups, strict=True):
        size = len(group.levels) * term.width
        effects, start = coefficients[:, start : start + size], start + size
        loadings = np.zeros((len(group.codes), len(model.blocks), term.width))
        loadings[:, list(term.predictors)] = np.kron(np.eye(len(term.predictors)), group.matrix[:, None])
        effects, root = effects.reshape(len(draws), -1, term.width), term.root_of_values(values)
        factor = Factor(group.codes, len(term.levels), loadings, effects, root.transpose(2, 0, 1))
        by_label.setdefault(group.label, []).append(factor)
    return [_joined(parts) for parts in by_label.values()]


def _joined(parts: list[Factor]) -> Factor:
    if len(parts) == 1:
        return parts[0]
    loadings = np.concatenate([part.loadings for part in parts], axis=2)
    effects = np.concatenate([part.effects for part in parts], axis=2)
    root = np.array(
        [scipy.linalg.block_diag(*own) for own in zip(*(part.root for part in parts), strict=True)]
    )
    return dataclasses.replace(parts[0], loadings=loadings, effects=effects, root=root)


@dataclass(frozen=True, eq=False)
class OwnEffects:
    """The part of a factor's effects that each row has to itself."""

    factor: Factor
    place: Ints  # of each row in `informed`, or -1 if the other rows determine its predictor
    informed: Floats  # (own rows, width, width): rows that span what the others inform, and zeros

    @classmethod
    def of(cls, factor: Factor, seen: Bools, leaving: Bools, partly: bool) -> Self:
        n_rows, n_predictors, width = factor.loadings.shape
        # On orthonormal columns, a rank depends on neither a slope's origin nor its units.
        columns = factor.loadings.reshape(-1, width)
        norms = np.fmax(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
        unit, singular, back = np.linalg.svd(columns / norms, full_matrices=False)
        unit = (unit * (singular > _ROUNDING)).reshape(n_rows, n_predictors, -1)
        seen, square = seen & (factor.codes < factor.n_fitted), unit.mT @ unit
        gram = np.zeros((factor.effects.shape[1], *square.shape[1:]))
        np.add.at(gram, factor.codes[seen], square[seen])
        # A row that is seen has a direction to itself only if its leverage within its level is 1.
        inverse = np.linalg.pinv(gram, _ROUNDING, hermitian=True)
        leverage = np.einsum("rij,rij->r", inverse[factor.codes], square)
        rows = np.flatnonzero(~seen | (leaving & (leverage > 0.99)))
        whole = gram[factor.codes[rows]]
        values, axes = np.linalg.eigh(whole - square[rows] * seen[rows, None, None])
        informed = values > _ROUNDING * np.trace(whole, axis1=1, axis2=2)[:, None]
        along = np.square(unit[rows] @ axes).sum(axis=1)
        own = along.sum(axis=1, where=~informed) > _ROUNDING * along.sum(axis=1)
        own &= partly | ~informed.any(axis=1)
        place = np.full(n_rows, -1)
        place[rows[own]] = np.arange(own.sum())
        return cls(factor, place, (axes.mT * informed[..., None])[own] @ (singular[:, None] * back * norms))

    @functools.cached_property
    def has_own(self) -> Bools:
        return self.place >= 0

    def given_others(self, rows: Ints) -> tuple[Floats, Floats]:
        factor, place = self.factor, self.place[rows]
        informed = self.informed[place] * (place >= 0)[:, None, None]
        informed = informed[:, informed.any(axis=(0, 2))]
        # Gram-Schmidt in the prior's metric takes what the others inform out of the row's own loadings.
        sums = np.concatenate([informed, factor.loadings[rows] * (place >= 0)[:, None, None]], axis=1)
        values = np.einsum("rji,sri->jsr", sums, factor.effects[:, factor.codes[rows]])
        roots = np.einsum("rji,sik->jksr", sums, factor.root)
        count, least = informed.shape[1], _ROUNDING**2 * np.square(roots).sum(axis=1)
        for j in range(count):
            variance = np.square(roots[j]).sum(axis=0)
            gain = (roots[j + 1 :] * roots[j]).sum(axis=1) / np.where(variance > least[j], variance, np.inf)
            values[j + 1 :] -= gain * values[j]
            roots[j + 1 :] -= gain[:, None] * roots[j]
        return -values[count:], roots[count:]
