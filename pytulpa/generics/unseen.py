"""Densities of rows with latent values that no other row informs, which are integrated over their prior.

Draws cannot stand in for that integral. Posterior draws of such a value have seen the row, and few prior
draws come near a row that determines it well.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.criteria import LogLik
from pytulpa.criteria.quadrature import Quadrature
from pytulpa.families.base import Family, Rows
from pytulpa.formula.design import Design
from pytulpa.model.predictor import LinearPredictor
from pytulpa.model.regression import RegressionModel

_ROUNDING = 1e-10  # a share of a sum of squares that counts as none


def scored_weights(model: RegressionModel, rows: Rows | None = None) -> Floats:
    """Give the weight of what the criteria take as one observation: a repeat, or else the whole row."""
    weights = (rows or model.rows).weights
    return np.ones(len(weights)) if getattr(model, "repeats", True) else np.where(weights > 0, weights, 1)


def repeats_of(model: RegressionModel) -> Floats:
    """Count those observations in each fitted row."""
    return model.rows.weights / scored_weights(model)


@dataclass(frozen=True, eq=False)
class _Factor:
    """The effects of one grouping factor. Each level's are normal, with mean zero and this root."""

    codes: Ints  # (rows,)
    n_fitted: int  # later levels are new
    loadings: Floats  # (rows, predictors, width)
    effects: Floats  # (draws, levels, width)
    root: Floats  # (draws, width, width)


def _factors(
    model: RegressionModel, draws: Floats, design: Design
) -> tuple[LinearPredictor, Floats, list[_Factor]]:
    """All that this module knows of a model's terms: the predictor, its coefficients, and the factors."""
    predictor = model.predictor(design)
    coefficients = model.coefficients(draws, design, rng=np.random.default_rng(0))
    terms, start = model.random.by_term(draws[:, model.hyper_columns]), model.n_fixed
    by_label: dict[str, list[_Factor]] = {}
    for (term, values), group in zip(terms, design.groups, strict=True):
        size = len(group.levels) * term.width
        effects, start = coefficients[:, start : start + size], start + size
        loadings = np.zeros((len(group.codes), len(model.blocks), term.width))
        loadings[:, model.family.parts.index(group.part)] = group.matrix
        effects, root = effects.reshape(len(draws), -1, term.width), term.root_of_values(values)
        factor = _Factor(group.codes, len(term.levels), loadings, effects, root.transpose(2, 0, 1))
        by_label.setdefault(group.label, []).append(factor)
    return predictor, coefficients, [_joined(parts) for parts in by_label.values()]


def _joined(parts: list[_Factor]) -> _Factor:
    if len(parts) == 1:
        return parts[0]
    loadings = np.concatenate([part.loadings for part in parts], axis=2)
    effects = np.concatenate([part.effects for part in parts], axis=2)
    root = np.array(
        [scipy.linalg.block_diag(*own) for own in zip(*(part.root for part in parts), strict=True)]
    )
    return dataclasses.replace(parts[0], loadings=loadings, effects=effects, root=root)


@dataclass(frozen=True, eq=False)
class _Own:
    """The part of a factor's effects that each row has to itself."""

    factor: _Factor
    place: Ints  # of each row in `informed`, or -1 if the other rows determine its predictor
    informed: Floats  # (own rows, width, width): rows that span what the others inform, and zeros

    @classmethod
    def of(cls, factor: _Factor, seen: Bools, leaving: Bools, partly: bool) -> Self:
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

    def given_others(self, rows: Ints) -> tuple[Floats, Floats]:
        """Give the shift of eta's mean from its draws, and its covariance root across predictors.

        They are (predictors, draws, rows) and (predictors, axes, draws, rows).
        """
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


@dataclass(frozen=True, eq=False)
class _Density:
    family: Family
    rows: Rows
    aux: Floats
    power: Floats  # (rows,)

    def take(self, rows: Any) -> Self:
        return dataclasses.replace(self, rows=self.rows.take(rows), power=self.power[rows])

    def log_density(self, eta: Floats) -> Floats:
        return self.power * self.family.log_density(eta, self.rows, self.aux)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        information = self.power * self.family.information(eta, self.rows, self.aux)
        return self.power * self.family.score(eta, self.rows, self.aux), information


@dataclass(frozen=True, eq=False)
class Unseen:
    """Scores rows at draws, given only the latent values that other rows inform."""

    predictor: LinearPredictor
    coefficients: Floats
    density: _Density
    parts: list[_Own]
    integrated: Bools  # the rows that have anything to integrate

    @classmethod
    def of(
        cls,
        model: RegressionModel,
        draws: Floats,
        seen: Bools | bool = True,
        leaving: Bools | bool = False,
        *,
        design: Design | None = None,
        partly: bool = True,
    ) -> Self:
        """Score the fitted rows, or those of a `design` with a response.

        The draws have `seen` some rows, but never a new group's. A row that is `leaving` does not count as
        informing itself. Without `partly`, a level that any other row informs keeps all its drawn effects.
        """
        rows = model.rows if design is None else model.family.read(design)
        predictor, coefficients, factors = _factors(model, draws, design or model.design)
        flags = np.broadcast_to(seen, len(rows.y)), np.broadcast_to(leaving, len(rows.y))
        parts = [part for factor in factors if len((part := _Own.of(factor, *flags, partly)).informed)]
        integrated = np.any([np.zeros(len(rows.y), bool), *(part.place >= 0 for part in parts)], axis=0)
        density = _Density(model.family, rows, model.aux(draws), scored_weights(model, rows))
        return cls(predictor, coefficients, density, parts, integrated)

    def loglik(self, conditional: LogLik) -> LogLik:
        """Give the same rows and draws as `conditional`, the model's own log-likelihood."""
        return dataclasses.replace(conditional, get=self.log_density) if self.parts else conditional

    def log_density(self, rows: Ints) -> Floats:
        """Give (draws, rows). Outside a link's domain the model gives the data no probability."""
        return np.fmax(self._score(rows, _Density.log_density, Quadrature.log_integral), -np.inf)

    def cdf(self, rows: Ints) -> Floats:
        """Give P(Y < y) and P(Y <= y), (2, draws, rows)."""

        def limits(density: Any, eta: Floats) -> Floats:
            return np.array(density.family.cdf(eta, density.rows, density.aux))

        return self._score(rows, limits, lambda nodes: nodes.average(lambda eta: limits(nodes.density, eta)))

    def _score(
        self, rows: Ints, at: Callable[[_Density, Floats], Floats], over: Callable[[Quadrature], Floats]
    ) -> Floats:
        with np.errstate(all="ignore"):
            eta, own = self.predictor.take(rows).evaluate(self.coefficients), self.integrated[rows]
            scores = at(self.density.take(rows), eta)
            if own.any():
                eta, density = eta[..., own], self.density.take(rows[own])
                best = np.fmax(density.log_density(eta), -np.inf).argmax(axis=0)
                likely = np.take_along_axis(eta, best[None, None], axis=1)
                shifts, roots = zip(*(part.given_others(rows[own]) for part in self.parts), strict=True)
                mean, root = eta + sum(shifts), np.concatenate(roots, axis=1)
                scores[..., own] = over(Quadrature.around_mode(density, mean, root, likely))
        return scores
