"""Rows' densities, integrated over the latent values that they have to themselves."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.criteria import LogLik
from pytulpa.criteria.quadrature import Quadrature
from pytulpa.families.base import Family
from pytulpa.families.rows import Rows
from pytulpa.formula.design import Design
from pytulpa.generics.unseen.coefficients import OwnCoefficients
from pytulpa.generics.unseen.effects import OwnEffects, factors
from pytulpa.generics.unseen.fields import OwnNodes
from pytulpa.likelihood.predictor import LinearPredictor
from pytulpa.model.regression import RegressionModel


def scored_weights(model: RegressionModel, rows: Rows | None = None) -> Floats:
    """Give the weight of what the criteria take as one observation: a repeat, or else the whole row."""
    weights = (rows or model.rows).weights
    return (
        np.ones(len(weights)) if model.weighting.are_repeats(weights) else np.where(weights > 0, weights, 1)
    )


def repeats_of(model: RegressionModel) -> Floats:
    """Count those observations in each fitted row."""
    return model.rows.weights / scored_weights(model)


class Own(Protocol):
    """Latent values that some rows have to themselves. They are normal, given all that other rows inform."""

    @property
    def has_own(self) -> Bools:
        """Mark those rows."""

    def given_others(self, rows: Ints) -> tuple[Floats, Floats]:
        """Give the shift of eta's mean from its draws, and its covariance root across predictors.

        They are (predictors, draws, rows) and (predictors, axes, draws, rows), and zero for other rows.
        """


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
    parts: list[Own]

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
        rows = model.rows if design is None else model.weighting.read(model.family, design)
        design = design or model.design
        coefficients = model.coefficients(draws, design, rng=np.random.default_rng(0))
        flags = np.broadcast_to(seen, len(rows.y)), np.broadcast_to(leaving, len(rows.y))
        parts: list[Own] = [
            OwnEffects.of(factor, *flags, partly) for factor in factors(model, draws, design, coefficients)
        ]
        if design is model.design and (flags[1] | ~flags[0]).any():
            nodes = (OwnNodes.of(model, draws, term, *flags) for term in model.fields.terms)
            parts += [part for part in nodes if part is not None]
        density = _Density(model.family, rows, model.aux(draws), scored_weights(model, rows))
        return cls(
            model.predictor(design), coefficients, density, [part for part in parts if part.has_own.any()]
        )

    @classmethod
    def held_out(cls, model: RegressionModel, draws: Floats, seen: Bools) -> Self:
        """Score the rows that a refit has not `seen`, which may also have coefficients to themselves."""
        unseen, own = (
            cls.of(model, draws, seen),
            OwnCoefficients.of(model.sampled, model.to_sampled(draws), seen),
        )
        return dataclasses.replace(unseen, parts=[*unseen.parts, own]) if own.has_own.any() else unseen

    def unweighted(self) -> Self:
        ones = np.ones_like(self.density.power)
        return dataclasses.replace(self, density=dataclasses.replace(self.density, power=ones))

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
            eta = self.predictor.take(rows).evaluate(self.coefficients)
            own = np.any([part.has_own[rows] for part in self.parts], axis=0)
            scores = at(self.density.take(rows), eta)
            if own.any():
                eta, density = eta[..., own], self.density.take(rows[own])
                best = np.fmax(density.log_density(eta), -np.inf).argmax(axis=0)
                likely = np.take_along_axis(eta, best[None, None], axis=1)
                shifts, roots = zip(*(part.given_others(rows[own]) for part in self.parts), strict=True)
                mean, root = eta + sum(shifts), np.concatenate(roots, axis=1)
                scores[..., own] = over(Quadrature.around_mode(density, mean, root, likely))
        return scores
